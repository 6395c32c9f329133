//! The step to the minimum of a quadratic model of the risk, plus the penalty.

pub mod dense;
mod face;
pub mod implicit;
mod projection;

use crate::error::Result;

/// The Hessian of the risk.
pub trait Hessian {
    /// Replaces `v` by the Hessian times `v`.
    fn multiply(&self, v: &mut [f64]) -> Result<()>;

    /// The diagonal for the centred columns.
    fn diagonal(&self) -> &[f64];

    /// Turns a gradient into that of the centred columns.
    fn center_gradient(&self, v: &mut [f64]);

    /// Turns a step of the centred columns into one of the true ones.
    fn uncenter_step(&self, v: &mut [f64]);

    /// Whether the products so far have used up the budget.
    fn is_spent(&self) -> bool {
        false
    }
}
