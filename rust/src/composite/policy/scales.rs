//! Lower bounds, and the sizes that their rounding errors are relative to.
//!
//! Entry `(i, j)` of `A` is known to within `error * rows[i] * columns[j]`.

use super::Transitions;
use crate::composite::bound::tangent_bound;
use crate::error::{Result, filled};
use crate::linalg::vector::{dot, error_of_sum, max_abs, norm, sum_pairs};
use crate::model::regularizer::Regularizer;
use crate::run::{Measure, Workers};

pub struct Scales {
    /// The root mean square of each feature, and that plus the next one's times the discount.
    pub rows: Vec<f64>,
    columns: Vec<f64>,
    /// The root mean square of the rewards.
    rewards: f64,
    pub b: Vec<f64>,
    error: f64,
}

impl Scales {
    pub fn new(data: &Transitions, workers: &Workers) -> Result<Self> {
        let Transitions { features, next_features, rewards, .. } = *data;
        let (mut own, mut next) =
            (filled([0.0; 2], features.width())?, filled(0.0, features.width())?);
        let share = 1.0 / rewards.len() as f64;
        for stretch in features.stretches(0..rewards.len()) {
            workers.check()?;
            for i in stretch {
                let reward = share * rewards[i];
                features.update(i, &mut own, move |f, [square, b]| {
                    (*square, *b) = (*square + share * f * f, *b + reward * f);
                });
                next_features.update(i, &mut next, move |f, square| *square += share * f * f);
            }
        }
        let (squares, b): (Vec<f64>, _) = own.into_iter().map(|[square, b]| (square, b)).unzip();
        Ok(Self::of(data, &squares, &next, b))
    }

    /// From the mean squares of the features and of the next ones.
    pub fn of(data: &Transitions, squares: &[f64], next_squares: &[f64], b: Vec<f64>) -> Self {
        let rows: Vec<f64> = squares.iter().map(|square| square.sqrt()).collect();
        let columns =
            rows.iter().zip(next_squares).map(|(own, next)| own + data.discount * next.sqrt());
        let count = data.rewards.len();
        let rewards = norm(data.rewards) / (count as f64).sqrt();
        Self { columns: columns.collect(), rows, rewards, b, error: error_of_sum(count) }
    }

    /// The size of the terms of a temporal difference at `x`.
    fn terms(&self, x: &[f64]) -> f64 {
        self.rewards + sum_pairs(&self.columns, x, |size, x| size * x.abs())
    }

    /// Entry `i` of the residual at `x` is known to within this times `rows[i]`.
    pub fn uncertainty(&self, x: &[f64]) -> f64 {
        self.error * self.terms(x)
    }

    /// Slope `j` of the square of `residual` is known to within this times `columns[j]`.
    fn exposure(&self, residual: &[f64]) -> f64 {
        2.0 * self.error * sum_pairs(&self.rows, residual, |size, entry| size * entry.abs())
    }

    /// Curvatures at which the rounding of a slope moves its unknown by less than a typical value.
    pub fn damping(&self, x: &[f64], residual: &[f64]) -> Vec<f64> {
        let factor = self.exposure(residual) / self.terms(x).max(f64::MIN_POSITIVE);
        self.columns.iter().map(|size| factor * size * size).collect()
    }

    /// A squared residual that is zero, for all that an iterative method can tell.
    pub fn exact_fit(&self) -> f64 {
        4.0 * f64::EPSILON * dot(&self.b, &self.b)
    }

    /// A bound and its rounding error, given `gradient = 2 A' residual`.
    pub fn bound(
        &self,
        regularizer: &Regularizer,
        x: &[f64],
        residual: &[f64],
        gradient: &[f64],
    ) -> (f64, f64) {
        let (value, exposure) = (dot(residual, residual), self.exposure(residual));
        let rounding = exposure * self.terms(x) + (self.uncertainty(x) * norm(&self.rows)).powi(2);
        let (lower, own) = self.tangent(regularizer, x, value, gradient, exposure);
        (lower.max(0.0), rounding + own)
    }

    /// The same for an iterative method, which cannot bring the residual down to its rounding.
    pub fn rough_bound(
        &self,
        regularizer: &Regularizer,
        x: &[f64],
        value: f64,
        gradient: &[f64],
    ) -> Measure {
        let error = self.uncertainty(x) * norm(&self.rows);
        let (rounding, exposure) = (error * (error + 2.0 * value.sqrt()), error * norm(&self.rows));
        // Gradient steps can level off long before the residual vanishes.
        if !regularizer.is_none() {
            let (lower, own) = self.tangent(regularizer, x, value, gradient, exposure);
            // These slopes are noisy because of the method, so that is no floor: it counts as gap.
            let lower = lower - own - exposure * self.terms(x);
            if lower > 0.0 {
                return Measure::Bound { lower, rounding };
            }
        }
        let exact_fit = rounding.max(self.exact_fit());
        let penalized =
            matches!(regularizer, Regularizer::ElasticNet { .. }) && !regularizer.is_none();
        Measure::Bound { lower: 0.0, rounding: if penalized { rounding } else { exact_fit } }
    }

    /// The better bound of the tangent plane here, and of the one where the residual is so much
    /// smaller that an L1 term holds its slopes; and the rounding error of that bound's own sums.
    fn tangent(
        &self,
        regularizer: &Regularizer,
        x: &[f64],
        value: f64,
        gradient: &[f64],
        exposure: f64,
    ) -> (f64, f64) {
        let noise: Vec<f64> = self.columns.iter().map(|size| exposure * size).collect();
        let mut lower = tangent_bound(regularizer, x, value, gradient, &noise);
        if let Regularizer::ElasticNet { l1, .. } = *regularizer {
            let share = (l1 / max_abs(gradient)).min(1.0);
            lower = lower.max(share * ((2.0 - share) * value - dot(gradient, x)));
        }
        (lower, 8.0 * f64::EPSILON * (value + regularizer.value(x)))
    }
}
