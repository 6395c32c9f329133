//! Cubic regularisation: second-order methods that do not stop at saddles.

pub mod subproblem;
