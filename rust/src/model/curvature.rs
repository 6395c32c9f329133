//! The Hessian of an empirical risk, or of a sample of its rows: products, diagonal and matrix.

use std::ops::Range;

use faer::Mat;

use super::gram::gram;
use super::loss::Loss;
use super::risk::{Evaluation, Risk};
use super::sweep::{Design, Entries, Sweep};
use crate::error::{Result, filled};
use crate::linalg::vector;
use crate::run::Workers;

/// Row `rows[at]` has the curvature `weights[at]` in its margin or, with several classes,
/// `weights[at] (diag(p) - p p')`, where `p` is its part of `probabilities`.
#[derive(Clone, Default)]
pub struct Curvature {
    pub rows: Vec<usize>,
    pub weights: Vec<f64>,
    pub probabilities: Vec<f64>,
}

/// The trace of a row's curvature, from its slopes.
#[inline(always)]
pub fn trace(loss: Loss, slopes: &[f64]) -> f64 {
    slopes.iter().map(|&slope| loss.curvature(slope)).sum()
}

/// A classification loss is as good as straight where its slope is this near to 1.
const STRAIGHT: f64 = 1.0 - 1e-6;

/// Whether any row may have an [`outlier_curvature`].
pub fn has_outliers(risk: &Risk, at: &Evaluation) -> bool {
    match risk.loss {
        Loss::Huber { .. } => true,
        loss => {
            loss.has_tail()
                && vector::sum_pairs(&at.slopes, &at.slopes, |r, _| f64::from(r.abs() > STRAIGHT))
                    > 0.0
        }
    }
}

/// Where the loss of row `i` is straight, which would send a Newton step anywhere: about the
/// curvature of the parabola that touches it from above. Elsewhere zero.
#[inline(always)]
pub fn outlier_curvature(risk: &Risk, at: &Evaluation, i: usize) -> f64 {
    let y = risk.targets[i];
    match risk.loss {
        Loss::Huber { delta } if at.slopes[i].abs() >= delta => delta / (at.margins[i] - y).abs(),
        Loss::Logistic if at.slopes[i].abs() > STRAIGHT => 0.5 / at.margins[i].abs(),
        Loss::Multinomial { classes } if -at.slopes[i * classes + y as usize] > STRAIGHT => {
            let margins = &at.margins[i * classes..][..classes];
            0.5 / (margins.iter().copied().fold(f64::MIN, f64::max) - margins[y as usize])
        }
        _ => 0.0,
    }
}

impl Curvature {
    /// The exact Hessian at the point where the rows have these slopes.
    pub fn exact(risk: &Risk, slopes: &[f64]) -> Self {
        let mut curvature = Self::default();
        if risk.design.classes == 1 {
            // Every row is written, and only one with curvature stays.
            let (mut rows, mut weights, mut kept) =
                (vec![0; slopes.len()], vec![0.0; slopes.len()], 0);
            for (i, (&slope, weight)) in slopes.iter().zip(risk.weights).enumerate() {
                let weight = weight * risk.loss.curvature(slope);
                (rows[kept], weights[kept]) = (i, weight);
                kept += usize::from(weight > 0.0);
            }
            rows.truncate(kept);
            weights.truncate(kept);
            return Self { rows, weights, ..curvature };
        }
        for (i, slopes) in slopes.chunks_exact(risk.design.classes).enumerate() {
            curvature.push(risk, i, slopes, risk.weights[i]);
        }
        curvature
    }

    /// Adds `weight` times the Hessian of row `i`'s loss, where it has these slopes.
    #[inline(always)]
    pub fn push(&mut self, risk: &Risk, i: usize, slopes: &[f64], weight: f64) {
        let weight =
            if let [slope] = slopes { weight * risk.loss.curvature(*slope) } else { weight };
        if weight > 0.0 {
            self.rows.push(i);
            self.weights.push(weight);
            if slopes.len() > 1 {
                let own = self.probabilities.len() + risk.targets[i] as usize;
                self.probabilities.extend(slopes);
                self.probabilities[own] += 1.0;
            }
        }
    }

    /// Adds row `i` as if its loss had the curvature `weight`, which [`outlier_curvature`] gave.
    pub fn push_outlier(&mut self, risk: &Risk, i: usize, slopes: &[f64], weight: f64) {
        if slopes.len() == 1 {
            self.rows.push(i);
            self.weights.push(weight);
        } else {
            // Halfway between its own class and the predicted one.
            let halves: Vec<f64> = slopes.iter().map(|slope| 0.5 * slope).collect();
            self.push(risk, i, &halves, 4.0 * weight);
        }
    }

    /// Entry `(k, l)` of the curvature of row `rows[at]`.
    #[inline(always)]
    pub fn entry(&self, at: usize, classes: usize, k: usize, l: usize) -> f64 {
        if classes == 1 {
            return self.weights[at];
        }
        let p = &self.probabilities[at * classes..];
        self.weights[at] * p[k] * (f64::from(k == l) - p[l])
    }

    /// Multiplies changes of margins by the curvatures of the rows at `positions`.
    pub fn apply(&self, positions: Range<usize>, changes: &mut [f64]) {
        let classes = changes.len() / positions.len().max(1);
        let weights = &self.weights[positions.clone()];
        if classes <= 1 {
            changes.iter_mut().zip(weights).for_each(|(change, weight)| *change *= weight);
            return;
        }
        let probabilities = self.probabilities[positions.start * classes..].chunks_exact(classes);
        for ((dz, p), weight) in changes.chunks_exact_mut(classes).zip(probabilities).zip(weights) {
            let mean: f64 = dz.iter().zip(p).map(|(dz, p)| dz * p).sum();
            dz.iter_mut().zip(p).for_each(|(dz, p)| *dz = weight * p * (*dz - mean));
        }
    }

    /// The part of a pass that visiting these rows costs.
    pub fn share(&self, design: &Design) -> f64 {
        (self.rows.len() as f64 / design.rows.count() as f64).max(0.05)
    }

    /// The rows as the batch of a sweep.
    pub fn batch(&self, design: &Design) -> Option<&[usize]> {
        let whole = self.rows.len() == design.rows.count() && self.rows.is_sorted_by(|a, b| a < b);
        (!whole).then_some(&self.rows)
    }

    /// `out = H v`.
    pub fn product(
        &self,
        design: &Design,
        v: &[f64],
        out: &mut [f64],
        workers: &Workers,
    ) -> Result<()> {
        let output = Some((out, Entries::Plain));
        let sweep = Sweep { batch: self.batch(design), input: Some(v), output, ..Sweep::default() };
        design.sweep(sweep, workers, &|positions, changes, _| {
            self.apply(positions, changes);
            0.0
        })?;
        Ok(())
    }

    /// For each unknown, the sum of its column's `entries` times its class's own curvature.
    /// `Squared` gives the diagonal of the Hessian, and `Plain` its coupling with the intercept.
    pub fn column_sums(
        &self,
        design: &Design,
        entries: Entries,
        workers: &Workers,
    ) -> Result<Vec<f64>> {
        let (mut sums, classes) = (filled(0.0, design.dimension())?, design.classes);
        let sweep = Sweep {
            batch: self.batch(design),
            output: Some((&mut sums, entries)),
            ..Sweep::default()
        };
        design.sweep(sweep, workers, &|positions, values, _| {
            for (at, row) in positions.zip(values.chunks_exact_mut(classes)) {
                row.iter_mut()
                    .enumerate()
                    .for_each(|(k, value)| *value = self.entry(at, classes, k, k));
            }
            0.0
        })?;
        Ok(sums)
    }

    /// The symmetric block of the Hessian that couples class `k` with class `l`.
    pub fn block(
        &self,
        design: &Design,
        k: usize,
        l: usize,
        workers: &Workers,
    ) -> Result<Mat<f64>> {
        if design.classes == 1 {
            return gram(design, &self.rows, &self.weights, workers);
        }
        let weight = |at| self.entry(at, design.classes, k, l).abs();
        let weights: Vec<f64> = (0..self.rows.len()).map(weight).collect();
        let block = gram(design, &self.rows, &weights, workers)?;
        Ok(if k == l { block } else { -block })
    }

    /// The whole symmetric Hessian. The caller bounds its size.
    pub fn matrix(&self, design: &Design, workers: &Workers) -> Result<Mat<f64>> {
        let classes = design.classes;
        if classes == 1 {
            return self.block(design, 0, 0, workers);
        }
        let mut matrix = Mat::zeros(design.dimension(), design.dimension());
        for (k, l) in (0..classes).flat_map(|k| (0..=k).map(move |l| (k, l))) {
            let block = self.block(design, k, l, workers)?;
            for j in 0..block.ncols() {
                for (i, &entry) in block.col_as_slice(j).iter().enumerate() {
                    matrix[(i * classes + k, j * classes + l)] = entry;
                    matrix[(i * classes + l, j * classes + k)] = entry;
                }
            }
        }
        Ok(matrix)
    }
}
