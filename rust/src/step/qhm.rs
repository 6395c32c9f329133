//! Quasi-hyperbolic momentum, with a stationarity statistic gathered in the same pass:
//!
//! `g += decay x;  h = (1 - momentum) g + momentum h;  d = (1 - nu) g + nu h;  x -= rate d`.

use super::kernel::{Kernel, Real, times};

/// The sum that a step returns. Each has a kernel of its own.
pub mod gather {
    pub const NOTHING: u8 = 0;
    /// `|x|^2` after the step.
    pub const NORM: u8 = 1;
    /// `<x, d> - rate/2 |d|^2`.
    pub const DRIFT: u8 = 2;
    /// `<x, g> - rate/2 (1 + momentum)/(1 - momentum) |d|^2`.
    pub const YAIDA: u8 = 3;
}

#[derive(Clone, Copy)]
pub struct Qhm<const GATHER: u8> {
    pub rate: f64,
    pub momentum: f64,
    pub nu: f64,
    pub decay: f64,
}

impl<const GATHER: u8> Qhm<GATHER> {
    /// The new `x`, and the term of the sum.
    #[inline(always)]
    fn descend<T: Real>(self, x: T, g: T, d: T, inertia: f64) -> (T, [f64; 1]) {
        let new = x - T::of(self.rate) * d;
        let term = match GATHER {
            gather::NORM => times(new, new),
            gather::DRIFT => d.into() * (x.into() - self.rate / 2.0 * d.into()),
            gather::YAIDA => times(x, g) - self.rate / 2.0 * inertia * times(d, d),
            _ => 0.0,
        };
        (new, [term])
    }
}

impl<const GATHER: u8> Kernel<2, 1, 1> for Qhm<GATHER> {
    const GATHERS: bool = GATHER != gather::NOTHING;

    #[inline(always)]
    fn at<T: Real>(self, [x, h]: [T; 2], [g]: [T; 1]) -> ([T; 2], [f64; 1]) {
        let g = g + T::of(self.decay) * x;
        let h = T::of(1.0 - self.momentum) * g + T::of(self.momentum) * h;
        let d = T::of(1.0 - self.nu) * g + T::of(self.nu) * h;
        let (x, term) = self.descend(x, g, d, (1.0 + self.momentum) / (1.0 - self.momentum));
        ([x, h], term)
    }
}

/// Plain gradient descent, which keeps no average.
impl<const GATHER: u8> Kernel<1, 1, 1> for Qhm<GATHER> {
    const GATHERS: bool = GATHER != gather::NOTHING;

    #[inline(always)]
    fn at<T: Real>(self, [x]: [T; 1], [g]: [T; 1]) -> ([T; 1], [f64; 1]) {
        let g = g + T::of(self.decay) * x;
        let (x, term) = self.descend(x, g, g, 1.0);
        ([x], term)
    }
}
