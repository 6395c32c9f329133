//! The numerical core of statopt. Imports run downwards through the groups below.

#[cfg(feature = "python")]
mod python;

// Method families.
pub mod composite;
pub mod cubic;
pub mod distributed;
pub mod erm;
pub mod rate;
pub mod step;

// Shared ground.
pub mod descent;
pub mod error;
pub mod linalg;
pub mod memory;
pub mod model;
pub mod run;
pub mod stats;
