//! The global minimiser of `m(s) = g's + s'Hs/2 + sigma/6 |s|^3`.
//!
//! `s` is one exactly when, with the multiplier `lam = sigma |s| / 2`, `(H + lam I) s = -g` and
//! `H + lam I` is positive semidefinite. Every route ends in the solver for a tridiagonal `H`.

mod cholesky;
mod dense;
mod graded;
mod householder;
mod lanczos;
mod matrix_free;
mod sparse;
mod symmetric;
mod tridiagonal;

pub use dense::Dense;
pub use matrix_free::{Accuracy, MatrixFree};
pub use sparse::lowest_disc;
pub use symmetric::Symmetric;

use crate::error::Result;
use crate::linalg::vector;

/// Writes `H v` to its second argument.
pub type Product<'a> = &'a mut dyn FnMut(&[f64], &mut [f64]) -> Result<()>;

#[derive(Clone, Debug)]
pub struct Step {
    pub s: Vec<f64>,
    /// `m(s)`.
    pub value: f64,
    pub multiplier: f64,
}

impl Step {
    /// The multiple of this step, of length `size`, that minimises the model with another `sigma`.
    pub fn rescaled(self, size: f64, g: &[f64], sigma: f64) -> Self {
        let Self { mut s, value, multiplier } = self;
        // The model at `t s` is `a t + b t^2/2 + c t^3/3`.
        let a = vector::dot(g, &s);
        let b = 2.0 * (value - a - multiplier * size * size / 3.0);
        let c = 0.5 * sigma * size * size * size;
        let root = b.hypot(2.0 * (-a).max(0.0).sqrt() * c.sqrt());
        let t = if b > 0.0 { -2.0 * a / (b + root) } else { (root - b) / (2.0 * c) };
        vector::scale(t, &mut s);
        Self { s, value: t * (a + t * (b / 2.0 + t * c / 3.0)), multiplier: 0.5 * sigma * t * size }
    }

    /// The step `s`, which satisfies `(H + lam I) s = -g`.
    fn stationary(s: Vec<f64>, g: &[f64], sigma: f64) -> Self {
        let size = length(&s);
        let multiplier = 0.5 * sigma * size;
        Self { value: 0.5 * vector::dot(g, &s) - multiplier * size * size / 6.0, s, multiplier }
    }

    /// Any step `s`. `image` comes in as `H s` and leaves as the model's gradient.
    fn measured(s: Vec<f64>, image: &mut [f64], g: &[f64], sigma: f64) -> Self {
        let size = length(&s);
        let multiplier = 0.5 * sigma * size;
        let quadratic = vector::dot(g, &s) + 0.5 * vector::dot(image, &s);
        vector::axpy(multiplier, &s, image);
        vector::axpy(1.0, g, image);
        Self { value: quadratic + multiplier * size * size / 3.0, s, multiplier }
    }
}

/// The Euclidean norm, also where the squares overflow or underflow.
pub fn length(x: &[f64]) -> f64 {
    let plain = vector::norm(x);
    if (1e-140..1e140).contains(&plain) || plain.is_nan() {
        return plain;
    }
    match vector::max_abs(x) {
        0.0 => 0.0,
        largest => largest * x.iter().map(|x| (x / largest).powi(2)).sum::<f64>().sqrt(),
    }
}

/// Scales `x` to unit length, unless it is zero, and returns the length that it had.
fn normalise(x: &mut [f64]) -> f64 {
    let size = length(x);
    if size >= f64::MIN_POSITIVE {
        vector::scale(1.0 / size, x);
    } else if size > 0.0 {
        x.iter_mut().for_each(|x| *x /= size);
    }
    size
}
