//! The lower bound that a convex function's tangent plane gives.

use crate::linalg::vector::dot;
use crate::model::regularizer::{Regularizer, soft};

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
) -> f64 {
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
    // Under a weak ridge the least value may lie far from `x`, where the noise weighs more.
    let doubt = match *regularizer {
        Regularizer::ElasticNet { l1, l2 } if l2 > 0.0 => (0..x.len())
            .map(|j| noise[j] * (soft(pulls[j], l1).abs() / l2 - x[j].abs()).max(0.0))
            .sum(),
        _ => 0.0,
    };
    value + dot(&pulls, x) - regularizer.conjugate(&pulls) - doubt
}
