//! A sum of squares, minimised by orthogonal factors. That is several times slower than by its
//! Hessian, whose condition number is the square of theirs.

use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Mat, MatMut, Par};

use super::{Bowl, Face, Newton};
use crate::composite::dense::{add_transposed, multiply};
use crate::linalg::vector::{axpy, norm, scale, sum, sum_pairs};

/// `|residual + matrix s|^2 - |residual|^2`.
pub struct Squares<'a> {
    /// Row after row.
    pub matrix: &'a [f64],
    pub residual: &'a [f64],
    /// Curvatures that keep rounding errors from driving long steps along dependent columns.
    pub damping: &'a [f64],
}

impl Squares<'_> {
    fn image(&self, step: &[f64]) -> Vec<f64> {
        let mut image = self.residual.to_vec();
        multiply(self.matrix, step, &mut image);
        image
    }

    fn residual_at(&self, step: &[f64]) -> Vec<f64> {
        let mut residual = self.image(step);
        axpy(1.0, self.residual, &mut residual);
        residual
    }
}

impl Bowl for Squares<'_> {
    fn value(&self, step: &[f64]) -> f64 {
        sum_pairs(&self.image(step), self.residual, |change, old| change * (change + 2.0 * old))
    }

    fn slopes(&self, step: &[f64]) -> Vec<f64> {
        let mut slopes = vec![0.0; step.len()];
        add_transposed(self.matrix, &self.residual_at(step), &mut slopes);
        scale(2.0, &mut slopes);
        slopes
    }

    fn noise(&self, step: &[f64]) -> Vec<f64> {
        let mut noise = vec![0.0; step.len()];
        for (row, old) in self.matrix.chunks_exact(step.len()).zip(self.residual) {
            let error =
                8.0 * f64::EPSILON * (old.abs() + sum_pairs(row, step, |a, s| (a * s).abs()));
            noise.iter_mut().zip(row).for_each(|(noise, entry)| *noise += error * entry.abs());
        }
        noise
    }

    fn newton(&self, &Face { free, pivot, pushes, ridge }: &Face, step: &[f64]) -> Option<Newton> {
        let (residual, size) = (self.residual_at(step), free.len());
        let (count, rows) = (residual.len(), self.matrix.chunks_exact(step.len()));
        // The columns stand over the root of their ridge. The last one ends as `Q' residual`.
        let mut stacked = Mat::zeros(count + size, size + 1);
        let mut roots = Vec::with_capacity(size);
        stacked.col_as_slice_mut(size)[..count].copy_from_slice(&residual);
        for (j, &at) in free.iter().enumerate() {
            let column = stacked.col_as_slice_mut(j);
            for (entry, row) in column.iter_mut().zip(rows.clone()) {
                *entry = row[at] - pivot.map_or(0.0, |k| row[k]);
            }
            // With less, faer would leave a dependent column out of the triangle.
            let least = (20.0 * column.len() as f64 * f64::EPSILON * norm(column)).max(1e-70);
            column[count + j] = (0.5 * (ridge + self.damping[at])).sqrt().max(least);
            roots.push(column[count + j]);
        }
        let factors = stacked.qr();
        let (upper, mut moves) =
            (factors.thin_R().submatrix(0, 0, size, size).to_owned(), pushes.to_vec());
        solve_lower_triangular_in_place(upper.transpose(), column(&mut moves), Par::Seq);
        for (j, entry) in moves.iter_mut().enumerate() {
            *entry = -0.5 * *entry - factors.thin_R()[(j, size)];
        }
        solve_upper_triangular_in_place(upper.as_ref(), column(&mut moves), Par::Seq);
        let inverse = Box::new(move |v: &mut [f64]| {
            solve_lower_triangular_in_place(upper.transpose(), column(v), Par::Seq);
            solve_upper_triangular_in_place(upper.as_ref(), column(v), Par::Seq);
            scale(0.5, v);
        });
        // The factors spread the rounding of large rows over the small ones. The slopes do not.
        let (mut moved, mut pushes) = (step.to_vec(), pushes.to_vec());
        for (j, &at) in free.iter().enumerate() {
            moved[at] += moves[j];
            pushes[j] += 2.0 * roots[j].powi(2) * moves[j];
        }
        pivot.into_iter().for_each(|at| moved[at] -= sum(&moves));
        let mut newton =
            Face { free, pivot, pushes: &pushes, ridge }.newton(&self.slopes(&moved), inverse);
        axpy(1.0, &moves, &mut newton.moves);
        norm(&newton.moves).is_finite().then_some(newton)
    }
}

fn column(values: &mut [f64]) -> MatMut<'_, f64> {
    MatMut::from_column_major_slice_mut(values, values.len(), 1)
}
