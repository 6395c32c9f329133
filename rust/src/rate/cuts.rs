//! When to halve the rate.
//!
//! Each stretch at one rate lasts at least twice as long as the last, so after `t` steps the rate
//! has fallen by at most a factor proportional to `t`: it cannot collapse.

use serde::{Deserialize, Serialize};

use super::control::{Statistic, Verdict};
use crate::error::{Result, non_negative, require};
use crate::stats::{Estimator, Interval, StationarityTest};

/// Steps between tests.
const PERIOD: u64 = 100;

/// Steps between measurements of the norm.
const STRIDE: u64 = 10;

/// The most samples that are tested. Beyond it neighbours are merged, so that a test's time and
/// memory are bounded however long the run.
const MOST_SAMPLES: usize = 1 << 14;

/// The next sample, which is the mean of `2^doublings` measurements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Merging {
    doublings: u8,
    taken: u64,
    sum: f64,
}

impl Merging {
    fn is_idle(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cuts {
    statistic: Statistic,
    test: StationarityTest,
    /// The last squared norm, unless the series has a gap there.
    norm: Option<f64>,
    /// The step at which this stretch began, and its least length.
    start: u64,
    shortest: u64,
    /// With no budget, the steps that a stretch may always last.
    patience: Option<u64>,
    #[serde(default, skip_serializing_if = "Merging::is_idle")]
    merging: Merging,
}

impl Cuts {
    pub fn new(statistic: Statistic, total: Option<u64>, epoch: Option<u64>) -> Result<Self> {
        // The test sees the last quarter of a stretch. With fewer than ten batches it has no
        // power, and would pass anything.
        let window = epoch.map_or(250, |epoch| epoch.clamp(100, 1000));
        let shortest = (4 * window).max(total.unwrap_or(0) / 8);
        let patience = epoch.unwrap_or(0).saturating_mul(10).max(2000).max(2 * shortest);
        Ok(Self {
            statistic,
            test: StationarityTest::new(Estimator::Bm, 0.95, 0.25, 8)?,
            norm: None,
            start: 0,
            shortest,
            patience: total.is_none().then_some(patience),
            merging: Merging::default(),
        })
    }

    pub fn check(&self) -> Result<()> {
        let Merging { doublings, taken, sum } = self.merging;
        let sound = doublings < 50 && taken < 1 << doublings && sum.is_finite();
        require(sound, "state", "hold a part of a sample", sum)?;
        non_negative("state's norm", self.norm.unwrap_or(0.0))?;
        self.test.check()
    }

    fn stride(&self) -> u64 {
        if self.statistic == Statistic::Norm { STRIDE } else { 1 }
    }

    /// What the step that brings the count to `step` must measure, and whether a test follows it.
    pub fn plan(&self, step: u64) -> (Option<Statistic>, bool) {
        (step.is_multiple_of(self.stride()).then_some(self.statistic), step.is_multiple_of(PERIOD))
    }

    pub fn observe(&mut self, measurement: f64, rate: f64) {
        let measurement = measurement.is_finite().then_some(measurement);
        let sample = match self.statistic {
            // The drift telescopes: its sum is the fall of |x|^2 over twice the rate.
            Statistic::Norm => std::mem::replace(&mut self.norm, measurement)
                .zip(measurement)
                .map(|(before, after)| (before - after) / (2.0 * rate * STRIDE as f64)),
            _ => measurement,
        };
        if let Some(sample) = sample.filter(|sample| sample.is_finite()) {
            self.push(sample);
        }
    }

    fn push(&mut self, sample: f64) {
        let (Merging { doublings, taken, sum }, recent) =
            (&mut self.merging, &mut self.test.recent);
        let span = 1 << *doublings;
        (*taken, *sum) = (*taken + 1, *sum + sample / span as f64);
        if *taken == span {
            recent.push(*sum);
            (*taken, *sum) = (0, 0.0);
            if recent.samples().len() > MOST_SAMPLES {
                recent.merge_pairs();
                *doublings += 1;
            }
        }
    }

    pub fn restart(&mut self, step: u64) {
        (self.start, self.merging) = (step, Merging::default());
        self.test.recent.clear();
    }

    pub fn interval(&self) -> Option<Interval> {
        let stride = (self.stride() as usize) << self.merging.doublings;
        let batch =
            self.test.recent.samples().len().saturating_mul(stride).isqrt().div_ceil(stride);
        // Weights that do not move at all are no evidence that the rate is too high.
        self.test.interval(Some(batch)).ok().flatten().filter(|interval| interval.variance > 0.0)
    }

    /// The outcome of the test after `step` steps. Any but `Drifting` starts a new stretch.
    pub fn test(&mut self, step: u64) -> Option<(Verdict, Option<Interval>)> {
        let length = step.saturating_sub(self.start);
        if length < self.shortest {
            return None;
        }
        let interval = self.interval();
        // Without weight decay the norm may grow for ever. A cut each time that the run has grown
        // fourfold still brings the rate down, as 1 / sqrt(t).
        let deadline = self.patience.map(|patience| patience.max(self.start.saturating_mul(3)));
        let verdict = match interval {
            Some(interval) if interval.contains(0.0) => Verdict::Stationary,
            _ if deadline.is_some_and(|deadline| length >= deadline) => Verdict::Overdue,
            _ => return interval.map(|_| (Verdict::Drifting, interval)),
        };
        self.shortest = 2 * length;
        self.restart(step);
        Some((verdict, interval))
    }
}
