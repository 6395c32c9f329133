//! Steps that minimise a model of the loss: truncated at a lower bound, or averaged over the past.

use super::kernel::{Kernel, Real};
use crate::model::regularizer::clip;

/// What a truncated step needs to know of one block `x` of the unknowns, with gradient `q`.
#[derive(Clone, Copy)]
pub struct Block {
    pub rate: f64,
    pub decay: f64,
    /// `|q|^2`.
    pub square: f64,
    /// `q'x`.
    pub product: f64,
}

/// The share `t` in `x = (x - t rate q) / (1 + rate decay)`. That step minimises
/// `max(loss + q'(z - x), bound) + decay |z|^2 / 2 + |z - x|^2 / (2 rate)`, summed over the blocks.
/// `excess` is `loss - bound`.
pub fn truncated_share(excess: f64, blocks: &[Block]) -> f64 {
    let (mut left, mut fall) = (excess, 0.0);
    for &Block { rate, decay, square, product } in blocks {
        let length = rate / (1.0 + rate * decay);
        left -= length * decay * product;
        fall += length * square;
    }
    if fall > 0.0 { clip(left / fall, 0.0, 1.0) } else { 0.0 }
}

/// `sum += weight g;  x = shrink * soft(centre - step sum, threshold)`.
#[derive(Clone, Copy)]
pub struct DualAveraging {
    pub weight: f64,
    pub step: f64,
    pub threshold: f64,
    pub shrink: f64,
}

impl DualAveraging {
    /// The `x` that minimises `mean(g)'x + l1 |x|_1 + l2/2 |x|^2 + |x - centre|^2 / (2 length)`,
    /// with `rho / length` more of `l1`. The mean gives `g` the share `weight / total`.
    pub fn new(length: f64, [weight, total]: [f64; 2], [l1, l2, rho]: [f64; 3]) -> Self {
        Self {
            weight,
            step: length / total,
            threshold: length * l1 + rho,
            shrink: 1.0 / (1.0 + length * l2),
        }
    }
}

impl Kernel<2, 2, 0> for DualAveraging {
    #[inline(always)]
    fn at<T: Real>(self, [_, sum]: [T; 2], [centre, g]: [T; 2]) -> ([T; 2], [f64; 0]) {
        let (low, high) = (T::of(-self.threshold), T::of(self.threshold));
        let sum = sum + T::of(self.weight) * g;
        let moved = centre - T::of(self.step) * sum;
        let raised = if moved < low { low } else { moved };
        ([T::of(self.shrink) * (moved - if raised > high { high } else { raised }), sum], [])
    }
}
