//! What a kernel is, and how it meets the four floating-point types.

use std::array::from_fn;
use std::ops::{Add, Mul, Sub};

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

/// A 16-bit type. The conversions of `half` branch and call; these compile to vector instructions.
pub(super) trait Narrow: Copy {
    fn widen(self) -> f32;
    /// To the nearest value, and to the even one at a tie.
    fn round(value: f32) -> Self;
}

impl Narrow for bf16 {
    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }

    #[inline(always)]
    fn round(value: f32) -> Self {
        let bits = value.to_bits();
        let nearest = bits.wrapping_add(0x7FFF + (bits >> 16 & 1)) >> 16;
        Self::from_bits(if value.is_nan() { 0x7FC0 } else { nearest } as u16)
    }
}

/// The difference between the exponent biases of `f32` and `f16`, in place.
const REBIAS: u32 = (127 - 15) << 23;
const LEAST_NORMAL_F16: f32 = 1.0 / 16384.0;

impl Narrow for f16 {
    #[inline(always)]
    fn widen(self) -> f32 {
        let bits = u32::from(self.to_bits());
        let normal = ((bits & 0x7FFF) << 13) + REBIAS;
        let magnitude = match bits & 0x7C00 {
            0 => (f32::from_bits(normal + (1 << 23)) - LEAST_NORMAL_F16).to_bits(),
            0x7C00 => normal + REBIAS,
            _ => normal,
        };
        f32::from_bits((bits & 0x8000) << 16 | magnitude)
    }

    #[inline(always)]
    fn round(value: f32) -> Self {
        let (size, bits) = (value.abs(), value.abs().to_bits());
        let normal = bits.wrapping_sub(REBIAS).wrapping_add(0xFFF + (bits >> 13 & 1)) >> 13;
        // Floats near one half are spaced as the subnormal values are, so the sum rounds to those.
        let subnormal = (size + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
        let magnitude = if size < LEAST_NORMAL_F16 { subnormal } else { normal.min(0x7C00) };
        let magnitude = if value.is_nan() { 0x7E00 } else { magnitude };
        Self::from_bits((value.to_bits() >> 16 & 0x8000 | magnitude) as u16)
    }
}

#[inline(always)]
fn convert<A: Copy, B>(from: &[A], to: &mut [B], one: impl Fn(A) -> B) {
    for (to, &from) in to.iter_mut().zip(from) {
        *to = one(from);
    }
}

/// Room for one block of each array, in `f32`.
#[repr(align(64))]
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
            convert(narrow, wide, N::widen);
        }
        for (wide, narrow) in self.read.iter_mut().zip(read) {
            convert(narrow, wide, N::widen);
        }
        let wide = self.written.each_mut().map(|wide| &mut wide[..length]);
        let sums = kernel.run(wide, from_fn(|column| &self.read[column][..length]));
        for (wide, narrow) in self.written.iter().zip(written) {
            convert(wide, narrow, N::round);
        }
        sums
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn same(a: f32, b: f32) -> bool {
        a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
    }

    #[test]
    fn conversions_match_the_reference() {
        for high in 0..=u16::MAX {
            assert!(same(f16::from_bits(high).widen(), f16::from_bits(high).to_f32()));
            assert!(same(bf16::from_bits(high).widen(), bf16::from_bits(high).to_f32()));
            // Ties of both types, and their neighbours.
            for low in [0, 1, 0xFFF, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0x8001, 0xF000, 0xFFFF]
            {
                let value = f32::from_bits(u32::from(high) << 16 | low);
                assert!(same(f16::round(value).to_f32(), f16::from_f32(value).to_f32()), "{value}");
                assert!(
                    same(bf16::round(value).to_f32(), bf16::from_f32(value).to_f32()),
                    "{value}"
                );
            }
        }
    }
}
