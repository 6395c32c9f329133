//! Overlapping batch means of a stream.

use serde::{Deserialize, Serialize};

use super::interval::{Estimator, Interval, Moments, check_result, mean_interval, sum_from};
use super::student::check_confidence;
use crate::error::{Result, all_finite, require};

/// Constant time a sample. With a fixed batch size only one batch is kept; without, every sample.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StreamingOlbm {
    batch_size: Option<usize>,
    count: usize,
    /// With a fixed batch size, a ring.
    kept: Vec<f64>,
    /// The first sample, which the sums below are relative to.
    origin: f64,
    total: f64,
    window: f64,
    windows: Moments,
}

impl StreamingOlbm {
    pub fn new(batch_size: Option<usize>) -> Result<Self> {
        Self { batch_size, ..Self::default() }.checked()
    }

    /// Refuses a stored state that does not hold together.
    pub fn checked(self) -> Result<Self> {
        require(self.batch_size != Some(0), "batch_size", "be at least 1", 0)?;
        let expected = self.count.min(self.batch_size.unwrap_or(usize::MAX));
        require(self.kept.len() == expected, "state", "hold its samples", self.kept.len())?;
        Ok(self)
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Takes all of `samples`, or none if one is not finite.
    pub fn extend(&mut self, samples: &[f64]) -> Result<()> {
        all_finite("samples", samples)?;
        match self.batch_size {
            Some(q) => samples.iter().for_each(|&sample| self.slide(sample, q)),
            None => {
                self.kept.extend(samples);
                self.count += samples.len();
            }
        }
        Ok(())
    }

    fn slide(&mut self, sample: f64, q: usize) {
        if self.count == 0 {
            self.origin = sample;
        }
        let at = self.count % q;
        match self.kept.get_mut(at) {
            Some(oldest) => self.window += sample - std::mem::replace(oldest, sample),
            None => self.kept.push(sample),
        }
        if at == q - 1 {
            // Summing afresh once a batch keeps rounding errors from piling up.
            self.window = sum_from(self.origin, &self.kept);
        }
        self.count += 1;
        self.total += sample - self.origin;
        if self.count >= q {
            self.windows.push(self.window);
        }
    }

    pub fn interval(&self, confidence: f64) -> Result<Interval> {
        let Some(q) = self.batch_size else {
            return mean_interval(&self.kept, Estimator::Olbm, confidence, None);
        };
        check_confidence(confidence)?;
        require(self.count / 2 >= q, "samples", "fill at least two batches", self.count)?;
        let mean = self.total / self.count as f64;
        let found = Interval::overlapping(self.origin, mean, &self.windows, q as f64, confidence);
        check_result("samples", &[], found.high - found.low)?;
        Ok(found)
    }
}
