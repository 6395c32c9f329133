//! Sums and blends of whole parameter vectors.

use super::kernel::{Kernel, Real, times};

/// `|a|^2`.
#[derive(Clone, Copy)]
pub struct SquaredNorm;

impl Kernel<0, 1, 1> for SquaredNorm {
    #[inline(always)]
    fn at<T: Real>(self, []: [T; 0], [a]: [T; 1]) -> ([T; 0], [f64; 1]) {
        ([], [times(a, a)])
    }
}

/// `|a - b|^2`.
#[derive(Clone, Copy)]
pub struct SquaredDistance;

impl Kernel<0, 2, 1> for SquaredDistance {
    #[inline(always)]
    fn at<T: Real>(self, []: [T; 0], [a, b]: [T; 2]) -> ([T; 0], [f64; 1]) {
        ([], [times(a - b, a - b)])
    }
}

/// `|a|^2`, `<a, b>` and `|b|^2`.
#[derive(Clone, Copy)]
pub struct Products;

impl Kernel<0, 2, 3> for Products {
    #[inline(always)]
    fn at<T: Real>(self, []: [T; 0], [a, b]: [T; 2]) -> ([T; 0], [f64; 3]) {
        ([], [times(a, a), times(a, b), times(b, b)])
    }
}

/// `y = keep * y + take * x`. With `keep` zero, `y` is overwritten even if it is not finite.
#[derive(Clone, Copy)]
pub struct Blend {
    pub keep: f64,
    pub take: f64,
}

impl Kernel<1, 1, 0> for Blend {
    #[inline(always)]
    fn at<T: Real>(self, [y]: [T; 1], [x]: [T; 1]) -> ([T; 1], [f64; 0]) {
        let taken = T::of(self.take) * x;
        ([if self.keep == 0.0 { taken } else { T::of(self.keep) * y + taken }], [])
    }
}
