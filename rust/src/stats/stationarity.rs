//! The test of SASA+: is zero a plausible mean of the newest samples?

use serde::{Deserialize, Serialize};

use super::interval::{Estimator, Interval, mean_interval};
use super::student::check_confidence;
use crate::error::{Result, all_finite, make_room, require};

/// The newest `ceil(fraction * count)` of a stream's samples.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recent {
    fraction: f64,
    count: usize,
    kept: Vec<f64>,
}

impl Recent {
    pub fn new(fraction: f64) -> Result<Self> {
        let new = Self { fraction, count: 0, kept: Vec::new() };
        new.check().map(|()| new)
    }

    /// Refuses a state that does not hold together.
    pub fn check(&self) -> Result<()> {
        let Self { fraction, count, ref kept } = *self;
        require(fraction > 0.0 && fraction <= 1.0, "fraction", "be in (0, 1]", fraction)?;
        let whole = (self.needed(count)..=count).contains(&kept.len());
        require(whole, "state", "hold its samples", kept.len())?;
        all_finite("state", kept)
    }

    fn needed(&self, count: usize) -> usize {
        (self.fraction * count as f64).ceil() as usize
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn push(&mut self, sample: f64) {
        self.count += 1;
        self.kept.push(sample);
        self.forget();
    }

    /// Takes all of `samples`, or none if one is not finite.
    pub fn extend(&mut self, samples: &[f64]) -> Result<()> {
        all_finite("samples", samples)?;
        let count = self.count + samples.len();
        let newest = &samples[samples.len().saturating_sub(self.needed(count))..];
        make_room(&mut self.kept, newest.len())?;
        self.kept.extend(newest);
        self.count = count;
        self.forget();
        Ok(())
    }

    fn forget(&mut self) {
        let needed = self.samples().len();
        if self.kept.len() > 2 * needed {
            self.kept.drain(..self.kept.len() - needed);
        }
    }

    pub fn samples(&self) -> &[f64] {
        &self.kept[self.kept.len().saturating_sub(self.needed(self.count))..]
    }

    /// Replaces each two neighbours by their mean, which keeps the means of all longer runs.
    pub fn merge_pairs(&mut self) {
        let samples = self.samples();
        let pairs = samples[samples.len() % 2..].as_chunks().0.iter();
        self.kept = pairs.map(|[a, b]| a / 2.0 + b / 2.0).collect();
        self.count = (self.kept.len() as f64 / self.fraction) as usize;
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
        let new = Self { recent: Recent::new(fraction)?, confidence, estimator, min_samples };
        new.check().map(|()| new)
    }

    pub fn check(&self) -> Result<()> {
        check_confidence(self.confidence)?;
        require(self.min_samples >= 1, "min_samples", "be at least 1", self.min_samples)?;
        self.recent.check()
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
