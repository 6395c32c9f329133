//! `H = Q T Q'` with `T` tridiagonal. `Q` is never formed: its reflectors are applied to vectors.

use super::symmetric::{Aligned, Symmetric};
use super::tridiagonal::Tridiagonal;
use crate::error::Result;
use crate::linalg::vector::inline::{axpy, dot};
use crate::run::Workers;
use crate::vectorized;

pub struct Reduction {
    pub tridiagonal: Tridiagonal,
    /// Below the diagonal, column `k` is the `v` of the `k`-th reflector `I - v v'`.
    reflectors: Symmetric,
}

impl Reduction {
    pub fn new(mut matrix: Symmetric, workers: &Workers) -> Result<Self> {
        let (dimension, padded) = (matrix.dimension(), matrix.padded());
        let mut unit = 1.0;
        if matrix.largest() > 0.0 && !(1e-30..1e30).contains(&matrix.largest()) {
            unit = matrix.largest();
            matrix.divide(unit);
        }

        // The update by (u, w) is held back, to share one sweep with the next product.
        let mut scratch = Aligned::zeros(4 * padded)?;
        let (front, back) = scratch.split_at_mut(2 * padded);
        let ((mut u, mut w), (mut v, mut z)) =
            (front.split_at_mut(padded), back.split_at_mut(padded));
        let mut tridiagonal = Tridiagonal {
            diagonal: Vec::with_capacity(dimension),
            coupling: Vec::with_capacity(dimension),
        };
        let mut coupling = 0.0;
        for k in 0..dimension {
            if dimension - k > 256 {
                workers.check()?;
            }
            let column = matrix.column_mut(k, k);
            vectorized!({
                axpy(-w[k], &u[k..], column);
                axpy(-u[k], &w[k..], column);
                tridiagonal.push(unit * coupling, unit * column[0]);
                coupling = make_reflector(&mut column[1..]);
            });
            v[k + 1..dimension].copy_from_slice(&column[1..]);
            (u[k], w[k], v[k], v[k.saturating_sub(1)]) = (0.0, 0.0, 0.0, 0.0);
            matrix.sweep::<true>(k + 1, [u, w, v], z);
            vectorized!(axpy(-0.5 * dot(&v[k..], &z[k..]), &v[k..], &mut z[k..]));
            (u, v, w, z) = (v, u, z, w);
        }
        Ok(Self { tridiagonal, reflectors: matrix })
    }

    fn reflect(&self, steps: impl Iterator<Item = usize>, x: &mut [f64]) {
        vectorized!(for k in steps {
            let (v, x) = (self.reflectors.column(k, k + 1), &mut x[k + 1..]);
            axpy(-dot(v, x), v, x);
        });
    }

    /// The global minimiser for the gradient `g`.
    pub fn solve(&self, g: &[f64], sigma: f64) -> Vec<f64> {
        let steps = 0..g.len().saturating_sub(2);
        let mut rotated = g.to_vec();
        self.reflect(steps.clone(), &mut rotated);
        let mut y = self.tridiagonal.solve(rotated, sigma);
        self.reflect(steps.rev(), &mut y);
        y
    }
}

/// Replaces `x` by the `v` for which `(I - v v') x = beta e_1`, and returns `beta`.
#[inline(always)]
fn make_reflector(x: &mut [f64]) -> f64 {
    let Some((&head, tail)) = x.split_first() else { return 0.0 };
    let squares = dot(tail, tail);
    if squares < 1e-280 {
        x.fill(0.0);
        return head;
    }
    let beta = -(head * head + squares).sqrt().copysign(head);
    x[0] -= beta;
    let factor = 1.0 / (beta * (beta - head)).sqrt();
    x.iter_mut().for_each(|x| *x *= factor);
    beta
}
