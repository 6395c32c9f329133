//! Small dense matrices, stored row after row.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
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

/// The factor of `matrix + diag(ridge)`, with the least ridge that rounding allows.
#[derive(Default)]
pub struct Cholesky {
    /// Row `j` holds column `j` of the lower factor, from the diagonal on.
    factor: Vec<f64>,
    pub ridge: Vec<f64>,
}

impl Cholesky {
    /// Factors the matrix of `entry(i, j)`, which must be positive semidefinite to within the
    /// rounding of `sizes`, the magnitudes of its diagonal. Fails only if it is not finite.
    pub fn factor(&mut self, sizes: &[f64], entry: impl Fn(usize, usize) -> f64) -> bool {
        let d = sizes.len();
        let largest = sizes.iter().copied().fold(0.0, f64::max);
        let flat = if largest > 0.0 { largest } else { 1e-30 };
        let scratch = cholesky_in_place_scratch::<f64>(d, Par::Seq, Default::default());
        let mut scratch = MemBuffer::new(scratch);
        self.factor.resize(d * d, 0.0);
        [1e-14, 1e-12, 1e-9, 1e-6, 1e-3, 1.0, 1e3].into_iter().any(|ridge| {
            self.ridge.clear();
            self.ridge
                .extend(sizes.iter().map(|&size| ridge * if size > 0.0 { size } else { flat }));
            for i in 0..d {
                (i..d).for_each(|j| self.factor[i * d + j] = entry(i, j));
                self.factor[i * d + i] += self.ridge[i];
            }
            let matrix = MatMut::from_column_major_slice_mut(&mut self.factor, d, d);
            let stack = MemStack::new(&mut scratch);
            cholesky_in_place(matrix, Default::default(), Par::Seq, stack, Default::default())
                .is_ok()
        })
    }

    /// Replaces `v` by `L v`.
    pub fn multiply_lower(&self, v: &mut [f64]) {
        let d = v.len();
        vectorized!(for j in (0..d).rev() {
            axpy(v[j], &self.factor[j * d + j + 1..(j + 1) * d], &mut v[j + 1..]);
            v[j] *= self.factor[j * d + j];
        });
    }

    /// Replaces `v` by `L^-1 v`.
    pub fn solve_lower(&self, v: &mut [f64]) {
        let d = v.len();
        vectorized!(for j in 0..d {
            v[j] /= self.factor[j * d + j];
            axpy(-v[j], &self.factor[j * d + j + 1..(j + 1) * d], &mut v[j + 1..]);
        });
    }

    /// Replaces `v` by `L'^-1 v`.
    pub fn solve_upper(&self, v: &mut [f64]) {
        let d = v.len();
        vectorized!(for j in (0..d).rev() {
            let known = dot(&self.factor[j * d + j + 1..(j + 1) * d], &v[j + 1..]);
            v[j] = (v[j] - known) / self.factor[j * d + j];
        });
    }

    pub fn solve(&self, v: &mut [f64]) {
        self.solve_lower(v);
        self.solve_upper(v);
    }
}
