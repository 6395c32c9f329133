//! Algorithms 1 to 3 of the talk, as printed: SASA+, SSLS and SALSA.

use serde::{Deserialize, Serialize};

use super::armijo::{Armijo, Found};
use super::control::{Control, Decision, Phase, Plan, Statistic, Verdict};
use crate::error::{Result, non_negative, positive, require};
use crate::stats::{Estimator, Interval, Recent, StationarityTest, slope_test};

/// A search alone is SSLS, a test alone SASA+, and both SALSA.
#[derive(Clone, Debug, Deserialize)]
pub struct PublishedSettings {
    search: Option<Search>,
    test: Option<TestSettings>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Search {
    smoothing: f64,
    armijo: Armijo,
}

#[derive(Clone, Debug, Deserialize)]
struct TestSettings {
    statistic: Statistic,
    method: Estimator,
    confidence: f64,
    fraction: f64,
    min_samples: usize,
    test_every: u64,
    cut_factor: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Test {
    statistic: Statistic,
    stationarity: StationarityTest,
    losses: Recent,
    every: u64,
    cut_factor: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Published {
    rate: f64,
    step: u64,
    /// Dropped at the switch.
    search: Option<Search>,
    test: Option<Test>,
    /// The talk's count `k - k_0` leaves out the very first sample.
    observed: bool,
    decisions: Vec<Decision>,
}

impl Published {
    pub fn new(rate: f64, PublishedSettings { search, test }: PublishedSettings) -> Result<Self> {
        let test = test.map(Test::new).transpose()?;
        let rate = positive("lr", rate)?;
        let mut new = Self { rate, step: 0, search, test, observed: false, decisions: Vec::new() };
        new.check()?;
        new.decide(Verdict::Began, None);
        Ok(new)
    }

    pub fn armijo(&self) -> Option<Armijo> {
        self.search.map(|search| search.armijo)
    }

    /// Smooths the rate towards what the search found.
    pub fn searched(&mut self, Found { eta, loss }: Found) {
        let Some(Search { smoothing, .. }) = self.search else { return };
        let before = self.rate;
        self.rate = (1.0 - smoothing) * before + smoothing * eta;
        if eta != before {
            self.decide(if eta > before { Verdict::Raised } else { Verdict::Lowered }, None);
        }
        if let Some(test) = self.test.as_mut().filter(|_| self.step > 0) {
            test.losses.push(loss);
        }
    }

    fn decide(&mut self, verdict: Verdict, interval: Option<Interval>) {
        let Plan { rate, phase, .. } = self.plan();
        self.decisions.push(Decision { step: self.step, rate, phase, verdict, interval });
    }
}

impl Test {
    fn new(settings: TestSettings) -> Result<Self> {
        let TestSettings { method, confidence, fraction, min_samples, cut_factor, .. } = settings;
        Ok(Self {
            statistic: settings.statistic,
            stationarity: StationarityTest::new(method, confidence, fraction, min_samples)?,
            losses: Recent::new(fraction)?,
            every: settings.test_every,
            cut_factor,
        })
    }

    fn verdict(&self) -> Option<(Verdict, Interval)> {
        let interval = self.stationarity.interval(None).ok()??;
        let slope = slope_test(self.losses.samples(), self.stationarity.confidence, Some(1));
        let verdict = match slope {
            _ if interval.contains(0.0) => Verdict::Stationary,
            Ok(slope) if !slope.decreasing() => Verdict::Flat,
            _ => Verdict::Drifting,
        };
        Some((verdict, interval))
    }
}

impl Control for Published {
    fn plan(&self) -> Plan {
        let test = self.test.as_ref();
        Plan {
            rate: self.rate,
            phase: if self.search.is_some() { Phase::Warmup } else { Phase::Hold },
            statistic: test.map(|test| test.statistic),
            due: test.is_some_and(|test| self.step.is_multiple_of(test.every)),
        }
    }

    fn observe(&mut self, measurement: f64) {
        let counts = std::mem::replace(&mut self.observed, true) && measurement.is_finite();
        if let Some(test) = self.test.as_mut().filter(|_| counts) {
            test.stationarity.recent.push(measurement);
        }
    }

    fn advance(&mut self) {
        let due = self.plan().due;
        self.step += 1;
        let Some(test) = self.test.as_mut().filter(|_| due) else { return };
        let Some((verdict, interval)) = test.verdict() else { return };
        if verdict != Verdict::Drifting {
            test.stationarity.recent.clear();
            test.losses.clear();
            if self.search.take().is_none() {
                self.rate *= test.cut_factor;
            }
        }
        self.decide(verdict, Some(interval));
    }

    fn steps(&self) -> u64 {
        self.step
    }

    fn decisions(&self) -> &[Decision] {
        &self.decisions
    }

    fn decisions_mut(&mut self) -> &mut Vec<Decision> {
        &mut self.decisions
    }

    fn check(&self) -> Result<()> {
        if let Some(Search { smoothing, armijo: Armijo { decrease, tries } }) = self.search {
            require(smoothing > 0.0 && smoothing <= 1.0, "smoothing", "be in (0, 1]", smoothing)?;
            require(decrease > 0.0 && decrease < 0.5, "decrease", "be in (0, 0.5)", decrease)?;
            require((1..=100).contains(&tries), "tries", "be from 1 to 100", tries)?;
        }
        if let Some(Test { stationarity, losses, cut_factor, .. }) = &self.test {
            let cuts = *cut_factor > 0.0 && *cut_factor < 1.0;
            require(cuts, "cut_factor", "be in (0, 1)", cut_factor)?;
            stationarity.check()?;
            losses.check()?;
        }
        non_negative("state's rate", self.rate).map(drop)
    }
}
