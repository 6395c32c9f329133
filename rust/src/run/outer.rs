//! The one outer loop: a method supplies measured points, and the loop decides when to stop.

use std::time::Instant;

use rand::SeedableRng;

use super::{Generator, Options, Workers};
use crate::error::{Result, make_room};

/// What is known about the distance from a point to a solution.
#[derive(Clone, Copy, Debug)]
pub enum Measure {
    /// `lower` is proven to be at most the optimum (it may be minus infinity). `rounding` bounds
    /// the rounding error of `fun - lower`; a gap within twice that meets any tolerance.
    Bound { lower: f64, rounding: f64 },
    /// An exact, full-pass measure of stationarity, and whether the method's test is met.
    Stationarity { value: f64, met: bool },
    /// The same from a sample. Its `fun` is noisy too, so a later point always replaces it.
    Estimate { value: f64, met: bool },
}

/// Why a method cannot go on.
#[derive(Clone, Debug)]
pub enum Halt {
    Stalled(String),
    Unbounded(String),
}

/// The measurements at [`Method::point`]. Counts are totals since the start.
#[derive(Clone, Debug)]
pub struct Report {
    pub fun: f64,
    pub measure: Measure,
    /// Shown beside a [`Measure::Bound`], by a method that has both.
    pub stationarity: Option<f64>,
    pub passes: f64,
    pub rounds: usize,
    pub halt: Option<Halt>,
    /// Further columns of the history.
    pub extras: Vec<(&'static str, f64)>,
}

impl Report {
    pub fn new(fun: f64, measure: Measure, passes: f64) -> Self {
        Self { fun, measure, stationarity: None, passes, rounds: 0, halt: None, extras: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub tol: f64,
    pub max_passes: f64,
}

/// Named results that belong to a point, such as group weights.
pub type Details = Vec<(&'static str, Vec<f64>)>;

pub trait Method {
    /// What has run so far.
    fn name(&self) -> String;

    /// Moves to the next point that is worth measuring, and measures it.
    fn step(&mut self, limits: Limits) -> Result<Report>;

    /// The point of the last report.
    fn point(&self) -> &[f64];

    /// Whether each point is better than the last, also where rounding hides that in `fun`.
    fn descends(&self) -> bool {
        false
    }

    fn details(&self) -> Details {
        Vec::new()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Certified,
    Stationary,
    Estimated,
    Budget,
    Stalled,
    Unbounded,
    Stopped,
}

/// One row of the history.
#[derive(Clone, Debug)]
pub struct Record {
    pub fun: f64,
    pub gap: Option<f64>,
    pub stationarity: Option<f64>,
    pub passes: f64,
    pub rounds: usize,
    pub seconds: f64,
    pub extras: Vec<(&'static str, f64)>,
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub point: Vec<f64>,
    pub details: Details,
    /// The measurements at `point`, with the whole run's counts.
    pub record: Record,
    pub status: Status,
    pub message: String,
    pub method: String,
    pub history: Vec<Record>,
}

/// Sees every record and its point; `true` asks to stop.
pub type Observer = Box<dyn FnMut(&Record, &[f64]) -> Result<bool> + Send>;

/// The arguments of `minimize`, apart from the problem.
pub struct Run {
    pub method: String,
    pub tol: f64,
    pub max_passes: Option<f64>,
    pub seed: u64,
    pub workers: Workers,
    pub options: Options,
    pub observer: Option<Observer>,
}

impl Run {
    /// A run with no options, no observer and the method's own budget.
    pub fn new(method: &str, tol: f64, workers: Workers) -> Self {
        let (method, options) = (method.to_owned(), Options::default());
        Self { method, tol, max_passes: None, seed: 0, workers, options, observer: None }
    }

    pub fn generator(&self) -> Generator {
        Generator::seed_from_u64(self.seed)
    }

    /// Steps `method` until it succeeds, halts or spends the budget. The method must have taken
    /// its options by now. Without success the outcome holds the best point seen.
    pub fn drive(&mut self, method: &mut dyn Method, default_passes: f64) -> Result<Outcome> {
        self.options.finish(&self.method)?;
        let limits =
            Limits { tol: self.tol, max_passes: self.max_passes.unwrap_or(default_passes) };
        let start = Instant::now();
        let mut history: Vec<Record> = Vec::new();
        let (mut point, mut details, mut best) = (Vec::new(), Vec::new(), 0);
        let mut bound = Bound { lower: f64::NEG_INFINITY, rounding: 0.0 };
        let mut noisy = false;
        loop {
            self.workers.check()?;
            let Report { fun, measure, stationarity, passes, rounds, halt, extras } =
                method.step(limits)?;
            let (gap, stationarity, met) = match measure {
                Measure::Bound { lower, rounding } => {
                    bound.raise(fun, lower, rounding);
                    (Some(bound.gap(fun)), stationarity, bound.meets(fun, limits.tol))
                }
                Measure::Stationarity { value, met } | Measure::Estimate { value, met } => {
                    (None, Some(value), met)
                }
            };
            let best_fun = history.get(best).map_or(f64::NAN, |record| record.fun);
            let sampled = matches!(measure, Measure::Estimate { .. });
            let newer =
                (noisy || sampled || (method.descends() && gap.is_none())) && fun.is_finite();
            if met || newer || fun <= best_fun || best_fun.is_nan() {
                (best, noisy) = (history.len(), sampled);
                method.point().clone_into(&mut point);
                details = method.details();
            }
            let seconds = start.elapsed().as_secs_f64();
            let latest = Record { fun, gap, stationarity, passes, rounds, seconds, extras };
            let stop = match &mut self.observer {
                Some(observer) => observer(&latest, method.point())?,
                None => false,
            };
            make_room(&mut history, 1)?;
            history.push(latest);

            let fun = history[best].fun;
            let (status, message) = match (measure, halt) {
                (Measure::Bound { .. }, _) if bound.meets(fun, limits.tol) => {
                    (Status::Certified, bound.describe(fun, limits.tol))
                }
                (Measure::Stationarity { value, met: true }, _) => {
                    (Status::Stationary, format!("The point is stationary to {value:.2e}."))
                }
                (Measure::Estimate { value, met: true }, _) => {
                    (Status::Estimated, format!("A sample puts the stationarity at {value:.2e}."))
                }
                _ if stop => (Status::Stopped, "The callback asked to stop.".to_owned()),
                (_, Some(Halt::Stalled(why))) => (Status::Stalled, why),
                (_, Some(Halt::Unbounded(why))) => (Status::Unbounded, why),
                _ if passes >= limits.max_passes => (
                    Status::Budget,
                    format!("max_passes = {} was spent before tol was met.", limits.max_passes),
                ),
                _ => continue,
            };
            let gap = gap.map(|_| bound.gap(fun));
            let record = Record { gap, passes, rounds, seconds, ..history[best].clone() };
            return Ok(Outcome {
                point,
                details,
                record,
                status,
                message,
                method: method.name(),
                history,
            });
        }
    }
}

/// The best lower bound so far, which serves every point.
struct Bound {
    lower: f64,
    rounding: f64,
}

impl Bound {
    /// A bound that touches its point is taken too: nothing can improve on it.
    fn raise(&mut self, fun: f64, lower: f64, rounding: f64) {
        let higher = lower - rounding > self.lower - self.rounding;
        if (lower - rounding).is_finite() && (higher || fun - lower <= rounding) {
            *self = Self { lower, rounding };
        }
    }

    fn gap(&self, fun: f64) -> f64 {
        if fun.is_finite() { (fun - self.lower).max(0.0) + self.rounding } else { f64::INFINITY }
    }

    fn meets(&self, fun: f64, tol: f64) -> bool {
        fun.is_finite() && self.gap(fun) <= (tol * fun.abs()).max(2.0 * self.rounding)
    }

    fn describe(&self, fun: f64, tol: f64) -> String {
        let gap = self.gap(fun);
        let floor =
            if gap <= tol * fun.abs() { "" } else { ", the rounding floor, which is above tol" };
        format!("The objective is proven to be within {gap:.2e} of the optimum{floor}.")
    }
}
