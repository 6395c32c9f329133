//! Gaps that are as tight as the true error, for where the slopes' own gap is loose or infinite.

use super::{Demand, Model, Plan, rounding_for, search};
use crate::erm::certificate::Rounding;
use crate::erm::state::State;
use crate::error::Result;
use crate::run::{Generator, Halt, Limits};

/// A Newton decrement this small, relative to the objective, leaves any optimum near at hand.
pub(super) const SETTLED: f64 = 1e-10;

/// The gap after an exact Newton step, or the verdict that there is no optimum.
pub(super) fn with_step(
    state: &mut State,
    step: &[f64],
    decrement: f64,
    stuck: bool,
) -> Result<(f64, Option<Halt>)> {
    let problem = state.problem;
    let repair = state.newton_gap(&problem.risk.design, step, rounding_for(state, stuck))?;
    if !(repair.vanishing && problem.risk.loss.has_tail() && problem.penalty.is_none()) {
        return Ok((repair.gap, None));
    }
    let why = "Quasi-complete separation: some rows are separable from the rest, so the loss has no \
        minimum and some coefficients grow without bound. Add an L2 or L1 penalty.";
    Ok((f64::INFINITY, (decrement <= SETTLED * state.fun).then(|| Halt::Unbounded(why.into()))))
}

/// The best gap to be had where the Hessian is too large to form.
pub(super) fn without_hessian(
    state: &mut State,
    model: &mut dyn Model,
    stuck: bool,
) -> Result<f64> {
    match (rounding_for(state, stuck), model.cheap_repair(state)?) {
        (Rounding::Strict, repair) => Ok(repair.map_or(f64::INFINITY, |repair| repair.gap)),
        (Rounding::Forgiven, _) => state.gap_of(state.at.slopes.clone(), Rounding::Forgiven),
    }
}

/// Lends these gaps to a first-order method once its objective has settled, and tells when it has stalled.
pub struct Tightener {
    generator: Generator,
    /// No attempt before this many passes.
    due: f64,
    least_gap: f64,
    idle: usize,
}

impl Tightener {
    pub fn new(generator: Generator) -> Self {
        Self { generator, due: 0.0, least_gap: f64::INFINITY, idle: 0 }
    }

    /// `state` holds a gradient, and `before` was the objective at the last measurement.
    pub fn review(
        &mut self,
        state: &mut State,
        gap: f64,
        before: f64,
        limits: Limits,
    ) -> Result<(f64, Option<Halt>)> {
        let (target, gain) = (state.target(limits), (before - state.fun).abs());
        if let Some(halt) = state.separation() {
            return Ok((f64::INFINITY, Some(halt)));
        }
        let rate = gap / self.least_gap;
        self.idle = if rate < 0.99 || gain > state.rounding() { 0 } else { self.idle + 1 };
        self.least_gap = self.least_gap.min(gap);
        if self.idle > 10 {
            state.accept_exact_fit();
        }
        let why =
            "The objective no longer falls, though the gap does not meet tol. Try method='auto'.";
        let stalled = (self.idle >= 50).then(|| Halt::Stalled(why.into()));
        let last = stalled.is_some() || state.passes >= limits.max_passes;
        let soon = gap * rate.min(1.0).powi(4) <= target;
        if gap <= target || !(last || (gain <= 0.3 * target && !soon && state.passes >= self.due)) {
            return Ok((gap, stalled));
        }
        let mut model = Plan::new(state.problem, self.generator.clone()).model();
        let (spent, stuck) = (state.passes, self.idle > 3);
        let (tight, halt) = match model.exact_cost() {
            Some(cost) if cost <= spent || (!gap.is_finite() && !last) => {
                let mut step = model.step(
                    state,
                    Demand { target, exact: true, allowance: cost, steps_left: 0.0 },
                )?;
                search::center(state.problem, &state.x, &mut step);
                let slope = search::slope(state.problem, &state.x, &step, 0.0, &state.at.gradient);
                with_step(state, &step, -0.5 * slope, stuck)?
            }
            _ => (without_hessian(state, model.as_mut(), stuck)?, None),
        };
        self.due = 1.1 * state.passes + 3.0 * (state.passes - spent);
        Ok((gap.min(tight), halt.or(stalled)))
    }
}
