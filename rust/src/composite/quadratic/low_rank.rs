//! A quadratic whose Hessian is `R R'`, where `R` has many rows and few columns.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, Mat, MatRef, Par};

use super::{Bowl, Face, Inverse, Newton};
use crate::composite::dense::{add_transposed, multiply};
use crate::linalg::cholesky::Cholesky;
use crate::linalg::vector::{axpy, dot, max_abs, norm, scale, sum_pairs};

/// The least ridge, relative to the diagonal, with which Woodbury's identity keeps enough digits.
const FIRMNESS: f64 = 1e-10;

pub struct LowRank<'a> {
    /// `R`, row after row.
    root: &'a [f64],
    rank: usize,
    /// The norm of each row.
    sizes: Vec<f64>,
    gradient: &'a [f64],
    /// The share of the diagonal that is added to it.
    pub firmness: f64,
}

impl<'a> LowRank<'a> {
    pub fn new(root: &'a [f64], gradient: &'a [f64]) -> Self {
        let rank = root.len() / gradient.len();
        Self {
            root,
            rank,
            sizes: root.chunks_exact(rank).map(norm).collect(),
            gradient,
            firmness: 0.0,
        }
    }

    fn image(&self, step: &[f64]) -> Vec<f64> {
        let mut image = vec![0.0; self.rank];
        add_transposed(self.root, step, &mut image);
        image
    }
}

impl Bowl for LowRank<'_> {
    fn value(&self, step: &[f64]) -> f64 {
        let firm = self.firmness * sum_pairs(&self.sizes, step, |size, s| (size * s).powi(2));
        dot(self.gradient, step) + 0.5 * (norm(&self.image(step)).powi(2) + firm)
    }

    fn slopes(&self, step: &[f64]) -> Vec<f64> {
        let mut slopes = step.to_vec();
        multiply(self.root, &self.image(step), &mut slopes);
        for (j, slope) in slopes.iter_mut().enumerate() {
            *slope += self.gradient[j] + self.firmness * self.sizes[j].powi(2) * step[j];
        }
        slopes
    }

    fn noise(&self, step: &[f64]) -> Vec<f64> {
        super::noise(self.gradient, &self.sizes, step)
    }

    fn newton(&self, face: &Face, step: &[f64]) -> Option<Newton> {
        let (&Face { free, pivot, ridge, .. }, rank) = (face, self.rank);
        let row = |at: usize| &self.root[at * rank..][..rank];
        let rows = Mat::from_fn(rank, free.len(), |k, j| {
            row(free[j])[k] - pivot.map_or(0.0, |at| row(at)[k])
        });
        let corner = pivot.map_or(0.0, |at| self.sizes[at].powi(2));
        let sizes: Vec<f64> =
            free.iter().map(|&at| self.sizes[at].powi(2) + corner + ridge).collect();
        let ridge = |j: usize| ridge + self.firmness * self.sizes[free[j]].powi(2);
        let inverse: Inverse = if free.len() < rank {
            let squares = lower_square(rows.transpose());
            let entry = |i, j| squares[(i, j)] + if i == j { ridge(j) } else { 0.0 };
            let factor = Cholesky::with_sizes(&sizes, entry)?;
            Box::new(move |v| factor.solve(v))
        } else {
            let flat = max_abs(&sizes).max(1e-30);
            let firm = |(j, &size): (usize, &f64)| {
                ridge(j).max(FIRMNESS * if size > 0.0 { size } else { flat })
            };
            woodbury(rows, sizes.iter().enumerate().map(|size| firm(size).sqrt().recip()).collect())
        };
        Some(face.newton(&self.slopes(step), inverse))
    }
}

/// The lower triangle of `matrix matrix'`.
fn lower_square(matrix: MatRef<f64>) -> Mat<f64> {
    let mut square = Mat::zeros(matrix.nrows(), matrix.nrows());
    let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    matmul(
        square.as_mut(),
        lower,
        Accum::Replace,
        matrix,
        full,
        matrix.transpose(),
        full,
        1.0,
        Par::Seq,
    );
    square
}

/// The inverse of `C'C + diag(units)^-2`, through a matrix of the size of one of the `columns` of `C`.
fn woodbury(mut columns: Mat<f64>, units: Vec<f64>) -> Inverse {
    let rank = columns.nrows();
    units.iter().enumerate().for_each(|(j, &unit)| scale(unit, columns.col_as_slice_mut(j)));
    let squares = lower_square(columns.as_ref());
    let factor = Cholesky::new(rank, |i, j| squares[(i, j)] + f64::from(i == j));
    Box::new(move |v| {
        v.iter_mut().zip(&units).for_each(|(v, unit)| *v *= unit);
        // The solution is `v - C'y` where `C` times that is `y`. Refinement mends the
        // digits that the difference loses.
        let mut y = vec![0.0; rank];
        for _ in 0..3 {
            let mut excess: Vec<f64> = y.iter().map(|y| -y).collect();
            v.iter().enumerate().for_each(|(j, &v)| axpy(v, columns.col_as_slice(j), &mut excess));
            factor.solve(&mut excess);
            axpy(1.0, &excess, &mut y);
            v.iter_mut().enumerate().for_each(|(j, v)| *v -= dot(columns.col_as_slice(j), &excess));
        }
        v.iter_mut().zip(&units).for_each(|(v, unit)| *v *= unit);
    })
}
