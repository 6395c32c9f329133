//! Methods that take one sampled gradient a step: SGD, truncated steps and dual averaging.
//!
//! Their rates decay as `1 / sqrt(k)`. Short pilot runs choose the constant.

use super::Task;
use super::chain::Estimate;
use super::gauge::Gauge;
use super::task::Noise;
use crate::descent::line_search::root;
use crate::error::{Error, Result};
use crate::linalg::vector::{axpy, dot, scale};
use crate::model::objective::{Objective, check_finite, trial};
use crate::model::regularizer::Regularizer;
use crate::run::{Details, Generator, Limits, Method, Report, Run};
use crate::step::{Block, DualAveraging, Kernel, truncated_share};

/// SGD holds its rate for about this many steps.
const PLATEAU: f64 = 256.0;

#[derive(Clone, Copy)]
pub enum Rule {
    Sgd,
    Truncated { lower_bound: f64 },
    Rda { rho: f64 },
}

/// The state of one run at a fixed constant.
struct Walk {
    rate: f64,
    count: f64,
    x: Vec<f64>,
    /// Of the iterates: even for dual averaging, and otherwise weighted towards the latest.
    average: Vec<f64>,
    centre: Vec<f64>,
    gradient_sum: Vec<f64>,
}

impl Walk {
    fn new(x: &[f64], rate: f64) -> Self {
        let (x, gradient_sum) = (x.to_vec(), vec![0.0; x.len()]);
        Self { rate, count: 0.0, average: x.clone(), centre: x.clone(), x, gradient_sum }
    }

    fn step(&mut self, rule: Rule, regularizer: &Regularizer, loss: f64, gradient: &[f64]) {
        self.count += 1.0;
        let mut share = 4.0 / (self.count + 3.0);
        match rule {
            Rule::Sgd => {
                let rate = self.rate / (1.0 + (self.count - 1.0) / PLATEAU).sqrt();
                axpy(-rate, gradient, &mut self.x);
                regularizer.prox(rate, &mut self.x);
            }
            Rule::Truncated { lower_bound } => {
                let rate = self.rate / self.count.sqrt();
                let length = self.truncate(regularizer, rate, loss - lower_bound, gradient);
                axpy(-length, gradient, &mut self.x);
                regularizer.prox(rate, &mut self.x);
            }
            Rule::Rda { rho } => {
                let length = self.rate * self.count.sqrt();
                let kernel = DualAveraging::new(length, [1.0, self.count], [0.0, 0.0, rho]);
                kernel.run([&mut self.x, &mut self.gradient_sum], [&self.centre, gradient]);
                regularizer.prox(length, &mut self.x);
                share = 1.0 / self.count;
            }
        }
        scale(1.0 - share, &mut self.average);
        axpy(share, &self.x, &mut self.average);
    }

    /// The length at which the linear model meets the bound, at most `rate`.
    fn truncate(&self, regularizer: &Regularizer, rate: f64, excess: f64, slope: &[f64]) -> f64 {
        let x = &self.x;
        if let Regularizer::ElasticNet { l1: 0.0, l2 } = *regularizer {
            let block =
                Block { rate, decay: l2, square: dot(slope, slope), product: dot(slope, x) };
            return rate * truncated_share(excess, &[block]);
        }
        let mut moved = x.clone();
        let mut overshoot = |fraction: f64| {
            moved.copy_from_slice(x);
            axpy(-fraction * rate, slope, &mut moved);
            regularizer.prox(rate, &mut moved);
            axpy(-1.0, x, &mut moved);
            -excess - dot(slope, &moved)
        };
        rate * match (overshoot(0.0), overshoot(1.0)) {
            (_, ..=0.0) => 1.0,
            (0.0.., _) => 0.0,
            (first, last) => root(first, last, 1e-9, overshoot),
        }
    }
}

pub struct Stochastic<'a> {
    name: String,
    task: Task<'a>,
    objective: &'a dyn Objective,
    rule: Rule,
    generator: Generator,
    rate: Option<f64>,
    batch: usize,
    epoch_length: Option<usize>,
    safeguards: bool,
    walk: Option<Walk>,
    gauge: Gauge,
    /// The objective at the start, plus its noise; `None` before it is measured.
    first: Option<f64>,
    current: Estimate,
    noise: Noise,
    failures: usize,
}

impl<'a> Stochastic<'a> {
    pub fn new(
        task: Task<'a>,
        objective: &'a dyn Objective,
        x: &[f64],
        rule: Rule,
        run: &mut Run,
    ) -> Result<Self> {
        let options = &mut run.options;
        let rate = match rule {
            Rule::Rda { .. } => options.positive("gamma")?.map(f64::recip),
            _ => options.positive("step_size")?,
        };
        Ok(Self {
            rate,
            batch: options.count("batch_size")?.unwrap_or((objective.pass() / 128).clamp(1, 64)),
            epoch_length: options.count("epoch_length")?,
            safeguards: options.flag("safeguards")?.unwrap_or(true),
            name: run.method.clone(),
            generator: run.generator(),
            walk: None,
            gauge: Gauge::new(usize::MAX),
            first: None,
            current: task.start(x)?,
            noise: Noise::default(),
            failures: 0,
            task,
            objective,
            rule,
        })
    }

    /// These methods seldom reach a tight tolerance, so the budget is what usually ends them.
    pub fn default_passes(&self) -> f64 {
        (1e6 / self.objective.pass() as f64).clamp(100.0, 1e3).round()
    }

    fn advance(&mut self, walk: &mut Walk, steps: usize) -> Result<()> {
        let mut gradient = walk.x.clone();
        for _ in 0..steps {
            self.task.chain.workers.check()?;
            let batch = self.objective.draw(self.batch, &mut self.generator)?;
            self.task.other_passes += self.objective.size(&batch) as f64 / self.task.chain.pass();
            let loss = self.objective.evaluate(&walk.x, &batch, &mut gradient)?;
            if let Rule::Truncated { lower_bound } = self.rule
                && loss < lower_bound - 1e-6 * (lower_bound.abs() + self.gauge.value.abs()) - 1e-12
            {
                let requirement = format!("be at most every batch's value, and one was {loss}");
                return Err(Error::invalid("lower_bound", requirement, lower_bound));
            }
            walk.step(self.rule, &self.task.penalty.whole, loss, &gradient);
            check_finite("every iterate", &walk.x)?;
        }
        Ok(())
    }

    /// Tries constants a factor of four apart, each for a few steps, and scores them on one sample.
    fn pilot(&mut self, limits: Limits) -> Result<f64> {
        let allowance = (limits.max_passes * self.task.chain.pass() / 60.0) as usize;
        let steps = (allowance / self.batch).clamp(4, 128);
        let judges = self.task.chain.draw(allowance.clamp(64, 2048), &mut self.generator)?;
        let (mut judged, start) = (self.current.clone(), self.current.point().to_vec());
        let mut score = |this: &mut Self, rate: f64| -> Result<f64> {
            let mut walk = Walk::new(&start, rate);
            let ran = trial(this.advance(&mut walk, if rate > 0.0 { steps } else { 0 }).and_then(
                |()| {
                    judged.point_mut().copy_from_slice(&walk.average);
                    this.task.chain.on(&judges, &mut judged)
                },
            ))?;
            Ok(ran.map_or(f64::INFINITY, |()| this.task.objective(&judged)))
        };
        let square = dot(self.current.jacobian(), self.current.jacobian());
        let guesses = [0.1 * self.gauge.value.abs() / square, square.sqrt().recip(), 1.0];
        let guess = guesses.into_iter().find(|rate| rate.is_normal()).unwrap_or(1.0);
        let (idle, mut best) = (score(self, 0.0)?, (guess, score(self, guess)?));
        for factor in [4.0, 0.25] {
            let (mut rate, mut misses) = (guess, 0);
            for _ in 0..20 {
                rate *= factor;
                let value = score(self, rate)?;
                (best, misses) =
                    if value < best.1 { ((rate, value), 0) } else { (best, misses + 1) };
                // Going down, a rate that is still too high says nothing about the lower ones.
                if misses >= 2 && (factor > 1.0 || value <= idle) {
                    break;
                }
            }
            if best.0 > guess && best.1 < idle {
                break;
            }
        }
        Ok(best.0)
    }

    /// Walks on, and measures the better of the last iterate and the average.
    fn epoch(&mut self, walk: &mut Walk, limits: Limits) -> Result<(Estimate, Noise)> {
        let per_pass = self.task.chain.pass() / self.batch as f64;
        let left = (limits.max_passes - self.task.passes()) * per_pass;
        let natural = (2.0 * per_pass).max(0.25 * walk.count).min(0.8 * left).ceil().max(1.0);
        let steps = self.epoch_length.unwrap_or(natural as usize);
        self.advance(walk, steps)?;

        let sparse =
            matches!(self.task.penalty.whole, Regularizer::ElasticNet { l1, .. } if l1 > 0.0);
        let points = match self.rule {
            Rule::Rda { .. } => vec![&walk.x],
            _ if !self.task.chain.is_stream() => vec![&walk.x, &walk.average],
            _ => vec![if sparse { &walk.x } else { &walk.average }],
        };
        let mut best = None::<(Estimate, Noise)>;
        for point in points {
            let (mut at, size) =
                (self.task.start(point)?, (walk.count as usize * self.batch / 16).max(2048));
            let noise = self.task.measure(size, &[1.0], &mut self.generator, &mut at)?;
            let value = self.task.objective(&at);
            if best.as_ref().is_none_or(|(best, _)| value < self.task.objective(best)) {
                best = Some((at, noise));
            }
        }
        Ok(best.unwrap_or_else(|| (self.current.clone(), self.noise)))
    }

    fn improve(&mut self, first: f64, limits: Limits) -> Result<()> {
        let mut walk = match (self.walk.take(), self.rate) {
            (Some(walk), _) => walk,
            (None, Some(rate)) => Walk::new(self.current.point(), rate),
            (None, None) => {
                let rate = self.pilot(limits)?;
                Walk::new(self.current.point(), rate)
            }
        };
        // Truncated steps and dual averaging recover by themselves from a rate that is too high.
        let guarded = self.safeguards && matches!(self.rule, Rule::Sgd);
        match trial(self.epoch(&mut walk, limits))? {
            Ok((at, noise)) if !guarded || self.task.objective(&at) <= first => {
                (self.current, self.noise, self.walk) = (at, noise, Some(walk));
                self.failures = 0;
            }
            Err(error) if !self.safeguards || self.failures >= 30 => return Err(error),
            _ => (self.rate, self.failures) = (Some(0.25 * walk.rate), self.failures + 1),
        }
        Ok(())
    }
}

impl Method for Stochastic<'_> {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn step(&mut self, limits: Limits) -> Result<Report> {
        if let Some(first) = self.first {
            self.improve(first, limits)?;
        } else {
            self.noise = self.task.measure(2048, &[1.0], &mut self.generator, &mut self.current)?;
            self.first = Some(self.task.objective(&self.current) + 4.0 * self.noise.value);
        }
        let measured = (&self.current, &[1.0][..], self.noise);
        let mut report = self.gauge.report(&mut self.task, measured, limits, self.failures > 30)?;
        report.extras.extend(self.walk.as_ref().map(|walk| ("step_size", walk.rate)));
        Ok(report)
    }

    fn point(&self) -> &[f64] {
        self.current.point()
    }

    fn details(&self) -> Details {
        let average = self.walk.as_ref().map_or(self.point(), |walk| &walk.average);
        vec![("average", average.to_vec())]
    }
}
