//! Solvers for linear models.

mod auto;
pub mod certificate;
#[cfg(test)]
mod fixtures;
mod narrowed;
pub mod newton;
pub mod penalty;
pub mod problem;
pub mod quadratic;
mod schedule;
pub mod sdca;
pub mod shifted;
pub mod squares;
pub mod state;
mod stochastic;
mod subset;

use self::narrowed::Narrowed;
use self::problem::Problem;
use self::state::State;
use self::stochastic::{Estimator, Stochastic};
use self::subset::Subset;
use crate::error::{Error, Result};
use crate::run::{Outcome, Run};

/// The default budgets, in passes.
const PLAIN_PASSES: f64 = 200.0;
const LINEAR_PASSES: f64 = 10_000.0;
const NEWTON_PASSES: f64 = 50_000.0;

/// Runs the method that `run` names on a convex problem.
pub fn minimize(problem: &Problem, x0: Option<&[f64]>, run: &mut Run) -> Result<Outcome> {
    shifted::minimize(problem, x0, run, solve)
}

fn solve(problem: &Problem, x0: Option<&[f64]>, run: &mut Run) -> Result<Outcome> {
    if run.method == "auto"
        && let Some((columns, extract)) = narrowed::columns_in_use(problem, &run.workers)?
    {
        let narrow = problem.on_columns(&columns, extract.rows());
        let mut method = Narrowed::new(problem, &narrow, &columns, x0, run)?;
        return run.drive(&mut method, NEWTON_PASSES);
    }
    let copy = if matches!(run.method.as_str(), "auto" | "newton") {
        Subset::repacked(problem, &run.workers)?
    } else {
        None
    };
    let problem = &copy.as_ref().map_or_else(|| problem.clone(), |copy| copy.problem(problem));
    let state = State::new(problem, x0, &run.workers)?;
    let (estimator, passes) = match run.method.as_str() {
        "auto" => {
            let mut method = auto::Auto::new(state, run)?;
            return run.drive(&mut method, NEWTON_PASSES);
        }
        "newton" => {
            let mut method = newton::Newton::new(state, newton::Plan::from_options(problem, run)?)?;
            return run.drive(&mut method, NEWTON_PASSES);
        }
        "sdca" => {
            let mut method = sdca::Sdca::new(state, run)?;
            return run.drive(&mut method, LINEAR_PASSES);
        }
        "sgd" => (Estimator::Sgd, PLAIN_PASSES),
        "rda" => (Estimator::Rda, PLAIN_PASSES),
        "svrg" => (Estimator::Svrg, LINEAR_PASSES),
        "saga" => (Estimator::Saga, LINEAR_PASSES),
        "sarah" => (Estimator::Sarah, LINEAR_PASSES),
        "spider" => (Estimator::Spider, LINEAR_PASSES),
        other => return Err(Error::invalid("method", "be one for linear models", other)),
    };
    let mut method = Stochastic::new(state, estimator, run)?;
    run.drive(&mut method, passes)
}
