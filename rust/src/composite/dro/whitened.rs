//! The prox-linear method on the groups, in unknowns `t` that make a Hessian the identity.
//!
//! With `x = origin + L'^-1 t`, neither the units of the columns nor their correlation slows it
//! down. A run that lasts starts afresh now and then, from the Hessian where it has got to.

use std::sync::{Arc, Mutex, PoisonError};

use rand::SeedableRng;

use super::certificate::Certifier;
use super::metric::Blend;
use super::{Groups, Point, Selection};
use crate::composite::dense::add_transposed;
use crate::composite::gauge::default_passes;
use crate::composite::solve::ProxLinearPlan;
use crate::composite::{Outer, Task};
use crate::error::Result;
use crate::linalg::cholesky::Cholesky;
use crate::linalg::vector::{axpy, dot};
use crate::model::objective::{Batch, Level, Population, check_finite};
use crate::model::regularizer::Regularizer;
use crate::run::{Details, Generator, Limits, Method, Outcome, Report, Run};

/// Above this many unknowns the change of variables would cost more than a batch.
const WHITENING_LIMIT: usize = 500;

/// The passes after which the Hessian is renewed.
const LEG: f64 = 20.0;

#[derive(Default)]
struct Change {
    origin: Vec<f64>,
    factor: Option<Cholesky>,
}

impl Change {
    fn point(&self, t: &[f64]) -> Vec<f64> {
        let mut x = t.to_vec();
        self.factor.iter().for_each(|factor| factor.solve_upper(&mut x));
        axpy(1.0, &self.origin, &mut x);
        x
    }
}

struct Whitened<'a> {
    groups: &'a Groups<'a>,
    change: Mutex<Arc<Change>>,
}

pub fn prox_linear(groups: &Groups, x: &[f64], run: &mut Run) -> Result<Outcome> {
    let level = Whitened { groups, change: Mutex::default() };
    let task = level.task(run.tol)?;
    let (plan, budget) = (ProxLinearPlan::take(run, &task)?, default_passes(&task));
    let mut legs = Legs {
        level: &level,
        plan,
        generator: run.generator(),
        leg: None,
        x: x.to_vec(),
        details: Details::new(),
        passes: [0.0; 2],
    };
    run.drive(&mut legs, budget)
}

impl Whitened<'_> {
    fn change(&self) -> Arc<Change> {
        Arc::clone(&self.change.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Whitens the Hessian of `blend` at `x`, and returns the passes that it took.
    fn centre(&self, x: &[f64], blend: &Blend, generator: &mut Generator) -> Result<f64> {
        let (groups, mut passes) = (self.groups, 0.0);
        let mut factor = None;
        if x.len() <= WHITENING_LIMIT {
            let curvature;
            (curvature, passes) = groups.curvature(x, blend, generator)?;
            let matrix = curvature.matrix(&groups.problem.risk.design, &groups.workers)?;
            // A little of the diagonal keeps dependent columns from blowing the change up.
            let entry =
                |i, j| matrix[(i, j)] * if i == j { 1.0 + 1e-9 } else { 1.0 } + groups.ridge(i, j);
            factor =
                Cholesky::with_sizes(&(0..x.len()).map(|j| entry(j, j)).collect::<Vec<_>>(), entry);
        }
        *self.change.lock().unwrap_or_else(PoisonError::into_inner) =
            Arc::new(Change { origin: x.to_vec(), factor });
        Ok(passes)
    }

    fn task(&self, tol: f64) -> Result<Task<'_>> {
        let mut task = Task::new(vec![self], Outer::MAX, &Regularizer::NONE, &self.groups.workers)?;
        let (mut certifier, change, d) =
            (Certifier::new(self.groups), self.change(), self.inputs());
        task.certificate = Some(Box::new(move |at, weights| {
            let (values, jacobian) = (at.output().to_vec(), at.jacobian().to_vec());
            let (mut point, mut slope) =
                (Point { x: change.point(at.point()), values, jacobian }, vec![0.0; d]);
            add_transposed(&point.jacobian, weights, &mut slope);
            if let Some(factor) = &change.factor {
                point.jacobian.chunks_exact_mut(d).for_each(|row| factor.multiply_lower(row));
            }
            let error =
                dot(&slope, &slope) + (point.worst() - dot(weights, &point.values)).max(0.0);
            certifier.bound(&point, weights, error, tol)
        }));
        Ok(task)
    }
}

/// The method's runs, one after another, seen in the user's unknowns.
struct Legs<'a> {
    level: &'a Whitened<'a>,
    plan: ProxLinearPlan,
    generator: Generator,
    leg: Option<Box<dyn Method + 'a>>,
    x: Vec<f64>,
    details: Details,
    /// Before this leg, and in it.
    passes: [f64; 2],
}

impl Method for Legs<'_> {
    fn name(&self) -> String {
        "prox_linear".to_owned()
    }

    fn step(&mut self, limits: Limits) -> Result<Report> {
        let (groups, d) = (self.level.groups, self.x.len());
        let mut leg = match self.leg.take() {
            Some(leg) if self.passes[1] < LEG || d > WHITENING_LIMIT => leg,
            _ => {
                let even = vec![1.0 / groups.count() as f64; groups.count()];
                let (weights, caution, rows) = match self.details.last() {
                    Some((_, weights)) => (weights, 0.03, groups.whole.rows.len()),
                    None => (&even, 1.0, 0),
                };
                let blend = Blend { weights, caution, rows: rows + 30_000 + 100 * d };
                let passes = self.level.centre(&self.x, &blend, &mut self.generator)?;
                self.passes = [self.passes[0] + self.passes[1] + passes, 0.0];
                let generator = Generator::from_rng(&mut self.generator);
                self.plan.start(self.level.task(limits.tol)?, &vec![0.0; d], generator)?
            }
        };
        let mut report =
            leg.step(Limits { max_passes: limits.max_passes - self.passes[0], ..limits })?;
        self.passes[1] = report.passes;
        report.passes += self.passes[0];
        self.x = self.level.change().point(leg.point());
        if let [(_, values), (_, weights)] = &leg.details()[..] {
            self.details = groups.details(&self.x, values, weights);
            report.halt = groups.separation(values).or(report.halt);
        }
        self.leg = Some(leg);
        Ok(report)
    }

    fn point(&self) -> &[f64] {
        &self.x
    }

    fn details(&self) -> Details {
        self.details.clone()
    }
}

impl Population for Whitened<'_> {
    fn terms(&self) -> Option<usize> {
        Some(self.groups.whole.rows.len())
    }

    /// An equal share from every group.
    fn draw(&self, size: usize, generator: &mut Generator) -> Result<Batch> {
        let sample = self.groups.sample(|_| size.div_ceil(self.groups.count()), generator);
        Ok(Batch::Held { size: sample.rows.len(), samples: Box::new(sample) })
    }
}

impl Level for Whitened<'_> {
    fn inputs(&self) -> usize {
        self.groups.problem.risk.design.dimension()
    }

    fn outputs(&self) -> usize {
        self.groups.count()
    }

    fn evaluate(
        &self,
        t: &[f64],
        batch: &Batch,
        value: &mut [f64],
        jacobian: &mut [f64],
    ) -> Result<()> {
        let change = self.change();
        let held = match batch {
            Batch::Held { samples, .. } => samples.downcast_ref::<Selection>(),
            _ => None,
        };
        self.groups.evaluate(
            held.unwrap_or(&self.groups.whole),
            &change.point(t),
            value,
            jacobian,
        )?;
        if let Some(factor) = &change.factor {
            jacobian.chunks_exact_mut(t.len()).for_each(|row| factor.solve_lower(row));
        }
        check_finite("each group's loss", value)
    }
}
