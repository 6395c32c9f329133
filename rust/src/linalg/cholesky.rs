//! Solving with a positive semidefinite matrix, whatever its scaling and rank.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::{Mat, Par};

use super::vector::inline;
use crate::vectorized;

/// The factor of a matrix scaled to a unit diagonal, plus the least shift that let it through.
pub struct Cholesky {
    lower: Mat<f64>,
    scales: Vec<f64>,
}

impl Cholesky {
    /// Reads `entry(i, j)` for `i >= j`. A coordinate with no curvature gets a zero solution.
    pub fn new(size: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let scale = |diagonal: f64| if diagonal > 1e-290 { diagonal.sqrt().recip() } else { 0.0 };
        let scales: Vec<f64> = (0..size).map(|j| scale(entry(j, j))).collect();
        let needed = cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default());
        let mut scratch = MemBuffer::new(needed);
        let mut lower = Mat::zeros(size, size);
        let mut shift = 16.0 * f64::EPSILON * (size as f64).sqrt();
        // A shift of `size` makes the matrix diagonally dominant, so only a NaN gets that far.
        while shift < 30.0 * size as f64 {
            for j in 0..size {
                let column = lower.col_as_slice_mut(j);
                column[j] = 1.0 + shift;
                for i in j + 1..size {
                    column[i] = entry(i, j) * scales[i] * scales[j];
                }
            }
            let (stack, plain) = (MemStack::new(&mut scratch), Default::default());
            if cholesky_in_place(lower.as_mut(), plain, Par::Seq, stack, Default::default()).is_ok()
            {
                return Self { lower, scales };
            }
            shift *= 30.0;
        }
        Self { lower: Mat::identity(size, size), scales }
    }

    /// Replaces `x` by the matrix's inverse times `x`.
    pub fn solve(&self, x: &mut [f64]) {
        let rescale = |x: &mut [f64]| x.iter_mut().zip(&self.scales).for_each(|(x, s)| *x *= s);
        rescale(x);
        vectorized!({
            for j in 0..x.len() {
                let column = self.lower.col_as_slice(j);
                x[j] /= column[j];
                inline::axpy(-x[j], &column[j + 1..], &mut x[j + 1..]);
            }
            for j in (0..x.len()).rev() {
                let column = self.lower.col_as_slice(j);
                x[j] = (x[j] - inline::dot(&column[j + 1..], &x[j + 1..])) / column[j];
            }
        });
        rescale(x);
    }
}
