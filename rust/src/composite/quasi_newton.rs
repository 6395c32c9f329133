//! Proximal L-BFGS on exact gradients, started from a sample when there are many terms.

use super::Task;
use super::chain::Estimate;
use super::gauge::Gauge;
use super::penalty::{Penalty, advance, change};
use super::secants::Secants;
use super::task::Noise;
use crate::descent::line_search::{LineSearch, Probe};
use crate::error::Result;
use crate::linalg::vector::{axpy, dot, scale};
use crate::model::objective::{Batch, trial};
use crate::run::{Generator, Limits, Method, Report};

/// The starting sample has one term in this many.
const THINNING: usize = 32;

pub struct QuasiNewton<'a> {
    task: Task<'a>,
    generator: Generator,
    secants: Secants,
    gauge: Gauge,
    current: Estimate,
    trial: Estimate,
    steps: usize,
}

impl<'a> QuasiNewton<'a> {
    pub fn new(mut task: Task<'a>, x: &[f64], generator: Generator) -> Result<Self> {
        task.penalty = Penalty::new(&task.penalty.whole, true);
        let current = task.start(x)?;
        Ok(Self {
            task,
            generator,
            secants: Secants::new(x.len()),
            gauge: Gauge::new(25),
            trial: current.clone(),
            current,
            steps: 0,
        })
    }

    /// One step on the means over `batches`. Returns `false` if none lowers the objective.
    fn descend(&mut self, batches: &[Batch], ceiling: f64) -> Result<bool> {
        let mut gradient = self.current.point().to_vec();
        self.task.gradient(&self.current, &[1.0], &mut gradient);
        let (convex, workers) = (&self.task.penalty.convex, &self.task.chain.workers);
        let mut step =
            self.secants.direction((convex, self.current.point(), &gradient), workers)?;
        let Self { task, current, trial: next, .. } = self;
        let (x, mut slopes) = (current.point(), gradient.clone());
        let chord = change(&task.penalty.convex, x, &step);
        let free = task.penalty.convex.is_none();
        let search = LineSearch {
            start: Probe { value: task.objective(current), slope: dot(&gradient, &step) + chord },
            ceiling,
            rounding: if free { 0.0 } else { task.rounding(current, &[1.0]) },
            extend: free,
        };
        let mut failure = None;
        let found = search.run(|length| {
            advance(&task.penalty.convex, x, length, &step, next.point_mut());
            if next.point() == x || !next.point().iter().all(|x| x.is_finite()) {
                return Ok(None);
            }
            failure = trial(task.chain.on(batches, next))?.err();
            task.gradient(next, &[1.0], &mut slopes);
            let end = Probe { value: task.objective(next), slope: dot(&slopes, &step) + chord };
            Ok(failure.is_none().then_some(end))
        })?;
        let Some(length) = found else {
            if self.secants.memory.is_empty() {
                return failure.map_or(Ok(false), Err);
            }
            self.secants.memory.clear();
            return self.descend(batches, ceiling);
        };
        scale(length, &mut step);
        axpy(-1.0, &gradient, &mut slopes);
        self.secants.learn(&step, &slopes, length);
        std::mem::swap(&mut self.current, &mut self.trial);
        Ok(true)
    }

    /// Solves a thin sample for a few passes' work. Its point and curvature are kept if they help.
    fn warm_up(&mut self, limits: Limits) -> Result<bool> {
        let size = self.task.chain.largest() / THINNING;
        if size < 500.max(10 * self.current.point().len()) {
            return Ok(false);
        }
        let (start, batches) =
            (self.current.clone(), self.task.chain.draw(size, &mut self.generator)?);
        let end = (self.task.passes() + 4.0).min(limits.max_passes);
        let solved = trial((|| {
            self.task.chain.on(&batches, &mut self.current)?;
            let target = 1e-5 * self.task.stationarity(&self.current, &[1.0]);
            while self.task.passes() < end
                && self.task.stationarity(&self.current, &[1.0]) > target
                && self.descend(&batches, f64::NEG_INFINITY)?
            {}
            self.task.chain.exact(&mut self.current)
        })())?;
        let excess = solved
            .map_or(f64::INFINITY, |()| self.task.objective(&self.current) - self.gauge.value);
        let better = excess < 0.0;
        if !better {
            self.current = start;
        }
        if excess > 0.1 * self.gauge.value.abs() {
            self.secants = Secants::new(self.current.point().len());
        }
        Ok(better)
    }
}

impl Method for QuasiNewton<'_> {
    fn name(&self) -> String {
        "lbfgs".to_owned()
    }

    fn step(&mut self, limits: Limits) -> Result<Report> {
        self.steps += 1;
        let moved = match self.steps {
            1 => self.task.chain.exact(&mut self.current).map(|()| true)?,
            steps => {
                (steps == 2 && self.warm_up(limits)?)
                    || self.descend(&self.task.chain.everything(), self.gauge.ceiling())?
            }
        };
        self.gauge.report(&mut self.task, (&self.current, &[1.0], Noise::default()), limits, !moved)
    }

    fn descends(&self) -> bool {
        true
    }

    fn point(&self) -> &[f64] {
        self.current.point()
    }
}
