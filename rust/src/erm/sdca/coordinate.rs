//! The best dual for one row.
//!
//! Changing the row's duals by `c` changes its margins by `-q c`. The best duals are the slopes at
//! the margins that result: `r = loss'(z - q (r - old))`.

use crate::linalg::elementary::exp_negative;
use crate::model::loss::Loss;
use crate::model::regularizer::clip;

/// A Newton step in a margin that is shorter than this is taken as exact.
const SHORT: f64 = 0.4;

/// Returns the new dual of a loss with one margin, and about the row's share of the gap before.
#[inline(always)]
pub fn scalar(loss: Loss, z: f64, y: f64, q: f64, old: f64) -> (f64, f64) {
    let quadratic = |curvature: f64, lower: f64, upper: f64| {
        let slope = curvature * (z - y);
        let best = clip(slope, lower, upper);
        let gap = (best - old) * (slope - 0.5 * (best + old)) / curvature;
        (clip(old + (slope - old) / (1.0 + q * curvature), lower, upper), gap)
    };
    match loss {
        Loss::Squared => quadratic(1.0, f64::NEG_INFINITY, f64::INFINITY),
        Loss::Huber { delta } => quadratic(1.0, -delta, delta),
        Loss::SquaredHinge => quadratic(2.0, (-y * f64::MAX).min(0.0), (-y * f64::MAX).max(0.0)),
        Loss::Logistic | Loss::Multinomial { .. } => {
            let (p, gap) = logistic(-y * z, q, -y * old);
            (-y * p, gap)
        }
    }
}

/// Solves `u + q (sigmoid(u) - old) = start`, and returns the sigmoid. The left side is convex
/// below zero and concave above, so Newton's method converges if no step jumps across zero.
#[inline(always)]
fn logistic(start: f64, q: f64, old: f64) -> (f64, f64) {
    let sigmoid = |u: f64| {
        let e = (-clip(u, -300.0, 300.0)).exp();
        let p = (1.0 + e).recip();
        (p, p * p * e)
    };
    let (mut u, (mut p, mut curvature)) = (start, sigmoid(start));
    let gap = ((p - old).powi(2) / (curvature + old * (1.0 - old))).min(start.abs() + 1.0);
    for _ in 0..60 {
        let step = (start - u - q * (p - old)) / (1.0 + q * curvature);
        if step.abs() <= SHORT {
            return (p + curvature * step, gap);
        }
        u = if u * (u + step) < 0.0 { 0.0 } else { u + step };
        (p, curvature) = sigmoid(u);
    }
    (p, gap)
}

/// The multinomial loss's step, with room to work in.
pub struct Softmax {
    margins: Vec<f64>,
    probabilities: Vec<f64>,
    steps: Vec<f64>,
}

impl Softmax {
    pub fn new(classes: usize) -> Self {
        Self {
            margins: vec![0.0; classes],
            probabilities: vec![0.0; classes],
            steps: vec![0.0; classes],
        }
    }

    /// Replaces the margins `z` by the new duals, and returns about the row's share of the gap.
    #[inline(always)]
    pub fn solve(&mut self, z: &mut [f64], class: usize, q: f64, old: &[f64]) -> f64 {
        let size = z.len();
        let (u, p, steps) =
            (&mut self.margins[..size], &mut self.probabilities[..size], &mut self.steps[..size]);
        let old = |k: usize| old[k] + f64::from(k == class);
        u.copy_from_slice(z);
        let mut gap = 0.0;
        for iteration in 0..40 {
            let largest =
                u.iter().fold(f64::NEG_INFINITY, |most, &u| if u > most { u } else { most });
            for k in 0..size {
                p[k] = exp_negative(u[k] - largest);
            }
            let scale = p.iter().sum::<f64>().recip();
            for p in p.iter_mut() {
                *p *= scale;
            }
            if iteration == 0 {
                gap = (0..size).map(|k| (p[k] - old(k)).powi(2) / (p[k] + old(k) + 1e-300)).sum();
            }
            // Newton's step, by Sherman and Morrison, measured from its mean under `p`.
            let (mut above, mut below) = (0.0, 0.0);
            for k in 0..size {
                let inverse = (1.0 + q * p[k]).recip();
                steps[k] = (z[k] - u[k] - q * (p[k] - old(k))) * inverse;
                (above, below) = (above + p[k] * steps[k], below + p[k] * inverse);
            }
            let (mean, mut rise, mut fall) = (above / below, 0.0f64, 0.0f64);
            for k in 0..size {
                steps[k] -= mean / (1.0 + q * p[k]);
                (rise, fall) = (rise.max(steps[k]), fall.max(-steps[k]));
            }
            if rise.max(fall) <= SHORT {
                for k in 0..size {
                    p[k] *= 1.0 + steps[k];
                }
                break;
            }
            // The curvature grows exponentially with a rise, so a long one is cut to its logarithm.
            let length = if rise > 1.0 { (1.0 + rise.ln()) / rise } else { 1.0 };
            for k in 0..size {
                u[k] += length * steps[k];
            }
        }
        z.copy_from_slice(p);
        z[class] = 0.0;
        z[class] = -z.iter().sum::<f64>();
        gap
    }
}
