//! The deterministic prox-linear method, with its damping set by how well the model predicts.

use super::chain::Estimate;
use super::dense::{multiply, update_bfgs, zeros};
use super::gauge::Gauge;
use super::penalty::advance;
use super::subproblem::{Subproblem, column_squares};
use super::task::Noise;
use super::{Outer, Task};
use crate::error::{Error, Result};
use crate::linalg::vector::{axpy, dot, max_abs, scale};
use crate::model::objective::trial;
use crate::run::{Details, Limits, Measure, Method, Report};

/// The most unknowns for which a dense BFGS matrix repays its factorisations.
const CURVATURE_LIMIT: usize = 300;

/// The most steps that only refine the point, after `tol` is met.
const POLISH: usize = 30;

pub struct ProxLinear<'a> {
    task: Task<'a>,
    current: Estimate,
    trial: Estimate,
    subproblem: Subproblem,
    gauge: Gauge,
    damping: Option<f64>,
    safeguards: bool,
    /// The decrease that the subproblem's step promises; `None` before the first.
    promise: Option<f64>,
    polished: usize,
    /// The magnitude of the first objective.
    first: f64,
}

impl<'a> ProxLinear<'a> {
    /// With `learn`, the model also has a BFGS estimate of the Lagrangian's Hessian.
    pub fn new(
        task: Task<'a>,
        x: &[f64],
        step_size: Option<f64>,
        safeguards: bool,
        learn: bool,
    ) -> Result<Self> {
        let (current, mut subproblem) = (task.start(x)?, Subproblem::new(&task));
        // For a regression, the Gauss-Newton matrix is a safer guide than secants.
        let regression = task.outer == Outer::Norm && task.chain.outputs() >= x.len();
        if learn && !regression && x.len() <= CURVATURE_LIMIT {
            subproblem.curvature = Some(zeros(x.len(), x.len())?);
        }
        Ok(Self {
            task,
            trial: current.clone(),
            current,
            subproblem,
            gauge: Gauge::new(12),
            damping: step_size.map(f64::recip),
            safeguards,
            promise: None,
            polished: 0,
            first: 0.0,
        })
    }

    /// The damping at which the first step would change the outputs by about their own size.
    fn first_damping(&self) -> f64 {
        let (at, scales) = (&self.current, &self.subproblem.scales);
        let (p, size) = (at.output().len() as f64, dot(at.output(), at.output()).sqrt());
        let squares = at.jacobian().iter().zip(scales.iter().cycle());
        let trace: f64 = squares.map(|(entry, scale)| entry * entry / scale).sum();
        let weights = match self.task.outer {
            Outer::Sum { .. } => p.sqrt(),
            _ => 1.0,
        };
        let damping = weights * trace / (p.min(scales.len() as f64) * size);
        if damping.is_normal() { damping } else { 1.0 }
    }

    fn solve(&mut self, damping: f64) -> Result<f64> {
        self.damping = Some(damping);
        self.subproblem.solve(&self.task, &self.current, self.current.output(), damping)
    }

    /// The decrease that the subproblem's step achieves.
    fn attempt(&mut self) -> Result<Result<f64>> {
        let (convex, x) = (&self.task.penalty.convex, self.current.point());
        advance(convex, x, 1.0, &self.subproblem.step, self.trial.point_mut());
        if !self.trial.point().iter().all(|x| x.is_finite()) {
            return Ok(Ok(f64::NEG_INFINITY));
        }
        let evaluated = trial(self.task.chain.exact(&mut self.trial))?;
        Ok(evaluated.map(|()| self.gauge.value - self.task.objective(&self.trial)))
    }

    /// Solves again with the model's error at the trial point taken out. This follows a curved
    /// kink or valley, which a straight step leaves however good its direction.
    fn correct(&mut self, damping: f64) -> Result<()> {
        let mut c = vec![0.0; self.trial.output().len()];
        multiply(self.current.jacobian(), &self.subproblem.step, &mut c);
        scale(-1.0, &mut c);
        axpy(1.0, self.trial.output(), &mut c);
        self.subproblem.solve(&self.task, &self.current, &c, damping).map(drop)
    }

    /// Moves to a better point, or returns `false` if there is none.
    fn descend(&mut self, mut promise: f64, mut damping: f64, limits: Limits) -> Result<bool> {
        let (mut growth, mut failure) = (2.0, None::<Error>);
        // Far from stationary, a step lost in rounding is only too short.
        for _ in 0..if self.safeguards && self.gauge.stationarity > 1e-3 { 12 } else { 0 } {
            if promise > 1e3 * self.gauge.rounding {
                break;
            }
            damping = (1e-3 * damping).max(1e-200);
            promise = self.solve(damping)?;
        }
        while damping < 1e200 {
            let mut gain = self.attempt()?;
            if self.trial.point() == self.current.point() {
                break;
            }
            if !self.safeguards {
                return gain.map(|_| self.accept(damping, damping));
            }
            let noise = promise <= 10.0 * self.gauge.rounding;
            if !noise && gain.as_ref().is_ok_and(|&gain| gain.is_finite() && gain < 0.1 * promise) {
                let (step, weights) =
                    (self.subproblem.step.clone(), self.subproblem.weights.clone());
                self.correct(damping)?;
                let moves = step.iter().zip(&self.subproblem.step).zip(&self.subproblem.scales);
                let excess =
                    moves.map(|((old, new), scale)| scale * ((new - old).powi(2) - old * old));
                if excess.sum::<f64>() < 0.0 {
                    gain = self.attempt()?;
                } else {
                    (self.subproblem.step, self.subproblem.weights) = (step, weights);
                }
            }
            failure = None;
            match gain {
                Ok(_) if growth < 100.0 && self.evaporates() => {}
                Ok(gain) if !noise && gain > 1e-3 * promise => {
                    let factor = match gain / promise {
                        0.95.. => 0.1,
                        0.75.. => 0.3,
                        0.4.. => 1.0,
                        _ => 2.0,
                    };
                    return Ok(self.accept(damping, factor * damping));
                }
                Ok(gain) if self.is_closer(gain, promise) => {
                    return Ok(self.accept(damping, damping));
                }
                Ok(_) => {}
                Err(error) => failure = Some(error),
            }
            damping = growth * damping.max(0.25 * self.bend());
            growth = f64::min(2.0 * growth, 1e4);
            promise = self.solve(damping)?;
            if self.task.passes() >= limits.max_passes {
                return Ok(true);
            }
        }
        failure.map_or(Ok(false), Err)
    }

    /// Where the objective is too noisy to judge a step, the next step's size does.
    fn is_closer(&mut self, gain: f64, promise: f64) -> bool {
        let room = self.gauge.ceiling() - self.gauge.value;
        if !(promise <= room && -gain <= room) {
            return false;
        }
        let (step, weights) = (self.subproblem.step.clone(), self.subproblem.weights.clone());
        let damping = self.damping.unwrap_or(1.0);
        let solved = self.subproblem.solve(&self.task, &self.trial, self.trial.output(), damping);
        let stationarity = self.task.stationarity(&self.trial, &self.subproblem.weights);
        let next = self.subproblem.length();
        (self.subproblem.step, self.subproblem.weights) = (step, weights);
        solved.is_ok()
            && (stationarity < self.gauge.stationarity || next < self.subproblem.length())
    }

    /// Whether the step changes no unknown that matters by more than `share` of itself.
    fn is_short(&self, share: f64) -> bool {
        let Subproblem { step, scales, .. } = &self.subproblem;
        let sizes = self.current.point().iter().zip(scales).map(|(x, scale)| x * scale.sqrt());
        let sizes: Vec<f64> = sizes.collect();
        let least = 1e-3 * max_abs(&sizes);
        (0..step.len())
            .all(|j| step[j].abs() * scales[j].sqrt() <= share * sizes[j].abs().max(least))
    }

    /// Whether an unknown has all but lost its effect at the trial point. Such a step has run onto
    /// a plateau, which is stationary, and far from any minimum as a rule.
    fn evaporates(&self) -> bool {
        let columns = column_squares(&self.current).into_iter().zip(column_squares(&self.trial));
        self.task.outer == Outer::Norm && { columns }.any(|(old, new)| new < 1e-6 * old)
    }

    /// The curvature that the model has along the step, in the units of the damping.
    fn bend(&self) -> f64 {
        let Subproblem { step, curvature: Some(curvature), .. } = &self.subproblem else {
            return 0.0;
        };
        let mut image = step.clone();
        multiply(curvature, step, &mut image);
        dot(step, &image) / self.subproblem.length().powi(2)
    }

    /// Takes the step. A model that learns absorbs the damping that the step needed.
    fn accept(&mut self, used: f64, mut damping: f64) -> bool {
        let believed = (self.bend() + used) * self.subproblem.length().powi(2);
        if let Subproblem { step, weights, scales, curvature: Some(curvature), .. } =
            &mut self.subproblem
        {
            let (mut old, mut change) = (step.clone(), step.clone());
            self.task.gradient(&self.current, weights, &mut old);
            self.task.gradient(&self.trial, weights, &mut change);
            axpy(-1.0, &old, &mut change);
            let diagonal = curvature.iter_mut().step_by(step.len() + 1);
            diagonal.zip(scales).for_each(|(entry, scale)| *entry += used * *scale);
            let seen = 2.0 * dot(step, &change) / believed;
            // BFGS is slow to forget curvature that is too high.
            scale(if seen > 0.1 { seen.min(1.0) } else { 0.1 }, curvature);
            update_bfgs(curvature, step, &change);
            damping = 1e-9 * self.bend();
        }
        std::mem::swap(&mut self.current, &mut self.trial);
        self.damping = Some(damping.max(1e-200));
        true
    }
}

impl Method for ProxLinear<'_> {
    fn name(&self) -> String {
        if self.subproblem.curvature.is_some() { "prox_linear_bfgs" } else { "prox_linear" }.into()
    }

    fn step(&mut self, limits: Limits) -> Result<Report> {
        let moved = match (self.promise, self.damping) {
            (Some(promise), Some(damping)) => self.descend(promise, damping, limits)?,
            _ => self.task.chain.exact(&mut self.current).map(|()| true)?,
        };
        // A search that failed has raised the damping until the weights say little.
        let before = self.gauge.stationarity;
        self.subproblem.rescale(&self.task, &self.current);
        let promise = self.solve(self.damping.unwrap_or_else(|| self.first_damping()))?;
        let measured = (&self.current, &self.subproblem.weights[..], Noise::default());
        let mut report = self.gauge.report(&mut self.task, measured, limits, !moved)?;
        if let Measure::Stationarity { value, met } = &mut report.measure {
            if !moved && before < *value {
                (*value, *met) = (before, before <= limits.tol);
            }
            // A flat valley is stationary long before its floor is reached.
            let small = limits.tol.powi(2) * (report.fun.abs() + limits.tol * self.first.min(1.0));
            let spent = promise <= small.max(self.gauge.rounding);
            let shrinking =
                self.promise.is_none_or(|previous| promise <= previous.max(self.gauge.rounding));
            let done = spent && shrinking && self.is_short(0.03 * limits.tol);
            let last = report.halt.is_some() || report.passes >= limits.max_passes;
            self.polished += usize::from(*met && spent);
            *met &= done || last || self.polished > POLISH;
        }
        if self.promise.replace(promise).is_none() {
            self.first = report.fun.abs();
        }
        Ok(report)
    }

    fn descends(&self) -> bool {
        self.safeguards
    }

    fn point(&self) -> &[f64] {
        self.current.point()
    }

    fn details(&self) -> Details {
        self.task.details(&self.current, &self.subproblem.weights)
    }
}
