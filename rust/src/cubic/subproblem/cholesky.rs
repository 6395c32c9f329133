//! Cholesky's factorisation of a shifted matrix, in blocks so that it can be interrupted.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::prelude::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, Par};

use super::symmetric::{Aligned, Symmetric};
use crate::error::Result;
use crate::linalg::vector::inline::{axpy, dot};
use crate::run::Workers;
use crate::vectorized;

/// Columns between two looks for an interrupt.
const BLOCK: usize = 128;

pub struct Cholesky {
    dimension: usize,
    stride: usize,
    lower: Aligned,
}

impl Cholesky {
    pub fn new(dimension: usize) -> Result<Self> {
        // An odd number of cache lines spreads a row over the cache's sets.
        let stride = 8 * (dimension.div_ceil(8) | 1);
        Ok(Self { dimension, stride, lower: Aligned::zeros(stride * dimension)? })
    }

    /// Replaces `x` by `(H + shift I)^-1 x`, for the last shift.
    pub fn solve(&self, x: &mut [f64]) {
        let columns = self.lower.chunks_exact(self.stride).enumerate();
        vectorized!({
            for (j, column) in columns.clone() {
                x[j] /= column[j];
                axpy(-x[j], &column[j + 1..self.dimension], &mut x[j + 1..]);
            }
            for (j, column) in columns.rev() {
                x[j] = (x[j] - dot(&column[j + 1..self.dimension], &x[j + 1..])) / column[j];
            }
        });
    }

    /// Whether `matrix + shift I` is positive definite. Only then are the factors valid.
    pub fn factor(&mut self, matrix: &Symmetric, shift: f64, workers: &Workers) -> Result<bool> {
        let Self { dimension, stride, ref mut lower } = *self;
        for (j, column) in lower.chunks_exact_mut(stride).enumerate() {
            if j % BLOCK == BLOCK - 1 {
                workers.check()?;
            }
            column[j..dimension].copy_from_slice(matrix.column(j, j));
            column[j] += shift;
        }
        let mut buffer =
            MemBuffer::new(cholesky_in_place_scratch::<f64>(BLOCK, Par::Seq, Default::default()));
        let mut rest =
            MatMut::from_column_major_slice_mut(lower, stride, dimension).subrows_mut(0, dimension);
        while rest.nrows() > 0 {
            workers.check()?;
            let width = BLOCK.min(rest.nrows());
            let (mut corner, _, mut below, trailing) = rest.split_at_mut(width, width);
            rest = trailing;
            let (stack, exact) = (MemStack::new(&mut buffer), Default::default());
            if cholesky_in_place(corner.rb_mut(), exact, Par::Seq, stack, Default::default())
                .is_err()
            {
                return Ok(false);
            }
            solve_lower_triangular_in_place(corner.rb(), below.rb_mut().transpose_mut(), Par::Seq);
            matmul(
                rest.rb_mut(),
                BlockStructure::TriangularLower,
                Accum::Add,
                below.rb(),
                BlockStructure::Rectangular,
                below.rb().transpose(),
                BlockStructure::Rectangular,
                -1.0,
                Par::Seq,
            );
        }
        Ok(true)
    }
}
