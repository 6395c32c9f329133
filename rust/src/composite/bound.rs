//! The lower bound that a convex function's tangent plane gives.

use crate::linalg::vector::{dot, sum, sum_pairs};
use crate::model::regularizer::Regularizer;
use crate::run::Measure;

/// The relative rounding error of a mean over `count` rows.
pub fn mean_error(count: usize) -> f64 {
    (16.0 + (count as f64).sqrt()) * f64::EPSILON
}

/// The least value of `value + gradient'(z - x) + r(z)` over `z`.
///
/// `noise` bounds the rounding error of each slope. A slope that is level to within it counts as
/// level: without that, an unknown with no bound or quadratic penalty would allow no certificate.
pub fn tangent_bound(
    regularizer: &Regularizer,
    x: &[f64],
    value: f64,
    gradient: &[f64],
    noise: &[f64],
) -> Measure {
    let balanced = match *regularizer {
        Regularizer::ElasticNet { l1, .. } => l1,
        Regularizer::Simplex { .. } => f64::INFINITY,
        _ => 0.0,
    };
    let pull = |(&slope, &noise): (&f64, &f64)| {
        let level = (0.0..=noise).contains(&(slope.abs() - balanced));
        -if level { balanced.copysign(slope) } else { slope }
    };
    let pulls: Vec<f64> = gradient.iter().zip(noise).map(pull).collect();
    let lower = value + dot(&pulls, x) - regularizer.conjugate(&pulls);
    let rounding = sum_pairs(noise, x, |noise, x| noise * x.abs())
        + 1e-3 * sum(noise) / x.len() as f64
        + 8.0 * f64::EPSILON * (value.abs() + regularizer.value(x));
    Measure::Bound { lower, rounding }
}
