//! A problem on a copy of its rows: a sample of them, or all in a form that is quicker to read.

use super::problem::Problem;
use crate::error::Result;
use crate::linalg::vector;
use crate::model::extract::{Extract, stays_dense};
use crate::model::loss::Loss;
use crate::model::risk::Risk;
use crate::run::Workers;

/// The most non-zeros that are copied merely for speed: 24 MB.
const LARGEST_COPY: f64 = 2e6;

/// Rows are put in order of length within runs of this many, so that they are read from cache.
const WINDOW: usize = 4096;

pub struct Subset {
    extract: Extract,
    targets: Vec<f64>,
    weights: Vec<f64>,
}

impl Subset {
    /// Row `ids[k]` gets a weight in proportion to `weights[k]`.
    pub fn new(
        problem: &Problem,
        ids: &[usize],
        mut weights: Vec<f64>,
        workers: &Workers,
    ) -> Result<Self> {
        let extract = Extract::of_rows(&problem.risk.design.rows, ids, workers)?;
        vector::scale(vector::sum(&weights).recip(), &mut weights);
        Ok(Self {
            extract,
            targets: ids.iter().map(|&i| problem.risk.targets[i]).collect(),
            weights,
        })
    }

    /// A copy of small data if it repays itself: CSR where a dense matrix is mostly zeros, and rows
    /// in order of length where they are so short that mispredicting each one's end doubles its cost.
    pub fn repacked(problem: &Problem, workers: &Workers) -> Result<Option<Self>> {
        let (risk, rows) = (&problem.risk, &problem.risk.design.rows);
        let (count, filled) = (rows.count(), rows.mean_non_zeros());
        let length = |i: usize| rows.span(i).len();
        let worthwhile = match rows.is_dense() {
            true => !stays_dense(rows) && risk.loss != Loss::Squared && problem.penalty.l1 == 0.0,
            false => {
                filled < 24.0
                    && (1..count)
                        .step_by(1 + count / 200)
                        .filter(|&i| length(i) != length(i - 1))
                        .count()
                        > 80
            }
        };
        if !worthwhile || count < 2000 || filled * count as f64 > LARGEST_COPY {
            return Ok(None);
        }
        let (mut ids, mut by_length) = (Vec::with_capacity(count), vec![Vec::new(); 128]);
        for start in (0..count).step_by(WINDOW) {
            (start..count.min(start + WINDOW)).for_each(|i| by_length[length(i).min(127)].push(i));
            by_length.iter_mut().for_each(|alike| ids.append(alike));
        }
        let extract = Extract::of_rows(rows, &ids, workers)?;
        let [targets, weights] =
            [risk.targets, risk.weights].map(|values| ids.iter().map(|&i| values[i]).collect());
        Ok(Some(Self { extract, targets, weights }))
    }

    pub fn problem<'a>(&'a self, whole: &Problem) -> Problem<'a> {
        let (loss, intercept) = (whole.risk.loss, whole.risk.design.intercept);
        let risk = Risk::new(self.extract.rows(), loss, &self.targets, &self.weights, intercept);
        Problem { risk, penalty: whole.penalty.clone() }
    }
}
