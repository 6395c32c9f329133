//! What every controller says and is told.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::stats::Interval;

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
