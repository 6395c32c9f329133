//! The proximal quasi-Newton step: the minimum of a BFGS model plus a penalty with kinks.

use std::collections::VecDeque;

use faer::Mat;

use super::preconditioner::Preconditioner;
use crate::descent::lbfgs::LowRank;
use crate::erm::quadratic::{Hessian, dense, implicit};
use crate::erm::state::State;
use crate::error::{Result, filled};
use crate::linalg::vector::{self, dot, reciprocal};

/// With this few unknowns the server's work is nothing beside a round, so its step is exact.
const FEW: usize = 500;

/// The latest steps, with the changes of the risk's gradient.
pub struct Pairs {
    capacity: usize,
    pairs: VecDeque<(Vec<f64>, Vec<f64>)>,
}

impl Pairs {
    pub fn new(capacity: usize) -> Self {
        // Every product with the model reads them all.
        Self { capacity: capacity.min(20), pairs: VecDeque::new() }
    }

    pub fn push(&mut self, step: Vec<f64>, change: Vec<f64>) {
        if dot(&step, &change) > 1e-290 {
            self.pairs.drain(..(self.pairs.len() + 1).saturating_sub(self.capacity));
            self.pairs.push_back((step, change));
        }
    }

    /// Returns whether there were any.
    pub fn clear(&mut self) -> bool {
        !std::mem::take(&mut self.pairs).is_empty()
    }

    /// The step from `state.x` to about the model's minimum.
    pub fn step(
        &self,
        state: &State,
        preconditioner: &Preconditioner,
        gradient: &[f64],
    ) -> Result<Vec<f64>> {
        let (problem, size) = (state.problem, state.x.len());
        let mut model = Model::new(preconditioner, problem.risk.design.classes, self)?;
        if size <= FEW {
            let mut matrix = Mat::identity(size, size);
            (0..size).try_for_each(|j| model.multiply(matrix.col_as_slice_mut(j)))?;
            if !problem.penalty.is_simplex() {
                return dense::solve_all(&matrix, state, (gradient, usize::MAX));
            }
            model.matrix = Some(matrix);
        }
        implicit::solve(problem, &model, (&state.x, gradient), size <= FEW)
    }
}

struct Model<'a> {
    preconditioner: &'a Preconditioner<'a>,
    /// The BFGS matrix is `scale` times the preconditioner, plus `updates`.
    scale: f64,
    updates: LowRank,
    classes: usize,
    metric: Vec<f64>,
    matrix: Option<Mat<f64>>,
}

impl<'a> Model<'a> {
    fn new(
        preconditioner: &'a Preconditioner,
        classes: usize,
        Pairs { pairs, .. }: &Pairs,
    ) -> Result<Self> {
        let (updates, metric) =
            (LowRank { diagonal: 0.0, terms: Vec::new() }, preconditioner.diagonal.clone());
        let mut model = Self { preconditioner, scale: 1.0, updates, classes, metric, matrix: None };
        if let Some((step, change)) = pairs.back().filter(|_| !preconditioner.has_sample()) {
            let squares = vector::sum_pairs(change, &model.metric, |y, d| y * y * reciprocal(d));
            model.scale = squares / dot(step, change);
            vector::scale(model.scale, &mut model.metric);
        }
        for (step, change) in pairs {
            let mut image = step.clone();
            model.multiply(&mut image)?;
            let (believed, seen) = (dot(step, &image), dot(step, change));
            if believed > 1e-8 * seen && seen > 1e-8 * believed {
                model.updates.terms.push((-believed.recip(), image));
                model.updates.terms.push((seen.recip(), change.clone()));
            }
        }
        Ok(model)
    }
}

impl Hessian for Model<'_> {
    fn multiply(&self, v: &mut [f64]) -> Result<()> {
        if let Some(matrix) = &self.matrix {
            vector::transform(matrix, v);
            return Ok(());
        }
        let mut corrections = filled(0.0, v.len())?;
        self.updates.multiply(v, &mut corrections);
        if self.classes > 1 {
            // A trace of curvature keeps rounding from sending the classes' common shift far away.
            let lines = v.chunks_exact(self.classes).zip(self.metric.chunks_exact(self.classes));
            for (line, (v, metric)) in corrections.chunks_exact_mut(self.classes).zip(lines) {
                let pull = 1e-8 * metric.iter().sum::<f64>() * v.iter().sum::<f64>();
                line.iter_mut().for_each(|c| *c += pull);
            }
        }
        self.preconditioner.multiply(v)?;
        v.iter_mut().zip(corrections).for_each(|(v, c)| *v = self.scale * *v + c);
        Ok(())
    }

    fn diagonal(&self) -> &[f64] {
        &self.metric
    }

    fn center_gradient(&self, v: &mut [f64]) {
        self.preconditioner.center_gradient(v);
    }

    fn uncenter_step(&self, v: &mut [f64]) {
        self.preconditioner.uncenter_step(v);
    }
}
