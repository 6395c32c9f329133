//! A model of the risk's Hessian: the sample's correlations, shrunk, on the whole data's diagonal.
//!
//! With `T` the change of unknowns that centres the columns, and `S` the centred sample,
//! it is `T' (E S'WS E + diag(rho d)) T`. `d` is the true centred diagonal, `rho` a column's
//! shrinkage, which is large if the sample has seen little of it, and `E` makes the diagonal `d`.
//! So neither a column's scale nor its offset matters.
//!
//! Vectors here hold the sample's own columns only, and always end with a place for intercepts.

use faer::Mat;

use super::shard::{self, Moments};
use crate::error::{Result, filled};
use crate::linalg::vector::{self, inline};
use crate::model::curvature::Curvature;
use crate::model::risk::Risk;
use crate::model::sweep::Entries;
use crate::run::Workers;

#[derive(Default)]
pub struct Sampled {
    pub classes: usize,
    curvature: Curvature,
    /// Each column's mean under the curvature.
    pub means: Vec<f64>,
    /// `d`, `rho d` and `E`.
    pub diagonal: Vec<f64>,
    shrunk: Vec<f64>,
    scales: Vec<f64>,
}

impl Moments {
    /// The diagonal of the Hessian once these means are taken off the columns.
    fn centered(&self, means: &[f64], classes: usize) -> Vec<f64> {
        let totals = &self.first[means.len() * classes..];
        let spread = |(at, &second): (usize, &f64)| {
            let mean = means.get(at / classes).copied().unwrap_or(0.0);
            // What centring leaves of a constant column is rounding.
            (second - mean * (2.0 * self.first[at] - mean * totals[at % classes]))
                .max(1e-13 * second)
        };
        self.second.iter().enumerate().map(spread).collect()
    }
}

impl Sampled {
    /// `sample` has an intercept, and `whole` holds the whole data's moments at `x`. A column that
    /// centring leaves less than the share `constant` of is held still.
    pub fn new(
        sample: &Risk,
        shrinkage: &[f64],
        x: &[f64],
        (whole, constant): (&Moments, f64),
        workers: &Workers,
    ) -> Result<Self> {
        let (design, classes) = (&sample.design, sample.design.classes);
        let mut at = sample.blank()?;
        sample.evaluate_value(x, &mut at, workers)?;
        let curvature = shard::curvature(sample, &at);
        let own = Moments {
            first: curvature.column_sums(design, Entries::Plain, workers)?,
            second: curvature.column_sums(design, Entries::Squared, workers)?,
        };
        let (columns, totals) = whole.first.split_at(design.penalized());
        let total = vector::sum(totals).max(f64::MIN_POSITIVE);
        let means: Vec<f64> =
            columns.chunks_exact(classes).map(|sums| sums.iter().sum::<f64>() / total).collect();
        let (mut diagonal, seen) = (whole.centered(&means, classes), own.centered(&means, classes));
        for (left, &second) in diagonal.iter_mut().zip(&whole.second) {
            *left = if *left < constant * second { second } else { *left };
        }
        let (mut shrunk, mut scales) = (diagonal.clone(), filled(0.0, diagonal.len())?);
        for at in (0..diagonal.len()).filter(|&at| seen[at] > 1e-290) {
            let rho = shrinkage[at / classes];
            // Rows with next to no curvature must not stand for the rest.
            let square = ((1.0 - rho) * diagonal[at] / seen[at]).min(4.0);
            scales[at] = square.sqrt();
            shrunk[at] = (diagonal[at] - square * seen[at]).max(rho * diagonal[at]);
        }
        Ok(Self { classes, curvature, means, diagonal, shrunk, scales })
    }

    /// Adds `sign` times the mean row's margins to the intercepts.
    pub fn lift(&self, sign: f64, v: &mut [f64]) {
        let (w, b) = v.split_at_mut(self.means.len() * self.classes);
        match b {
            [b] => *b += sign * vector::dot(w, &self.means),
            _ => (w.chunks_exact(b.len()).zip(&self.means))
                .for_each(|(w, mean)| inline::axpy(sign * mean, w, b)),
        }
    }

    /// The transpose of [`Self::lift`].
    pub fn spread(&self, sign: f64, v: &mut [f64]) {
        let (w, b) = v.split_at_mut(self.means.len() * self.classes);
        match b {
            [b] => vector::axpy(sign * *b, &self.means, w),
            _ => (w.chunks_exact_mut(b.len()).zip(&self.means))
                .for_each(|(w, mean)| inline::axpy(sign * mean, b, w)),
        }
    }

    /// Replaces `v` by the model times `v`.
    pub fn multiply(&self, sample: &Risk, v: &mut [f64], workers: &Workers) -> Result<()> {
        self.lift(1.0, v);
        drop_shifts(&self.diagonal, self.classes, v);
        let mut scaled: Vec<f64> = v.iter().zip(&self.scales).map(|(v, e)| v * e).collect();
        self.lift(-1.0, &mut scaled);
        let mut image = filled(0.0, v.len())?;
        self.curvature.product(&sample.design, &scaled, &mut image, workers)?;
        self.spread(-1.0, &mut image);
        for ((v, image), (e, shrunk)) in
            v.iter_mut().zip(image).zip(self.scales.iter().zip(&self.shrunk))
        {
            *v = e * image + shrunk * *v;
        }
        if self.classes > 1 {
            let lines = self.diagonal.chunks_exact(self.classes);
            for (v, d) in v.chunks_exact_mut(self.classes).zip(lines) {
                let total = d.iter().sum::<f64>().max(f64::MIN_POSITIVE);
                inline::axpy(-v.iter().sum::<f64>() / total, d, v);
            }
        }
        self.spread(1.0, v);
        Ok(())
    }

    /// The model's block for one class.
    pub fn block(&self, sample: &Risk, class: usize, workers: &Workers) -> Result<Mat<f64>> {
        let mut block = self.curvature.block(&sample.design, class, class, workers)?;
        let scales: Vec<f64> = self.scales[class..].iter().step_by(self.classes).copied().collect();
        self.shear(-1.0, &mut block);
        for (j, own) in scales.iter().enumerate() {
            let column = block.col_as_slice_mut(j);
            column.iter_mut().zip(&scales).for_each(|(entry, other)| *entry *= own * other);
            column[j] += self.shrunk[j * self.classes + class];
        }
        self.shear(1.0, &mut block);
        Ok(block)
    }

    /// Makes `block` the Hessian of columns that have moved by `sign` times their means.
    fn shear(&self, sign: f64, block: &mut Mat<f64>) {
        let width = self.means.len();
        let last = block.col_as_slice(width).to_vec();
        for j in 0..=width {
            let column = block.col_as_slice_mut(j);
            vector::axpy(sign * self.means.get(j).copied().unwrap_or(0.0), &last, column);
            vector::axpy(sign * column[width], &self.means, column);
        }
    }
}

/// The multinomial loss cannot see a shift that a column's classes share: this takes off their
/// mean, weighted by `diagonal`.
pub fn drop_shifts(diagonal: &[f64], classes: usize, v: &mut [f64]) {
    if classes > 1 {
        for (v, d) in v.chunks_exact_mut(classes).zip(diagonal.chunks_exact(classes)) {
            let total = d.iter().sum::<f64>().max(f64::MIN_POSITIVE);
            let mean = v.iter().zip(d).map(|(v, d)| v * d).sum::<f64>() / total;
            v.iter_mut().for_each(|v| *v -= mean);
        }
    }
}
