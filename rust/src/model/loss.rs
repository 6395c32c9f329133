//! The losses of linear models, as functions of a row's margins `z`.
//!
//! A *slope* is the derivative in `z`; slopes are also the dual variables. Targets are real
//! numbers, or -1 and 1, or a class index. Slices of margins and slopes are row-major.

use super::regularizer::clip;
use crate::linalg::elementary::{exp_negative, ln_1p_unit, x_ln_x};
use crate::linalg::vector::inline;
use crate::vectorized;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    /// `(z - y)^2 / 2`.
    Squared,
    /// `Squared` within `delta` of the target, and linear beyond.
    Huber { delta: f64 },
    /// `ln(1 + exp(-y z))`.
    Logistic,
    /// `max(0, 1 - y z)^2`.
    SquaredHinge,
    /// `ln(sum_k exp(z_k)) - z_y`.
    Multinomial { classes: usize },
}

/// Values are summed in strips of this many, which stay in the first-level cache.
const STRIP: usize = 128;

impl Loss {
    /// The number of margins in a row.
    #[inline(always)]
    pub fn classes(self) -> usize {
        if let Self::Multinomial { classes } = self { classes } else { 1 }
    }

    /// The largest curvature.
    pub fn smoothness(self) -> f64 {
        match self {
            Self::Squared | Self::Huber { .. } => 1.0,
            Self::Logistic => 0.25,
            Self::SquaredHinge => 2.0,
            Self::Multinomial { .. } => 0.5,
        }
    }

    /// Whether the loss only approaches zero, so that separable data have no optimum.
    pub fn has_tail(self) -> bool {
        matches!(self, Self::Logistic | Self::Multinomial { .. })
    }

    /// Replaces the margins of one row by their slopes.
    #[inline(always)]
    pub fn to_slopes(self, z: &mut [f64], y: f64) {
        match self {
            Self::Squared => z[0] -= y,
            Self::Huber { delta } => z[0] = clip(z[0] - y, -delta, delta),
            Self::Logistic => z[0] = -y / (1.0 + (y * z[0]).min(300.0).exp()),
            Self::SquaredHinge => z[0] = -2.0 * y * (1.0 - y * z[0]).max(0.0),
            Self::Multinomial { .. } => {
                lower_to_zero(z);
                vectorized!(for z in z.iter_mut() {
                    *z = exp_negative(*z);
                });
                normalize_to_slopes(z, y as usize);
            }
        }
    }

    /// Writes the slopes of many rows, and returns their weighted sum of losses.
    pub fn evaluate(self, z: &[f64], y: &[f64], weights: &[f64], slopes: &mut [f64]) -> f64 {
        #[inline(always)]
        fn each(
            (z, y, weights, slopes): (&[f64], &[f64], &[f64], &mut [f64]),
            value_and_slope: impl Fn(f64, f64) -> (f64, f64),
        ) -> f64 {
            let (mut total, mut values) = (0.0, [0.0; STRIP]);
            for (((z, y), weights), slopes) in z
                .chunks(STRIP)
                .zip(y.chunks(STRIP))
                .zip(weights.chunks(STRIP))
                .zip(slopes.chunks_mut(STRIP))
            {
                for (((&z, &y), slope), value) in z.iter().zip(y).zip(slopes).zip(&mut values) {
                    (*value, *slope) = value_and_slope(z, y);
                }
                total += inline::dot(weights, &values);
            }
            total
        }
        let rows = (z, y, weights, &mut *slopes);
        match self {
            Self::Squared => vectorized!(each(rows, |z, y| (0.5 * (z - y) * (z - y), z - y))),
            Self::Huber { delta } => vectorized!(each(rows, |z, y| {
                let slope = clip(z - y, -delta, delta);
                (slope * (z - y - 0.5 * slope), slope)
            })),
            Self::Logistic => vectorized!(each(
                rows,
                #[inline(always)]
                |z, y| {
                    let e = exp_negative(-z.abs());
                    let (excess, above) = if y * z < 0.0 { (z.abs(), 1.0) } else { (0.0, e) };
                    (excess + ln_1p_unit(e), -y * above / (1.0 + e))
                }
            )),
            Self::SquaredHinge => vectorized!(each(rows, |z, y| {
                let short = clip(1.0 - y * z, 0.0, f64::INFINITY);
                (short * short, -2.0 * y * short)
            })),
            Self::Multinomial { classes } => {
                slopes.copy_from_slice(z);
                let mut total = 0.0;
                for ((row, &y), weight) in slopes.chunks_exact_mut(classes).zip(y).zip(weights) {
                    lower_to_zero(row);
                    total -= weight * row[y as usize];
                }
                vectorized!(for z in slopes.iter_mut() {
                    *z = exp_negative(*z);
                });
                for ((row, &y), weight) in slopes.chunks_exact_mut(classes).zip(y).zip(weights) {
                    total += weight * normalize_to_slopes(row, y as usize).ln_1p();
                }
                total
            }
        }
    }

    /// The second derivative of a loss with one margin, from its slope.
    #[inline(always)]
    pub fn curvature(self, slope: f64) -> f64 {
        match self {
            Self::Squared => 1.0,
            Self::Huber { delta } => f64::from(slope.abs() < delta),
            Self::SquaredHinge => 2.0 * f64::from(slope != 0.0),
            Self::Logistic | Self::Multinomial { .. } => slope.abs() * (1.0 - slope.abs()),
        }
    }

    /// Moves one row's duals into the domain of the conjugate.
    #[inline(always)]
    pub fn make_feasible(self, duals: &mut [f64], y: f64) {
        match self {
            Self::Squared => {}
            Self::Huber { delta } => duals[0] = clip(duals[0], -delta, delta),
            Self::Logistic => duals[0] = -y * clip(-y * duals[0], 0.0, 1.0),
            Self::SquaredHinge => duals[0] = -y * (-y * duals[0]).max(0.0),
            Self::Multinomial { .. } => {
                duals[y as usize] = 0.0;
                duals.iter_mut().for_each(|p| *p = p.max(0.0));
                let others: f64 = duals.iter().sum();
                if others > 1.0 {
                    duals.iter_mut().for_each(|p| *p /= others);
                }
                duals[y as usize] = -others.min(1.0);
            }
        }
    }

    /// The weighted sum of `r'z - loss*(r)`, for `r = scale * duals` and feasible duals.
    /// It is at most the sum of losses, and equal to it at the slopes.
    pub fn minorant(self, z: &[f64], y: &[f64], weights: &[f64], duals: &[f64], scale: f64) -> f64 {
        #[inline(always)]
        fn each(rows: [&[f64]; 4], term: impl Fn(f64, f64, f64) -> f64) -> f64 {
            let [z, y, weights, duals] = rows.map(|values| values.chunks(STRIP));
            let (mut total, mut values) = (0.0, [0.0; STRIP]);
            for (((z, y), weights), duals) in z.zip(y).zip(weights).zip(duals) {
                for (((&z, &y), &r), value) in z.iter().zip(y).zip(duals).zip(&mut values) {
                    *value = term(z, y, r);
                }
                total += inline::dot(weights, &values);
            }
            total
        }
        /// `(1 - p) ln(1 - p)`, accurate for small `p` too.
        #[inline(always)]
        fn complement(p: f64) -> f64 {
            let q = 1.0 - p;
            x_ln_x(q) + ((1.0 - q) - p)
        }
        let rows = [z, y, weights, duals];
        match self {
            Self::Squared | Self::Huber { .. } => {
                vectorized!(each(rows, |z, y, r| scale * r * (z - y - 0.5 * scale * r)))
            }
            Self::SquaredHinge => {
                vectorized!(each(rows, |z, y, r| scale * r * (z - y - 0.25 * scale * r)))
            }
            Self::Logistic => vectorized!(each(
                rows,
                #[inline(always)]
                |z, _, r| scale * r * z - x_ln_x(scale * r.abs()) - complement(scale * r.abs())
            )),
            Self::Multinomial { classes } => vectorized!({
                let mut total = 0.0;
                let rows = z.chunks_exact(classes).zip(duals.chunks_exact(classes));
                for ((z, r), (&y, weight)) in rows.zip(y.iter().zip(weights)) {
                    let (own, missing) = (z[y as usize], -scale * r[y as usize]);
                    let mut sum = -complement(missing);
                    for (&z, &r) in z.iter().zip(r) {
                        let p = clip(scale * r, 0.0, 1.0);
                        sum += p * (z - own) - x_ln_x(p);
                    }
                    total += weight * sum;
                }
                total
            }),
        }
    }
}

#[inline(always)]
fn lower_to_zero(z: &mut [f64]) {
    let largest = z.iter().fold(f64::NEG_INFINITY, |most, &z| if z > most { z } else { most });
    z.iter_mut().for_each(|z| *z -= largest);
}

/// Turns exponentials, the largest being 1, into `p - e_class`. Returns their sum less 1.
#[inline(always)]
fn normalize_to_slopes(e: &mut [f64], class: usize) -> f64 {
    let own = std::mem::take(&mut e[class]);
    let others: f64 = e.iter().sum();
    e[class] = -others;
    let scale = (own + others).recip();
    e.iter_mut().for_each(|e| *e *= scale);
    (own - 1.0) + others
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() })]

        #[test]
        fn slopes_are_derivatives_and_make_the_minorant_touch(
            z in prop::array::uniform3(-20.0..20.0f64),
            other in prop::array::uniform3(-3.0..3.0f64),
        ) {
            let (huber, softmax) = (Loss::Huber { delta: 2.0 }, Loss::Multinomial { classes: 3 });
            for loss in [Loss::Squared, huber, Loss::Logistic, Loss::SquaredHinge, softmax] {
                let z = &z[..loss.classes()];
                let (mut slopes, mut alone) = (z.to_vec(), z.to_vec());
                let mut nudged = |by: f64| {
                    let moved: Vec<f64> = z.iter().zip(other).map(|(z, d)| z + by * d).collect();
                    loss.evaluate(&moved, &[1.0], &[1.0], &mut slopes)
                };
                let (difference, value) = ((nudged(1e-6) - nudged(-1e-6)) / 2e-6, nudged(0.0));
                prop_assert!((difference - inline::dot(&slopes, &other)).abs() < 1e-5);
                loss.to_slopes(&mut alone, 1.0);
                prop_assert!(alone.iter().zip(&slopes).all(|(a, b)| (a - b).abs() < 1e-14));
                prop_assert!((loss.minorant(z, &[1.0], &[1.0], &slopes, 1.0) - value).abs() < 1e-12);

                let mut duals = other[..z.len()].to_vec();
                loss.make_feasible(&mut duals, 1.0);
                prop_assert!(loss.minorant(z, &[1.0], &[1.0], &duals, 1.0) <= value + 1e-12);
            }
        }
    }
}
