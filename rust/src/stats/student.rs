//! Quantiles of Student's t distribution, in bounded time for any degrees of freedom.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use crate::error::{Result, require};

/// The `t` with `P(T <= t) = p`. `dof` is at least 1 and may be infinite.
pub fn t_quantile(p: f64, dof: f64) -> Result<f64> {
    require((1e-300..1.0).contains(&p), "p", "be at least 1e-300 and below 1", p)?;
    require(dof >= 1.0, "dof", "be at least 1", dof)?;
    Ok(upper_quantile(p.min(1.0 - p), dof).copysign(p - 0.5))
}

pub fn check_confidence(confidence: f64) -> Result<f64> {
    require(confidence > 0.0 && confidence < 1.0, "confidence", "be between 0 and 1", confidence)
}

/// The `t >= 0` with `P(T > t) = tail`.
pub(super) fn upper_quantile(tail: f64, dof: f64) -> f64 {
    if tail == 0.5 {
        return 0.0;
    }
    if dof == 1.0 {
        return if tail < 0.25 { 1.0 / (PI * tail).tan() } else { (PI * (0.5 - tail)).tan() };
    }
    let start = rough_normal(tail);
    let size = start * start + 4.0;
    if dof > 400.0 * size {
        return cornish_fisher(invert(tail, start, normal), dof);
    }
    let start = if 4.0 * dof > size { cornish_fisher(start, dof) } else { start };
    let log_scale = log_gamma_ratio(dof / 2.0) - (dof * PI).ln() / 2.0;
    invert(tail, start, |t, far| student(t, far, dof, log_scale))
}

/// The normal quantile to about 0.05%: a series at the centre, then Abramowitz and Stegun 26.2.23.
fn rough_normal(tail: f64) -> f64 {
    if tail > 0.25 {
        let u = (2.0 * PI).sqrt() * (0.5 - tail);
        return u * polynomial(&[127.0 / 5040.0, 7.0 / 120.0, 1.0 / 6.0, 1.0], u * u);
    }
    let t = (-2.0 * tail.ln()).sqrt();
    t - polynomial(&[0.010328, 0.802853, 2.515517], t)
        / polynomial(&[0.001308, 0.189269, 1.432788, 1.0], t)
}

/// One `t > 0`, as a function of `u = log t`.
struct Point {
    /// The logarithm of `P(T > t)` if that was asked for, and otherwise of `P(0 < T < t)`.
    mass: f64,
    /// The logarithm of `t` times the density, and its first two derivatives.
    slope: [f64; 3],
}

/// Newton's method on the logarithm of the smaller of tail and body. Both are concave in `log t`,
/// so it converges from any start. Close to the root, two more terms of the series are taken.
fn invert(tail: f64, mut t: f64, at: impl Fn(f64, bool) -> Point) -> f64 {
    let far = tail < 0.25;
    let (target, sign) = if far { (tail.ln(), -1.0) } else { ((0.5 - tail).ln(), 1.0) };
    for _ in 0..50 {
        let Point { mass, slope: [slope, first, second] } = at(t, far);
        let rate = sign * (slope - mass).exp();
        let step = (target - mass) / rate;
        // The second and third derivatives of `mass`, over its first.
        let bend = first - rate;
        let twist = second + bend * (bend - rate);
        let series = [bend * bend / 2.0 - twist / 6.0, -bend / 2.0, 1.0];
        t *= (step * if step.abs() < 0.1 { polynomial(&series, step) } else { 1.0 }).exp();
        if step.abs() < 3e-4 {
            break;
        }
    }
    t
}

fn normal(z: f64, far: bool) -> Point {
    let mass = if far { libm::erfc(z * FRAC_1_SQRT_2) } else { libm::erf(z * FRAC_1_SQRT_2) };
    let slope = z.ln() - (z * z + (2.0 * PI).ln()) / 2.0;
    Point { mass: (mass / 2.0).ln(), slope: [slope, 1.0 - z * z, -2.0 * z * z] }
}

fn student(t: f64, far: bool, dof: f64, log_scale: f64) -> Point {
    let ratio = t * t / dof;
    let (inner, outer) = (1.0 / (1.0 + 1.0 / ratio), 1.0 / (1.0 + ratio));
    let log_base = if ratio.is_finite() { ratio.ln_1p() } else { 2.0 * t.ln() - dof.ln() };
    let slope = t.ln() + log_scale - (dof + 1.0) / 2.0 * log_base;
    let by_tail = ratio > 3.0 / (dof + 2.0);
    let share = if by_tail {
        beta_fraction(dof / 2.0, 0.5, outer) / dof
    } else {
        beta_fraction(0.5, dof / 2.0, inner)
    };
    let mass = if by_tail == far { slope + share.ln() } else { (0.5 - share * slope.exp()).ln() };
    let pull = (dof + 1.0) * inner;
    Point { mass, slope: [slope, 1.0 - pull, -2.0 * pull * outer] }
}

/// The continued fraction of the incomplete beta function (DLMF 8.17.22), two terms at a time.
fn beta_fraction(a: f64, b: f64, x: f64) -> f64 {
    // The newest convergent is `value / 1`, and the one before it `upper / lower`.
    let (mut value, mut upper, mut lower) = (1.0, 0.0, 1.0);
    for m in (0..2000).map(f64::from) {
        let middle = a + 2.0 * m + 1.0;
        let odd = -(a + m) * (a + b + m) * x / ((middle - 1.0) * middle);
        let even = (m + 1.0) * (b - m - 1.0) * x / (middle * (middle + 1.0));
        (upper, lower) = (value + odd * upper, 1.0 + odd * lower);
        let (before, scale) = (value, 1.0 / (lower + even));
        (value, upper, lower) = ((upper + even * value) * scale, upper * scale, lower * scale);
        if (value - before).abs() <= f64::EPSILON * value {
            break;
        }
    }
    value
}

/// `log(Gamma(a + 1/2) / Gamma(a))`, without subtracting two large logarithms.
fn log_gamma_ratio(a: f64) -> f64 {
    let (mut a, mut above, mut below) = (a, 1.0, 1.0);
    while a < 16.0 {
        (above, below, a) = (above * a, below * (a + 0.5), a + 1.0);
    }
    let series = [-31.0 / 18432.0, 17.0 / 14336.0, -1.0 / 640.0, 1.0 / 192.0, -1.0 / 8.0];
    (a.sqrt() * above / below).ln() + polynomial(&series, 1.0 / (a * a)) / a
}

/// Abramowitz and Stegun 26.7.5. The error is of order `(z^2 / dof)^5`.
fn cornish_fisher(z: f64, dof: f64) -> f64 {
    let term = |coefficients: &[f64], divisor: f64| polynomial(coefficients, z * z) / divisor;
    let terms = [
        term(&[79.0, 776.0, 1482.0, -1920.0, -945.0], 92160.0),
        term(&[3.0, 19.0, 17.0, -15.0], 384.0),
        term(&[5.0, 16.0, 3.0], 96.0),
        term(&[1.0, 1.0], 4.0),
        1.0,
    ];
    z * polynomial(&terms, 1.0 / dof)
}

/// The highest power comes first.
fn polynomial(coefficients: &[f64], x: f64) -> f64 {
    coefficients.iter().fold(0.0, |sum, coefficient| sum * x + coefficient)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn matches_the_closed_forms(exponent in -290.0..-0.4f64) {
            let p = 10f64.powf(exponent);
            let one = -1.0 / (PI * p).tan();
            let two = (2.0 * p - 1.0) / (2.0 * p * (1.0 - p)).sqrt();
            prop_assert!((t_quantile(p, 1f64.next_up())? / one - 1.0).abs() < 1e-12);
            prop_assert!((t_quantile(p, 2.0)? / two - 1.0).abs() < 1e-12);
        }
    }
}
