//! Cubic regularisation: second-order methods that do not stop at saddles.

mod arc;
mod curvature;
mod driver;
mod linear;
mod penalty;
pub mod subproblem;
mod sum;
mod svrc;
mod terms;

pub use driver::minimize;
pub use linear::minimize_linear;
pub use penalty::SmoothPenalty;
pub use terms::{Hessian, Point, Samples, Terms};
