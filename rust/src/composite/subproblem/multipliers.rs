//! The method of multipliers with Newton steps, for a piecewise linear outer function.
//!
//! A round minimises the model with `f` smoothed about the weights `u`, so that its gradient is
//! `project(u + sigma (c + Js))`; that projection is the next `u`. Unlike ascent on the dual it
//! does not slow down when `J` is badly conditioned or has more rows than columns.

use super::Model;
use crate::composite::Outer;
use crate::composite::dense::{add_transposed, gram, multiply};
use crate::composite::penalty::change;
use crate::composite::quadratic::Quadratic;
use crate::descent::line_search::root;
use crate::error::Result;
use crate::linalg::vector::{axpy, dot, sum};

const ROUNDS: usize = 30;

pub fn solve(model: &Model, weights: &mut [f64], step: &mut [f64]) -> Result<()> {
    let (p, hessian) = (weights.len(), model.hessian()?);
    let centre = if let Outer::Worst { .. } = model.outer { model.start } else { 0.0 };
    let spread = model.c.iter().map(|c| (c - centre).abs()).sum::<f64>() / p as f64;
    let d = step.len();
    let squares = model.jacobian.iter().zip(hessian.iter().step_by(d + 1).cycle());
    let reach = squares.map(|(entry, bend)| entry * entry / bend).sum::<f64>() / p as f64;
    // The larger of the penalties that matter beside the outputs and beside the quadratic term.
    let sigma = model.outer.range(p).1 / spread.max(1e-8 * reach).min(reach);
    let mut round = Round { model, hessian, sigma: (10.0 * sigma).min(1e150) };
    let mut image = model.c.to_vec();
    step.fill(0.0);
    for _ in 0..ROUNDS {
        let settled = round.minimize(weights, step)?;
        model.image(step, &mut image);
        if settled && model.is_solved(weights, step, &image) {
            break;
        }
        round.sigma *= if settled { 8.0 } else { 1.0 };
    }
    Ok(())
}

struct Round<'a> {
    model: &'a Model<'a>,
    hessian: Vec<f64>,
    sigma: f64,
}

impl Round<'_> {
    /// Moves `step` to the minimum and `weights` to the gradient there. Returns whether it did.
    fn minimize(&self, weights: &mut [f64], step: &mut [f64]) -> Result<bool> {
        let (model, p, d) = (self.model, weights.len(), step.len());
        let (lower, upper) = model.outer.range(p);
        let side = |u: &f64| i8::from(*u >= upper) - i8::from(*u <= lower);
        let (mut shifted, mut along, mut trial) = (vec![0.0; p], vec![0.0; p], vec![0.0; p]);
        model.image(step, &mut along);
        shifted.copy_from_slice(weights);
        axpy(self.sigma, &along, &mut shifted);
        let mut settled = false;
        for _ in 0..20 + d {
            weights.copy_from_slice(&shifted);
            model.outer.project(weights);
            let mut slopes = model.linear.to_vec();
            add_transposed(&self.hessian, step, &mut slopes);
            let mut point = model.x.to_vec();
            axpy(1.0, step, &mut point);
            let free = (0..p).filter(|&i| side(&weights[i]) == 0);
            let direction = self.direction(free, weights, &slopes, &point)?;

            let mut product = vec![0.0; d];
            multiply(&self.hessian, &direction, &mut product);
            multiply(model.jacobian, &direction, &mut along);
            let rest = dot(&slopes, &direction) + change(model.regularizer, &point, &direction);
            let bend = dot(&direction, &product);
            let slope = |length: f64, trial: &mut [f64]| {
                trial.copy_from_slice(&shifted);
                axpy(length * self.sigma, &along, trial);
                model.outer.project(trial);
                rest + length * bend + dot(&along, trial)
            };
            let (first, last) = (rest + dot(&along, weights), slope(1.0, &mut trial));
            // On one quadratic piece the Newton step is exact.
            settled = trial.iter().map(side).eq(weights.iter().map(side)) || first >= 0.0;
            let length = if settled || last <= 0.0 {
                1.0
            } else {
                root(first, last, 0.01, |t| slope(t, &mut trial))
            };
            let length = if first >= 0.0 && last > 0.0 { 0.0 } else { length };
            axpy(length, &direction, step);
            axpy(length * self.sigma, &along, &mut shifted);
            if settled {
                break;
            }
        }
        weights.copy_from_slice(&shifted);
        model.outer.project(weights);
        Ok(settled)
    }

    /// The proximal Newton step. Only the outputs whose weights are `free` add curvature.
    fn direction(
        &self,
        free: impl Iterator<Item = usize>,
        weights: &[f64],
        slopes: &[f64],
        point: &[f64],
    ) -> Result<Vec<f64>> {
        let (model, d) = (self.model, point.len());
        let mut rows: Vec<f64> =
            free.flat_map(|i| &model.jacobian[i * d..][..d]).copied().collect();
        if matches!(model.outer, Outer::Worst { .. }) && !rows.is_empty() {
            let (shares, mut mean) = (vec![1.0; rows.len() / d], vec![0.0; d]);
            add_transposed(&rows, &shares, &mut mean);
            rows.chunks_exact_mut(d).for_each(|row| axpy(-1.0 / sum(&shares), &mean, row));
        }
        let mut hessian = gram(self.sigma, &rows, d, model.workers)?;
        axpy(1.0, &self.hessian, &mut hessian);
        let (mut gradient, mut direction) = (slopes.to_vec(), vec![0.0; d]);
        add_transposed(model.jacobian, weights, &mut gradient);
        let regularizer = model.regularizer;
        Quadratic { hessian: &hessian, gradient: &gradient, regularizer, x: point }
            .minimize(&mut direction, model.workers)?;
        Ok(direction)
    }
}
