//! Sums and blends of whole parameter vectors. Sums are in `f64` whatever the arrays' type.

use super::kernel::{Kernel, Real};
use crate::linalg::vector::inline::sum_pairs;

#[inline(always)]
pub(super) fn dot<T: Real>(a: &[T], b: &[T]) -> f64 {
    sum_pairs(a, b, |a, b| a.into() * b.into())
}

/// `|a|^2`.
pub struct SquaredNorm;

impl Kernel<0, 1, 1> for SquaredNorm {
    #[inline(always)]
    fn run<T: Real>(&self, []: [&mut [T]; 0], [a]: [&[T]; 1]) -> [f64; 1] {
        [dot(a, a)]
    }
}

/// `|a - b|^2`.
pub struct SquaredDistance;

impl Kernel<0, 2, 1> for SquaredDistance {
    #[inline(always)]
    fn run<T: Real>(&self, []: [&mut [T]; 0], [a, b]: [&[T]; 2]) -> [f64; 1] {
        [sum_pairs(a, b, |a, b| (a - b).into().powi(2))]
    }
}

/// `|a|^2`, `<a, b>` and `|b|^2`.
pub struct Products;

impl Kernel<0, 2, 3> for Products {
    #[inline(always)]
    fn run<T: Real>(&self, []: [&mut [T]; 0], [a, b]: [&[T]; 2]) -> [f64; 3] {
        [dot(a, a), dot(a, b), dot(b, b)]
    }
}

/// `y = keep * y + take * x`. With `keep` zero, `y` is overwritten even if it is not finite.
pub struct Blend {
    pub keep: f64,
    pub take: f64,
}

impl Kernel<1, 1, 0> for Blend {
    #[inline(always)]
    fn run<T: Real>(&self, [y]: [&mut [T]; 1], [x]: [&[T]; 1]) -> [f64; 0] {
        let (keep, take) = (T::of(self.keep), T::of(self.take));
        for (y, &x) in y.iter_mut().zip(x) {
            *y = if self.keep == 0.0 { take * x } else { keep * *y + take * x };
        }
        []
    }
}
