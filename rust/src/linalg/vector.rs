//! Operations on slices. Sums keep a fixed number of partial sums, so every CPU gives the same bits.

use crate::vectorized;

/// Kernels for use inside [`vectorized!`], which read `f32` or `f64`.
pub mod inline {
    const LANES: usize = 8;

    /// `sum_j term(a_j, b_j)`.
    #[inline(always)]
    pub fn sum_pairs<A: Copy, B: Copy>(a: &[A], b: &[B], term: impl Fn(A, B) -> f64) -> f64 {
        let b = &b[..a.len()];
        let ((a_blocks, a_rest), (b_blocks, b_rest)) =
            (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
        let ((a_pairs, a_odd), (b_pairs, b_odd)) =
            (a_blocks.as_chunks::<2>(), b_blocks.as_chunks::<2>());
        let (mut even, mut odd) = ([0.0; LANES], [0.0; LANES]);
        for (a, b) in a_pairs.iter().zip(b_pairs) {
            for lane in 0..LANES {
                even[lane] += term(a[0][lane], b[0][lane]);
            }
            for lane in 0..LANES {
                odd[lane] += term(a[1][lane], b[1][lane]);
            }
        }
        for (a, b) in a_odd.iter().zip(b_odd) {
            for lane in 0..LANES {
                even[lane] += term(a[lane], b[lane]);
            }
        }
        let mut rest = 0.0;
        for (&a, &b) in a_rest.iter().zip(b_rest) {
            rest += term(a, b);
        }
        for lane in 0..LANES {
            even[lane] += odd[lane];
        }
        rest + fold(even)
    }

    /// Out of line, or the compiler shapes the loop before it to suit the sum and narrows its vectors.
    #[inline(never)]
    pub fn fold(s: [f64; LANES]) -> f64 {
        ((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7]))
    }

    #[inline(always)]
    pub fn dot<T: Copy + Into<f64>>(a: &[T], b: &[f64]) -> f64 {
        sum_pairs(a, b, |a, b| a.into() * b)
    }

    /// `y += scale * x`.
    #[inline(always)]
    pub fn axpy<T: Copy + Into<f64>>(scale: f64, x: &[T], y: &mut [f64]) {
        for (y, &x) in y.iter_mut().zip(x) {
            *y += scale * x.into();
        }
    }
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    vectorized!(inline::dot(a, b))
}

/// `y += scale * x`.
pub fn axpy(scale: f64, x: &[f64], y: &mut [f64]) {
    vectorized!(inline::axpy(scale, x, y));
}

pub fn sum(x: &[f64]) -> f64 {
    vectorized!(inline::sum_pairs(x, x, |x, _| x))
}

pub fn sum_abs(x: &[f64]) -> f64 {
    sum_pairs(x, x, |x, _| x.abs())
}

/// `sum_j term(a_j, b_j)`.
pub fn sum_pairs(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    vectorized!(inline::sum_pairs(a, b, term))
}

pub fn norm(x: &[f64]) -> f64 {
    dot(x, x).sqrt()
}

pub fn distance(a: &[f64], b: &[f64]) -> f64 {
    vectorized!(inline::sum_pairs(a, b, |a, b| (a - b) * (a - b))).sqrt()
}

pub fn scale(factor: f64, x: &mut [f64]) {
    vectorized!(x.iter_mut().for_each(|x| *x *= factor));
}

pub fn max_abs(x: &[f64]) -> f64 {
    x.iter().fold(0.0, |largest, x| x.abs().max(largest))
}

/// Takes the mean off each run of `classes` values.
pub fn center(classes: usize, v: &mut [f64]) {
    if classes > 1 {
        for line in v.chunks_exact_mut(classes) {
            let mean = line.iter().sum::<f64>() / classes as f64;
            line.iter_mut().for_each(|v| *v -= mean);
        }
    }
}

/// Zero where there is no curvature to go by.
pub fn reciprocal(curvature: f64) -> f64 {
    if curvature > 1e-290 { curvature.recip() } else { 0.0 }
}

/// Replaces `v` by a square matrix times `v`.
pub fn transform(matrix: &faer::Mat<f64>, v: &mut [f64]) {
    let mut image = vec![0.0; v.len()];
    vectorized!(for (j, &v) in v.iter().enumerate().filter(|&(_, &v)| v != 0.0) {
        inline::axpy(v, matrix.col_as_slice(j), &mut image);
    });
    v.copy_from_slice(&image);
}

/// The relative error of a sum of `count` terms. Equal terms round alike, so part of it is linear.
pub fn error_of_sum(count: usize) -> f64 {
    (16.0 + (count as f64).sqrt() + count as f64 / 32.0) * f64::EPSILON
}
