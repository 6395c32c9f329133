//! A lower bound on a risk that has no minimum, because some rows are separable from the rest.
//!
//! Small groups often have such rows, even where the worst loss of all has a minimum. Their duals
//! tend to zero, so they are set to it, and a Newton step on the other rows makes up for that.

use super::metric::FACTOR_LIMIT;
use crate::erm::certificate::Rounding;
use crate::erm::problem::Problem;
use crate::erm::state::State;
use crate::error::Result;
use crate::linalg::cholesky::Cholesky;
use crate::linalg::vector::{axpy, sum};
use crate::model::curvature::Curvature;
use crate::model::sweep::Entries;
use crate::run::Workers;

/// The shares of the objective below which a row's dual is tried at zero.
const NEGLIGIBLE: [f64; 3] = [1e-9, 1e-12, 1e-7];

/// The bound and the passes that it took, from a point `x` where the objective has settled.
pub fn bound(problem: &Problem, x: &[f64], tol: f64, workers: &Workers) -> Result<(f64, f64)> {
    if x.len() > FACTOR_LIMIT {
        return Ok((0.0, 0.0));
    }
    let mut state = State::new(problem, Some(x), workers)?;
    state.evaluate()?;
    let (risk, slopes, mut gap) = (&problem.risk, state.at.slopes.clone(), f64::INFINITY);
    for share in NEGLIGIBLE {
        state.at.slopes.copy_from_slice(&slopes);
        let rows = state.at.slopes.chunks_exact_mut(risk.design.classes);
        for ((duals, &y), weight) in rows.zip(risk.targets).zip(risk.weights) {
            let negligible = |dual: &&mut f64| weight * dual.abs() <= share * state.fun;
            duals.iter_mut().filter(negligible).for_each(|dual| *dual = 0.0);
            risk.loss.make_feasible(duals, y);
        }
        let step = newton_step(&mut state)?;
        gap = gap.min(state.newton_gap(&risk.design, &step, Rounding::Forgiven)?.gap);
        if gap <= tol * state.fun {
            break;
        }
    }
    Ok((state.fun - gap - state.rounding(), state.passes))
}

/// The step after which the slopes that `state` holds would be in balance.
fn newton_step(state: &mut State) -> Result<Vec<f64>> {
    let (Problem { risk, penalty }, workers) = (state.problem, &state.workers);
    let (design, curvature) = (&risk.design, Curvature::exact(risk, &state.at.slopes));
    risk.combine(&state.at.slopes, Entries::Plain, &mut state.at.gradient, workers)?;
    let (gradient, matrix) = (state.smooth_gradient(), curvature.matrix(design, workers)?);
    let ridge =
        |i: usize, j: usize| if i == j && i < design.penalized() { penalty.l2 } else { 0.0 };
    let factor = Cholesky::new(gradient.len(), |i, j| matrix[(i, j)] + ridge(i, j));
    let (mut step, mut excess) = (vec![0.0; gradient.len()], gradient.clone());
    for _ in 0..3 {
        factor.solve(&mut excess);
        axpy(-1.0, &excess, &mut step);
        // The constant that all classes share changes nothing, and only rounding moves it.
        for row in step.chunks_exact_mut(design.classes).filter(|row| row.len() > 1) {
            let mean = sum(row) / row.len() as f64;
            row.iter_mut().for_each(|entry| *entry -= mean);
        }
        curvature.product(design, &step, &mut excess, workers)?;
        axpy(1.0, &gradient, &mut excess);
        axpy(penalty.l2, &step[..design.penalized()], &mut excess);
    }
    state.passes += 4.5;
    Ok(step)
}
