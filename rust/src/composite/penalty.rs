//! Steps against a regulariser.
//!
//! The methods keep the step `s` rather than the point `x + s`: near a solution it is below the
//! rounding error of `x`, and a difference of points would lose it.

use crate::linalg::vector::{norm, scale, sum};
use crate::model::regularizer::{Regularizer, clip, geman_mcclure};

/// A regulariser as a part that joins the smooth objective, and a convex part with a prox.
pub struct Penalty {
    pub whole: Regularizer,
    pub convex: Regularizer,
    smooth: Regularizer,
}

impl Penalty {
    /// `smooth_l2` moves a quadratic penalty to the smooth part too.
    pub fn new(whole: &Regularizer, smooth_l2: bool) -> Self {
        let (smooth, convex) = match *whole {
            Regularizer::GemanMcClure { .. } => (whole.clone(), Regularizer::NONE),
            Regularizer::ElasticNet { l1, l2 } if smooth_l2 => {
                (Regularizer::ElasticNet { l1: 0.0, l2 }, Regularizer::ElasticNet { l1, l2: 0.0 })
            }
            _ => (Regularizer::NONE, whole.clone()),
        };
        Self { whole: whole.clone(), convex, smooth }
    }

    /// Adds the gradient of the smooth part.
    pub fn add_gradient(&self, x: &[f64], gradient: &mut [f64]) {
        let pairs = gradient.iter_mut().zip(x);
        match self.smooth {
            Regularizer::GemanMcClure { strength } => {
                pairs.for_each(|(slope, &x)| *slope += strength * geman_mcclure(x)[1]);
            }
            Regularizer::ElasticNet { l2, .. } if l2 > 0.0 => {
                pairs.for_each(|(slope, x)| *slope += l2 * x);
            }
            _ => {}
        }
    }
}

/// Bound `j` of a box, which holds one bound for all coordinates or one for each.
#[inline]
pub fn bound(bounds: &[f64], j: usize) -> f64 {
    bounds[j.min(bounds.len() - 1)]
}

/// Whether each coordinate may have a step length of its own.
pub fn is_separable(regularizer: &Regularizer) -> bool {
    matches!(regularizer, Regularizer::ElasticNet { .. } | Regularizer::Box { .. })
}

/// `step = prox(x - length * gradient) - x`. Unless separable, all lengths must be equal.
pub fn prox_step(
    regularizer: &Regularizer,
    x: &[f64],
    gradient: &[f64],
    length: impl Fn(usize) -> f64,
    step: &mut [f64],
) {
    let each = step.iter_mut().zip(x.iter().zip(gradient)).enumerate();
    match regularizer {
        Regularizer::ElasticNet { l1, l2 } => each.for_each(|(j, (step, (&x, &slope)))| {
            let t = length(j);
            let moved = x - t * slope;
            *step = if moved.abs() < t * l1 {
                -x
            } else {
                -t * (slope + l1.copysign(moved) + l2 * x) / (1.0 + t * l2)
            };
        }),
        Regularizer::Box { lower, upper } => each.for_each(|(j, (step, (&x, &slope)))| {
            *step = clip(-length(j) * slope, bound(lower, j) - x, bound(upper, j) - x);
        }),
        _ => {
            each.for_each(|(j, (moved, (x, slope)))| *moved = x - length(j) * slope);
            let inside =
                matches!(regularizer, Regularizer::Ball { radius } if norm(step) <= *radius);
            regularizer.prox(length(0), step);
            for (j, step) in step.iter_mut().enumerate() {
                *step = if inside { -length(j) * gradient[j] } else { *step - x[j] };
            }
        }
    }
}

/// `point = x + length * step`, with any rounding past a constraint taken back. Zeros stay zero.
pub fn advance(regularizer: &Regularizer, x: &[f64], length: f64, step: &[f64], point: &mut [f64]) {
    for (point, (x, step)) in point.iter_mut().zip(x.iter().zip(step)) {
        *point = x + length * step;
    }
    match regularizer {
        Regularizer::Simplex { total } => {
            point.iter_mut().for_each(|entry| *entry = entry.max(0.0));
            scale(total / sum(point), point);
        }
        Regularizer::Box { .. } | Regularizer::Ball { .. } => regularizer.prox(0.0, point),
        _ => {}
    }
}

/// `r(x + step) - r(x)` for a convex regulariser, without cancellation.
pub fn change(regularizer: &Regularizer, x: &[f64], step: &[f64]) -> f64 {
    let Regularizer::ElasticNet { l1, l2 } = *regularizer else { return 0.0 };
    let one = |(&x, &s): (&f64, &f64)| {
        let absolute = if x * (x + s) > 0.0 { s * x.signum() } else { (x + s).abs() - x.abs() };
        l1 * absolute + l2 * s * (x + 0.5 * s)
    };
    if regularizer.is_none() { 0.0 } else { x.iter().zip(step).map(one).sum() }
}
