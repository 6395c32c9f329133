//! What a kernel is, and the types that it meets.

use std::array::from_fn;
use std::ops::{Add, Mul, Sub};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dtype {
    F64,
    F32,
    F16,
    Bf16,
}

impl Dtype {
    pub fn size(self) -> usize {
        match self {
            Self::F64 => 8,
            Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
        }
    }
}

/// A type that kernels compute in. The 16-bit types are computed in `f32`.
pub trait Real:
    Copy
    + Default
    + PartialOrd
    + Into<f64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
{
    fn of(value: f64) -> Self;
}

impl Real for f32 {
    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }
}

/// An elementwise operation that updates `W` arrays, reads `R` more, and gathers `S` sums.
pub trait Kernel<const W: usize, const R: usize, const S: usize>: Copy + Sync {
    /// False if every term is zero.
    const GATHERS: bool = S > 0;

    /// One element's new values, and its terms of the sums, which are zero if its inputs are.
    /// Mark it `#[inline(always)]`.
    fn at<T: Real>(self, written: [T; W], read: [T; R]) -> ([T; W], [f64; S]);

    /// Updates slices of one length, on this thread, and gathers nothing.
    #[inline(always)]
    fn run<T: Real>(&self, mut written: [&mut [T]; W], read: [&[T]; R]) {
        for at in 0..written.first().map_or(0, |array| array.len()) {
            let (new, _) = self.at(from_fn(|k| written[k][at]), from_fn(|k| read[k][at]));
            written.iter_mut().zip(new).for_each(|(array, value)| array[at] = value);
        }
    }
}

/// Sums are in `f64` whatever the arrays' type.
#[inline(always)]
pub(super) fn times<T: Real>(a: T, b: T) -> f64 {
    a.into() * b.into()
}
