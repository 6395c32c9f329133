//! How each floating-point type is read into the type that kernels compute in, and written back.

use half::{bf16, f16};

use super::kernel::Real;

/// The partial sums that a kernel keeps, whatever the CPU.
pub const LANES: usize = 16;

/// A stored type, read and written `N` elements at a time.
pub trait Storage<const N: usize>: Copy + Default {
    type Real: Real;
    fn load(stored: &[Self; N]) -> [Self::Real; N];
    fn store(values: [Self::Real; N]) -> [Self; N];
}

macro_rules! storage {
    ($stored:ty, $real:ty, $load:expr, $store:expr) => {
        impl<const N: usize> Storage<N> for $stored {
            type Real = $real;

            #[inline(always)]
            fn load(stored: &[Self; N]) -> [$real; N] {
                each(*stored, $load)
            }

            #[inline(always)]
            fn store(values: [$real; N]) -> [Self; N] {
                each(values, $store)
            }
        }
    };
}

storage!(f64, f64, std::convert::identity, std::convert::identity);
storage!(f32, f32, std::convert::identity, std::convert::identity);
storage!(f16, f32, Narrow::widen, Narrow::round);
storage!(bf16, f32, Narrow::widen, Narrow::round);

/// `from.map(one)`, which may stay out of line.
#[inline(always)]
fn each<A: Copy, B: Copy + Default, const N: usize>(from: [A; N], one: impl Fn(A) -> B) -> [B; N] {
    let mut to = [B::default(); N];
    for lane in 0..N {
        to[lane] = one(from[lane]);
    }
    to
}

/// Float16 by the CPU's own conversions.
#[cfg(target_arch = "x86_64")]
pub mod native {
    use std::arch::x86_64::{_MM_FROUND_TO_NEAREST_INT, _mm256_cvtph_ps, _mm256_cvtps_ph};

    use pulp::{Arch, cast};

    use super::{LANES, Storage};
    use crate::linalg::simd::arch;

    /// Must be loaded and stored only where [`is_available`].
    #[derive(Clone, Copy, Default)]
    #[repr(transparent)]
    pub struct Half(u16);

    pub fn is_available() -> bool {
        !matches!(arch(), Arch::Scalar) && is_x86_feature_detected!("f16c")
    }

    impl Storage<LANES> for Half {
        type Real = f32;

        #[inline(always)]
        fn load(stored: &[Self; LANES]) -> [f32; LANES] {
            let [low, high] = cast::<[u16; LANES], [_; 2]>(super::each(*stored, |half| half.0));
            // SAFETY: the one user of this type, `Piece::run`, has found F16C.
            cast(unsafe { [_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)] })
        }

        #[inline(always)]
        fn store(values: [f32; LANES]) -> [Self; LANES] {
            const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;
            let [low, high] = cast::<_, [_; 2]>(values);
            // SAFETY: as for `load`.
            let bits =
                unsafe { [_mm256_cvtps_ph::<NEAREST>(low), _mm256_cvtps_ph::<NEAREST>(high)] };
            super::each(cast(bits), Self)
        }
    }
}

/// A 16-bit type. The conversions of `half` branch and call; these compile to vector instructions.
trait Narrow: Copy {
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
