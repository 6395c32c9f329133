//! The objective as a composition, for the methods that never form `A`.

use super::Transitions;
use crate::error::Result;
use crate::linalg::vector::{axpy, dot, scale};
use crate::model::objective::{Batch, Level, Population, check_finite};
use crate::model::rows::Rows;
use crate::model::sweep::{Design, Entries, Kernel, Sweep};
use crate::run::Workers;

/// The inner level, `Ax - b`. Its Jacobian is never formed.
pub struct Residual<'a> {
    pub data: &'a Transitions<'a>,
    pub workers: &'a Workers,
}

impl Residual<'_> {
    /// The mean over `batch` of a row of `rows` times the coefficient that `kernel` leaves.
    fn mean(
        &self,
        rows: Rows,
        (batch, input): (&Batch, Option<&[f64]>),
        output: &mut [f64],
        kernel: Kernel,
    ) -> Result<()> {
        let sweep = Sweep {
            batch: batch.indices(),
            input,
            output: Some((output, Entries::Plain)),
            ..Sweep::default()
        };
        Design { rows, classes: 1, intercept: false }.sweep(sweep, self.workers, kernel)?;
        scale(1.0 / self.size(batch) as f64, output);
        check_finite("the Bellman residual", output)
    }
}

impl Population for Residual<'_> {
    fn terms(&self) -> Option<usize> {
        Some(self.data.rewards.len())
    }
}

impl Level for Residual<'_> {
    fn inputs(&self) -> usize {
        self.data.features.width()
    }

    fn outputs(&self) -> usize {
        self.inputs()
    }

    fn has_jacobian(&self) -> bool {
        false
    }

    fn evaluate(&self, x: &[f64], batch: &Batch, value: &mut [f64], _: &mut [f64]) -> Result<()> {
        let Transitions { features, next_features, rewards, discount } = *self.data;
        self.mean(features, (batch, Some(x)), value, &|positions, values, _| {
            for (i, value) in positions.map(|at| batch.term(at)).zip(values) {
                *value -= discount * next_features.dot(i, x) + rewards[i];
            }
            0.0
        })
    }

    fn pull_back(
        &self,
        _: &[f64],
        batch: &Batch,
        weights: &[f64],
        product: &mut [f64],
    ) -> Result<()> {
        let Transitions { features, next_features, discount, .. } = *self.data;
        let mut next = product.to_vec();
        self.mean(features, (batch, Some(weights)), product, &|_, _, _| 0.0)?;
        self.mean(next_features, (batch, None), &mut next, &|positions, values, _| {
            positions
                .zip(values)
                .for_each(|(at, value)| *value = features.dot(batch.term(at), weights));
            0.0
        })?;
        axpy(-discount, &next, product);
        Ok(())
    }
}

/// The outer level, `|y|^2` of this many numbers.
pub struct Square(pub usize);

impl Population for Square {
    fn terms(&self) -> Option<usize> {
        Some(1)
    }
}

impl Level for Square {
    fn inputs(&self) -> usize {
        self.0
    }

    fn outputs(&self) -> usize {
        1
    }

    fn evaluate(
        &self,
        y: &[f64],
        _: &Batch,
        value: &mut [f64],
        jacobian: &mut [f64],
    ) -> Result<()> {
        value[0] = dot(y, y);
        jacobian.iter_mut().zip(y).for_each(|(slope, y)| *slope = 2.0 * y);
        check_finite("the squared Bellman residual", value)
    }
}
