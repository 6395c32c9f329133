//! The curvature of the weighted risk: a sampled Hessian or its diagonal, corrected by BFGS.

use faer::Mat;

use super::damper::Damper;
use super::{GroupDro, Groups, Selection, is_regression};
use crate::descent::lbfgs::Lbfgs;
use crate::error::{Result, filled};
use crate::linalg::cholesky::Cholesky;
use crate::linalg::vector::{dot, max_abs, sum_pairs};
use crate::model::curvature::Curvature;
use crate::model::gram::row_cost;
use crate::model::loss::Loss;
use crate::model::risk::Risk;
use crate::model::sweep::{Entries, Sweep};
use crate::run::Generator;

/// The most unknowns whose Hessian is ever formed.
pub const FACTOR_LIMIT: usize = 2500;

/// Which Hessian to estimate.
pub struct Blend<'a> {
    pub weights: &'a [f64],
    /// The share of even weights and of a constant curvature. It shortens the steps along which
    /// only groups without weight, or no rows at all, are curved.
    pub caution: f64,
    pub rows: usize,
}

impl Groups<'_> {
    /// The rows' curvatures at `x`, and the passes that they took.
    pub(super) fn curvature(
        &self,
        x: &[f64],
        blend: &Blend,
        generator: &mut Generator,
    ) -> Result<(Curvature, f64)> {
        let risk = &self.problem.risk;
        let (classes, even) = (risk.design.classes, blend.caution / self.count() as f64);
        let weight = |group: usize| (1.0 - blend.caution) * blend.weights[group] + even;
        // A group of little weight may still be all that curves some direction.
        let share = |group: usize| if blend.weights[group] > 0.0 { 1.0 } else { blend.caution };
        let each = blend.rows as f64 / (0..self.count()).map(share).sum::<f64>();
        let wanted = |group| (each * share(group)).ceil() as usize;
        let sample = self.sample(wanted, generator);
        let mut slopes = filled(0.0, sample.rows.len().saturating_mul(classes))?;
        let mut kept = slopes.clone();
        let (batch, stores) = (Some(&sample.rows[..]), [&mut slopes[..], &mut kept[..]]);
        let sweep = Sweep { batch, input: Some(x), output: None, stores };
        risk.design.sweep(sweep, &self.workers, &|at, margins, [slopes, kept]| {
            kept.copy_from_slice(margins);
            risk.loss.evaluate(margins, &sample.targets[at.clone()], &sample.targets[at], slopes)
        })?;
        // A classifier that separates the rows has next to no slope, and needs as little caution.
        let height =
            if is_regression(risk.loss) { 1.0 } else { (10.0 * max_abs(&slopes)).min(1.0) };
        let floor = 0.01 * blend.caution * risk.loss.smoothness() * height;
        let mut curvature = Curvature::default();
        for group in 0..self.count() {
            let each = weight(group) / sample.span(group).len() as f64;
            for at in sample.span(group) {
                let (row, slopes) = (sample.rows[at], &slopes[at * classes..][..classes]);
                if let [slope] = slopes {
                    let floor = match risk.loss {
                        // A share of the curvature of the least parabola above the loss.
                        Loss::Huber { delta } => {
                            let miss = (kept[at] - sample.targets[at]).abs();
                            if miss <= delta { 0.0 } else { blend.caution * delta / miss }
                        }
                        _ => floor,
                    };
                    curvature.rows.push(row);
                    curvature.weights.push(each * (risk.loss.curvature(*slope) + floor));
                } else {
                    curvature.push(risk, row, slopes, each);
                }
            }
        }
        Ok((curvature, sample.passes(self.problem)))
    }

    /// Entry `(i, j)` of the penalty's Hessian.
    pub(super) fn ridge(&self, i: usize, j: usize) -> f64 {
        if i == j && i < self.problem.risk.design.penalized() { self.problem.l2 } else { 0.0 }
    }

    /// The time to form and factor a Hessian of `rows` rows, in evaluations of `on`.
    pub(super) fn factor_cost(&self, rows: usize, on: &Selection) -> f64 {
        let GroupDro { risk: Risk { design, .. }, .. } = self.problem;
        let (size, classes) = (design.dimension() as f64, design.classes as f64);
        let length = design.rows.stored() as f64 / design.rows.count() as f64;
        let entry = if design.rows.is_dense() { 0.25 } else { 1.5 };
        let pass = on.rows.len() as f64 * classes * (8.0 + entry * length)
            + self.count() as f64 * (300.0 + 40.0 * size);
        let forming =
            rows.min(self.whole.rows.len()) as f64 * row_cost(design) * classes * (classes + 1.0)
                / 2.0;
        if design.dimension() > FACTOR_LIMIT {
            f64::INFINITY
        } else {
            (forming + size.powi(3) / 60.0) / pass
        }
    }
}

enum Initial {
    /// The Hessian, and its factor after damping.
    Factor(Mat<f64>, Cholesky),
    /// The inverse of a diagonal, and the multiple of it that the latest step suggests.
    Diagonal(Vec<f64>, f64),
}

pub struct Metric {
    initial: Initial,
    memory: Lbfgs,
}

impl Metric {
    pub fn factored(groups: &Groups, curvature: &Curvature) -> Result<Self> {
        let mut matrix = curvature.matrix(&groups.problem.risk.design, &groups.workers)?;
        (0..matrix.nrows()).for_each(|j| matrix[(j, j)] += groups.ridge(j, j));
        let factor = Cholesky::new(matrix.nrows(), |i, j| matrix[(i, j)]);
        Ok(Self { initial: Initial::Factor(matrix, factor), memory: Lbfgs::new(20) })
    }

    pub fn is_factored(&self) -> bool {
        matches!(self.initial, Initial::Factor(..))
    }

    /// Makes a factored metric start from its Hessian plus `damping` times the `damper`'s matrix.
    pub fn damp(&mut self, damping: f64, damper: &Damper) {
        if let Initial::Factor(matrix, factor) = &mut self.initial {
            let entry = |i, j| matrix[(i, j)] + damping * damper.entry(i, j);
            *factor = Cholesky::new(matrix.nrows(), entry);
        }
    }

    /// Only a small part of the diagonal is used: all of it would slow text data down.
    pub fn diagonal(groups: &Groups, curvature: &Curvature) -> Result<Self> {
        let design = &groups.problem.risk.design;
        let mut inverse = curvature.column_sums(design, Entries::Squared, &groups.workers)?;
        for (j, entry) in inverse.iter_mut().enumerate() {
            let bend = 0.01 * *entry + groups.ridge(j, j);
            *entry = if bend.is_normal() { 1.0 / bend } else { 0.0 };
        }
        Ok(Self { initial: Initial::Diagonal(inverse, 0.01), memory: Lbfgs::new(20) })
    }

    pub fn forget(&mut self) {
        self.memory.clear();
    }

    pub fn learn(&mut self, step: &[f64], change: &[f64]) {
        if self.memory.push(step, change)
            && let Initial::Diagonal(inverse, multiple) = &mut self.initial
        {
            let seen = dot(step, change) / sum_pairs(change, inverse, |y, inverse| y * y * inverse);
            *multiple = if seen.is_normal() { seen } else { *multiple };
        }
    }

    pub fn solve(&self, v: &mut [f64]) {
        self.memory.solve(v, |v| match &self.initial {
            Initial::Factor(_, factor) => factor.solve(v),
            Initial::Diagonal(inverse, multiple) => {
                v.iter_mut().zip(inverse).for_each(|(v, inverse)| *v *= multiple * inverse);
            }
        });
    }
}
