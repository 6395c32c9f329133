//! The scalars of the truncated and dual averaging steps, whatever arrays hold the vectors.

use crate::model::regularizer::clip;

/// The `t` of the truncated step `x = (x - t q) / (1 + rate decay)`, which minimises
/// `max(loss + q'(z - x), bound) + decay |z|^2 / 2 + |z - x|^2 / (2 rate)` over `z`.
///
/// `excess` is `loss - bound`, `square` is `|q|^2` and `product` is `q'x`.
pub fn truncated_length(rate: f64, decay: f64, excess: f64, square: f64, product: f64) -> f64 {
    if square > 0.0 {
        clip((excess + rate * decay * (excess - product)) / square, 0.0, rate)
    } else {
        0.0
    }
}

/// Dual averaging after `count` gradients: `x = prox_length(centre - length * mean gradient)`.
pub struct Averaging {
    /// The weight of the latest gradient in the mean.
    pub share: f64,
    pub length: f64,
    /// What the L1 penalty gains for early sparsity.
    pub extra_l1: f64,
}

impl Averaging {
    /// `rate` is `1 / gamma`.
    pub fn new(count: f64, rate: f64, rho: f64) -> Self {
        let length = rate * count.sqrt();
        Self { share: 1.0 / count, length, extra_l1: if rho > 0.0 { rho / length } else { 0.0 } }
    }
}
