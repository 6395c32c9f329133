//! Cholesky's factorisation as a test of definiteness, in blocks so that it can be interrupted.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::prelude::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, Par};

use super::symmetric::{Aligned, Symmetric};
use crate::error::Result;
use crate::run::Workers;

/// Columns between two looks for an interrupt.
const BLOCK: usize = 128;

/// Whether `matrix + shift I` is positive definite.
pub fn is_definite(matrix: &Symmetric, shift: f64, workers: &Workers) -> Result<bool> {
    let dimension = matrix.dimension();
    // An odd number of cache lines spreads a row over the cache's sets.
    let stride = 8 * (dimension.div_ceil(8) | 1);
    let mut lower = Aligned::zeros(stride * dimension)?;
    for (j, column) in lower.chunks_exact_mut(stride).enumerate() {
        workers.check()?;
        column[j..dimension].copy_from_slice(matrix.column(j, j));
        column[j] += shift;
    }
    let mut buffer =
        MemBuffer::new(cholesky_in_place_scratch::<f64>(BLOCK, Par::Seq, Default::default()));
    let mut rest = MatMut::from_column_major_slice_mut(&mut lower, stride, dimension)
        .subrows_mut(0, dimension);
    while rest.nrows() > 0 {
        workers.check()?;
        let width = BLOCK.min(rest.nrows());
        let (mut corner, _, mut below, trailing) = rest.split_at_mut(width, width);
        rest = trailing;
        let (stack, exact) = (MemStack::new(&mut buffer), Default::default());
        if cholesky_in_place(corner.rb_mut(), exact, Par::Seq, stack, Default::default()).is_err() {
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
