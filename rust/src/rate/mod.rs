//! Learning-rate controllers: scalars in, a rate out. They never see a tensor.

mod adaptive;
mod armijo;
mod control;
mod controller;
mod cuts;
mod published;
mod warmup;

pub use adaptive::{Adaptive, Settings};
pub use armijo::Found;
pub use control::{Control, Decision, Phase, Plan, Statistic, Verdict};
pub use controller::Controller;
pub use published::{Published, PublishedSettings};
pub use warmup::Comparison;
