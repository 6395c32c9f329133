//! The prox-linear step: minimise `f(c + Js) + q's + s'Hs/2 + r(x + s)` over `s`.
//!
//! `H` is diagonal, plus a dense part if curvature is known. With `f = max over U of u'(.)`, any
//! `u` in `U` and its best step `s(u)` have the duality gap `f(c + Js) - u'(c + Js)`.

mod dual;
mod multipliers;
mod norm;

use super::Task;
use super::chain::Estimate;
use super::dense::{add_transposed, multiply, zeros};
use super::outer::Outer;
use super::penalty::{change, is_separable, prox_step};
use super::quadratic::DENSE_LIMIT;
use crate::error::Result;
use crate::linalg::vector::{axpy, dot, max_abs};
use crate::model::regularizer::Regularizer;
use crate::run::Workers;

/// The gap to reach, as a share of the decrease that the step promises.
const ACCURACY: f64 = 1e-3;

/// The latest solution, which warm-starts the next, and the shape of `H`.
pub struct Subproblem {
    pub step: Vec<f64>,
    pub weights: Vec<f64>,
    /// `H = damping * diag(scales) + curvature`.
    pub scales: Vec<f64>,
    pub curvature: Option<Vec<f64>>,
    /// The squared norm of each column of `J`, allowed to fall only gradually.
    columns: Vec<f64>,
}

impl Subproblem {
    pub fn new(task: &Task) -> Self {
        let (d, mut weights) = (task.chain.dimension(), vec![0.0; task.chain.outputs()]);
        task.outer.project(&mut weights);
        let (step, columns) = (vec![0.0; d], vec![0.0; d]);
        Self { step, weights, scales: vec![1.0; d], curvature: None, columns }
    }

    /// The norm of the step, in the metric of `scales`.
    pub fn length(&self) -> f64 {
        self.step.iter().zip(&self.scales).map(|(s, scale)| scale * s * s).sum::<f64>().sqrt()
    }

    /// Measures steps by their effect on the outputs, as Marquardt does, so that the units of the
    /// unknowns do not matter. With few outputs a column says little about its unknown.
    pub fn rescale(&mut self, task: &Task, at: &Estimate) {
        let (p, d) = (self.weights.len(), self.step.len());
        let telling = match task.outer {
            Outer::Identity => false,
            Outer::Norm | Outer::Sum { .. } => p >= d,
            Outer::Worst { .. } => p > 2 * d,
        };
        if telling && is_separable(&task.penalty.convex) {
            for (most, square) in self.columns.iter_mut().zip(column_squares(at)) {
                *most = square.max(0.25 * *most);
            }
            let unseen =
                Some(max_abs(&self.columns)).filter(|most| most.is_normal()).unwrap_or(1.0);
            for (scale, &column) in self.scales.iter_mut().zip(&self.columns) {
                *scale = if column.is_normal() { column } else { unseen };
            }
        }
    }

    /// Solves at `at`, with `c` in place of its output. Returns the decrease that the model
    /// promises, leaving out the damping.
    pub fn solve(&mut self, task: &Task, at: &Estimate, c: &[f64], damping: f64) -> Result<f64> {
        let (x, d, p) = (at.point(), self.step.len(), c.len());
        let mut linear = vec![0.0; d];
        task.penalty.add_gradient(x, &mut linear);
        let diagonal: Vec<f64> = self.scales.iter().map(|scale| damping * scale).collect();
        let model = Model {
            outer: task.outer,
            regularizer: &task.penalty.convex,
            x,
            c,
            jacobian: at.jacobian(),
            linear: &linear,
            diagonal: &diagonal,
            curvature: self.curvature.as_deref(),
            start: task.outer.value(c),
            workers: &task.chain.workers,
        };
        let (weights, step) = (&mut self.weights[..], &mut self.step[..]);
        if task.outer == Outer::Identity {
            model.respond(weights, &mut vec![0.0; d], step);
        } else if d > DENSE_LIMIT {
            dual::ascend(&model, 3000, weights, step)?;
        } else {
            // Cheap iterations first, for about the cost of the factorisations that they may save.
            let iterations = if p > 2 * d { d / 4 } else { (d * d / p).min(300) };
            // The norm's gap is blind to small errors of angle, and its own solver is quick.
            let direct =
                model.curvature.is_some() || (task.outer == Outer::Norm && d <= 50 + 2 * p);
            if direct || !dual::ascend(&model, iterations, weights, step)? {
                match task.outer {
                    Outer::Norm => norm::solve(&model, weights, step)?,
                    _ => multipliers::solve(&model, weights, step)?,
                }
            }
        }
        let mut image = vec![0.0; p];
        model.image(step, &mut image);
        let bend = model.curvature.map_or(0.0, |curvature| {
            let mut product = vec![0.0; d];
            multiply(curvature, step, &mut product);
            0.5 * dot(step, &product)
        });
        Ok(model.decrease(step, &image) - bend)
    }
}

pub fn column_squares(at: &Estimate) -> Vec<f64> {
    let mut squares = vec![0.0; at.point().len()];
    for row in at.jacobian().chunks_exact(squares.len()) {
        squares.iter_mut().zip(row).for_each(|(square, entry)| *square += entry * entry);
    }
    squares
}

struct Model<'a> {
    outer: Outer,
    regularizer: &'a Regularizer,
    x: &'a [f64],
    c: &'a [f64],
    jacobian: &'a [f64],
    linear: &'a [f64],
    diagonal: &'a [f64],
    curvature: Option<&'a [f64]>,
    /// `f(c)`.
    start: f64,
    workers: &'a Workers,
}

impl Model<'_> {
    /// `c + Js`.
    fn image(&self, step: &[f64], image: &mut [f64]) {
        multiply(self.jacobian, step, image);
        axpy(1.0, self.c, image);
    }

    /// `slopes = q + J'u`, and `step = s(u)` for a diagonal `H`.
    fn respond(&self, weights: &[f64], slopes: &mut [f64], step: &mut [f64]) {
        slopes.copy_from_slice(self.linear);
        add_transposed(self.jacobian, weights, slopes);
        prox_step(self.regularizer, self.x, slopes, |j| 1.0 / self.diagonal[j], step);
    }

    /// `H`, whole.
    fn hessian(&self) -> Result<Vec<f64>> {
        let d = self.x.len();
        let mut hessian = self.curvature.map_or_else(|| zeros(d, d), |dense| Ok(dense.to_vec()))?;
        self.diagonal.iter().enumerate().for_each(|(j, entry)| hessian[j * d + j] += entry);
        Ok(hessian)
    }

    /// The fall of the model without its quadratic term.
    fn decrease(&self, step: &[f64], image: &[f64]) -> f64 {
        let rest = dot(self.linear, step) + change(self.regularizer, self.x, step);
        self.start - self.outer.value(image) - rest
    }

    /// Whether `step = s(weights)` is accurate enough.
    fn is_solved(&self, weights: &[f64], step: &[f64], image: &[f64]) -> bool {
        let gap = self.outer.value(image) - dot(weights, image);
        let size: f64 = weights.iter().zip(self.c).map(|(u, c)| (u * c).abs()).sum();
        let rounding = 4.0 * f64::EPSILON * (size + self.start.abs());
        gap <= rounding.max(ACCURACY * self.decrease(step, image))
    }
}
