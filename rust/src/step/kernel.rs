//! What a kernel is, and how it meets the four floating-point types.

use std::array::from_fn;
use std::ops::{Add, Mul, Sub};

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

/// The most elements that a kernel sees at once. A block stays in the first-level cache, so
/// several loops over it are still one pass over memory.
pub const BLOCK: usize = 1024;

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
    Copy + PartialOrd + Into<f64> + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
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
pub trait Kernel<const W: usize, const R: usize, const S: usize>: Sync {
    /// The slices have one length, at most [`BLOCK`]. Mark it `#[inline(always)]`.
    fn run<T: Real>(&self, written: [&mut [T]; W], read: [&[T]; R]) -> [f64; S];
}

/// A 16-bit type, widened to `f32` a block at a time.
pub(super) trait Narrow: Sized {
    fn widen(from: &[Self], to: &mut [f32]);
    fn round(from: &[f32], to: &mut [Self]);
}

impl Narrow for f16 {
    #[inline(always)]
    fn widen(from: &[Self], to: &mut [f32]) {
        from.convert_to_f32_slice(to);
    }

    #[inline(always)]
    fn round(from: &[f32], to: &mut [Self]) {
        to.convert_from_f32_slice(from);
    }
}

/// Written without branches, unlike the conversions of `half`, so that the loops vectorise.
impl Narrow for bf16 {
    #[inline(always)]
    fn widen(from: &[Self], to: &mut [f32]) {
        for (to, from) in to.iter_mut().zip(from) {
            *to = f32::from_bits(u32::from(from.to_bits()) << 16);
        }
    }

    #[inline(always)]
    fn round(from: &[f32], to: &mut [Self]) {
        for (to, from) in to.iter_mut().zip(from) {
            let bits = from.to_bits();
            let nearest_even = bits.wrapping_add(0x7FFF + (bits >> 16 & 1)) >> 16;
            *to = Self::from_bits(if from.is_nan() { 0x7FC0 } else { nearest_even } as u16);
        }
    }
}

/// Room for one block of each array, in `f32`.
pub(super) struct Widened<const W: usize, const R: usize> {
    written: [[f32; BLOCK]; W],
    read: [[f32; BLOCK]; R],
}

impl<const W: usize, const R: usize> Widened<W, R> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { written: [[0.0; BLOCK]; W], read: [[0.0; BLOCK]; R] }
    }

    #[inline(always)]
    pub fn run<N: Narrow, const S: usize>(
        &mut self,
        kernel: &impl Kernel<W, R, S>,
        length: usize,
        written: [&mut [N]; W],
        read: [&[N]; R],
    ) -> [f64; S] {
        for (wide, narrow) in self.written.iter_mut().zip(&written) {
            N::widen(narrow, &mut wide[..length]);
        }
        for (wide, narrow) in self.read.iter_mut().zip(read) {
            N::widen(narrow, &mut wide[..length]);
        }
        let wide = self.written.each_mut().map(|wide| &mut wide[..length]);
        let sums = kernel.run(wide, from_fn(|column| &self.read[column][..length]));
        for (wide, narrow) in self.written.iter().zip(written) {
            N::round(&wide[..length], narrow);
        }
        sums
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn rounds_to_bf16_as_the_reference_does(high: u16, low in prop_oneof![Just(0x8000), any::<u16>()]) {
            let value = f32::from_bits(u32::from(high) << 16 | u32::from(low));
            let mut rounded = [bf16::ZERO];
            bf16::round(&[value], &mut rounded);
            prop_assert!(rounded[0] == bf16::from_f32(value) || value.is_nan() && rounded[0].is_nan());
        }
    }
}
