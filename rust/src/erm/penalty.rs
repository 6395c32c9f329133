//! The penalty of a linear model: an elastic net, and perhaps a constraint.

use crate::linalg::vector;
use crate::model::regularizer::{Regularizer, clip, soft};

#[derive(Clone, Debug)]
pub struct Penalty {
    pub l1: f64,
    pub l2: f64,
    /// Anything but an elastic net, which is folded into `l1` and `l2`.
    pub other: Option<Regularizer>,
}

impl Penalty {
    pub fn new(l1: f64, l2: f64, regularizer: &Regularizer) -> Self {
        match regularizer {
            Regularizer::ElasticNet { l1: more_l1, l2: more_l2 } => {
                Self { l1: l1 + more_l1, l2: l2 + more_l2, other: None }
            }
            other => Self { l1, l2, other: Some(other.clone()) },
        }
    }

    /// Whether it is a plain ridge, or nothing.
    pub fn is_ridge(&self) -> bool {
        self.l1 == 0.0 && self.other.is_none()
    }

    pub fn is_none(&self) -> bool {
        self.is_ridge() && self.l2 == 0.0
    }

    pub fn is_separable(&self) -> bool {
        !matches!(self.other, Some(Regularizer::Simplex { .. } | Regularizer::Ball { .. }))
    }

    pub fn is_simplex(&self) -> bool {
        matches!(self.other, Some(Regularizer::Simplex { .. }))
    }

    /// The box of unknown `j`.
    #[inline(always)]
    pub fn bounds(&self, j: usize) -> (f64, f64) {
        match &self.other {
            Some(Regularizer::Box { lower, upper }) => {
                (lower[j.min(lower.len() - 1)], upper[j.min(upper.len() - 1)])
            }
            _ => (f64::NEG_INFINITY, f64::INFINITY),
        }
    }

    /// The separable part of the penalty, on some of its unknowns.
    pub fn restricted_to(&self, unknowns: &[usize]) -> Self {
        let (lower, upper) = unknowns.iter().map(|&j| self.bounds(j)).unzip();
        Self { other: self.other.as_ref().map(|_| Regularizer::Box { lower, upper }), ..*self }
    }

    pub fn value(&self, w: &[f64]) -> f64 {
        let lasso = if self.l1 > 0.0 { self.l1 * vector::sum_abs(w) } else { 0.0 };
        let ridge = if self.l2 > 0.0 { 0.5 * self.l2 * vector::dot(w, w) } else { 0.0 };
        lasso + ridge + self.other.as_ref().map_or(0.0, |other| other.value(w))
    }

    /// `l1`, or zero on a simplex, where the L1 norm is a constant.
    pub fn varying_l1(&self) -> f64 {
        if self.is_simplex() { 0.0 } else { self.l1 }
    }

    /// The change of the L1 term over a step, which keeps the digits of a small one.
    pub fn lasso_rise(&self, w: &[f64], step: &[f64]) -> f64 {
        match self.varying_l1() {
            0.0 => 0.0,
            l1 => {
                l1 * vector::sum_pairs(w, step, |w, d| match w < 0.0 {
                    true => (-d).max(d + 2.0 * w),
                    false => d.max(-d - 2.0 * w),
                })
            }
        }
    }

    /// The rounding error of the slope of any step from `w` along a simplex or a ball, which
    /// comes from the part of the `gradient` that the set bears.
    pub fn slope_rounding(&self, w: &[f64], gradient: &[f64]) -> f64 {
        match self.is_separable() {
            true => 0.0,
            false => 16.0 * f64::EPSILON * (vector::dot(w, gradient).abs() + 2.0 * self.value(w)),
        }
    }

    /// Undoes the rounding that has taken `w` out of its set. Each entry keeps its own digits,
    /// which matters where a large column has a small coefficient.
    pub fn restore(&self, w: &mut [f64]) {
        match self.other {
            Some(Regularizer::Simplex { total }) => {
                w.iter_mut().for_each(|w| *w = w.max(0.0));
                vector::scale(total / vector::sum(w), w);
            }
            Some(ref set) => set.prox(0.0, w),
            None => {}
        }
    }

    /// Replaces `w` by `argmin_v penalty(v) + |v - w|^2 / (2 step)`.
    pub fn prox(&self, step: f64, w: &mut [f64]) {
        Regularizer::ElasticNet { l1: self.varying_l1(), l2: self.l2 }.prox(step, w);
        if let Some(other) = &self.other {
            other.prox(step / (1.0 + step * self.l2), w);
        }
    }

    /// The best step from `origin` for unknown `j` of a separable penalty, if a quadratic has this
    /// slope and curvature after `step`. The result keeps the digits of a small step, and lands
    /// exactly on zero. With no curvature at all, the unknown goes as near zero as it may.
    #[inline(always)]
    pub fn coordinate_step(
        &self,
        j: usize,
        (origin, step): (f64, f64),
        slope: f64,
        curvature: f64,
    ) -> f64 {
        let ((lower, upper), curvature) = (self.bounds(j), curvature + self.l2);
        let slope = slope + self.l2 * (origin + step);
        let free = match curvature > 1e-290 {
            true => clip(
                -origin,
                step - (slope + self.l1) / curvature,
                step - (slope - self.l1) / curvature,
            ),
            false => -origin,
        };
        clip(free, lower - origin, upper - origin)
    }

    /// Where unknown `j`, moving from `w` in the direction of `by`, first meets a kink or a bound.
    pub fn next_kink(&self, j: usize, w: f64, by: f64) -> f64 {
        let ((lower, upper), crosses) = (self.bounds(j), self.l1 > 0.0 && w * by < 0.0);
        match (by > 0.0, crosses) {
            (true, true) => upper.min(0.0),
            (true, false) => upper,
            (false, true) => lower.max(0.0),
            (false, false) => lower,
        }
    }

    /// The slopes that unknown `j` of a separable penalty can balance at the value `w`.
    #[inline(always)]
    pub fn subdifferential(&self, j: usize, w: f64) -> (f64, f64) {
        let (lower, upper) = self.bounds(j);
        let left = self.l2 * w + if w > 0.0 { self.l1 } else { -self.l1 };
        let right = self.l2 * w + if w < 0.0 { -self.l1 } else { self.l1 };
        (
            if w <= lower { f64::NEG_INFINITY } else { left },
            if w >= upper { f64::INFINITY } else { right },
        )
    }

    /// How far unknown `j`, where the risk has this gradient, is from being optimal; signed as
    /// the gradient is.
    #[inline(always)]
    pub fn violation(&self, j: usize, w: f64, gradient: f64) -> f64 {
        let (left, right) = self.subdifferential(j, w);
        gradient + clip(-gradient, left, right)
    }

    /// The largest factor, at most 1, by which `gradient` lies within reach of the L1 term alone.
    pub fn lasso_scale(&self, gradient: &[f64]) -> f64 {
        let largest = match self.other {
            None => vector::max_abs(gradient),
            Some(Regularizer::Box { .. }) => {
                gradient.iter().enumerate().fold(0.0, |most: f64, (j, &g)| {
                    let (lower, upper) = self.bounds(j);
                    if (if g > 0.0 { lower } else { upper }).is_finite() {
                        most
                    } else {
                        most.max(g.abs())
                    }
                })
            }
            Some(_) => 0.0,
        };
        if largest <= self.l1 { 1.0 } else { self.l1 / largest * (1.0 - 2.0 * f64::EPSILON) }
    }

    /// `m(w) - min m` for `m(v) = scale gradient'v + penalty(v)`: the penalty's share of a
    /// duality gap. It may be infinite.
    pub fn gap(&self, w: &[f64], gradient: &[f64], scale: f64) -> f64 {
        let (l1, l2) = (self.l1, self.l2);
        if self.is_ridge() && l2 > 0.0 {
            return vector::sum_pairs(w, gradient, |w, g| (scale * g + l2 * w).powi(2))
                / (2.0 * l2);
        }
        let rise = |w: f64, g: f64, best: f64| {
            (w - best) * (g + 0.5 * l2 * (w + best)) + l1 * (w.abs() - best.abs())
        };
        if self.is_separable() {
            let terms = w.iter().zip(gradient).enumerate().map(|(j, (&w, &g))| {
                let ((lower, upper), pull) = (self.bounds(j), soft(-scale * g, l1));
                let best = clip(if pull == 0.0 { 0.0 } else { pull / l2 }, lower, upper);
                if best.is_finite() { rise(w, scale * g, best) } else { f64::INFINITY }
            });
            return terms.sum();
        }
        let Some(set) = &self.other else { return f64::INFINITY };
        let pull =
            |&g: &f64| if self.is_simplex() { -scale * g - l1 } else { soft(-scale * g, l1) };
        let mut best: Vec<f64> = gradient.iter().map(pull).collect();
        if l2 == 0.0 {
            return scale * vector::dot(w, gradient) + self.value(w) + set.conjugate(&best);
        }
        vector::scale(l2.recip(), &mut best);
        set.prox(0.0, &mut best);
        w.iter().zip(gradient).zip(best).map(|((&w, g), best)| rise(w, scale * g, best)).sum()
    }
}
