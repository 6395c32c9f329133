//! The size of a step, as the mean square of the changes of the margins.

use faer::Mat;

use super::Groups;
use crate::error::{Result, filled};
use crate::linalg::vector::sum_pairs;
use crate::model::gram::gram;
use crate::model::sweep::{Entries, Sweep};

pub enum Damper {
    /// The mean square of each unknown's column. It costs little, but holds back steps along
    /// which correlated columns cancel.
    Diagonal(Vec<f64>),
    /// The columns' mean products, and the number of classes.
    Whole(Mat<f64>, usize),
}

impl Damper {
    pub fn diagonal(groups: &Groups) -> Result<Self> {
        let design = &groups.problem.risk.design;
        let mut squares = filled(0.0, design.dimension())?;
        let sweep = Sweep { output: Some((&mut squares, Entries::Squared)), ..Sweep::default() };
        design.sweep(sweep, &groups.workers, &|_, values, _| {
            values.fill(1.0 / design.rows.count() as f64);
            0.0
        })?;
        Ok(Self::Diagonal(squares))
    }

    pub fn whole(groups: &Groups) -> Result<Self> {
        let design = &groups.problem.risk.design;
        let rows: Vec<usize> = (0..design.rows.count()).collect();
        let weights = filled(1.0 / rows.len() as f64, rows.len())?;
        Ok(Self::Whole(gram(design, &rows, &weights, &groups.workers)?, design.classes))
    }

    pub fn entry(&self, i: usize, j: usize) -> f64 {
        match self {
            Self::Diagonal(squares) if i == j => squares[j],
            Self::Whole(gram, classes) if i % classes == j % classes => {
                gram[(i / classes, j / classes)]
            }
            _ => 0.0,
        }
    }

    pub fn square(&self, step: &[f64]) -> f64 {
        if let Self::Diagonal(squares) = self {
            return sum_pairs(step, squares, |s, square| s * s * square);
        }
        let image = |j| step.iter().enumerate().map(|(i, s)| s * self.entry(i, j)).sum::<f64>();
        let rounding = |j| 1e-15 * self.entry(j, j) * step[j];
        (0..step.len()).map(|j| step[j] * (image(j) + rounding(j))).sum::<f64>().abs()
    }
}
