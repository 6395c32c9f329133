//! The variance-reduced loop: SVRG, SARAH, SPIDER, CIVR, nested SPIDER and stochastic prox-linear.
//!
//! An epoch starts from an exact snapshot, or a large sample of a stream, and takes proximal steps
//! on tracked estimates. The step length comes from the curvature that the batches show, and an
//! epoch that raises the objective is undone.

use super::batches::{Batches, Estimator, Settings};
use super::chain::Estimate;
use super::gauge::{Gauge, RUNAWAY};
use super::penalty::advance;
use super::subproblem::Subproblem;
use super::task::Noise;
use super::{Outer, Task};
use crate::error::{Error, Result};
use crate::linalg::vector::norm;
use crate::model::objective::trial;
use crate::run::{Details, Generator, Limits, Method, Report};

pub struct Nested<'a> {
    name: String,
    task: Task<'a>,
    estimator: Estimator,
    settings: Settings,
    generator: Generator,
    subproblem: Subproblem,
    gauge: Gauge,
    snapshot: Estimate,
    noise: Noise,
    current: Estimate,
    next: Estimate,
    /// The step length is `caution / curvature`; `None` until the first snapshot.
    curvature: Option<f64>,
    /// Whether `curvature` has been measured, and is no longer a cautious guess.
    measured: bool,
    caution: f64,
    batches: Batches,
    failures: usize,
}

impl<'a> Nested<'a> {
    pub fn new(
        name: &str,
        task: Task<'a>,
        x: &[f64],
        (estimator, settings): (Estimator, Settings),
        generator: Generator,
    ) -> Result<Self> {
        let snapshot = task.start(x)?;
        Ok(Self {
            name: name.to_owned(),
            estimator,
            generator,
            subproblem: Subproblem::new(&task),
            gauge: Gauge::new(40),
            noise: Noise::default(),
            current: snapshot.clone(),
            next: snapshot.clone(),
            snapshot,
            curvature: None,
            measured: false,
            caution: 1.0,
            batches: Batches::new(&task, estimator, settings),
            failures: 0,
            settings,
            task,
        })
    }

    /// At the point of the last report.
    pub fn stationarity(&self) -> f64 {
        self.gauge.stationarity
    }

    pub fn into_task(self) -> Task<'a> {
        self.task
    }

    fn damping(&self) -> f64 {
        self.curvature.unwrap_or(1.0) / self.caution
    }

    /// A curvature at which the first step is a small probe.
    fn cautious_curvature(&mut self) -> Result<f64> {
        let at = &self.snapshot;
        self.subproblem.solve(&self.task, at, at.output(), 1.0)?;
        let (slope, size) = (norm(&self.subproblem.step), norm(at.point()));
        let reaches = [if size > 0.0 { size } else { 1.0 }, self.task.objective(at).abs() / slope];
        let guesses =
            reaches.map(|reach| slope / (1e-3 * reach)).into_iter().filter(|c| c.is_normal());
        let guess = guesses.reduce(f64::max);
        Ok(guess.unwrap_or(1.0))
    }

    /// Learns from the change of gradient between `next` and the anchor. `|y|^2 / s'y` counts the
    /// noise of a batch as curvature, which is what keeps the estimators' error bounded.
    fn learn(&mut self, from_snapshot: bool, weight: f64) {
        let (Some(old), None) = (self.curvature, self.settings.step_size) else { return };
        let anchor = if from_snapshot { &self.snapshot } else { &self.current };
        let Subproblem { weights, scales, .. } = &self.subproblem;
        let (mut before, mut after) = (scales.clone(), scales.clone());
        self.task.gradient(anchor, weights, &mut before);
        self.task.gradient(&self.next, weights, &mut after);
        let (mut ss, mut sy, mut yy) = (0.0, 0.0, 0.0);
        for (j, scale) in scales.iter().enumerate() {
            let (s, y) = (self.next.point()[j] - anchor.point()[j], after[j] - before[j]);
            (ss, sy, yy) = (ss + scale * s * s, sy + s * y, yy + y * y / scale);
        }
        let seen = if yy > 0.0 { yy / sy.abs().max(0.05 * (ss * yy).sqrt()) } else { 0.0 };
        if ss > 0.0 && seen.is_finite() {
            let weight = if seen > old { 0.5 } else { weight };
            let mixed = if self.measured { old + weight * (seen - old) } else { seen };
            self.measured |= seen > 1e-3 * old;
            self.curvature = Some(mixed.max(1e-3 * old).max(1e-200));
        }
    }

    /// Steps from the snapshot to a new point in `next`. Returns the factor by which the estimates
    /// say that the step has shrunk, or `None` if no batch was used.
    fn epoch(&mut self, limits: Limits) -> Result<Option<f64>> {
        self.batches.begin();
        let svrg = self.estimator == Estimator::Svrg;
        self.current.clone_from(&self.snapshot);
        let (mut first, mut shrunk) = (0.0, None);
        for count in 1_usize.. {
            let (at, damping) = (&self.current, self.damping());
            self.subproblem.solve(&self.task, at, at.output(), damping)?;
            let slope = damping * self.subproblem.length();
            if count == 1 {
                first = slope;
            } else {
                shrunk = Some(slope / first);
            }
            let batch =
                self.batches.next(slope / first).filter(|_| self.task.passes() < limits.max_passes);
            // The last step is whole, so that it lands on the regulariser's exact zeros.
            let capped = self.estimator == Estimator::Spider && batch.is_some() && slope > first;
            let (convex, step) = (&self.task.penalty.convex, &self.subproblem.step);
            let length = if capped { first / slope } else { 1.0 };
            advance(convex, at.point(), length, step, self.next.point_mut());
            let exploded =
                (self.settings.safeguards && slope > 1e3 * first) || slope > RUNAWAY * damping;
            let Some(batch) = batch.filter(|_| !exploded && slope.is_finite()) else { break };
            let anchor = if svrg { &self.snapshot } else { &self.current };
            let chain = &mut self.task.chain;
            // An estimate can leave a level's domain although the point is sound.
            if trial(chain.track(batch, &mut self.generator, anchor, &mut self.next))?.is_err() {
                break;
            }
            self.learn(svrg, 0.1);
            std::mem::swap(&mut self.current, &mut self.next);
        }
        Ok(shrunk)
    }

    /// Measures `next` from `size` terms, unless it or the objective there is not finite.
    fn measure(&mut self, size: usize) -> Result<Result<Noise>> {
        if let Some(runaway) = self.next.point().iter().find(|x| !x.is_finite()) {
            return Ok(Err(Error::invalid("every iterate", "be finite", runaway)));
        }
        let measure = if size < self.task.chain.largest() { Task::sample } else { Task::measure };
        trial(measure(
            &mut self.task,
            size,
            &self.subproblem.weights,
            &mut self.generator,
            &mut self.next,
        ))
    }

    /// Measures the snapshot again, from `size` terms.
    fn remeasure(&mut self, size: usize) -> Result<()> {
        self.next.point_mut().copy_from_slice(self.snapshot.point());
        self.noise = self.measure(size)??;
        std::mem::swap(&mut self.snapshot, &mut self.next);
        Ok(())
    }

    /// Solves the subproblem at the snapshot, for its weights.
    fn weigh(&mut self) -> Result<()> {
        let at = &self.snapshot;
        self.subproblem.rescale(&self.task, at);
        self.subproblem.solve(&self.task, at, at.output(), self.damping()).map(drop)
    }

    /// Takes the first snapshot. Far from the solution, a sample of many terms serves as well.
    fn start(&mut self, limits: Limits) -> Result<()> {
        let mut sizes = self.batches.ladder();
        let thin = sizes[0] < self.batches.sample;
        // A sample may leave a level's domain where the whole does not.
        if thin && trial(self.remeasure(sizes[0]))?.is_err() {
            sizes.drain(..sizes.len() - 1);
        }
        if sizes.len() == 1 {
            self.remeasure(sizes[0])?;
        }
        self.subproblem.rescale(&self.task, &self.snapshot);
        self.curvature = Some(match self.settings.step_size {
            Some(step_size) => 1.0 / step_size,
            None => self.cautious_curvature()?,
        });
        for rung in sizes.windows(2) {
            self.weigh()?;
            self.gauge.observe(&self.task, &self.snapshot, &self.subproblem.weights);
            self.batches.scale_to(rung[0]);
            if self.gauge.stationarity > 2.0 * self.noise.stationarity {
                self.improve(rung[1], limits)?;
            } else {
                self.remeasure(rung[1])?;
            }
            self.batches.scale_to(rung[1]);
        }
        Ok(())
    }

    /// Runs an epoch and keeps its end if `size` terms say that it is no worse. Returns whether
    /// the run is stuck.
    fn improve(&mut self, size: usize, limits: Limits) -> Result<bool> {
        let trusted = self.curvature.filter(|_| self.measured);
        let promised = self.epoch(limits)?;
        let still = self.next.point() == self.snapshot.point();
        let mut achieved = 1.0;
        let accepted = match self.measure(size)? {
            Ok(noise) => {
                if promised.is_none() {
                    self.learn(true, 0.5);
                }
                let at = &self.next;
                if self.task.outer != Outer::Identity {
                    self.subproblem.solve(&self.task, at, at.output(), self.damping())?;
                }
                let value = self.task.objective(at);
                achieved =
                    self.task.stationarity(at, &self.subproblem.weights) / self.gauge.stationarity;
                let slack = self.gauge.rounding
                    + 3.0 * self.noise.value.hypot(noise.value.min(3.0 * self.noise.value));
                let fine = value <= self.gauge.value + slack
                    || (value <= self.gauge.ceiling() && achieved < 1.0)
                    || !self.settings.safeguards;
                fine.then_some(noise)
            }
            Err(error) if !self.settings.safeguards || self.failures >= 30 || still => {
                return Err(error);
            }
            Err(_) => None,
        };
        if let Some(noise) = accepted {
            std::mem::swap(&mut self.snapshot, &mut self.next);
            (self.noise, self.failures) = (noise, 0);
            if self.settings.step_size.is_none() {
                self.caution = (1.3 * self.caution).min(1.0);
            }
        } else {
            self.failures += 1;
            self.caution *= if self.failures > 2 { 0.1 } else { 0.5 };
            self.curvature = trusted.or(self.curvature);
            if self.task.chain.is_stream() || size > self.batches.sample {
                // A sampled snapshot may have been lucky, and would then never be beaten.
                self.remeasure(size)?;
            }
        }
        if achieved > 0.9 || achieved * self.gauge.stationarity < 4.0 * self.noise.stationarity {
            self.batches.enlarge(
                (limits.max_passes - self.task.passes()) * self.task.chain.largest() as f64,
            );
        }
        promised.into_iter().for_each(|promised| self.batches.adapt(achieved / promised));
        Ok(self.failures > 30)
    }
}

impl Method for Nested<'_> {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn step(&mut self, limits: Limits) -> Result<Report> {
        let stuck = match self.curvature {
            Some(_) => self.improve(self.batches.sample, limits)?,
            None => self.start(limits).map(|()| false)?,
        };
        self.weigh()?;
        let measured = (&self.snapshot, &self.subproblem.weights[..], self.noise);
        let mut report = self.gauge.report(&mut self.task, measured, limits, stuck)?;
        report.extras =
            vec![("step_size", 1.0 / self.damping()), ("batch_size", self.batches.first as f64)];
        Ok(report)
    }

    fn descends(&self) -> bool {
        self.settings.safeguards
    }

    fn point(&self) -> &[f64] {
        self.snapshot.point()
    }

    fn details(&self) -> Details {
        self.task.details(&self.snapshot, &self.subproblem.weights)
    }
}
