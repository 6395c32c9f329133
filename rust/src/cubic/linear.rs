//! The rows of a linear model as the terms of a finite sum.

use std::cell::RefCell;
use std::rc::Rc;

use super::driver::minimize;
use super::penalty::SmoothPenalty;
use super::terms::{Hessian, Point, Samples, Terms};
use crate::erm::newton::Tightener;
use crate::erm::problem::Problem;
use crate::erm::state::State;
use crate::error::{Result, filled, require};
use crate::model::curvature::Curvature;
use crate::model::gram::row_cost;
use crate::model::objective::{Batch, check_finite};
use crate::model::regularizer::Regularizer;
use crate::model::risk::{Evaluation, Risk};
use crate::model::sweep::{Entries, Sweep};
use crate::run::{Halt, Limits, Measure, Outcome, Run, Workers};

/// The most unknowns for which the Hessian is formed.
const LARGEST_MATRIX: usize = 3000;

/// Runs `arc` or `svrc` on a problem whose penalty is smooth.
pub fn minimize_linear(problem: &Problem, x0: Vec<f64>, run: &mut Run) -> Result<Outcome> {
    let Problem { risk, penalty } = problem;
    require(penalty.l1 == 0.0, "l1", "be zero for the cubic methods", penalty.l1)?;
    let other = penalty.other.as_ref().unwrap_or(&Regularizer::NONE);
    let smooth = SmoothPenalty::new(penalty.l2, other, risk.design.penalized())?;
    let terms = Linear {
        problem,
        tightener: RefCell::new(Tightener::new(run.generator())),
        risk,
        forms_matrix: forms_matrix(risk),
        samples: Samples::default(),
        workers: run.workers.clone(),
    };
    minimize(&terms, smooth, x0, run)
}

/// Whether forming and reducing the Hessian takes fewer nanoseconds than a hundred products.
fn forms_matrix(risk: &Risk) -> bool {
    let design = &risk.design;
    let (size, classes) = (design.dimension() as f64, design.classes as f64);
    let blocks = classes * (classes + 1.0) / 2.0;
    let matrix = blocks * risk.count() as f64 * row_cost(design) + 0.02 * size.powi(3);
    let per_entry = if design.rows.is_dense() { 0.3 } else { 1.0 };
    let product = per_entry * design.rows.stored() as f64 * classes.sqrt() + 10.0 * size;
    design.dimension() <= LARGEST_MATRIX && matrix < (100.0 * product).max(1e6)
}

struct Linear<'a> {
    problem: &'a Problem<'a>,
    tightener: RefCell<Tightener>,
    risk: &'a Risk<'a>,
    forms_matrix: bool,
    samples: Samples,
    workers: Workers,
}

impl Linear<'_> {
    /// The rows of a batch (`None` for all), their number, and the factor of their weights.
    fn rows<'b>(&self, batch: &'b Batch) -> (Option<&'b [usize]>, usize, f64) {
        match batch {
            Batch::Indices(rows) => {
                (Some(rows), rows.len(), self.count() as f64 / rows.len() as f64)
            }
            _ => (None, self.count(), 1.0),
        }
    }

    /// The Hessian that `curvature` describes, which stands for `size` terms.
    fn present(&self, curvature: Curvature, size: usize) -> Result<Hessian<'_>> {
        let design = &self.risk.design;
        if self.forms_matrix {
            self.samples.hessians.update(|used| used + size);
            let matrix = curvature.matrix(design, &self.workers)?;
            let columns: Vec<_> = (0..matrix.ncols()).map(|j| matrix.col_as_slice(j)).collect();
            return Ok(Hessian::Matrix(columns.concat()));
        }
        Ok(Hessian::Operator(Box::new(move |v, image| {
            self.samples.products.update(|used| used + size);
            curvature.product(design, v, image, &self.workers)
        })))
    }
}

impl Terms for Linear<'_> {
    type Cache = Evaluation;

    fn count(&self) -> usize {
        self.risk.count()
    }

    fn samples(&self) -> &Samples {
        &self.samples
    }

    fn evaluate(&self, x: Vec<f64>) -> Result<Point<Evaluation>> {
        self.samples.gradients.update(|used| used + self.count());
        let mut cache = self.risk.blank()?;
        self.risk.evaluate(&x, &mut cache, &self.workers)?;
        check_finite("the objective", &[cache.value])?;
        Ok(Point { x, value: cache.value, gradient: cache.gradient.clone(), cache })
    }

    fn hessian(&self, at: &Point<Evaluation>) -> Result<Hessian<'_>> {
        self.present(Curvature::exact(self.risk, &at.cache.slopes), self.count())
    }

    fn sampled_hessian(&self, x: &[f64], batch: &Rc<Batch>) -> Result<Hessian<'_>> {
        let (risk, (rows, size, factor)) = (self.risk, self.rows(batch));
        let mut slopes = filled(0.0, size.saturating_mul(risk.design.classes))?;
        let sweep =
            Sweep { batch: rows, input: Some(x), output: None, stores: [&mut slopes, &mut []] };
        risk.design.sweep(sweep, &self.workers, &|_, margins, [kept, _]| {
            kept.copy_from_slice(margins);
            0.0
        })?;
        let mut curvature = Curvature::default();
        for (at, slopes) in slopes.chunks_exact_mut(risk.design.classes).enumerate() {
            let i = rows.map_or(at, |rows| rows[at]);
            risk.loss.to_slopes(slopes, risk.targets[i]);
            curvature.push(risk, i, slopes, factor * risk.weights[i]);
        }
        self.present(curvature, size)
    }

    /// One sweep: the snapshot's margins and slopes give its gradients and products for free.
    fn gradient_change(
        &self,
        from: &Point<Evaluation>,
        x: &[f64],
        batch: &Rc<Batch>,
        corrected: bool,
    ) -> Result<Vec<f64>> {
        let (risk, (rows, size, factor)) = (self.risk, self.rows(batch));
        self.samples.gradients.update(|used| used + size);
        let (classes, before) = (risk.design.classes, &from.cache);
        let mut change = filled(0.0, x.len())?;
        let output = Some((&mut change[..], Entries::Plain));
        let sweep = Sweep { batch: rows, input: Some(x), output, ..Sweep::default() };
        risk.design.sweep(sweep, &self.workers, &|positions, values, _| {
            let ids = positions.map(|at| rows.map_or(at, |rows| rows[at]));
            let targets: Vec<f64> = ids.clone().map(|i| risk.targets[i]).collect();
            let weights: Vec<f64> = ids.clone().map(|i| factor * risk.weights[i]).collect();
            let mut slopes = vec![0.0; values.len()];
            let value = risk.loss.evaluate(values, &targets, &weights, &mut slopes);
            let each = values.chunks_exact_mut(classes).zip(slopes.chunks_exact(classes));
            for ((i, weight), (z, slopes)) in ids.zip(weights).zip(each) {
                let span = i * classes..(i + 1) * classes;
                let (old_z, old_slopes) = (&before.margins[span.clone()], &before.slopes[span]);
                if corrected {
                    z.iter_mut().zip(old_z).for_each(|(z, old)| *z -= old);
                    linearise(risk, i, old_slopes, z);
                } else {
                    z.fill(0.0);
                }
                for ((z, slope), old) in z.iter_mut().zip(slopes).zip(old_slopes) {
                    *z = weight * (slope - old - *z);
                }
            }
            value
        })?;
        check_finite("the gradient", &change)?;
        Ok(change)
    }

    fn is_certifiable(&self) -> bool {
        self.problem.penalty.is_ridge()
    }

    fn certify(
        &self,
        at: &Point<Evaluation>,
        passes: f64,
        limits: Limits,
    ) -> Result<(Measure, Option<Halt>)> {
        let mut state = State::new(self.problem, Some(&at.x), &self.workers)?;
        let fun = self.problem.objective(&at.x, &at.cache);
        (state.at, state.fun, state.passes) = (at.cache.clone(), fun, passes);
        let plain = state.plain_gap()?;
        let (gap, halt) = self.tightener.borrow_mut().review(&mut state, plain, fun, limits)?;
        self.samples.proofs.update(|spent| spent + state.passes - passes);
        // Only the method itself can tell that it has stalled.
        let unbounded = halt.filter(|halt| matches!(halt, Halt::Unbounded(_)));
        Ok((state.report(gap, None).measure, unbounded))
    }
}

/// Turns a change of row `i`'s margins into the change of its slopes, to first order.
#[inline(always)]
fn linearise(risk: &Risk, i: usize, slopes: &[f64], change: &mut [f64]) {
    if let ([slope], [change]) = (slopes, &mut *change) {
        *change *= risk.loss.curvature(*slope);
        return;
    }
    let class = risk.targets[i] as usize;
    let probability = |k: usize| slopes[k] + f64::from(k == class);
    let mean: f64 = change.iter().enumerate().map(|(k, dz)| probability(k) * dz).sum();
    change.iter_mut().enumerate().for_each(|(k, dz)| *dz = probability(k) * (*dz - mean));
}
