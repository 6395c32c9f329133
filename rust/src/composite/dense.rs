//! Small dense matrices, stored row after row.

use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, MatMut, MatRef, Par};

use crate::error::{Result, filled};
use crate::linalg::vector::inline::{axpy, dot};
use crate::run::Workers;
use crate::vectorized;

pub fn zeros(rows: usize, columns: usize) -> Result<Vec<f64>> {
    filled(0.0, rows.saturating_mul(columns))
}

/// `product = matrix x`.
pub fn multiply(matrix: &[f64], x: &[f64], product: &mut [f64]) {
    vectorized!(for (entry, row) in product.iter_mut().zip(matrix.chunks_exact(x.len())) {
        *entry = dot(row, x);
    });
}

/// `total += matrix' weights`.
pub fn add_transposed(matrix: &[f64], weights: &[f64], total: &mut [f64]) {
    vectorized!(for (&weight, row) in weights.iter().zip(matrix.chunks_exact(total.len())) {
        if weight != 0.0 {
            axpy(weight, row, total);
        }
    });
}

/// Adds `weight * rows' rows` to the part of `gram` on and right of the diagonal.
pub fn add_gram(weight: f64, rows: &[f64], d: usize, gram: &mut [f64]) {
    let columns = MatRef::from_column_major_slice(rows, d, rows.len() / d);
    triangular::matmul(
        MatMut::from_column_major_slice_mut(gram, d, d),
        BlockStructure::TriangularLower,
        Accum::Add,
        columns,
        BlockStructure::Rectangular,
        columns.transpose(),
        BlockStructure::Rectangular,
        weight,
        Par::Seq,
    );
}

/// `weight * rows' rows`, whole.
pub fn gram(weight: f64, rows: &[f64], d: usize, workers: &Workers) -> Result<Vec<f64>> {
    let mut gram = zeros(d, d)?;
    for block in rows.chunks(512 * d) {
        workers.check()?;
        add_gram(weight, block, d, &mut gram);
    }
    mirror(&mut gram, d);
    Ok(gram)
}

/// Copies the part right of the diagonal to the part left of it.
pub fn mirror(matrix: &mut [f64], d: usize) {
    for i in 0..d {
        for j in 0..i {
            matrix[i * d + j] = matrix[j * d + i];
        }
    }
}

/// `matrix += weight v v'`.
pub fn add_outer(weight: f64, v: &[f64], matrix: &mut [f64]) {
    vectorized!(for (&entry, row) in v.iter().zip(matrix.chunks_exact_mut(v.len())) {
        axpy(weight * entry, v, row);
    });
}

/// The BFGS update of a positive semidefinite `matrix`, skipped without positive curvature.
pub fn update_bfgs(matrix: &mut [f64], step: &[f64], change: &[f64]) {
    let mut image = vec![0.0; step.len()];
    multiply(matrix, step, &mut image);
    let (old, new) = (dot(step, &image), dot(step, change));
    if new > 1e-10 * (dot(step, step) * dot(change, change)).sqrt() && new.is_normal() {
        if old > 1e-10 * (dot(step, step) * dot(&image, &image)).sqrt() && old.is_normal() {
            add_outer(-1.0 / old, &image, matrix);
        }
        add_outer(1.0 / new, change, matrix);
    }
}
