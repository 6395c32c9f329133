//! Whether a noisy series still falls.

use super::interval::{MAGNIFIED, check_result, magnified, sum_from};
use super::student::{check_confidence, t_quantile};
use crate::error::{Result, all_finite, filled, require};
use crate::vectorized;

#[derive(Clone, Copy, Debug)]
pub struct Slope {
    /// The change from one sample to the next.
    pub slope: f64,
    pub standard_error: f64,
    /// The one-sided upper confidence bound on the slope.
    pub high: f64,
    pub dof: f64,
}

impl Slope {
    pub fn decreasing(&self) -> bool {
        self.high < 0.0
    }
}

/// Fits a line to the means of the newest whole batches, of `floor(sqrt(n))` values by default.
pub fn slope_test(losses: &[f64], confidence: f64, batch_size: Option<usize>) -> Result<Slope> {
    check_confidence(confidence)?;
    let n = require(losses.len() >= 3, "losses", "hold at least 3 values", losses.len())?;
    let q = batch_size.unwrap_or(n.isqrt().min(n / 3));
    require(q >= 1 && q <= n / 3, "batch_size", "be from 1 to a third of the number of losses", q)?;
    all_finite("losses", &losses[..n % q])?;

    let (p, width) = ((n / q) as f64, q as f64);
    let batches = losses[n % q..].chunks_exact(q);
    let mut means = filled(0.0, n / q)?;
    vectorized!(for (mean, batch) in means.iter_mut().zip(batches) {
        *mean = sum_from(losses[n - 1], batch) / width;
    });
    let level = means.iter().sum::<f64>() / p;
    let time = |batch: usize| (batch as f64 - (p - 1.0) / 2.0) * width;
    let points = || means.iter().enumerate().map(|(batch, mean)| (time(batch), mean - level));

    let spread = width * width * p * (p * p - 1.0) / 12.0;
    let slope = points().map(|(t, y)| t * y).sum::<f64>() / spread;
    let residual: f64 = points().map(|(t, y)| (y - slope * t).powi(2)).sum();
    let dof = p - 2.0;
    let standard_error = (residual / dof / spread).sqrt();
    check_result("losses", losses, standard_error)?;
    if let Some(large) = magnified(losses, residual)? {
        let fit = slope_test(&large, confidence, batch_size)?;
        let [slope, standard_error, high] =
            [fit.slope, fit.standard_error, fit.high].map(|value| value / MAGNIFIED);
        return Ok(Slope { slope, standard_error, high, dof });
    }
    let high = slope + t_quantile(confidence, dof)? * standard_error;
    Ok(Slope { slope, standard_error, high, dof })
}
