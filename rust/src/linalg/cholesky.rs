//! Solving with a positive semidefinite matrix, whatever its scaling and rank.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::{Mat, Par};

use super::vector::{inline, reciprocal};
use crate::vectorized;

/// The factor of a matrix scaled to a unit diagonal, plus the least shift that let it through.
pub struct Cholesky {
    lower: Mat<f64>,
    scales: Vec<f64>,
    shift: f64,
}

impl Cholesky {
    /// Reads `entry(i, j)` for `i >= j`. A coordinate with no curvature gets a zero solution.
    pub fn new(size: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let scale = |diagonal: f64| if diagonal > 1e-290 { diagonal.sqrt().recip() } else { 0.0 };
        let scales: Vec<f64> = (0..size).map(|j| scale(entry(j, j))).collect();
        Self::factor(&scales, |_| 1.0, entry).unwrap_or_else(|| Self {
            lower: Mat::identity(size, size),
            scales,
            shift: 0.0,
        })
    }

    /// For a matrix that is semidefinite only to within the rounding of `sizes`, the terms of its
    /// diagonal. A coordinate with no curvature gets a huge solution. `None` if it is not finite.
    pub fn with_sizes(sizes: &[f64], entry: impl Fn(usize, usize) -> f64) -> Option<Self> {
        let largest = sizes.iter().copied().fold(0.0, f64::max);
        let flat = if largest > 0.0 { largest } else { 1e-30 };
        let scale = |&size: &f64| if size > 0.0 { size } else { flat }.sqrt().recip();
        let scales: Vec<f64> = sizes.iter().map(scale).collect();
        Self::factor(&scales, |j| entry(j, j) * scales[j] * scales[j], &entry)
    }

    /// `diagonal` is that of the scaled matrix.
    fn factor(
        scales: &[f64],
        diagonal: impl Fn(usize) -> f64,
        entry: impl Fn(usize, usize) -> f64,
    ) -> Option<Self> {
        let size = scales.len();
        let needed = cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default());
        let mut scratch = MemBuffer::new(needed);
        let mut lower = Mat::zeros(size, size);
        let mut shift = 16.0 * f64::EPSILON * (size as f64).sqrt();
        // A shift of `size` makes the matrix diagonally dominant, so only a NaN gets that far.
        while shift < 30.0 * size as f64 {
            for j in 0..size {
                let column = lower.col_as_slice_mut(j);
                column[j] = diagonal(j) + shift;
                for i in j + 1..size {
                    column[i] = entry(i, j) * scales[i] * scales[j];
                }
            }
            let (stack, plain) = (MemStack::new(&mut scratch), Default::default());
            if cholesky_in_place(lower.as_mut(), plain, Par::Seq, stack, Default::default()).is_ok()
            {
                return Some(Self { lower, scales: scales.to_vec(), shift });
            }
            shift *= 30.0;
        }
        None
    }

    /// What the shift adds to `x' matrix x`.
    pub fn ridge(&self, x: &[f64]) -> f64 {
        self.shift * x.iter().zip(&self.scales).map(|(x, s)| (x / s).powi(2)).sum::<f64>()
    }

    /// Entry `(i, j)` of `L`, where the matrix is `L L'`. A dropped coordinate has a row of zeros.
    pub fn entry(&self, i: usize, j: usize) -> f64 {
        if j <= i { self.lower[(i, j)] * reciprocal(self.scales[i]) } else { 0.0 }
    }

    /// Replaces `x` by `L x`, where the matrix is `L L'`. No coordinate may have been dropped.
    pub fn multiply_lower(&self, x: &mut [f64]) {
        vectorized!(for j in (0..x.len()).rev() {
            let column = self.lower.col_as_slice(j);
            inline::axpy(x[j], &column[j + 1..], &mut x[j + 1..]);
            x[j] *= column[j];
        });
        x.iter_mut().zip(&self.scales).for_each(|(x, s)| *x /= s);
    }

    /// Replaces `x` by `L^-1 x`.
    pub fn solve_lower(&self, x: &mut [f64]) {
        x.iter_mut().zip(&self.scales).for_each(|(x, s)| *x *= s);
        vectorized!(for j in 0..x.len() {
            let column = self.lower.col_as_slice(j);
            x[j] /= column[j];
            inline::axpy(-x[j], &column[j + 1..], &mut x[j + 1..]);
        });
    }

    /// Replaces `x` by `L'^-1 x`.
    pub fn solve_upper(&self, x: &mut [f64]) {
        vectorized!(for j in (0..x.len()).rev() {
            let column = self.lower.col_as_slice(j);
            x[j] = (x[j] - inline::dot(&column[j + 1..], &x[j + 1..])) / column[j];
        });
        x.iter_mut().zip(&self.scales).for_each(|(x, s)| *x *= s);
    }

    /// Replaces `x` by the matrix's inverse times `x`.
    pub fn solve(&self, x: &mut [f64]) {
        self.solve_lower(x);
        self.solve_upper(x);
    }
}
