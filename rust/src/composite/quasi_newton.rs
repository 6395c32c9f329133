//! Proximal L-BFGS on exact gradients, started from a sample when there are many terms.

use super::Task;
use super::chain::Estimate;
use super::dense::{add_outer, zeros};
use super::gauge::Gauge;
use super::penalty::{Penalty, advance, change, prox_step};
use super::quadratic::{Quadratic, approximate};
use super::task::Noise;
use crate::descent::lbfgs::Lbfgs;
use crate::descent::line_search::{LineSearch, Probe};
use crate::error::Result;
use crate::linalg::vector::{axpy, dot, norm, scale};
use crate::model::objective::{Batch, trial};
use crate::run::{Generator, Limits, Method, Report};

/// The most unknowns for which the model is solved exactly against a regulariser.
const EXACT_LIMIT: usize = 150;

/// The starting sample has one term in this many.
const THINNING: usize = 32;

pub struct QuasiNewton<'a> {
    task: Task<'a>,
    generator: Generator,
    memory: Lbfgs,
    /// What the matrix starts from when the memory is empty.
    curvature: Option<f64>,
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
            memory: Lbfgs::new((50_000 / x.len()).clamp(10, 100).min(10 + 3 * x.len())),
            curvature: None,
            gauge: Gauge::new(25),
            trial: current.clone(),
            current,
            steps: 0,
        })
    }

    fn direction(&mut self, gradient: &[f64]) -> Result<Vec<f64>> {
        let (x, d, convex) = (self.current.point(), gradient.len(), &self.task.penalty.convex);
        let mut step = vec![0.0; d];
        let unit = || {
            prox_step(convex, x, gradient, |_| 1.0, &mut step);
            Some(norm(gradient).max(norm(&step))).filter(|slope| slope.is_normal())
        };
        let curvature = self.memory.curvature().or(self.curvature).or_else(unit).unwrap_or(1.0);
        self.curvature = Some(curvature);
        let workers = &self.task.chain.workers;
        if self.memory.is_empty() {
            prox_step(convex, x, gradient, |_| 1.0 / curvature, &mut step);
        } else if convex.is_none() {
            step.copy_from_slice(gradient);
            self.memory.solve(&mut step, |v| scale(1.0 / curvature, v));
            scale(-1.0, &mut step);
        } else if d <= EXACT_LIMIT {
            let mut hessian = zeros(d, d)?;
            hessian.iter_mut().step_by(d + 1).for_each(|entry| *entry = curvature);
            for (weight, v) in &self.memory.unroll(curvature).terms {
                add_outer(*weight, v, &mut hessian);
            }
            step.fill(0.0);
            Quadratic { hessian: &hessian, gradient, regularizer: convex, x }
                .minimize(&mut step, workers)?;
        } else {
            let matrix = self.memory.unroll(curvature);
            let multiply = |v: &[f64], product: &mut [f64]| matrix.multiply(v, product);
            approximate(multiply, curvature, (convex, x, gradient), &mut step, workers)?;
        }
        Ok(step)
    }

    /// One step on the means over `batches`. Returns `false` if none lowers the objective.
    fn descend(&mut self, batches: &[Batch], ceiling: f64) -> Result<bool> {
        let mut gradient = self.current.point().to_vec();
        self.task.gradient(&self.current, &[1.0], &mut gradient);
        let mut step = self.direction(&gradient)?;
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
            if self.memory.is_empty() {
                return failure.map_or(Ok(false), Err);
            }
            self.memory.clear();
            return self.descend(batches, ceiling);
        };
        scale(length, &mut step);
        axpy(-1.0, &gradient, &mut slopes);
        if !self.memory.push(&step, &slopes) {
            // No curvature was seen, so longer steps are in order.
            self.memory.clear();
            self.curvature =
                self.curvature.map(|curvature| (0.25 * curvature / length).max(1e-200));
        }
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
            self.curvature = None;
            self.memory.clear();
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

    fn point(&self) -> &[f64] {
        self.current.point()
    }
}
