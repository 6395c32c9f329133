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
    let start = if tail < 0.25 { (-2.0 * tail.ln()).sqrt() } else { 2.5 * (0.5 - tail) };
    let z = invert(tail, start, normal);
    if dof > 400.0 * (z * z + 4.0) {
        return cornish_fisher(z, dof);
    }
    let log_scale = log_gamma_ratio(dof / 2.0) - (dof * PI).ln() / 2.0;
    invert(tail, z, |t| student(t, dof, log_scale))
}

/// Logarithms at one `t > 0`.
struct Point {
    /// Of `t` times the density.
    slope: f64,
    /// Of `P(T > t)`.
    tail: f64,
    /// Of `P(0 < T < t)`.
    body: f64,
}

/// Newton's method on the smaller of tail and body. Their logarithms are concave in `log t`, so
/// it converges from any start.
fn invert(tail: f64, mut t: f64, at: impl Fn(f64) -> Point) -> f64 {
    for _ in 0..50 {
        let point = at(t);
        let step = if tail < 0.25 {
            (point.tail - tail.ln()) * (point.tail - point.slope).exp()
        } else {
            ((0.5 - tail).ln() - point.body) * (point.body - point.slope).exp()
        };
        t *= step.exp();
        if step.abs() < 1e-9 {
            break;
        }
    }
    t
}

fn normal(z: f64) -> Point {
    Point {
        slope: z.ln() - (z * z + (2.0 * PI).ln()) / 2.0,
        tail: (libm::erfc(z * FRAC_1_SQRT_2) / 2.0).ln(),
        body: (libm::erf(z * FRAC_1_SQRT_2) / 2.0).ln(),
    }
}

fn student(t: f64, dof: f64, log_scale: f64) -> Point {
    let ratio = t * t / dof;
    let log_base = if ratio.is_finite() { ratio.ln_1p() } else { 2.0 * t.ln() - dof.ln() };
    let slope = t.ln() + log_scale - (dof + 1.0) / 2.0 * log_base;
    let rest = |log: f64| (0.5 - log.exp()).ln();
    if ratio > 3.0 / (dof + 2.0) {
        let tail = slope + (beta_fraction(dof / 2.0, 0.5, 1.0 / (1.0 + ratio)) / dof).ln();
        Point { slope, tail, body: rest(tail) }
    } else {
        let body = slope + beta_fraction(0.5, dof / 2.0, ratio / (1.0 + ratio)).ln();
        Point { slope, tail: rest(body), body }
    }
}

/// The continued fraction of the incomplete beta function (DLMF 8.17.22), by Lentz's method.
fn beta_fraction(a: f64, b: f64, x: f64) -> f64 {
    let (mut value, mut upper, mut lower) = (1.0, 1.0, 0.0);
    for m in (0..2000).map(f64::from) {
        let middle = a + 2.0 * m + 1.0;
        let odd = -(a + m) * (a + b + m) * x / ((middle - 1.0) * middle);
        let even = (m + 1.0) * (b - m - 1.0) * x / (middle * (middle + 1.0));
        let before = value;
        for term in [odd, even] {
            lower = 1.0 / (1.0 + term * lower);
            upper = 1.0 + term / upper;
            value *= upper * lower;
        }
        if (value - before).abs() <= f64::EPSILON * value {
            break;
        }
    }
    1.0 / value
}

/// `log(Gamma(a + 1/2) / Gamma(a))`, without subtracting two large logarithms.
fn log_gamma_ratio(a: f64) -> f64 {
    if a < 25.0 {
        return (libm::tgamma(a + 0.5) / libm::tgamma(a)).ln();
    }
    let series = [-31.0 / 18432.0, 17.0 / 14336.0, -1.0 / 640.0, 1.0 / 192.0, -1.0 / 8.0];
    a.ln() / 2.0 + polynomial(&series, 1.0 / (a * a)) / a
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
            prop_assert!((t_quantile(p, 1.0)? / one - 1.0).abs() < 1e-12);
            prop_assert!((t_quantile(p, 2.0)? / two - 1.0).abs() < 1e-12);
        }
    }
}
