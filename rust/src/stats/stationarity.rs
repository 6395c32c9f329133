//! The test of SASA+: is zero a plausible mean of the newest samples?

use serde::{Deserialize, Serialize};

use super::interval::{Estimator, Interval, mean_interval};
use super::student::check_confidence;
use crate::error::{Result, require};

/// The newest `ceil(fraction * count)` of a stream's samples.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recent {
    fraction: f64,
    count: usize,
    kept: Vec<f64>,
}

impl Recent {
    pub fn new(fraction: f64) -> Result<Self> {
        require(fraction > 0.0 && fraction <= 1.0, "fraction", "be in (0, 1]", fraction)?;
        Ok(Self { fraction, count: 0, kept: Vec::new() })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn push(&mut self, sample: f64) {
        self.count += 1;
        self.kept.push(sample);
        let needed = self.samples().len();
        if self.kept.len() > 2 * needed {
            self.kept.drain(..self.kept.len() - needed);
        }
    }

    pub fn samples(&self) -> &[f64] {
        let size = (self.fraction * self.count as f64).ceil() as usize;
        &self.kept[self.kept.len().saturating_sub(size)..]
    }

    pub fn clear(&mut self) {
        self.count = 0;
        self.kept.clear();
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StationarityTest {
    pub recent: Recent,
    pub confidence: f64,
    estimator: Estimator,
    min_samples: usize,
}

impl StationarityTest {
    pub fn new(
        estimator: Estimator,
        confidence: f64,
        fraction: f64,
        min_samples: usize,
    ) -> Result<Self> {
        check_confidence(confidence)?;
        require(min_samples >= 1, "min_samples", "be at least 1", min_samples)?;
        Ok(Self { recent: Recent::new(fraction)?, confidence, estimator, min_samples })
    }

    /// The interval of the recent samples, once there are more than `min_samples` of them.
    /// The series passes as stationary if it contains zero.
    pub fn interval(&self, batch_size: Option<usize>) -> Result<Option<Interval>> {
        let samples = self.recent.samples();
        (samples.len() > self.min_samples)
            .then(|| mean_interval(samples, self.estimator, self.confidence, batch_size))
            .transpose()
    }
}
