//! Keeps a request that is too large from ending the process.
//!
//! Rust aborts when the system refuses `vec!`, `clone` or `collect`, and Linux grants more than it
//! has and then kills. `reserve` guards against the first, and `installed` against the second.

mod installed;
mod reserve;

pub use installed::fits;
pub use reserve::{Allocator, Reserve, is_free, refusals, replenish};
