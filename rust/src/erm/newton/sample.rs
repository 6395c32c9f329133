//! Hessians from the rows that matter.

use rand::RngExt;

use crate::erm::state::State;
use crate::model::curvature::{Curvature, has_outliers, outlier_curvature, trace};
use crate::run::Generator;

/// Keeps row `i` with probability `min(1, chance(i, its weighted curvature))`, at a weight that
/// makes up for it. Draws are systematic: one random offset, then evenly through the rows.
///
/// A row whose loss is straight gets `damping` times its [`outlier_curvature`].
pub fn draw(
    state: &State,
    damping: f64,
    generator: &mut Generator,
    chance: impl Fn(usize, f64) -> f64,
) -> Curvature {
    keep(state, damping, generator.random(), chance)
}

fn keep(
    state: &State,
    damping: f64,
    mut position: f64,
    chance: impl Fn(usize, f64) -> f64,
) -> Curvature {
    let (risk, mut curvature) = (&state.problem.risk, Curvature::default());
    for (i, slopes) in state.at.slopes.chunks_exact(risk.design.classes).enumerate() {
        let (own, bend) =
            (trace(risk.loss, slopes), damping * outlier_curvature(risk, &state.at, i));
        let chance = chance(i, risk.weights[i] * own.max(bend)).min(1.0);
        position += chance;
        if position >= 1.0 {
            position -= 1.0;
            if bend > own {
                curvature.push_outlier(risk, i, slopes, risk.weights[i] * bend / chance);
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
    match has_outliers(risk, &state.at) {
        true => keep(state, damping, 0.0, |_, own| f64::from(own > 0.0)),
        false => Curvature::exact(risk, &state.at.slopes),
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
