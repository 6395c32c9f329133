//! The default controller: hold the rate, halve it when the weights are stationary, and anneal it.

use serde::{Deserialize, Serialize};

use super::controller::{Control, Decision, Phase, Plan, Statistic, Verdict};
use super::cuts::Cuts;
use crate::error::{Result, positive};
use crate::stats::Interval;

#[derive(Clone, Debug, Deserialize)]
pub struct Settings {
    pub total_steps: Option<u64>,
    pub steps_per_epoch: Option<u64>,
    pub statistic: Statistic,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Adaptive {
    /// The rate before the anneal.
    level: f64,
    step: u64,
    total: Option<u64>,
    phase: Phase,
    cuts: Cuts,
    decisions: Vec<Decision>,
}

impl Adaptive {
    pub fn new(rate: f64, settings: Settings) -> Result<Self> {
        let Settings { total_steps: total, steps_per_epoch, statistic } = settings;
        let mut new = Self {
            level: positive("lr", rate)?,
            step: 0,
            total,
            phase: Phase::Hold,
            cuts: Cuts::new(statistic, total, steps_per_epoch)?,
            decisions: Vec::new(),
        };
        new.decide(Verdict::Began, None);
        Ok(new)
    }

    /// Steps past the budget keep the rate of the last one.
    fn rate(&self) -> f64 {
        match self.total {
            Some(total) if self.phase == Phase::Anneal => {
                let left = total.saturating_sub(self.step).max(1);
                self.level * left as f64 / total.div_ceil(2) as f64
            }
            _ => self.level,
        }
    }

    fn decide(&mut self, verdict: Verdict, interval: Option<Interval>) {
        let (step, rate, phase) = (self.step, self.rate(), self.phase);
        self.decisions.push(Decision { step, rate, phase, verdict, interval });
    }
}

impl Control for Adaptive {
    fn plan(&self) -> Plan {
        let holding = self.phase == Phase::Hold;
        let (statistic, due) = if holding { self.cuts.plan(self.step + 1) } else { (None, false) };
        Plan { rate: self.rate(), phase: self.phase, statistic, due }
    }

    fn observe(&mut self, measurement: f64) {
        self.cuts.observe(measurement, self.level);
    }

    fn advance(&mut self) {
        let due = self.plan().due;
        self.step += 1;
        if self.phase == Phase::Hold && self.total.is_some_and(|total| self.step >= total / 2) {
            self.phase = Phase::Anneal;
            self.decide(Verdict::Began, None);
        } else if due && let Some((verdict, interval)) = self.cuts.test(self.step) {
            if verdict != Verdict::Drifting {
                self.level /= 2.0;
            }
            self.decide(verdict, interval);
        }
    }

    fn steps(&self) -> u64 {
        self.step
    }

    fn decisions(&self) -> &[Decision] {
        &self.decisions
    }
}
