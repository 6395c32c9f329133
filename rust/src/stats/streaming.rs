//! Overlapping batch means of a stream.

use serde::{Deserialize, Serialize};

use super::interval::{
    Estimator, Interval, MAGNIFIED, Moments, TINY, check_result, mean_interval, slide, sum_from,
};
use super::student::check_confidence;
use crate::error::{Result, all_finite, make_room, require};
use crate::vectorized;

/// Shorter runs of samples are taken one by one.
const BULK: usize = 32;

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
    /// Whether all of the above are multiplied by [`MAGNIFIED`], as every sample has been tiny.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    magnified: bool,
}

impl StreamingOlbm {
    pub fn new(batch_size: Option<usize>) -> Result<Self> {
        Self { batch_size, magnified: batch_size.is_some(), ..Self::default() }.checked()
    }

    /// Refuses a stored state that does not hold together.
    pub fn checked(self) -> Result<Self> {
        require(self.batch_size != Some(0), "batch_size", "be at least 1", 0)?;
        let expected = self.count.min(self.batch_size.unwrap_or(usize::MAX));
        require(self.kept.len() == expected, "state", "hold its samples", self.kept.len())?;
        let windows = self.batch_size.map_or(0, |q| self.count.saturating_sub(q - 1));
        require(self.windows.is_of(windows), "state", "hold its batches' moments", "others")?;
        all_finite("state", &self.kept)?;
        all_finite("state", &[self.origin, self.total, self.window])?;
        Ok(self)
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Takes all of `samples`, or none if one is not finite.
    pub fn extend(&mut self, samples: &[f64]) -> Result<()> {
        all_finite("samples", samples)?;
        let Some(q) = self.batch_size else {
            make_room(&mut self.kept, samples.len())?;
            self.kept.extend(samples);
            self.count += samples.len();
            return Ok(());
        };
        make_room(&mut self.kept, samples.len().min(q.saturating_sub(self.count)))?;
        if self.magnified && samples.iter().all(|sample| sample.abs() < TINY) {
            samples.iter().for_each(|sample| self.push(sample * MAGNIFIED, q));
            return Ok(());
        }
        if std::mem::take(&mut self.magnified) {
            let sums = [&mut self.origin, &mut self.total, &mut self.window];
            self.kept.iter_mut().chain(sums).for_each(|value| *value /= MAGNIFIED);
            self.windows.scale(1.0 / MAGNIFIED);
        }
        let missing = if samples.len() < BULK { BULK } else { q.saturating_sub(self.count) };
        let (first, rest) = samples.split_at(missing.min(samples.len()));
        first.iter().for_each(|&sample| self.push(sample, q));
        if !rest.is_empty() {
            vectorized!(self.push_all(rest, q));
        }
        Ok(())
    }

    /// As [`Self::push`] for each of `samples`, once the ring is full.
    #[inline(always)]
    fn push_all(&mut self, samples: &[f64], q: usize) {
        let Self { origin, window, windows, kept, .. } = self;
        let (at, length) = (self.count % q, samples.len());
        // Samples leave from the end of the ring, then from its start, then from among these.
        let mut rest = samples;
        for leaving in [&kept[at..], &kept[..at], samples] {
            let entering;
            (entering, rest) = rest.split_at(leaving.len().min(rest.len()));
            self.total += slide(*origin, window, windows, entering, leaving);
        }
        self.count += length;
        let newest = &samples[length.saturating_sub(q)..];
        let start = (self.count - newest.len()) % q;
        let (early, late) = newest.split_at(newest.len().min(q - start));
        kept[start..][..early.len()].copy_from_slice(early);
        kept[..late.len()].copy_from_slice(late);
        if at + length >= q {
            *window = sum_from(*origin, kept);
        }
    }

    fn push(&mut self, sample: f64, q: usize) {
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
        Ok(if self.magnified { found.scaled(1.0 / MAGNIFIED) } else { found })
    }
}
