//! The step to the minimum of a quadratic model of the risk, plus the penalty.

pub mod dense;
mod face;
pub mod implicit;
mod projection;
