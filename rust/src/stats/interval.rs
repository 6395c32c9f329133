//! Confidence intervals for the mean of a correlated series.
//!
//! Every sum is taken relative to a sample, so a large common offset costs no precision.

use serde::{Deserialize, Serialize};

use super::student::{check_confidence, upper_quantile};
use crate::error::{Error, Result, all_finite, make_room, require};
use crate::linalg::vector::inline::sum_pairs;
use crate::vectorized;

/// Samples handled at a time, so that they are read from memory once.
const SEGMENT: usize = 512;

/// A series below `TINY` is multiplied by `MAGNIFIED`, 2^600, so that its squares do not vanish.
pub(super) const TINY: f64 = 1e-100;
pub(super) const MAGNIFIED: f64 = f64::from_bits((1023 + 600) << 52);

/// How the long-run variance is estimated.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Estimator {
    /// The sample variance, right only for independent samples.
    Iid,
    /// Batch means.
    Bm,
    /// Overlapping batch means.
    Olbm,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    pub mean: f64,
    pub low: f64,
    pub high: f64,
    /// The long-run variance: the variance of the mean, times the number of samples.
    pub variance: f64,
    pub dof: f64,
}

impl Interval {
    fn new(mean: f64, variance: f64, count: f64, dof: f64, confidence: f64) -> Self {
        let radius = upper_quantile((1.0 - confidence) / 2.0, dof) * (variance / count).sqrt();
        Self { mean, low: mean - radius, high: mean + radius, variance, dof }
    }

    /// `windows` are the sums of all runs of `q` samples; they and `mean` are less `origin`.
    pub(super) fn overlapping(
        origin: f64,
        mean: f64,
        windows: &Moments,
        q: f64,
        confidence: f64,
    ) -> Self {
        let n = windows.count + q - 1.0;
        let spread = windows.squares + windows.count * (windows.mean - q * mean).powi(2);
        let variance = n * spread / (q * (n - q) * (n - q + 1.0));
        // Satterthwaite's count for the triangular window: n - 1 at q = 1, and then 1.5 (n/q - 1).
        let dof = (n / q - 1.0) * 3.0 * q * q / (2.0 * q * q + 1.0);
        Self::new(origin + mean, variance, n, dof, confidence)
    }

    /// In units that are `factor` times smaller.
    pub(super) fn scaled(self, factor: f64) -> Self {
        let [mean, low, high] = [self.mean, self.low, self.high].map(|value| factor * value);
        Self { mean, low, high, variance: self.variance * factor * factor, dof: self.dof }
    }

    pub fn contains(&self, value: f64) -> bool {
        self.low <= value && value <= self.high
    }
}

/// A count, a mean, and the sum of squared distances from the mean.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Moments {
    count: f64,
    mean: f64,
    squares: f64,
}

impl Moments {
    pub fn push(&mut self, value: f64) {
        self.merge(Self { count: 1.0, mean: value, squares: 0.0 });
    }

    pub fn scale(&mut self, factor: f64) {
        (self.mean, self.squares) = (self.mean * factor, self.squares * factor * factor);
    }

    /// Whether these can be the moments of `count` values.
    pub fn is_of(&self, count: usize) -> bool {
        self.count == count as f64 && self.squares >= 0.0 && (self.mean + self.squares).is_finite()
    }

    /// Takes in `offset + value` for each of `values`, of which there is at least one.
    #[inline(always)]
    fn extend(&mut self, offset: f64, values: &[f64]) {
        let count = values.len() as f64;
        let mean = sum_from(values[0], values) / count;
        let squares = sum_pairs(values, values, |value, _| (value - values[0] - mean).powi(2));
        self.merge(Self { count, mean: (offset + values[0]) + mean, squares });
    }

    #[inline(always)]
    fn merge(&mut self, other: Self) {
        let (shift, share) = (other.mean - self.mean, other.count / (self.count + other.count));
        self.squares += other.squares + self.count * share * shift * shift;
        self.mean += shift * share;
        self.count += other.count;
    }
}

#[inline(always)]
pub(super) fn sum_from(origin: f64, values: &[f64]) -> f64 {
    sum_pairs(values, values, |value, _| value - origin)
}

/// The interval that holds the series' mean with probability `confidence`.
/// Batches have `floor(sqrt(n))` samples unless `batch_size` is given.
pub fn mean_interval(
    samples: &[f64],
    estimator: Estimator,
    confidence: f64,
    batch_size: Option<usize>,
) -> Result<Interval> {
    check_confidence(confidence)?;
    let n = require(samples.len() >= 2, "samples", "hold at least 2 values", samples.len())?;
    let q = batch_size.unwrap_or(n.isqrt());
    require(q >= 1 && q <= n / 2, "batch_size", "be from 1 to half the number of samples", q)?;
    let interval = match estimator {
        Estimator::Olbm if q > 1 => vectorized!(overlapping(samples, q, confidence)),
        Estimator::Bm if q > 1 => vectorized!(batched(&samples[n % q..], q, confidence)),
        _ => vectorized!(independent(samples, confidence)),
    };
    all_finite("samples", &samples[..n % q])?;
    check_result("samples", samples, interval.high - interval.low)?;
    let Some(large) = magnified(samples, interval.variance)? else { return Ok(interval) };
    Ok(mean_interval(&large, estimator, confidence, batch_size)?.scaled(1.0 / MAGNIFIED))
}

/// `samples` times [`MAGNIFIED`], if they are so small that `square` may have underflowed.
pub(super) fn magnified(samples: &[f64], square: f64) -> Result<Option<Vec<f64>>> {
    let tiny = square < TINY * TINY && samples.iter().all(|sample| sample.abs() < TINY);
    if !tiny || samples.iter().all(|&sample| sample == 0.0) {
        return Ok(None);
    }
    let mut large = Vec::new();
    make_room(&mut large, samples.len())?;
    large.extend(samples.iter().map(|sample| sample * MAGNIFIED));
    Ok(Some(large))
}

/// Explains a `result` that is not finite. Valid samples are thus never scanned.
pub(super) fn check_result(argument: &str, samples: &[f64], result: f64) -> Result<()> {
    if result.is_finite() {
        return Ok(());
    }
    all_finite(argument, samples)?;
    Err(Error::invalid(argument, "have a variance within the range of float64", "an overflow"))
}

#[inline(always)]
fn independent(samples: &[f64], confidence: f64) -> Interval {
    let mut moments = Moments::default();
    for segment in samples.chunks(SEGMENT) {
        moments.extend(-samples[0], segment);
    }
    let Moments { count, mean, squares } = moments;
    Interval::new(samples[0] + mean, squares / (count - 1.0), count, count - 1.0, confidence)
}

#[inline(always)]
fn batched(samples: &[f64], q: usize, confidence: f64) -> Interval {
    let mut sums = Moments::default();
    for batch in samples.chunks_exact(q) {
        sums.push(sum_from(samples[0], batch));
    }
    let (q, dof) = (q as f64, sums.count - 1.0);
    let mean = samples[0] + sums.mean / q;
    Interval::new(mean, sums.squares / (q * dof), q * sums.count, dof, confidence)
}

#[inline(always)]
fn overlapping(samples: &[f64], q: usize, confidence: f64) -> Interval {
    let origin = samples[0];
    let mut window = sum_from(origin, &samples[..q]);
    let (mut total, mut windows) = (window, Moments::default());
    windows.push(window);
    total += slide(origin, &mut window, &mut windows, &samples[q..], samples);
    Interval::overlapping(origin, total / samples.len() as f64, &windows, q as f64, confidence)
}

/// Moves `window` on by a sample at a time, and adds each of its values to `windows`. Returns the
/// sum of the samples that entered, less `origin` from each.
#[inline(always)]
pub(super) fn slide(
    origin: f64,
    window: &mut f64,
    windows: &mut Moments,
    entering: &[f64],
    leaving: &[f64],
) -> f64 {
    let (mut changes, mut total) = ([0.0; SEGMENT], 0.0);
    for (entering, leaving) in entering.chunks(SEGMENT).zip(leaving.chunks(SEGMENT)) {
        let changes = &mut changes[..entering.len()];
        accumulate_differences(entering, leaving, changes);
        total += sum_from(origin, entering);
        windows.extend(*window, changes);
        *window += changes[changes.len() - 1];
    }
    total
}

/// `sums[j] = sum over i <= j of (a[i] - b[i])`. Only one addition in four waits for the last.
#[inline(always)]
fn accumulate_differences(a: &[f64], b: &[f64], sums: &mut [f64]) {
    let ((a_fours, a_rest), (b_fours, b_rest)) = (a.as_chunks(), b[..a.len()].as_chunks());
    let (sum_fours, sum_rest) = sums.as_chunks_mut::<4>();
    let mut carry = 0.0;
    for ((sums, a), b) in sum_fours.iter_mut().zip(a_fours).zip(b_fours) {
        let (a, b): (&[f64; 4], &[f64; 4]) = (a, b);
        crate::linalg::simd::prefetch(a.as_ptr().wrapping_add(SEGMENT));
        let d: [f64; 4] = std::array::from_fn(|i| a[i] - b[i]);
        let pairs = [d[0], d[1] + d[0], d[2] + d[1], d[3] + d[2]];
        *sums = [pairs[0], pairs[1], pairs[2] + pairs[0], pairs[3] + pairs[1]].map(|s| carry + s);
        carry = sums[3];
    }
    for ((sum, a), b) in sum_rest.iter_mut().zip(a_rest).zip(b_rest) {
        carry += a - b;
        *sum = carry;
    }
}
