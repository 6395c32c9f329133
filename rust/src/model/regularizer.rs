//! Penalties and constraints on the unknowns.

use crate::error::{Error, Result};
use crate::linalg::vector;
use crate::vectorized;

#[derive(Clone, Debug)]
pub enum Regularizer {
    /// `l1 |x|_1 + l2/2 |x|^2`.
    ElasticNet { l1: f64, l2: f64 },
    /// `lower <= x <= upper`. Each holds one value for all coordinates, or one for each.
    Box { lower: Vec<f64>, upper: Vec<f64> },
    /// `x >= 0` and `sum x = total`.
    Simplex { total: f64 },
    /// `|x|_2 <= radius`.
    Ball { radius: f64 },
    /// `strength * sum x^2 / (1 + x^2)`: smooth, not convex.
    GemanMcClure { strength: f64 },
}

/// `sign(v) max(|v| - threshold, 0)`, without a branch.
#[inline(always)]
pub fn soft(v: f64, threshold: f64) -> f64 {
    v - clip(v, -threshold, threshold)
}

/// `f64::clamp` without its assertion, so that it compiles to two instructions.
#[inline(always)]
pub fn clip(v: f64, lower: f64, upper: f64) -> f64 {
    let raised = if v < lower { lower } else { v };
    if raised > upper { upper } else { raised }
}

/// Value, slope and curvature of `x^2 / (1 + x^2)`.
#[inline]
pub fn geman_mcclure(x: f64) -> [f64; 3] {
    let q = 1.0 / (1.0 + x * x);
    [if x.abs() < 1.0 { x * x * q } else { 1.0 - q }, 2.0 * x * q * q, q * q * (8.0 * q - 6.0)]
}

impl Regularizer {
    pub const NONE: Self = Self::ElasticNet { l1: 0.0, l2: 0.0 };

    pub fn is_none(&self) -> bool {
        matches!(self, Self::ElasticNet { l1: 0.0, l2: 0.0 })
    }

    pub fn is_convex(&self) -> bool {
        !matches!(self, Self::GemanMcClure { .. })
    }

    /// Fails if the bounds of a box do not suit `dimension` unknowns.
    pub fn check(&self, dimension: usize) -> Result<()> {
        let Self::Box { lower, upper } = self else { return Ok(()) };
        match [lower.len(), upper.len()].into_iter().find(|&size| size != 1 && size != dimension) {
            Some(size) => {
                Err(Error::invalid("regularizer", format!("have 1 or {dimension} bounds"), size))
            }
            None => Ok(()),
        }
    }

    /// The penalty at a feasible `x`. Constraints count as zero: [`Self::prox`] keeps them.
    pub fn value(&self, x: &[f64]) -> f64 {
        match *self {
            Self::ElasticNet { l1, l2 } => x.iter().map(|x| l1 * x.abs() + 0.5 * l2 * x * x).sum(),
            Self::GemanMcClure { strength } => {
                strength * x.iter().map(|&x| geman_mcclure(x)[0]).sum::<f64>()
            }
            Self::Box { .. } | Self::Simplex { .. } | Self::Ball { .. } => 0.0,
        }
    }

    /// Replaces `x` by `argmin_z r(z) + |z - x|^2 / (2 step)`. A step of zero only makes it feasible.
    pub fn prox(&self, step: f64, x: &mut [f64]) {
        match self {
            Self::ElasticNet { l1, l2 } => {
                let shrink = 1.0 / (1.0 + step * l2);
                let threshold = step * l1;
                vectorized!(x.iter_mut().for_each(|x| *x = shrink * soft(*x, threshold)));
            }
            Self::Box { lower, upper } if lower.len() == 1 && upper.len() == 1 => {
                let (lower, upper) = (lower[0], upper[0]);
                vectorized!(x.iter_mut().for_each(|x| *x = clip(*x, lower, upper)));
            }
            Self::Box { lower, upper } => {
                for ((x, &lower), &upper) in
                    x.iter_mut().zip(lower.iter().cycle()).zip(upper.iter().cycle())
                {
                    *x = clip(*x, lower, upper);
                }
            }
            Self::Simplex { total } => project_on_simplex(*total, x),
            Self::Ball { radius } => {
                let norm = vector::norm(x);
                if norm > *radius {
                    vector::scale(radius / norm, x);
                }
            }
            Self::GemanMcClure { strength } => {
                x.iter_mut().for_each(|x| *x = geman_mcclure_prox(step * strength, *x));
            }
        }
    }

    /// `sup_x v'x - r(x)`, which may be infinite.
    pub fn conjugate(&self, v: &[f64]) -> f64 {
        match self {
            Self::ElasticNet { l1, l2 } => {
                let excess: f64 = v.iter().map(|&v| soft(v, *l1).powi(2)).sum();
                if excess == 0.0 { 0.0 } else { excess / (2.0 * l2) }
            }
            Self::Box { lower, upper } => {
                (v.iter().zip(lower.iter().cycle().zip(upper.iter().cycle())))
                    .filter(|(v, _)| **v != 0.0)
                    .map(|(&v, (lower, upper))| v * if v > 0.0 { upper } else { lower })
                    .sum()
            }
            Self::Simplex { total } => total * v.iter().copied().fold(f64::NEG_INFINITY, f64::max),
            Self::Ball { radius } => radius * vector::norm(v),
            Self::GemanMcClure { .. } if v.iter().all(|&v| v == 0.0) => 0.0,
            Self::GemanMcClure { .. } => f64::INFINITY,
        }
    }
}

/// The nearest point with `x >= 0` and `sum x = total`, by Michelot's rising threshold.
pub fn project_on_simplex(total: f64, x: &mut [f64]) {
    // Measuring from the largest entry keeps `total` from being lost beside huge entries.
    let largest = x.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    x.iter_mut().for_each(|x| *x -= largest);
    let (mut threshold, mut active) = (-total, usize::MAX);
    loop {
        let (sum, count) =
            x.iter().filter(|&&x| x > threshold).fold((0.0, 0), |(s, c), x| (s + x, c + 1));
        if count >= active || count == 0 {
            break;
        }
        (threshold, active) = ((sum - total) / count as f64, count);
    }
    x.iter_mut().for_each(|x| *x = (*x - threshold).max(0.0));
}

/// `argmin_z weight z^2/(1 + z^2) + (z - v)^2/2`. The iteration below is monotone, so from 0 and
/// from `v` it reaches the two outermost stationary points, which are the local minima.
fn geman_mcclure_prox(weight: f64, v: f64) -> f64 {
    let settle = |mut z: f64| {
        for _ in 0..200 {
            let next = v / (1.0 + 2.0 * weight / (1.0 + z * z).powi(2));
            if next == z {
                break;
            }
            z = next;
        }
        z
    };
    let cost = |z: f64| weight * geman_mcclure(z)[0] + 0.5 * (z - v).powi(2);
    let far = settle(v);
    if weight <= 2.0 {
        return far; // The curvature of the penalty is at least -1/2, so the sum is convex.
    }
    let near = settle(0.0);
    if cost(near) < cost(far) { near } else { far }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() })]

        /// The prox is right exactly when Fenchel's inequality is tight at it.
        #[test]
        fn prox_attains_the_conjugate(v in prop::collection::vec(-5.0..5.0, 1..9), step in 0.01..9.0) {
            for regularizer in [
                Regularizer::ElasticNet { l1: 0.3, l2: 0.7 },
                Regularizer::Box { lower: vec![-1.0], upper: vec![0.5] },
                Regularizer::Simplex { total: 2.0 },
                Regularizer::Ball { radius: 1.5 },
            ] {
                let mut x = v.clone();
                regularizer.prox(step, &mut x);
                let slope: Vec<f64> = v.iter().zip(&x).map(|(v, x)| (v - x) / step).collect();
                let excess = regularizer.value(&x) + regularizer.conjugate(&slope) - vector::dot(&x, &slope);
                prop_assert!(excess.abs() < 1e-9, "{regularizer:?}: {excess}");
            }
        }

        #[test]
        fn nonconvex_prox_beats_a_grid(v in -9.0..9.0, weight in 0.01..30.0) {
            let cost = |z: f64| weight * z * z / (1.0 + z * z) + 0.5 * (z - v) * (z - v);
            let best = (0..=2000).map(|i| cost(v * f64::from(i) / 2000.0)).fold(f64::INFINITY, f64::min);
            prop_assert!(cost(geman_mcclure_prox(weight, v)) <= best + 1e-9);
        }
    }
}
