//! Solvers for linear models.
