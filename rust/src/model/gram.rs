//! Weighted Gram matrices of a data matrix.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, Mat, MatRef, Par};

use super::sweep::Design;
use crate::error::{Result, filled};
use crate::run::{Workers, share};

/// A scattered update takes as long as this many multiplications within a matrix product.
const SCATTER_COST: f64 = 16.0;

/// Roughly the nanoseconds that one row adds to [`gram`].
pub fn row_cost(design: &Design) -> f64 {
    let (dense, sparse) = costs(design);
    dense.min(sparse)
}

/// The same for sparse rows of this width and mean count of non-zeros.
pub fn sparse_row_cost(width: usize, non_zeros: f64) -> f64 {
    let (dense, sparse) = costs_of(width, non_zeros, non_zeros);
    dense.min(sparse)
}

fn costs(design: &Design) -> (f64, f64) {
    let rows = &design.rows;
    costs_of(rows.width(), rows.mean_non_zeros(), rows.stored() as f64 / rows.count() as f64)
}

/// By blocks, and by entries.
fn costs_of(width: usize, non_zeros: f64, stored: f64) -> (f64, f64) {
    let (width, filled) = (width as f64 + 1.0, non_zeros + 1.0);
    (
        0.011 * width * width + 0.4 * width,
        0.011 * SCATTER_COST * filled * (filled + 8.0) + 0.5 * stored,
    )
}

/// The symmetric `sum_at weights[at] x x'` for `x` row `ids[at]` with its constant column.
/// Weights are non-negative. The caller bounds the width.
pub fn gram(
    design: &Design,
    ids: &[usize],
    weights: &[f64],
    workers: &Workers,
) -> Result<Mat<f64>> {
    let size = design.rows.width() + usize::from(design.intercept);
    let (dense, sparse) = costs(design);
    let work = (ids.len() as f64 * dense.min(sparse)) as usize;
    let parts = workers.parts(work).min(1 + work / (8 * size * size + 1));
    let halves = workers.map(0..parts, |part| {
        let own = share(ids.len(), part, parts);
        let add = if dense < sparse { add_by_blocks } else { add_by_entries };
        let mut half = Mat::zeros(size, size);
        add(design, &ids[own.clone()], &weights[own], &mut half, workers)?;
        Ok(half)
    })?;
    let mut sum = halves.into_iter().reduce(|a, b| a + b).unwrap_or_else(Mat::new);
    for j in 0..size {
        for i in 0..j {
            let entry = sum[(i, j)] + sum[(j, i)];
            (sum[(i, j)], sum[(j, i)]) = (entry, entry);
        }
    }
    Ok(sum)
}

/// Fills the lower triangle.
fn add_by_blocks(
    design: &Design,
    ids: &[usize],
    weights: &[f64],
    half: &mut Mat<f64>,
    workers: &Workers,
) -> Result<()> {
    let size = half.nrows();
    let block = 256.min(ids.len()).max(1);
    let mut copy = filled(0.0, block * size)?;
    for (ids, weights) in ids.chunks(block).zip(weights.chunks(block)) {
        workers.check()?;
        design.gather(ids, |at| weights[at].sqrt(), &mut copy);
        let rows = MatRef::from_column_major_slice(&copy[..ids.len() * size], size, ids.len());
        let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
        matmul(half.as_mut(), lower, Accum::Add, rows, full, rows.transpose(), full, 1.0, Par::Seq);
    }
    Ok(())
}

/// Adds each pair of entries on one side of the diagonal or the other.
fn add_by_entries(
    design: &Design,
    ids: &[usize],
    weights: &[f64],
    half: &mut Mat<f64>,
    workers: &Workers,
) -> Result<()> {
    let rows = &design.rows;
    let mut entries = filled((0, 0.0), half.nrows() + 1)?;
    for (at, (&i, &weight)) in ids.iter().zip(weights).enumerate() {
        if at % 1024 == 0 {
            workers.check()?;
        }
        if let Some(&ahead) = ids.get(at + 4) {
            rows.prefetch(ahead);
        }
        let mut used = 0;
        rows.for_each(i, |j, x| {
            entries[used.min(rows.width())] = (j, x);
            used += usize::from(x != 0.0);
        });
        used = used.min(rows.width());
        entries[used] = (rows.width(), 1.0);
        let entries = &entries[..used + usize::from(design.intercept)];
        for (seen, &(j, x)) in entries.iter().enumerate() {
            let (column, scale) = (half.col_as_slice_mut(j), weight * x);
            for &(other, value) in &entries[..=seen] {
                // SAFETY: a column index is below the width, and the constant column, whose index
                // is the width, is included only when the matrix has room for it.
                unsafe { *column.get_unchecked_mut(other) += scale * value };
            }
        }
    }
    Ok(())
}
