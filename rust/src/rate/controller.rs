//! What every controller says and is told.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::armijo::Armijo;
use super::{Adaptive, Published};
use crate::error::Result;
use crate::stats::Interval;

/// The length at which the record is thinned, to at most `SPANS` for each verdict and `SPANS` more.
const MOST_DECISIONS: usize = 20_000;
const SPANS: usize = 2_200;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// The rate is being found.
    Warmup,
    /// The rate is constant between cuts.
    Hold,
    /// The rate falls along a line to zero.
    Anneal,
}

/// The number that a step is asked to measure.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Statistic {
    /// `|x|^2` after the step. Its differences are sums of `Drift`.
    Norm,
    /// `<x, d> - rate/2 |d|^2`.
    Drift,
    /// Yaida's relation for heavy ball.
    Yaida,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// A phase has begun.
    Began,
    Raised,
    Lowered,
    /// The interval excludes zero.
    Drifting,
    /// The interval contains zero.
    Stationary,
    /// The loss no longer falls.
    Flat,
    /// The rate has been held for as long as it may be, or the run has gone past its budget.
    Overdue,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Decision {
    /// The number of steps taken before it.
    pub step: u64,
    /// The rate and the phase that follow from it.
    pub rate: f64,
    pub phase: Phase,
    pub verdict: Verdict,
    pub interval: Option<Interval>,
}

/// What the next step should do.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub rate: f64,
    pub phase: Phase,
    pub statistic: Option<Statistic>,
    /// Whether all measurements must reach `observe` before `advance`. Until then they can wait
    /// on their device.
    pub due: bool,
}

/// A step is `plan`, the update, perhaps `observe`, and `advance`.
pub trait Control {
    fn plan(&self) -> Plan;
    /// Takes the oldest waiting measurement. One that is not finite is a gap in the series.
    fn observe(&mut self, measurement: f64);
    fn advance(&mut self);
    fn steps(&self) -> u64;
    fn decisions(&self) -> &[Decision];
    fn decisions_mut(&mut self) -> &mut Vec<Decision>;
    /// Refuses a stored state that no run can have reached.
    fn check(&self) -> Result<()>;
}

/// The stored form of either controller.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Controller {
    Adaptive(Box<Adaptive>),
    Published(Box<Published>),
}

impl Controller {
    /// The line search from the present rate: see [`Armijo::search`].
    pub fn search(&self, slope: f64, change: impl FnMut(f64) -> Result<f64>) -> Result<f64> {
        let published = if let Self::Published(inner) = self { inner.armijo() } else { None };
        // By default any decrease will do. That test is the same however the loss is scaled, and
        // whether or not the gradient was clipped or accumulated.
        let armijo = published.unwrap_or(Armijo { decrease: 0.0, tries: 2 });
        armijo.search(self.get().plan().rate, slope, change)
    }

    /// Bounds the record. The first decisions stay; of the rest, the first of each verdict in
    /// each of as many equal spans of the run. Returns how many there are now.
    pub fn thin(&mut self) -> usize {
        let span = self.get().steps() / SPANS as u64 + 1;
        let decisions = self.get_mut().decisions_mut();
        if decisions.len() > MOST_DECISIONS {
            let (mut seen, mut at) = (HashSet::new(), 0);
            decisions.retain(|decision| {
                at += 1;
                at <= SPANS || seen.insert((decision.step / span, decision.verdict))
            });
        }
        decisions.len()
    }

    pub fn get(&self) -> &dyn Control {
        match self {
            Self::Adaptive(inner) => inner.as_ref(),
            Self::Published(inner) => inner.as_ref(),
        }
    }

    pub fn get_mut(&mut self) -> &mut dyn Control {
        match self {
            Self::Adaptive(inner) => inner.as_mut(),
            Self::Published(inner) => inner.as_mut(),
        }
    }
}
