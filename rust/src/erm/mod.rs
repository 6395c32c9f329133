//! Solvers for linear models.

pub mod penalty;
pub mod problem;
