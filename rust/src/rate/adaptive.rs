//! The default controller: find the rate, halve it when the weights are stationary, and anneal it.

use serde::{Deserialize, Serialize};

use super::armijo::Found;
use super::control::{Control, Decision, Phase, Plan, Statistic, Verdict};
use super::cuts::Cuts;
use super::warmup::{Comparison, FIRST_RATE, Warmup};
use crate::error::{Result, non_negative, positive};
use crate::stats::Interval;

#[derive(Clone, Debug, Deserialize)]
pub struct Settings {
    pub total_steps: Option<u64>,
    pub steps_per_epoch: Option<u64>,
    /// Without one there are no cuts.
    pub statistic: Option<Statistic>,
    pub warmup: bool,
    pub max_rate: Option<f64>,
}

/// A line that reaches zero just after the last step.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Anneal {
    start: u64,
    end: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Adaptive {
    /// The rate before the anneal.
    level: f64,
    ceiling: f64,
    step: u64,
    /// Dropped when it is over.
    warmup: Option<Warmup>,
    cuts: Option<Cuts>,
    anneal: Option<Anneal>,
    decisions: Vec<Decision>,
}

impl Adaptive {
    pub fn new(rate: f64, settings: Settings) -> Result<Self> {
        let Settings { total_steps: total, steps_per_epoch: epoch, .. } = settings;
        // Even with no limit given, the rate stays within the range of single precision.
        let ceiling = positive("max_lr", settings.max_rate.unwrap_or(1e30))?;
        let start = |total: u64| if settings.warmup { total * 7 / 20 } else { total / 2 };
        let mut new = Self {
            level: if settings.warmup { FIRST_RATE.min(ceiling) } else { positive("lr", rate)? },
            ceiling,
            step: 0,
            warmup: settings.warmup.then(|| Warmup::new(total, epoch)),
            cuts: settings.statistic.map(|kind| Cuts::new(kind, total, epoch)).transpose()?,
            anneal: total.map(|end| Anneal { start: start(end), end }),
            decisions: Vec::new(),
        };
        new.decide(Verdict::Began, None);
        Ok(new)
    }

    /// Whether the step under way is the first, whose length is then passed to `calibrate`.
    pub fn is_calibrating(&self) -> bool {
        self.warmup.as_ref().is_some_and(|warmup| !warmup.calibrated)
    }

    /// Rescales the rate, and returns the factor. If it is below 1, the step is to be cut back by it.
    pub fn calibrate(&mut self, squared_norm: f64, squared_step: f64) -> f64 {
        let factor = self.warmup.as_mut().map_or(1.0, |w| w.calibrate(squared_norm, squared_step));
        self.move_to(self.level * factor);
        factor
    }

    /// Sets the rate of a step of the warm-up, before it is taken.
    pub fn judge(&mut self, comparison: Comparison, found: Option<Found>) {
        if let Some(warmup) = &mut self.warmup {
            let next = warmup.judge(self.level, comparison, found);
            self.move_to(next);
        }
    }

    fn move_to(&mut self, rate: f64) {
        let before = std::mem::replace(&mut self.level, rate.min(self.ceiling));
        if self.level != before {
            self.decide(if rate > before { Verdict::Raised } else { Verdict::Lowered }, None);
        }
    }

    fn annealing(&self) -> Option<Anneal> {
        self.anneal.filter(|anneal| self.step >= anneal.start)
    }

    fn decide(&mut self, verdict: Verdict, interval: Option<Interval>) {
        let Plan { rate, phase, .. } = self.plan();
        self.decisions.push(Decision { step: self.step, rate, phase, verdict, interval });
    }

    /// Ends the warm-up if its time is up or, as in SALSA, if one of the two tests says so.
    fn review_warmup(&mut self, due: bool) {
        let Some(warmup) = &self.warmup else { return };
        let tested = self.cuts.as_ref().filter(|_| due && warmup.may_end());
        let interval = tested.and_then(Cuts::interval);
        let verdict = match interval {
            Some(interval) if interval.contains(0.0) => Verdict::Stationary,
            _ if tested.is_some() && warmup.is_flat() => Verdict::Flat,
            _ if warmup.is_over(self.step) => Verdict::Began,
            _ => return interval.iter().for_each(|_| self.decide(Verdict::Drifting, interval)),
        };
        self.level = warmup.settled(self.level).min(self.ceiling);
        self.warmup = None;
        if let Some(anneal) = &mut self.anneal {
            anneal.start = anneal.start.max(self.step);
        }
        if let Some(cuts) = &mut self.cuts {
            cuts.restart(self.step);
        }
        self.decide(verdict, interval);
    }
}

impl Control for Adaptive {
    fn plan(&self) -> Plan {
        let phase = match (&self.warmup, self.annealing()) {
            (Some(_), _) => Phase::Warmup,
            (None, None) => Phase::Hold,
            (None, Some(Anneal { start, end })) => {
                // Steps past the budget keep the rate of the last one.
                let [left, span] =
                    [self.step, start].map(|at| end.saturating_sub(at).max(1) as f64);
                let rate = self.level * (left / span);
                return Plan { rate, phase: Phase::Anneal, statistic: None, due: false };
            }
        };
        let (statistic, due) = self.cuts.as_ref().map_or((None, false), |c| c.plan(self.step + 1));
        Plan { rate: self.level, phase, statistic, due }
    }

    fn observe(&mut self, measurement: f64) {
        if let Some(cuts) = &mut self.cuts {
            cuts.observe(measurement, self.level);
        }
    }

    fn advance(&mut self) {
        let Plan { phase, due, .. } = self.plan();
        self.step += 1;
        match phase {
            Phase::Warmup => self.review_warmup(due),
            Phase::Hold if self.annealing().is_some() => self.decide(Verdict::Began, None),
            Phase::Hold if due => {
                let outcome = self.cuts.as_mut().and_then(|cuts| cuts.test(self.step));
                let Some((verdict, interval)) = outcome else { return };
                if verdict != Verdict::Drifting {
                    self.level /= 2.0;
                }
                self.decide(verdict, interval);
            }
            Phase::Anneal if self.anneal.is_some_and(|anneal| self.step - 1 == anneal.end) => {
                self.decide(Verdict::Overdue, None);
            }
            _ => {}
        }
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
        non_negative("state's rate", self.level)?;
        positive("state's max_lr", self.ceiling)?;
        self.warmup.as_ref().map_or(Ok(()), Warmup::check)?;
        self.cuts.as_ref().map_or(Ok(()), Cuts::check)
    }
}
