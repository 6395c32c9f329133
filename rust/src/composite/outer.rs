//! Outer functions. Each is `max over u in U of u'c` for a simple convex set `U`.

use crate::error::{Error, Result, require};
use crate::linalg::vector::{norm, scale, sum};
use crate::model::regularizer::{clip, project_on_simplex};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outer {
    /// The one component itself: the composition is smooth.
    Identity,
    /// The Euclidean norm; `U` is the unit ball.
    Norm,
    /// `U` is `[lower, 1]^p`: the L1 norm for -1, the sum of hinges for 0.
    Sum { lower: f64 },
    /// The mean of the largest `fraction` of the components; zero gives their maximum.
    /// `U` is the simplex, with entries at most `1 / (fraction p)`.
    Worst { fraction: f64 },
}

impl Outer {
    pub const MAX: Self = Self::Worst { fraction: 0.0 };

    pub fn named(name: Option<&str>, fraction: f64) -> Result<Self> {
        match name {
            None => Ok(Self::Identity),
            Some("l2") => Ok(Self::Norm),
            Some("l1") => Ok(Self::Sum { lower: -1.0 }),
            Some("hinge") => Ok(Self::Sum { lower: 0.0 }),
            Some("max") => Ok(Self::MAX),
            Some("cvar") => {
                require((0.0..=1.0).contains(&fraction), "fraction", "be in [0, 1]", fraction)
                    .map(|fraction| Self::Worst { fraction })
            }
            Some(other) => Err(Error::invalid("outer", "be max, l1, l2, hinge or cvar", other)),
        }
    }

    /// The range of each of the `p` entries of `u`.
    pub fn range(self, p: usize) -> (f64, f64) {
        match self {
            Self::Identity => (1.0, 1.0),
            Self::Norm => (-1.0, 1.0),
            Self::Sum { lower } => (lower, 1.0),
            Self::Worst { fraction } => (0.0, 1.0 / (fraction * p as f64).max(1.0)),
        }
    }

    pub fn value(self, c: &[f64]) -> f64 {
        match self {
            Self::Identity => c[0],
            Self::Norm => norm(c),
            Self::Sum { lower } => c.iter().map(|&c| c.max(lower * c)).sum(),
            Self::Worst { .. } => match self.range(c.len()).1 {
                1.0 => c.iter().copied().fold(f64::NEG_INFINITY, f64::max),
                cap => {
                    let whole = ((1.0 / cap) as usize).min(c.len() - 1);
                    let mut sorted = c.to_vec();
                    let (top, next, _) =
                        sorted.select_nth_unstable_by(whole, |a, b| b.total_cmp(a));
                    cap * sum(top) + (1.0 - cap * whole as f64) * *next
                }
            },
        }
    }

    /// Replaces `u` by the nearest point of `U`.
    pub fn project(self, u: &mut [f64]) {
        let (lower, upper) = self.range(u.len());
        match self {
            Self::Identity | Self::Sum { .. } => {
                u.iter_mut().for_each(|u| *u = clip(*u, lower, upper));
            }
            Self::Norm => scale(1.0 / norm(u).max(1.0), u),
            Self::Worst { .. } if upper == 1.0 => project_on_simplex(1.0, u),
            Self::Worst { .. } => project_on_capped_simplex(upper, u),
        }
    }
}

/// Finds the shift that makes the clipped entries sum to one: Newton's method inside a bracket.
fn project_on_capped_simplex(cap: f64, u: &mut [f64]) {
    // The entry of this rank is the one at which the sum reaches one, so the shift is near it.
    let rank = ((1.0 / cap).ceil() as usize).clamp(1, u.len()) - 1;
    let pivot = *u.to_vec().select_nth_unstable_by(rank, |a, b| b.total_cmp(a)).1;
    u.iter_mut().for_each(|u| *u -= pivot);
    let (mut low, mut high, mut shift) = (-cap, 0.0, -0.5 * cap);
    for _ in 0..100 {
        let (total, free) = u.iter().fold((0.0, 0.0), |(total, free), &u| {
            let entry = clip(u - shift, 0.0, cap);
            (total + entry, free + f64::from(0.0 < entry && entry < cap))
        });
        if (total - 1.0).abs() <= 4.0 * f64::EPSILON || high - low <= f64::EPSILON * cap {
            break;
        }
        *(if total > 1.0 { &mut low } else { &mut high }) = shift;
        let newton = shift + (total - 1.0) / free;
        shift = if low < newton && newton < high { newton } else { 0.5 * (low + high) };
    }
    u.iter_mut().for_each(|u| *u = clip(*u - shift, 0.0, cap));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::linalg::vector::dot;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() })]

        /// `u` is the projection of `v` exactly when it attains the function at `v - u`.
        #[test]
        fn projections_attain_the_function(
            v in prop::collection::vec(-2.0..2.0, 1..12),
            fraction in 0.0..1.2,
        ) {
            for name in ["max", "l1", "l2", "hinge", "cvar"] {
                let outer = Outer::named(Some(name), f64::min(fraction, 1.0)).unwrap();
                let mut u = v.clone();
                outer.project(&mut u);
                let normal: Vec<f64> = v.iter().zip(&u).map(|(v, u)| v - u).collect();
                prop_assert!((outer.value(&normal) - dot(&u, &normal)).abs() < 1e-12, "{name}");
            }
        }
    }
}
