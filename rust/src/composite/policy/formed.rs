//! `auto`, once `A` is formed. Each way of solving takes over where the one before falls short:
//! the equations alone, a linear model's solver if `A` is large, Cholesky's factors, orthogonal ones.

use super::equations;
use super::system::System;
use crate::composite::dense::gram;
use crate::composite::gauge::{Progress, stalled};
use crate::composite::penalty::advance;
use crate::composite::quadratic::{ActiveSet, DENSE_LIMIT, Quadratic, Squares};
use crate::erm;
use crate::erm::penalty::Penalty;
use crate::erm::problem::Problem;
use crate::error::Result;
use crate::linalg::vector::{axpy, dot, max_abs};
use crate::model::loss::Loss;
use crate::model::objective::check_finite;
use crate::model::regularizer::Regularizer;
use crate::model::risk::Risk;
use crate::run::{Halt, Limits, Measure, Method, Record, Report, Run, Workers};

/// The most features for which `A` is factored as a last resort.
const LAST_RESORT: usize = 5000;

/// With more features, the passes over `A` that the linear model may take.
const FIT_PASSES: f64 = 50_000.0;

/// The solves with the Hessian, which are enough unless it is badly conditioned.
const NORMAL_SOLVES: usize = 2;

/// A bound on all the solves, each of which gains digits or settles some unknowns.
const SOLVES: usize = 200;

pub struct Formed<'a> {
    system: System,
    regularizer: &'a Regularizer,
    workers: Workers,
    name: &'static str,
    x: Vec<f64>,
    /// `Ax - b`, but for rounding. It follows the steps in digits that `x` cannot hold, because
    /// the certificate needs the residual of a large feature to be far below its rounding error.
    residual: Vec<f64>,
    gradient: Vec<f64>,
    hessian: Vec<f64>,
    started: bool,
    fitted: bool,
    solves: usize,
    progress: Progress,
}

impl<'a> Formed<'a> {
    pub fn new(system: System, regularizer: &'a Regularizer, x: &[f64], workers: &Workers) -> Self {
        Self {
            system,
            regularizer,
            workers: workers.clone(),
            name: "direct",
            x: x.to_vec(),
            residual: vec![f64::NAN; x.len()],
            gradient: x.to_vec(),
            hessian: Vec::new(),
            started: false,
            fitted: x.len() <= DENSE_LIMIT,
            solves: 0,
            progress: Progress::new(12),
        }
    }

    /// Returns whether the point comes from iterations that can do no better.
    fn start(&mut self) -> Result<bool> {
        let constrained = !matches!(self.regularizer, Regularizer::ElasticNet { .. });
        let mut iterated = false;
        if self.regularizer.is_none() || (constrained && !self.fitted) {
            (self.x, iterated) = equations::solve(&mut self.system, &self.workers)?;
            self.name = if iterated { "bicgstab" } else { self.name };
        }
        self.regularizer.prox(0.0, &mut self.x);
        self.started = true;
        Ok(iterated)
    }

    /// Fits the rows of `A` to `b` as a linear model, and returns a lower bound.
    fn fit(&mut self, Limits { tol, max_passes }: Limits) -> Result<f64> {
        let (rows, d) = (self.system.rows()?, self.x.len() as f64);
        let (weights, b) = (vec![1.0 / d; self.x.len()], &self.system.scales.b);
        // Its risk is the objective over 2d.
        let mut penalty = Penalty::new(0.0, 0.0, self.regularizer);
        (penalty.l1, penalty.l2) = (0.5 * penalty.l1 / d, 0.5 * penalty.l2 / d);
        let problem = Problem { risk: Risk::new(rows, Loss::Squared, b, &weights, false), penalty };
        let mut run = Run::new("auto", 0.5 * tol, self.workers.clone());
        // It gets about the time of two factorisations.
        let affordable = d.powi(3) / (50.0 * (rows.stored() as f64 + 10.0 * d));
        let own = if self.x.len() <= LAST_RESORT { affordable } else { FIT_PASSES };
        let share = (rows.stored() as f64 + d) / self.system.entries;
        run.max_passes = Some(own.min((max_passes - self.system.passes) / share));
        let start = (max_abs(&self.x) > 0.0).then_some(&self.x[..]);
        let outcome = erm::minimize(&problem, start, &mut run)?;
        let Record { fun, gap, passes, .. } = outcome.record;
        self.system.passes += share * passes;
        (self.x, self.fitted, self.name) = (outcome.point, true, "newton");
        Ok(2.0 * d * (fun - gap.unwrap_or(f64::INFINITY)))
    }

    fn solve(&mut self) -> Result<()> {
        let (regularizer, x, workers) = (self.regularizer, &self.x.clone(), &self.workers);
        let (mut step, damping) =
            (vec![0.0; x.len()], self.system.scales.damping(x, &self.residual));
        let matrix = self.system.make_dense()?;
        if self.solves == 0 {
            self.hessian = gram(2.0, matrix, x.len(), workers)?;
        }
        if self.solves < NORMAL_SOLVES {
            Quadratic { hessian: &self.hessian, gradient: &self.gradient, regularizer, x }
                .minimize(&mut step, workers)?;
        } else {
            self.hessian = Vec::new();
            // Any step of a small feature's unknown leaves its rounding in a large one's residual.
            // So every other step is held to the unknowns that are steep.
            let held = if self.solves % 2 == 1 { 1e-16 * max_abs(matrix).powi(2) } else { 0.0 };
            let damping: Vec<f64> = damping.iter().map(|damping| damping + held).collect();
            let bowl = &Squares { matrix, residual: &self.residual, damping: &damping };
            ActiveSet { bowl, regularizer, x }.minimize(&mut step, workers)?;
        }
        advance(regularizer, x, 1.0, &step, &mut self.x);
        let mut change = step.clone();
        self.system.rows()?.multiply(&step, &mut change, workers)?;
        axpy(1.0, &change, &mut self.residual);
        (self.solves, self.name) = (self.solves + 1, "direct");
        Ok(())
    }

    /// Brings the residual and the gradient up to date.
    fn evaluate(&mut self) -> Result<()> {
        let (rows, scales, mut fresh) = (self.system.rows()?, &self.system.scales, self.x.clone());
        rows.multiply(&self.x, &mut fresh, &self.workers)?;
        axpy(-1.0, &scales.b, &mut fresh);
        let allowed = 0.25 * scales.uncertainty(&self.x);
        self.gradient.fill(0.0);
        for (i, (kept, fresh)) in self.residual.iter_mut().zip(fresh).enumerate() {
            let close = (*kept - fresh).abs() <= allowed * scales.rows[i];
            *kept = if close { *kept } else { fresh };
            rows.axpy(i, 2.0 * *kept, &mut self.gradient);
        }
        Ok(())
    }
}

impl Method for Formed<'_> {
    fn name(&self) -> String {
        self.name.to_owned()
    }

    fn step(&mut self, limits: Limits) -> Result<Report> {
        let (mut iterated, mut fitted) = (false, 0.0);
        if !self.started {
            iterated = self.start()?;
        } else if !self.fitted {
            (fitted, iterated) = (self.fit(limits)?, self.x.len() > LAST_RESORT);
        } else {
            self.solve()?;
        }
        self.evaluate()?;
        let Self { regularizer, ref x, ref residual, ref gradient, .. } = *self;
        let (scales, value) = (&self.system.scales, dot(residual, residual));
        check_finite("the objective", &[value])?;
        let fun = value + regularizer.value(x);
        let (lower, rounding) = scales.bound(regularizer, x, residual, gradient);
        let lower = lower.max(fitted);
        let stuck =
            self.progress.is_stuck(fun, rounding, (fun - lower).abs()) || self.solves >= SOLVES;
        let rough = lower == 0.0
            && (iterated || stuck)
            && regularizer.value(x) == 0.0
            && fun <= scales.exact_fit();
        let rounding = if rough { rounding.max(scales.exact_fit()) } else { rounding };
        let halt = if self.system.passes >= limits.max_passes {
            None
        } else if self.fitted && x.len() > LAST_RESORT {
            let why =
                "The features are too many to factor, and too badly conditioned for iterations.";
            Some(Halt::Stalled(format!("{why} Use a stronger L2 penalty, or none.")))
        } else {
            stuck.then(stalled)
        };
        let report = Report::new(fun, Measure::Bound { lower, rounding }, self.system.passes);
        Ok(Report { halt, ..report })
    }

    fn point(&self) -> &[f64] {
        &self.x
    }
}
