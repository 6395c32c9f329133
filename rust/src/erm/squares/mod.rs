//! Least squares with many targets or many penalties, from one product of the matrix with itself.
//!
//! That product squares the condition number, so each answer's gap allows for all of its rounding.
//! An answer whose gap is too wide is still a good start for the general solver.

mod tall;
mod wide;

use super::newton::price::{LARGEST_FACTOR, factor_cost, pass_cost};
use super::penalty::Penalty;
use super::shifted::{FAR, Shifted, widened};
use crate::error::{Result, filled};
use crate::linalg::vector;
use crate::model::sweep::{Design, Entries, Sweep};
use crate::model::{gram, kernel};
use crate::run::Workers;

pub struct Squares<'a> {
    /// It has one class.
    pub design: Design<'a>,
    /// They sum to 1.
    pub weights: &'a [f64],
    /// One target after another.
    pub targets: &'a [f64],
}

pub struct Job {
    pub target: usize,
    /// An elastic net, perhaps with the lower bound zero.
    pub penalty: Penalty,
}

pub struct Answer {
    pub coefficients: Vec<f64>,
    pub intercept: f64,
    pub fun: f64,
    pub gap: f64,
}

impl Squares<'_> {
    /// `None` if the general solver would be the quicker.
    pub fn solve(&self, jobs: &[Job], workers: &Workers) -> Result<Option<Vec<Answer>>> {
        let rows = &self.design.rows;
        let (count, width, pass) = (rows.count(), rows.width(), pass_cost(&self.design));
        let ridge = jobs.iter().all(|job| job.penalty.is_ridge());
        if jobs.iter().any(|job| job.penalty.l1 == 0.0 && job.penalty.l2 == 0.0) {
            return Ok(None);
        }
        let changes = jobs.windows(2).filter(|pair| pair[0].penalty.l2 != pair[1].penalty.l2);
        let factors = if ridge { 1 + changes.count() } else { jobs.len() };
        // In nanoseconds, for a product of this cost and size. Only many jobs repay a larger factor.
        let price = |product: f64, size: usize| match size <= 2 * LARGEST_FACTOR {
            true => product + factors as f64 * factor_cost(size),
            false => f64::INFINITY,
        };
        let by_columns = price(count as f64 * gram::row_cost(&self.design), width);
        let by_rows = if ridge { price(kernel::cost(rows), count) } else { f64::INFINITY };
        // What a job would cost alone: an L1 term reads only a few columns, and wide dense rows
        // take many iterations.
        let alone = match ridge {
            true if by_rows < by_columns && rows.is_dense() => 40.0,
            true => 12.0,
            false => 7.0,
        };
        if by_columns.min(by_rows) > jobs.len() as f64 * (alone * pass + 1e5) {
            return Ok(None);
        }
        let solve = if by_rows < by_columns { wide::solve } else { tall::solve };
        // Even a modest offset widens the gaps, and each job that misses is solved again.
        let far = if jobs.len() > 2 { 10.0 } else { FAR };
        let Some(shifted) = Shifted::new(&self.design, self.weights, far, workers)? else {
            return solve(self, jobs, workers).map(Some);
        };
        let squares = Squares { design: shifted.design(self.design), ..*self };
        let mut answers = solve(&squares, jobs, workers)?;
        for Answer { coefficients, intercept, gap, .. } in &mut answers {
            let size = vector::sum_pairs(&shifted.levels, coefficients, |l, w| (l * w).abs());
            *intercept -= vector::dot(&shifted.levels, coefficients);
            *gap = widened(*gap, 1.0, size);
        }
        Ok(Some(answers))
    }

    fn target(&self, k: usize) -> &[f64] {
        &self.targets[k * self.weights.len()..][..self.weights.len()]
    }

    /// The mean that the intercept takes up.
    fn level(&self, values: &[f64]) -> f64 {
        if self.design.intercept { vector::dot(values, self.weights) } else { 0.0 }
    }

    /// The matrix, without its constant column, as a map of `classes` vectors at once.
    fn several(&self, classes: usize) -> Design<'_> {
        Design { classes, intercept: false, ..self.design }
    }

    /// `X'C`, a row for each column of `X`, where `C` has `classes` columns and this `entry`.
    fn combine(
        &self,
        classes: usize,
        entry: impl Fn(usize, usize) -> f64 + Sync,
        workers: &Workers,
    ) -> Result<Vec<f64>> {
        let mut sums = filled(0.0, self.design.rows.width().saturating_mul(classes))?;
        let sweep = Sweep { output: Some((&mut sums, Entries::Plain)), ..Sweep::default() };
        self.several(classes).sweep(sweep, workers, &|positions, values, _| {
            for k in 0..classes {
                let column = values[k..].iter_mut().step_by(classes);
                column.zip(positions.clone()).for_each(|(value, i)| *value = entry(i, k));
            }
            0.0
        })?;
        Ok(sums)
    }
}

/// Column `k` of a row-major table.
fn column(table: &[f64], k: usize, columns: usize) -> Vec<f64> {
    table[k..].iter().step_by(columns).copied().collect()
}
