//! The penalties that have two derivatives. They cost little, so they are never sampled.

use crate::error::{Error, Result};
use crate::model::regularizer::{Regularizer, geman_mcclure};

/// `l2/2 x^2 + nonconvex x^2 / (1 + x^2)` on each of the first `count` unknowns.
#[derive(Clone, Copy)]
pub struct SmoothPenalty {
    l2: f64,
    nonconvex: f64,
    count: usize,
}

impl SmoothPenalty {
    /// A ridge of `l2`, plus `regularizer`.
    pub fn new(l2: f64, regularizer: &Regularizer, count: usize) -> Result<Self> {
        match *regularizer {
            Regularizer::ElasticNet { l1: 0.0, l2: more } => {
                Ok(Self { l2: l2 + more, nonconvex: 0.0, count })
            }
            Regularizer::GemanMcClure { strength } => Ok(Self { l2, nonconvex: strength, count }),
            _ => Err(Error::invalid("regularizer", "be L2 or GemanMcClure", "one with corners")),
        }
    }

    /// Returns the value, and adds the gradient to `gradient`.
    pub(super) fn evaluate(&self, x: &[f64], gradient: &mut [f64]) -> f64 {
        let terms = x[..self.count].iter().zip(gradient).map(|(&x, gradient)| {
            let [value, slope, _] = geman_mcclure(x);
            *gradient += self.l2 * x + self.nonconvex * slope;
            0.5 * self.l2 * x * x + self.nonconvex * value
        });
        terms.sum()
    }

    /// The distance over which the nonconvex penalty's curvature changes, for each unknown. It
    /// grows with the unknown, so that steps in these units let large ones move far.
    pub(super) fn units(&self, x: &[f64]) -> Option<Vec<f64>> {
        let unit = |(j, x): (usize, &f64)| if j < self.count { (1.0 + x * x).sqrt() } else { 1.0 };
        (self.nonconvex > 0.0).then(|| x.iter().enumerate().map(unit).collect())
    }

    /// The Hessian's diagonal, as far as the last penalised unknown.
    pub(super) fn curvatures(&self, x: &[f64]) -> Vec<f64> {
        x[..self.count].iter().map(|&x| self.l2 + self.nonconvex * geman_mcclure(x)[2]).collect()
    }
}
