//! Objectives that are a function of an average.
//!
//! A [`Task`] is `outer(g_m(...g_1(x))) + r(x)`; a finite sum is its one-level case.

mod batches;
mod bound;
mod chain;
mod dense;
pub mod dro;
mod gauge;
mod nested;
mod outer;
mod penalty;
pub mod policy;
pub mod portfolio;
mod prox_linear;
mod proxboost;
mod quadratic;
mod quasi_newton;
mod relay;
mod secants;
mod solve;
mod stochastic;
mod subproblem;
mod task;

pub use outer::Outer;
pub use solve::{solve_composition, solve_finite_sum};
use task::Task;
