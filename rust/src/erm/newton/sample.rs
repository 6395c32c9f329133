//! Hessians from the rows that matter.

use rand::RngExt;

use crate::erm::state::State;
use crate::model::curvature::{Curvature, trace};
use crate::model::loss::Loss;
use crate::run::Generator;

/// Keeps row `i` with probability `min(1, chance(i, its weighted curvature))`, at a weight that
/// makes up for it. Draws are systematic: one random offset, then evenly through the rows.
///
/// Beyond its bend the Huber loss has no curvature, which would send a step anywhere. There the
/// model takes `damping` times that of the parabola which touches the loss from above.
pub fn draw(
    state: &State,
    damping: f64,
    generator: &mut Generator,
    chance: impl Fn(usize, f64) -> f64,
) -> Curvature {
    let risk = &state.problem.risk;
    let (mut curvature, mut position) = (Curvature::default(), generator.random::<f64>());
    for (i, slopes) in state.at.slopes.chunks_exact(risk.design.classes).enumerate() {
        let bend = outlier_curvature(state, i, damping);
        let chance = chance(i, risk.weights[i] * (trace(risk.loss, slopes) + bend)).min(1.0);
        position += chance;
        if position >= 1.0 {
            position -= 1.0;
            if bend > 0.0 {
                curvature.rows.push(i);
                curvature.weights.push(risk.weights[i] * bend / chance);
            } else {
                curvature.push(risk, i, slopes, risk.weights[i] / chance);
            }
        }
    }
    curvature
}

/// Every row that has curvature.
pub fn all(state: &State, damping: f64) -> Curvature {
    let risk = &state.problem.risk;
    let mut curvature = Curvature::exact(risk, &state.at.slopes);
    if let Loss::Huber { .. } = risk.loss {
        for i in 0..risk.count() {
            let weight = risk.weights[i] * outlier_curvature(state, i, damping);
            if weight > 0.0 {
                curvature.rows.push(i);
                curvature.weights.push(weight);
            }
        }
    }
    curvature
}

#[inline(always)]
pub fn outlier_curvature(state: &State, i: usize, damping: f64) -> f64 {
    match state.problem.risk.loss {
        Loss::Huber { delta } if state.at.slopes[i].abs() >= delta => {
            damping * delta / (state.at.margins[i] - state.problem.risk.targets[i]).abs()
        }
        _ => 0.0,
    }
}

/// The `damping` of [`draw`]: 1 at first, and then as little as whole steps allow.
#[derive(Clone, Copy)]
pub struct Damping(pub f64);

impl Default for Damping {
    fn default() -> Self {
        Self(1.0)
    }
}

impl Damping {
    /// Even an exact Hessian keeps a trace of it, or a problem of outliers alone would have none.
    pub fn unless(self, exact: bool) -> f64 {
        if exact { 1e-9 } else { self.0 }
    }

    /// As in Levenberg and Marquardt's method: less after a whole step, more after a short one.
    pub fn learn(&mut self, length: f64) {
        self.0 = if length > 0.7 { 0.2 * self.0 } else { self.0 * (0.7 / length).min(10.0) }
            .clamp(1e-8, 1.0);
    }
}
