//! Finds a rate from the signs of two inner products, after Kesten (1958).
//!
//! A batch's gradient `g` is independent of the way that led to the weights `x`. So `<g, x - x_0>`
//! tells without bias whether the whole way should have been longer or shorter, and
//! `<g, x - x_previous>` the same of the last step. Each negative sign is a vote for a higher rate.
//! The first decides where the rate settles: it means the same with and without momentum, and turns
//! positive as soon as noise outweighs progress. The second answers faster.
//!
//! Signs cannot see that a run is about to blow up. A step far longer than the recent ones can: it
//! cuts the rate at once, and makes the rest of the warm-up wary.

use serde::{Deserialize, Serialize};

use super::armijo::Found;
use crate::error::{Result, all_finite, non_negative, require};
use crate::stats::slope_test;

/// The rate of the first step, whatever the optimiser's own was.
pub const FIRST_RATE: f64 = 1e-3;

/// The first step is cut back to this share of `1 + |x|`.
const FIRST_STEP: f64 = 1e-5;

/// The first vote against comes late, when the rate has shot past its mark. It cuts the rate,
/// unless the steps are swelling: then the bursts will.
const FIRST_CUT: f64 = 0.35;
const SWELLING: f64 = 2.0;

/// A step is a burst if its squared length per unit of rate exceeds the recent mean by this factor.
/// It cuts the rate, and sets a cap just below it, which grows by a factor e in a warm-up.
const BURST: f64 = 4.0;
const BURST_CUT: f64 = 0.6;
const BURST_CAP: f64 = 0.85;

/// A step below this share of `1 + |x|` is no burst: it is long because its batch was unusual.
const HARMLESS: f64 = 1e-3;

/// While more than this share of recent steps still descend, the vote has a floor. Weights that
/// overshot once and are on their way back need the rate that they have, not a lower one.
const DESCENDING: f64 = 0.45;

/// Above this share the rate is plainly too low: any cap is lifted, and the warm-up goes on.
const CRAWLING: f64 = 0.9;

/// Votes alone cannot take the rate below this share of its peak.
const LOWEST: f64 = 0.02;

/// The weight of a line search's vote, when there is one.
const SEARCH: f64 = 0.25;

/// The sums of one step, for its gradient `g`.
#[derive(Clone, Copy, Debug)]
pub struct Comparison {
    /// `<g, x - x_previous>`.
    pub last: f64,
    /// `<g, x - x_0>`.
    pub path: f64,
    /// `|x - x_previous|^2`.
    pub moved: f64,
    /// `|g|^2`.
    pub gradient: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Warmup {
    length: u64,
    /// A warm-up that has not reached its mark goes on, up to this many steps of the run.
    limit: u64,
    pub calibrated: bool,
    /// `1 + |x_0|`.
    size: f64,
    /// Whether the step under way has a gradient that is not zero.
    informed: bool,
    judged: u64,
    /// The votes against so far. As in Kesten's rule, they shrink the gain.
    reversals: f64,
    /// The running mean of the last step's vote, since the first reversal.
    descending: f64,
    /// The running mean of the squared step per unit of rate.
    energy: Option<f64>,
    /// Set by the first burst.
    cap: Option<f64>,
    peak: f64,
    /// The logarithm of the rate at every step since the first reversal.
    logs: Vec<f64>,
    losses: Vec<f64>,
}

impl Warmup {
    pub fn new(total: Option<u64>, epoch: Option<u64>) -> Self {
        let length = match total {
            Some(total) => (total * 3 / 10).max((total / 3).min(100)).clamp(1, 1000),
            None => epoch.unwrap_or(0).clamp(600, 1000),
        };
        let limit = total.map_or(u64::MAX, |total| total * 2 / 3);
        Self { length, limit, descending: 0.5, ..Self::default() }
    }

    pub fn check(&self) -> Result<()> {
        let (energy, cap) = (self.energy.unwrap_or(0.0), self.cap.unwrap_or(0.0));
        for value in [self.size, self.reversals, self.descending, self.peak, energy, cap] {
            non_negative("state's warm-up", value)?;
        }
        require(self.length >= 1, "state's warm-up", "have a length", self.length)?;
        all_finite("state's warm-up", &self.logs)?;
        all_finite("state's warm-up", &self.losses)
    }

    /// The factor for the first step and its rate.
    pub fn calibrate(&mut self, squared_norm: f64, squared_step: f64) -> f64 {
        if !self.informed || !(squared_norm + squared_step).is_finite() {
            return 1.0;
        }
        // A step that rounding swallowed is tried again, longer.
        self.calibrated = squared_step > 0.0;
        self.size = 1.0 + squared_norm.sqrt();
        let factor = FIRST_STEP * self.size / squared_step.sqrt();
        factor.min(if self.calibrated { 1e6 } else { 10.0 })
    }

    /// The rate of this step, given that of the last.
    pub fn judge(&mut self, rate: f64, sums: Comparison, found: Option<Found>) -> f64 {
        self.informed = sums.gradient > 0.0;
        if !self.informed || !self.calibrated {
            return rate;
        }
        self.judged += 1;
        self.peak = self.peak.max(rate);
        self.losses.extend(found.map(|found| found.loss));

        let mut vote = self.vote(sums);
        let first = self.reversals == 0.0 && vote < 1.0;
        self.reversals += 1.0 - vote;
        if let Some(Found { eta, .. }) = found {
            // A search ends at twice the rate, the rate or half of it: a vote of 1, 1/2 or 0.
            vote += SEARCH * (((eta / rate).log2() + 1.0) / 2.0 - vote);
        }

        let length = self.length as f64;
        let (neutral, least) =
            if self.is_wary() { (1.0 / 3.0, 0.05) } else { (0.32, 32.0 / length) };
        let gain = ((90.0 / length).min(0.4) / (1.0 + self.reversals / 8.0)).max(least.min(0.4));
        let mut next = (rate * (gain * (vote - neutral)).exp()).max(rate.min(LOWEST * self.peak));

        let swell = self.swell(sums.moved / (rate * rate));
        if first && swell < SWELLING {
            next *= FIRST_CUT;
        } else if self.reversals > 0.0 && swell > BURST && sums.moved.sqrt() > HARMLESS * self.size
        {
            self.cap = Some(self.cap.unwrap_or(f64::INFINITY).min(BURST_CAP * next));
            next *= BURST_CUT;
        }
        self.cap.take_if(|_| self.descending > CRAWLING);
        if let Some(cap) = &mut self.cap {
            *cap *= (1.0 / length).exp();
            next = next.min(*cap);
        }
        if self.reversals > 0.0 {
            self.logs.push(next.ln());
        }
        next
    }

    fn is_wary(&self) -> bool {
        self.cap.is_some()
    }

    /// From 0, for a lower rate, to 1, for a higher.
    fn vote(&mut self, sums: Comparison) -> f64 {
        let [path, last] = [sums.path, sums.last].map(|product| f64::from(product <= 0.0));
        if self.reversals > 0.0 {
            self.descending += (last - self.descending) / 10.0;
        }
        let vote = if self.is_wary() {
            // Without momentum nearly every step overshoots, at any useful rate. Allow for that.
            (path + last + (0.35 - 2.0 * self.descending).max(0.0)) / 2.0
        } else {
            0.9 * path + 0.1 * last
        };
        let floor = (self.descending - DESCENDING) / (1.0 - DESCENDING);
        vote.max(floor).min(1.0)
    }

    /// Takes in the squared step per unit of rate, and returns its ratio to the recent ones.
    fn swell(&mut self, energy: f64) -> f64 {
        if !energy.is_normal() {
            return 1.0;
        }
        let usual = self.energy.unwrap_or(energy);
        self.energy = Some(0.9 * usual + 0.1 * energy);
        energy / usual
    }

    pub fn is_over(&self, step: u64) -> bool {
        let arrived = self.reversals >= 3.0 && self.descending <= CRAWLING;
        step >= self.limit || self.judged + 1 >= self.length * if arrived { 1 } else { 2 }
    }

    /// Whether this is a line search whose rate has had time enough to settle for a test to end it.
    pub fn may_end(&self) -> bool {
        !self.losses.is_empty() && 2 * self.logs.len() as u64 >= self.length
    }

    /// Whether the newer half of the search's losses shows no fall.
    pub fn is_flat(&self) -> bool {
        let newer = &self.losses[self.losses.len() / 2..];
        slope_test(newer, 0.95, None).is_ok_and(|slope| !slope.decreasing())
    }

    /// The rate to go on with: the geometric mean of the last ones.
    pub fn settled(&self, rate: f64) -> f64 {
        let last = &self.logs[self.logs.len().saturating_sub(self.judged as usize * 3 / 10)..];
        if last.is_empty() || self.descending > CRAWLING {
            return rate;
        }
        let mean = (last.iter().sum::<f64>() / last.len() as f64).exp();
        if self.is_wary() { mean.min(rate) } else { mean }
    }
}
