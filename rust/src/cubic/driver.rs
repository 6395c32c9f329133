//! `arc` and `svrc` as methods of the outer loop.

use super::arc::Stepper;
use super::penalty::SmoothPenalty;
use super::sum::Sum;
use super::svrc::Epochs;
use super::terms::{NO_BOUND, Terms};
use crate::error::{Error, Result};
use crate::run::{Details, Limits, Measure, Method, Outcome, Report, Run};

/// The default budgets. Each product with the Hessian is a pass.
const MATRIX_PASSES: f64 = 1e4;
const PRODUCT_PASSES: f64 = 1e6;

/// Runs `arc` or, under any other name, `svrc` on the terms plus the penalty.
pub fn minimize<T: Terms>(
    terms: &T,
    penalty: SmoothPenalty,
    x0: Vec<f64>,
    run: &mut Run,
) -> Result<Outcome> {
    let sigma = run.options.positive("sigma")?;
    let safeguards = run.options.flag("safeguards")?.unwrap_or(true);
    if !safeguards && sigma.is_none() {
        return Err(Error::invalid("options['sigma']", "be given without safeguards", "nothing"));
    }
    let name = if run.method == "arc" { "arc" } else { "svrc" };
    let epochs = (name == "svrc").then(|| Epochs::new(run, terms.count(), x0.len(), safeguards));
    let epochs = epochs.transpose()?;
    run.options.finish(&run.method)?;

    let workers = run.workers.clone();
    let sum = Sum { terms, penalty, seed: run.seed, workers: &workers };
    let arc = Stepper::new(sum, sum.iterate(x0)?, sigma, safeguards, epochs, run.tol)?;
    let budget = if arc.curvature.is_matrix() { MATRIX_PASSES } else { PRODUCT_PASSES };
    run.drive(&mut Driver { name, terms, arc, started: false }, budget)
}

struct Driver<'a, T: Terms> {
    name: &'static str,
    terms: &'a T,
    arc: Stepper<'a, T>,
    started: bool,
}

impl<T: Terms> Driver<'_, T> {
    fn passes(&self) -> f64 {
        let samples = self.terms.samples();
        let all = samples.gradients.get() + samples.hessians.get() + samples.products.get();
        all as f64 / self.terms.count() as f64 + samples.proofs.get()
    }

    fn figures(&self) -> Vec<(&'static str, f64)> {
        let (arc, samples) = (&self.arc, self.terms.samples());
        vec![
            ("gradient_norm", arc.here.slope),
            ("lowest_eigenvalue", arc.lowest.map_or(f64::NAN, |(lowest, _)| lowest)),
            ("sigma", arc.sigma),
            ("gradient_samples", samples.gradients.get() as f64),
            ("hessian_samples", samples.hessians.get() as f64),
            ("product_samples", samples.products.get() as f64),
        ]
    }
}

impl<T: Terms> Method for Driver<'_, T> {
    fn name(&self) -> String {
        self.name.to_owned()
    }

    fn step(&mut self, Limits { tol, max_passes }: Limits) -> Result<Report> {
        let started = std::mem::replace(&mut self.started, true);
        let mut halt = if started { self.arc.advance(tol)? } else { None };
        let slope = self.arc.here.slope;
        let met = self.arc.is_at_minimum(tol)?;
        let mut measure = Measure::Stationarity { value: slope, met };
        if self.terms.is_certifiable() {
            measure = NO_BOUND;
            // A gap would end the run, so none is sought until the method's own test is met.
            if met || halt.is_some() || self.passes() >= max_passes {
                let limits =
                    Limits { tol, max_passes: if halt.is_some() { 0.0 } else { max_passes } };
                let (bound, reason) =
                    self.terms.certify(&self.arc.here.point, self.passes(), limits)?;
                (measure, halt) = (bound, reason.or(halt));
            }
        }
        let report = Report::new(self.arc.rounded_fun(), measure, self.passes());
        Ok(Report { halt, stationarity: Some(slope), extras: self.figures(), ..report })
    }

    fn point(&self) -> &[f64] {
        &self.arc.here.point.x
    }

    fn details(&self) -> Details {
        self.figures().into_iter().map(|(name, value)| (name, vec![value])).collect()
    }
}
