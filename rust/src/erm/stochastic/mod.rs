//! SGD, RDA, SVRG, SAGA, SARAH and SPIDER: epochs of cheap steps between exact measurements.

mod averaged;
mod batched;
mod geometry;
mod recursive;
mod tabled;
#[cfg(test)]
mod tests;

use self::geometry::{Geometry, Visit};
use super::newton::Tightener;
use super::problem::Problem;
use super::schedule::{RECORD_AHEAD, check_period, look_ahead, shuffle};
use super::state::State;
use crate::error::{Error, Result};
use crate::linalg::simd::prefetch;
use crate::model::risk::Evaluation;
use crate::run::{Generator, Halt, Limits, Method, Report, Run, Workers};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Estimator {
    Sgd,
    Rda,
    Svrg,
    Saga,
    Sarah,
    Spider,
}

/// One run of steps through `visits`.
struct Epoch<'a> {
    problem: &'a Problem<'a>,
    geometry: &'a Geometry,
    visits: &'a [Visit],
    step: f64,
    workers: &'a Workers,
    /// Visits between two checks for an interrupt.
    period: usize,
}

impl Epoch<'_> {
    /// Calls `take` on the visits until it returns false, and returns how many it took.
    /// `slopes` is prefetched along with the rows.
    #[inline(always)]
    fn each(&self, slopes: *const f64, mut take: impl FnMut(Visit) -> bool) -> Result<usize> {
        let design = &self.problem.risk.design;
        let mut due = 0;
        for (step, &visit) in self.visits.iter().enumerate() {
            if step == due {
                self.workers.check()?;
                due += self.period;
            }
            if let Some(ahead) = self.visits.get(step + RECORD_AHEAD) {
                prefetch(slopes.wrapping_add(ahead.row * design.classes));
            }
            look_ahead(&design.rows, step, |step| self.visits.get(step).map(|visit| visit.row));
            if !take(visit) {
                return Ok(step + 1);
            }
        }
        Ok(self.visits.len())
    }
}

pub struct Stochastic<'a> {
    state: State<'a>,
    estimator: Estimator,
    geometry: Geometry,
    generator: Generator,
    step: f64,
    largest_step: f64,
    /// `None` for steps that touch only their row's columns.
    batch_size: Option<usize>,
    epoch_length: usize,
    safeguards: bool,
    /// SAGA's slopes and their gradient.
    table: Option<Evaluation>,
    sums: Option<averaged::Sums>,
    /// Epochs to run before the next measurement.
    interval: usize,
    last_gap: f64,
    tightener: Tightener,
}

impl<'a> Stochastic<'a> {
    pub fn new(mut state: State<'a>, estimator: Estimator, run: &mut Run) -> Result<Self> {
        let (problem, penalty) = (state.problem, &state.problem.penalty);
        let step_size = run.options.positive("step_size")?;
        let epoch_length = run.options.count("epoch_length")?;
        let safeguards = run.options.flag("safeguards")?.unwrap_or(true);
        let batch_size =
            if estimator == Estimator::Rda { None } else { run.options.count("batch_size")? };
        run.options.finish(&run.method)?;
        if estimator == Estimator::Rda && penalty.other.is_some() {
            return Err(Error::invalid(
                "regularizer",
                "be L1, L2 or ElasticNet for method 'rda'",
                "a constraint",
            ));
        }

        let mut generator = run.generator();
        let mut geometry = Geometry::new(problem, &state.workers)?;
        shuffle(&mut geometry.visits, &mut generator);
        state.passes += 1.0;
        // No step ever touches an empty column, and the penalty alone decides it.
        if penalty.other.is_none() {
            let columns =
                state.x.chunks_exact_mut(problem.risk.design.classes).zip(&geometry.reach);
            columns.filter(|(_, reach)| **reach == 0.0).for_each(|(w, _)| w.fill(0.0));
        }
        let (count, rows) = (geometry.visits.len(), &problem.risk.design.rows);
        let recursive = matches!(estimator, Estimator::Sarah | Estimator::Spider);
        let lazy = penalty.other.is_none()
            && estimator != Estimator::Spider
            && !(recursive && penalty.l1 > 0.0);
        let (mut smoothness, mut batch) = (geometry.smoothness, None);
        if batch_size.map_or(!lazy, |size| size > 1 || !lazy) {
            // Up to `free` rows, a batch's step grows with its size. A step costs the width.
            let mean = geometry.mean_smoothness(problem, &state.workers)?;
            let (free, sparsity) =
                (smoothness / mean, (rows.width() * rows.count() / (rows.stored() + 1)) as f64);
            let wanted = if estimator == Estimator::Spider { (2.0 * free).max(2.0) } else { 1.0 };
            let chosen = (0.25 * free * sparsity)
                .sqrt()
                .min(sparsity)
                .max(wanted.min((count as f64).sqrt()));
            let size = batch_size.unwrap_or(chosen.round() as usize).clamp(1, count);
            smoothness = mean + (smoothness - mean) / size as f64;
            batch = Some(size);
        }
        // With far more steps than the condition number, shorter ones lose nothing and add less noise.
        let damping = penalty.l2 * (count / batch.unwrap_or(1)) as f64;
        let held = damping.min(8.0 * smoothness);
        let step = step_size.unwrap_or(match estimator {
            Estimator::Sgd | Estimator::Rda => 1.0 / (2.0 * smoothness + damping),
            Estimator::Saga => 1.0 / (2.0 * smoothness + 0.25 * held),
            Estimator::Svrg => 1.0 / (1.2 * smoothness + 0.5 * held),
            Estimator::Sarah | Estimator::Spider => {
                1.0 / (1.8 * smoothness + 0.4 * held + 2.0 * penalty.l2)
            }
        });
        Ok(Self {
            epoch_length: epoch_length
                .map_or(count, |steps| steps.saturating_mul(batch.unwrap_or(1))),
            tightener: Tightener::new(run.generator()),
            state,
            estimator,
            geometry,
            generator,
            step,
            largest_step: step,
            batch_size: batch,
            safeguards,
            table: None,
            sums: None,
            interval: 1,
            last_gap: f64::INFINITY,
        })
    }

    /// Moves `state.x` by one epoch from the snapshot `state.at`, which it leaves stale.
    fn run_epoch(&mut self, limits: Limits) -> Result<()> {
        let Self { state, geometry, .. } = self;
        let problem = state.problem;
        if self.estimator == Estimator::Saga && self.table.is_none() {
            self.table = Some(if state.warm { state.at.clone() } else { problem.risk.blank()? });
        }
        let period = check_period(
            &problem.risk.design,
            self.batch_size.map_or(0, |size| state.x.len() / size),
        );
        let mut recursion = None;
        let mut left = self.epoch_length;
        while left > 0 {
            shuffle(&mut geometry.visits, &mut self.generator);
            let visits = &geometry.visits[..left.min(geometry.visits.len())];
            let epoch = Epoch {
                problem,
                geometry,
                visits,
                step: self.step,
                workers: &state.workers,
                period,
            };
            let (x, at) = (&mut state.x, &mut state.at);
            let memory = match (self.estimator, &mut self.table) {
                (Estimator::Sgd, _) => tabled::Memory::None,
                (_, Some(table)) => tabled::Memory::Table(table),
                _ => tabled::Memory::Snapshot(at),
            };
            let (taken, cost) = match (self.estimator, self.batch_size, memory) {
                (Estimator::Rda, ..) => {
                    (self.sums.get_or_insert_with(|| averaged::Sums::new(x)).run(&epoch, x)?, 1.0)
                }
                (Estimator::Sarah | Estimator::Spider, size, tabled::Memory::Snapshot(at)) => {
                    let recursion =
                        recursion.get_or_insert_with(|| recursive::Recursion::new(x, &at.gradient));
                    let capped = self.estimator == Estimator::Spider;
                    match size {
                        Some(size) => {
                            (batched::recursive(&epoch, size, capped, recursion, x)?, 1.5)
                        }
                        None => (recursion.run(&epoch, x)?, 2.0),
                    }
                }
                (_, Some(size), memory) => (batched::tabled(&epoch, size, memory, x)?, 1.0),
                (_, None, memory) => (tabled::run(&epoch, memory, x)?, 1.0),
            };
            state.passes += cost * taken as f64 / problem.risk.count() as f64;
            left = if taken < visits.len() || state.passes >= limits.max_passes {
                0
            } else {
                left - taken
            };
        }
        Ok(())
    }

    /// Runs to the next measurement. If the objective rose, goes back and halves the step.
    fn advance(&mut self, limits: Limits) -> Result<bool> {
        let (before, ceiling) = (self.state.x.clone(), self.state.fun + self.state.rounding());
        for _ in 0..self.interval {
            self.run_epoch(limits)?;
            if self.state.passes + 1.0 >= limits.max_passes {
                break;
            }
        }
        self.state.evaluate()?;
        let fun = self.state.fun;
        // Dual averaging has no step to take back: its point is a function of all past gradients.
        let noisy = self.estimator == Estimator::Rda || !self.safeguards;
        if fun <= ceiling || (noisy && fun.is_finite()) {
            self.step = (1.1 * self.step).min(self.largest_step);
            return Ok(true);
        }
        (self.state.x, self.state.warm, self.table, self.sums) = (before, true, None, None);
        self.state.evaluate()?;
        self.step *= if fun < 100.0 * ceiling { 0.5 } else { 0.1 };
        Ok(false)
    }

    /// SAGA needs no snapshot, so it measures again only when the rate so far predicts the end.
    fn plan(&mut self, gap: f64, target: f64) {
        let rate = (gap / self.last_gap).powf(1.0 / self.interval as f64);
        let remaining =
            if rate > 0.0 && rate < 1.0 { (target / gap).ln() / rate.ln() } else { 2.0 };
        self.interval = (remaining.ceil() as usize).clamp(1, (2 * self.interval).min(8));
        self.last_gap = gap;
    }
}

impl Method for Stochastic<'_> {
    fn name(&self) -> String {
        format!("{:?}", self.estimator).to_lowercase()
    }

    fn step(&mut self, limits: Limits) -> Result<Report> {
        let (before, mut halt) = (self.state.fun, None);
        if before.is_nan() {
            self.state.evaluate()?;
        } else if !self.advance(limits)?
            && (!self.safeguards || self.step < 1e-30 * self.largest_step)
        {
            halt = Some(Halt::Stalled(
                "The steps diverge, or no step size lowers the objective.".into(),
            ));
        }
        let gap = self.state.plain_gap()?;
        let (gap, verdict) = self.tightener.review(&mut self.state, gap, before, limits)?;
        if self.estimator == Estimator::Saga {
            self.plan(gap, self.state.target(limits));
        }
        let mut report = self.state.report(gap, halt.or(verdict));
        report.extras.push(("step_size", self.step));
        Ok(report)
    }

    fn point(&self) -> &[f64] {
        &self.state.x
    }
}
