//! The empirical risk of a linear model: the weighted sum of its rows' losses.

use super::loss::Loss;
use super::rows::Rows;
use super::sweep::{Design, Entries, Sweep};
use crate::error::{Result, filled};
use crate::linalg::vector;
use crate::run::Workers;

#[derive(Clone, Copy)]
pub struct Risk<'a> {
    pub design: Design<'a>,
    pub loss: Loss,
    pub targets: &'a [f64],
    /// One for each row. They sum to 1 over the whole data.
    pub weights: &'a [f64],
}

/// The risk at a point, with what it was computed from.
#[derive(Clone)]
pub struct Evaluation {
    pub value: f64,
    pub gradient: Vec<f64>,
    pub margins: Vec<f64>,
    /// Not weighted.
    pub slopes: Vec<f64>,
}

impl<'a> Risk<'a> {
    pub fn new(
        rows: Rows<'a>,
        loss: Loss,
        targets: &'a [f64],
        weights: &'a [f64],
        intercept: bool,
    ) -> Self {
        Self { design: Design { rows, classes: loss.classes(), intercept }, loss, targets, weights }
    }

    /// The weighted mean and variance of the targets.
    pub fn target_moments(&self) -> (f64, f64) {
        // From one of them, so that equal targets have no variance.
        let (targets, weights) = (self.targets, self.weights);
        let first = targets[weights.iter().position(|&weight| weight > 0.0).unwrap_or(0)];
        let mean = first + vector::sum_pairs(targets, weights, |y, weight| weight * (y - first));
        (mean, vector::sum_pairs(targets, weights, |y, weight| weight * (y - mean).powi(2)))
    }

    /// The number of rows.
    pub fn count(&self) -> usize {
        self.targets.len()
    }

    /// Room for [`Self::evaluate`] to fill.
    pub fn blank(&self) -> Result<Evaluation> {
        let per_row = || filled(0.0, self.count().saturating_mul(self.design.classes));
        let gradient = filled(0.0, self.design.dimension())?;
        Ok(Evaluation { value: f64::NAN, gradient, margins: per_row()?, slopes: per_row()? })
    }

    /// The value and gradient at `x`, in one pass.
    pub fn evaluate(&self, x: &[f64], into: &mut Evaluation, workers: &Workers) -> Result<()> {
        let output = Some((&mut into.gradient[..], Entries::Plain));
        let stores = [&mut into.margins[..], &mut into.slopes[..]];
        into.value =
            self.measure(Sweep { batch: None, input: Some(x), output, stores }, workers)?;
        Ok(())
    }

    /// As [`Self::evaluate`], but leaves the gradient as it was, for half the work.
    pub fn evaluate_value(
        &self,
        x: &[f64],
        into: &mut Evaluation,
        workers: &Workers,
    ) -> Result<()> {
        let stores = [&mut into.margins[..], &mut into.slopes[..]];
        into.value = self.measure(Sweep { input: Some(x), stores, ..Sweep::default() }, workers)?;
        Ok(())
    }

    fn measure(&self, sweep: Sweep, workers: &Workers) -> Result<f64> {
        self.design.sweep(sweep, workers, &|rows, values, [margins, slopes]| {
            let weights = &self.weights[rows.clone()];
            margins.copy_from_slice(values);
            let value = self.loss.evaluate(margins, &self.targets[rows], weights, slopes);
            weigh(weights, slopes, values);
            value
        })
    }

    /// `sum_i weight_i f(x_i) coefficients_i'`, where `entries` gives `f`.
    pub fn combine(
        &self,
        coefficients: &[f64],
        entries: Entries,
        out: &mut [f64],
        workers: &Workers,
    ) -> Result<()> {
        let classes = self.design.classes;
        let sweep = Sweep { output: Some((out, entries)), ..Sweep::default() };
        self.design.sweep(sweep, workers, &|rows, values, _| {
            weigh(
                &self.weights[rows.clone()],
                &coefficients[rows.start * classes..][..values.len()],
                values,
            );
            0.0
        })?;
        Ok(())
    }

    /// [`Loss::minorant`] over all rows, summed in pairs so that its error does not grow with them.
    pub fn minorant(&self, margins: &[f64], duals: &[f64], scale: f64) -> f64 {
        let (half, classes) = (self.count() / 2, self.design.classes);
        if half < 512 {
            return self.loss.minorant(margins, self.targets, self.weights, duals, scale);
        }
        let part = |rows: std::ops::Range<usize>| {
            let cells = rows.start * classes..rows.end * classes;
            let risk = Self {
                targets: &self.targets[rows.clone()],
                weights: &self.weights[rows],
                ..*self
            };
            risk.minorant(&margins[cells.clone()], &duals[cells], scale)
        };
        part(0..half) + part(half..self.count())
    }

    /// The weighted sum of squares of each column.
    pub fn column_squares(&self, workers: &Workers) -> Result<Vec<f64>> {
        let mut squares = filled(0.0, self.design.rows.width())?;
        let sweep = Sweep { output: Some((&mut squares, Entries::Squared)), ..Sweep::default() };
        Design { classes: 1, intercept: false, ..self.design }.sweep(
            sweep,
            workers,
            &|rows, values, _| {
                values.copy_from_slice(&self.weights[rows]);
                0.0
            },
        )?;
        Ok(squares)
    }
}

/// Multiplies each row of `values` by its weight.
fn weigh(weights: &[f64], values: &[f64], out: &mut [f64]) {
    let classes = values.len() / weights.len();
    if classes == 1 {
        out.iter_mut()
            .zip(values)
            .zip(weights)
            .for_each(|((out, value), weight)| *out = value * weight);
        return;
    }
    for ((out, row), weight) in
        out.chunks_exact_mut(classes).zip(values.chunks_exact(classes)).zip(weights)
    {
        out.iter_mut().zip(row).for_each(|(out, value)| *out = value * weight);
    }
}
