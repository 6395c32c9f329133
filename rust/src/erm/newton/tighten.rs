//! Gaps that are as tight as the true error, for where the slopes' own gap is loose or infinite.

use std::mem::swap;

use super::{Demand, Model, Plan, rounding_for, search};
use crate::erm::certificate::{Rounding, SETTLED, may_separate, partial_separation};
use crate::erm::state::State;
use crate::error::{Result, filled};
use crate::linalg::vector;
use crate::model::sweep::Entries;
use crate::run::{Generator, Halt, Limits};

/// A slope this small may be lost in the rounding of a Hessian.
const FAINT: f64 = 1e-9;

/// The gap after an exact Newton step, or the verdict that there is no optimum.
pub(super) fn with_step(
    state: &mut State,
    step: &[f64],
    decrement: f64,
    stuck: bool,
) -> Result<(f64, Option<Halt>)> {
    let problem = state.problem;
    let repair = state.newton_gap(&problem.risk.design, step, rounding_for(state, stuck))?;
    if !(repair.vanishing && may_separate(problem)) {
        return Ok((repair.gap, None));
    }
    Ok((f64::INFINITY, (decrement <= SETTLED * state.fun).then(partial_separation)))
}

/// Whether rows are being separated whose slopes are already too small to steer a Newton step.
///
/// They get a push. If the Hessian answers with a direction that helps some rows and harms none,
/// the loss falls along it for ever.
pub(super) fn hides_separation(state: &mut State, model: &mut dyn Model) -> Result<bool> {
    if model.exact_cost().is_none() {
        return Ok(false);
    }
    let (risk, classes) = (&state.problem.risk, state.problem.risk.design.classes);
    let mut pushes: Vec<f64> = state.at.slopes.iter().map(|r| f64::from(r.abs() < FAINT)).collect();
    for (row, &y) in pushes.chunks_exact_mut(classes).zip(risk.targets) {
        vector::scale(if classes == 1 { -y * FAINT } else { FAINT }, row);
        risk.loss.make_feasible(row, y);
    }
    if vector::max_abs(&pushes) == 0.0 {
        return Ok(false);
    }
    let mut gradient = filled(0.0, state.x.len())?;
    risk.combine(&pushes, Entries::Plain, &mut gradient, &state.workers)?;
    swap(&mut gradient, &mut state.at.gradient);
    let demand = Demand { target: 0.0, exact: true, allowance: 1.0, steps_left: 0.0 };
    let direction = model.step(state, demand);
    state.at.gradient = gradient;
    let mut along = risk.blank()?;
    risk.evaluate_value(&direction?, &mut along, &state.workers)?;
    state.passes += 1.0;

    let (mut help, mut harm) = (0.0_f64, 0.0_f64);
    let rows = along.margins.chunks_exact(classes).zip(risk.targets).zip(risk.weights);
    for ((moves, &y), _) in rows.filter(|&(_, &weight)| weight > 0.0) {
        for rival in moves {
            let gain = if classes == 1 { y * rival } else { moves[y as usize] - rival };
            (help, harm) = (help.max(gain), harm.max(-gain));
        }
    }
    Ok(harm < 1e-8 * help)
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
