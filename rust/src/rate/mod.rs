//! Learning-rate controllers: scalars in, a rate out. They never see a tensor.

mod adaptive;
mod armijo;
mod controller;
mod cuts;
mod published;

pub use adaptive::{Adaptive, Settings};
pub use controller::{Control, Controller, Decision, Phase, Plan, Statistic, Verdict};
pub use published::{Published, PublishedSettings};
