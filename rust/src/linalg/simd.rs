//! Run-time choice of vector instructions, so that one wheel suits every CPU.

use std::sync::LazyLock;

use pulp::Arch;

/// The widest instruction set of this CPU. `STATOPT_SIMD=avx2` or `none` narrows it, for tests.
pub fn arch() -> Arch {
    static ARCH: LazyLock<Arch> =
        LazyLock::new(|| match std::env::var("STATOPT_SIMD").as_deref() {
            Ok("none") => Arch::Scalar,
            #[cfg(target_arch = "x86_64")]
            Ok("avx2") => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
            _ => Arch::new(),
        });
    *ARCH
}

/// Compiles `$body` once for each instruction set and runs the best.
///
/// Only inlined code gains: mark the hot functions and closures that it calls `#[inline(always)]`.
#[macro_export]
macro_rules! vectorized {
    ($body:expr) => {
        $crate::linalg::simd::arch().dispatch($crate::linalg::simd::once(
            #[inline(always)]
            || $body,
        ))
    };
}

/// Makes a closure `FnOnce`. Any other kind is called through a shim that may stay out of line,
/// where it is compiled for the baseline instructions only.
#[inline(always)]
pub fn once<R, F: FnOnce() -> R>(closure: F) -> F {
    closure
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
