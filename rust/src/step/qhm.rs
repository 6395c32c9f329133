//! Quasi-hyperbolic momentum, with a stationarity statistic gathered in the same pass:
//!
//! `g += decay x;  h = (1 - momentum) g + momentum h;  d = (1 - nu) g + nu h;  x -= rate d`.

use super::kernel::{BLOCK, Kernel, Real};
use super::vector::dot;

/// The sum that a step returns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gather {
    Nothing,
    /// `|x|^2` after the step.
    Norm,
    /// `<x, d> - rate/2 |d|^2`.
    Drift,
    /// `<x, g> - rate/2 (1 + momentum)/(1 - momentum) |d|^2`.
    Yaida,
}

pub struct Qhm {
    pub rate: f64,
    pub momentum: f64,
    pub nu: f64,
    pub decay: f64,
    pub gather: Gather,
}

impl Qhm {
    /// `(g, h, d)` at one element.
    #[inline(always)]
    fn direction<T: Real>(&self, x: T, h: T, g: T) -> (T, T, T) {
        let g = g + T::of(self.decay) * x;
        let h = T::of(1.0 - self.momentum) * g + T::of(self.momentum) * h;
        (g, h, T::of(1.0 - self.nu) * g + T::of(self.nu) * h)
    }

    /// The statistics that are taken before the step.
    #[inline(always)]
    fn before<T: Real>(&self, x: &[T], h: &[T], g: &[T]) -> f64 {
        if matches!(self.gather, Gather::Nothing | Gather::Norm) {
            return 0.0;
        }
        let (mut gradient, mut direction) = ([T::of(0.0); BLOCK], [T::of(0.0); BLOCK]);
        let outputs = gradient.iter_mut().zip(&mut direction);
        for ((gradient, direction), ((&x, &h), &g)) in outputs.zip(x.iter().zip(h).zip(g)) {
            (*gradient, _, *direction) = self.direction(x, h, g);
        }
        let d = &direction[..x.len()];
        let (paired, weight) = match self.gather {
            Gather::Yaida => (&gradient, (1.0 + self.momentum) / (1.0 - self.momentum)),
            _ => (&direction, 1.0),
        };
        dot(x, paired) - self.rate / 2.0 * weight * dot(d, d)
    }

    #[inline(always)]
    fn after<T: Real>(&self, x: &[T], before: f64) -> [f64; 1] {
        [if self.gather == Gather::Norm { dot(x, x) } else { before }]
    }
}

impl Kernel<2, 1, 1> for Qhm {
    #[inline(always)]
    fn run<T: Real>(&self, [x, h]: [&mut [T]; 2], [g]: [&[T]; 1]) -> [f64; 1] {
        let before = self.before(x, h, g);
        for ((x, h), &g) in x.iter_mut().zip(h).zip(g) {
            let (_, average, d) = self.direction(*x, *h, g);
            (*x, *h) = (*x - T::of(self.rate) * d, average);
        }
        self.after(x, before)
    }
}

/// Plain gradient descent, which keeps no average: `momentum` must be zero.
impl Kernel<1, 1, 1> for Qhm {
    #[inline(always)]
    fn run<T: Real>(&self, [x]: [&mut [T]; 1], [g]: [&[T]; 1]) -> [f64; 1] {
        let before = self.before(x, g, g);
        for (x, &g) in x.iter_mut().zip(g) {
            *x = *x - T::of(self.rate) * (g + T::of(self.decay) * *x);
        }
        self.after(x, before)
    }
}
