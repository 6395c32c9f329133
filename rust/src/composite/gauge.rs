//! Turns measurements into reports: has the run succeeded, or stopped making progress?

use super::Task;
use super::chain::Estimate;
use super::task::Noise;
use crate::error::Result;
use crate::linalg::vector::{max_abs, norm};
use crate::run::{Halt, Limits, Measure, Report};

/// A point or an objective beyond this has run away.
pub const RUNAWAY: f64 = 1e100;

/// Notices that neither the objective nor the stationarity falls any more.
pub struct Progress {
    patience: usize,
    idle: usize,
    pub least_value: f64,
    least_stationarity: f64,
}

impl Progress {
    pub fn new(patience: usize) -> Self {
        Self { patience, idle: 0, least_value: f64::INFINITY, least_stationarity: f64::INFINITY }
    }

    /// Whether the last `patience` points, this one included, were no better than earlier ones.
    pub fn is_stuck(&mut self, value: f64, rounding: f64, stationarity: f64) -> bool {
        self.idle += 1;
        if stationarity < 0.9 * self.least_stationarity {
            (self.idle, self.least_stationarity) = (0, stationarity);
        }
        if value < self.least_value - rounding {
            (self.idle, self.least_value) = (0, value);
        }
        self.idle >= self.patience
    }
}

pub fn stalled() -> Halt {
    Halt::Stalled(
        "No step improves the point: tol is below the rounding error, or the objective is not \
         smooth here, or a derivative is wrong."
            .to_owned(),
    )
}

pub fn unbounded() -> Halt {
    Halt::Unbounded("The objective falls without bound: add a constraint or a penalty.".to_owned())
}

pub struct Gauge {
    progress: Progress,
    /// The first objective, and the multiple of `tol` to reach.
    first: Option<(f64, f64)>,
    pub value: f64,
    pub stationarity: f64,
    pub rounding: f64,
}

impl Gauge {
    pub fn new(patience: usize) -> Self {
        let progress = Progress::new(patience);
        Self { progress, first: None, value: f64::NAN, stationarity: f64::NAN, rounding: 0.0 }
    }

    /// Objectives up to this may be the best so far, plus the noise of a function that cancels
    /// or works in single precision.
    pub fn ceiling(&self) -> f64 {
        let (least, first) =
            (self.progress.least_value.min(self.value), self.first.map_or(0.0, |first| first.0));
        least + self.rounding + 1e-6 * least.abs() + 1e-14 * first.abs().min(1e6)
    }

    /// The stationarity that counts as success.
    pub fn target(&self, limits: Limits) -> f64 {
        limits.tol * self.first.map_or(1.0, |first| first.1)
    }

    /// Measures a point without reporting it.
    pub fn observe(&mut self, task: &Task, at: &Estimate, weights: &[f64]) {
        let (fun, value) = (task.objective(at), task.stationarity(at, weights));
        (self.value, self.stationarity, self.rounding) = (fun, value, task.rounding(at, weights));
        // An objective in tiny units is stationary everywhere to an absolute tolerance.
        let scale = value.max(fun.abs() / norm(at.point()).max(1.0)).min(1.0);
        self.first.get_or_insert((fun, scale));
    }

    /// `stuck` says that the method can do no more.
    pub fn report(
        &mut self,
        task: &mut Task,
        (at, weights, noise): (&Estimate, &[f64], Noise),
        limits: Limits,
        stuck: bool,
    ) -> Result<Report> {
        self.observe(task, at, weights);
        let (fun, value) = (self.value, self.stationarity);
        let exact = noise.stationarity == 0.0 && noise.value == 0.0;
        let stuck = (self.progress.is_stuck(fun, self.rounding, value) && exact) || stuck;
        let runaway = fun < -RUNAWAY || max_abs(at.point()) > RUNAWAY;
        let target = if stuck { limits.tol } else { self.target(limits) };
        let met = value <= target && noise.stationarity <= target && !runaway;
        let measure = match &mut task.certificate {
            Some(certificate) => {
                let (bound, passes) = certificate(at, weights)?;
                task.other_passes += passes;
                bound
            }
            None if task.chain.is_stream() => Measure::Estimate { value, met },
            None => Measure::Stationarity { value, met },
        };
        let halt = if runaway { Some(unbounded()) } else { stuck.then(stalled) };
        Ok(Report { halt, ..Report::new(fun, measure, task.passes()) })
    }
}

/// The budget of a method that converges linearly: more passes where they are cheap.
pub fn default_passes(task: &Task) -> f64 {
    (2e7 / task.chain.pass()).clamp(1e3, 2e4).round()
}
