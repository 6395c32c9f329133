//! A convex quadratic whose matrix has been formed: solve it, and refine until it is certified.

use super::gauge::{stalled, unbounded};
use super::penalty::advance;
use super::quadratic::Quadratic;
use crate::error::Result;
use crate::linalg::vector::norm;
use crate::model::objective::check_finite;
use crate::model::regularizer::Regularizer;
use crate::run::{Limits, Measure, Method, Report, Workers};

/// Each solve gains many digits, so a few reach the rounding floor.
const SOLVES: usize = 8;

/// A quadratic, evaluated more accurately than its Hessian allows.
pub trait Form {
    /// Whether it can be unbounded below.
    const MAY_FALL: bool;

    fn hessian(&mut self, workers: &Workers) -> Result<&[f64]>;

    /// Writes the gradient, and returns the value and a bound on the optimum with `regularizer`.
    fn measure(&self, regularizer: &Regularizer, x: &[f64], gradient: &mut [f64])
    -> (f64, Measure);
}

pub struct Direct<'a, F> {
    form: F,
    regularizer: &'a Regularizer,
    workers: Workers,
    x: Vec<f64>,
    gradient: Vec<f64>,
    passes: f64,
    reports: usize,
}

impl<'a, F: Form> Direct<'a, F> {
    /// `passes` is what forming the matrix took.
    pub fn new(
        form: F,
        regularizer: &'a Regularizer,
        x: &[f64],
        passes: f64,
        workers: &Workers,
    ) -> Self {
        let (mut x, gradient) = (x.to_vec(), x.to_vec());
        regularizer.prox(0.0, &mut x);
        Self { form, regularizer, workers: workers.clone(), x, gradient, passes, reports: 0 }
    }
}

impl<F: Form> Method for Direct<'_, F> {
    fn name(&self) -> String {
        "direct".to_owned()
    }

    fn step(&mut self, _: Limits) -> Result<Report> {
        let (regularizer, mut runaway) = (self.regularizer, false);
        if self.reports > 0 {
            let (x, mut step) = (self.x.clone(), vec![0.0; self.x.len()]);
            let hessian = self.form.hessian(&self.workers)?;
            let bounded = Quadratic { hessian, gradient: &self.gradient, regularizer, x: &x }
                .minimize(&mut step, &self.workers)?;
            runaway = !bounded && F::MAY_FALL && norm(&step) > 1e6 * norm(&x);
            advance(regularizer, &x, 1.0, &step, &mut self.x);
        }
        self.reports += 1;
        let (value, measure) = self.form.measure(regularizer, &self.x, &mut self.gradient);
        check_finite("the objective", &[value])?;
        let mut report = Report::new(value + regularizer.value(&self.x), measure, self.passes);
        report.halt = (self.reports > SOLVES).then(stalled);
        if runaway {
            // So far out, every slope is lost in rounding, and would pass for level.
            report.measure = Measure::Bound { lower: f64::NEG_INFINITY, rounding: 0.0 };
            report.halt = Some(unbounded());
        }
        Ok(report)
    }

    fn point(&self) -> &[f64] {
        &self.x
    }
}
