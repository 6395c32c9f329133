//! Proximal steps in the metric of a limited-memory BFGS matrix.

use super::dense::{add_outer, zeros};
use super::penalty::prox_step;
use super::quadratic::{Quadratic, approximate};
use crate::descent::lbfgs::Lbfgs;
use crate::error::Result;
use crate::linalg::vector::{norm, scale};
use crate::model::regularizer::Regularizer;
use crate::run::Workers;

/// The most unknowns for which the model is solved exactly against a regulariser.
const EXACT_LIMIT: usize = 150;

pub struct Secants {
    pub memory: Lbfgs,
    /// What the matrix starts from when the memory is empty.
    curvature: Option<f64>,
}

impl Secants {
    pub fn new(dimension: usize) -> Self {
        let capacity = (50_000 / dimension).clamp(10, 100).min(10 + 3 * dimension);
        Self { memory: Lbfgs::new(capacity), curvature: None }
    }

    /// The step to the minimum of the model plus `convex`.
    pub fn direction(
        &mut self,
        (convex, x, gradient): (&Regularizer, &[f64], &[f64]),
        workers: &Workers,
    ) -> Result<Vec<f64>> {
        let d = x.len();
        let mut step = vec![0.0; d];
        let unit = || {
            prox_step(convex, x, gradient, |_| 1.0, &mut step);
            Some(norm(gradient).max(norm(&step))).filter(|slope| slope.is_normal())
        };
        let curvature = self.memory.curvature().or(self.curvature).or_else(unit).unwrap_or(1.0);
        self.curvature = Some(curvature);
        if self.memory.is_empty() {
            prox_step(convex, x, gradient, |_| 1.0 / curvature, &mut step);
        } else if convex.is_none() {
            step.copy_from_slice(gradient);
            self.memory.solve(&mut step, |v| scale(1.0 / curvature, v));
            scale(-1.0, &mut step);
        } else if d <= EXACT_LIMIT {
            let mut hessian = zeros(d, d)?;
            hessian.iter_mut().step_by(d + 1).for_each(|entry| *entry = curvature);
            for (weight, v) in &self.memory.unroll(curvature).terms {
                add_outer(*weight, v, &mut hessian);
            }
            step.fill(0.0);
            Quadratic { hessian: &hessian, gradient, regularizer: convex, x }
                .minimize(&mut step, workers)?;
        } else {
            let matrix = self.memory.unroll(curvature);
            let multiply = |v: &[f64], product: &mut [f64]| matrix.multiply(v, product);
            approximate(multiply, curvature, (convex, x, gradient), &mut step, workers)?;
        }
        Ok(step)
    }

    /// Learns from a `step`, which was `length` times the direction, and the gradient's `change`.
    pub fn learn(&mut self, step: &[f64], change: &[f64], length: f64) {
        if !self.memory.push(step, change) {
            // No curvature was seen, so longer steps are in order.
            self.memory.clear();
            self.curvature =
                self.curvature.map(|curvature| (0.25 * curvature / length).max(1e-200));
        }
    }
}
