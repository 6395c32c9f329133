//! The epochs of stochastic variance-reduced cubic regularisation.
//!
//! With the exact gradient `g0` and Hessian `H0` at a snapshot `x0`, and `D = x - x0`, each step is
//! the cubic step for
//!
//! ```text
//! v = g0 + H0 D + mean_B[grad f_i(x) - grad f_i(x0) - Hess f_i(x0) D]
//! U = H0 + mean_S[Hess f_i(x) - Hess f_i(x0)]
//! ```

use std::rc::Rc;

use super::curvature::Curvature;
use super::subproblem::length;
use super::sum::Sum;
use super::terms::{Hessian, Point, Terms};
use crate::error::Result;
use crate::linalg::vector;
use crate::model::objective::{Batch, draw_indices, trial};
use crate::run::{Generator, Run};

#[derive(Clone, Copy, PartialEq)]
enum Variant {
    /// As above, with batches of fixed sizes (Zhou, Xu and Gu).
    Corrected,
    /// Without the terms in `D`, and with batches that grow as the steps shrink.
    Adaptive,
}

pub struct Snapshot<'a, T: Terms> {
    pub sum: Sum<'a, T>,
    pub point: &'a Point<T::Cache>,
    pub curvature: &'a Curvature<'a>,
}

pub struct Epochs {
    variant: Variant,
    length: usize,
    batch_size: usize,
    hessian_batch_size: Option<usize>,
    default_hessian_batch_size: usize,
    safeguards: bool,
    /// While the run opens with sampled Hessians, the size of their samples.
    opening: Option<usize>,
    generator: Generator,
    /// After `k` epochs in a row have come to nothing, the next `2^(k-1) - 1` are left out.
    failures: u32,
    rest: usize,
}

impl Epochs {
    pub fn new(run: &mut Run, count: usize, dimension: usize, safeguards: bool) -> Result<Self> {
        let variants = [("corrected", Variant::Corrected), ("adaptive", Variant::Adaptive)];
        let variant = run.options.choice("variant", &variants)?.unwrap_or(Variant::Corrected);
        let [length, gradients, hessians] = match variant {
            Variant::Corrected => [1.0 / 5.0, 4.0 / 5.0, 2.0 / 5.0],
            Variant::Adaptive => [1.0 / 3.0, 4.0 / 5.0, 1.0 / 3.0],
        }
        .map(|power| (count as f64).powf(power));
        let hessians = hessians * (dimension as f64).ln().max(1.0);
        // With 30 terms an unknown, a sampled Hessian is right to about a fifth.
        let size = (count / 64).max(30 * dimension);
        let opens = run.options.flag("sampled_start")?.unwrap_or(safeguards) && size <= count / 4;
        Ok(Self {
            opening: opens.then_some(size),
            variant,
            length: run.options.count("epoch_length")?.unwrap_or(length.ceil() as usize),
            batch_size: run.options.count("batch_size")?.unwrap_or(gradients.ceil() as usize),
            hessian_batch_size: run.options.count("hessian_batch_size")?,
            default_hessian_batch_size: hessians.ceil() as usize,
            safeguards,
            generator: run.generator(),
            failures: 0,
            rest: 0,
        })
    }

    /// Far from a minimum an exact Hessian is soon out of date, so the run opens with ARC steps on
    /// exact gradients and sampled Hessians. Returns the next sample, until they no longer `serve`.
    pub fn opening_sample(&mut self, count: usize, serve: bool) -> Result<Option<Batch>> {
        self.opening = self.opening.filter(|_| serve);
        self.opening.map(|size| draw_indices(count, size, &mut self.generator)).transpose()
    }

    pub fn is_opening(&self) -> bool {
        self.opening.is_some()
    }

    /// Notes that the last epoch's end was accepted.
    pub fn accept(&mut self) {
        (self.failures, self.rest) = (0, 0);
    }

    /// The end of the epoch whose first, exact step is `first`; `None` if it adds nothing to that.
    pub fn run<T: Terms>(
        &mut self,
        snapshot: &Snapshot<T>,
        first: &[f64],
        sigma: f64,
        tol: f64,
    ) -> Result<Option<Vec<f64>>> {
        if self.rest > 0 || self.is_opening() {
            self.rest = self.rest.saturating_sub(1);
            return Ok(None);
        }
        (self.rest, self.failures) = ((1 << self.failures.min(4)) - 1, self.failures + 1);
        let count = snapshot.sum.terms.count();
        let (mut moved, mut end) = (first.to_vec(), None);
        let mut x = moved.clone();
        vector::axpy(1.0, &snapshot.point.x, &mut x);
        let (first, mut last) = (length(first), length(first));
        // Products with H0 would each take a pass, so an operator's U is a plain, larger sample.
        let plain = !snapshot.curvature.is_matrix();
        let default = if plain { self.batch_size } else { self.default_hessian_batch_size };
        let least = [self.batch_size, self.hessian_batch_size.unwrap_or(default)];
        let mut spent = 0_usize;
        for _ in 1..self.length {
            snapshot.sum.workers.check()?;
            let mut sizes = least;
            if self.variant == Variant::Adaptive {
                let growth = (length(&moved) / last).powi(2);
                let factors = [growth * (first / last).powi(2), growth];
                sizes = [0, 1].map(|k| ((factors[k] * least[k] as f64) as usize).max(least[k]));
                spent = spent.saturating_add(sizes[1]);
                // By now a new snapshot would have been cheaper.
                if self.safeguards && spent >= count / 2 {
                    break;
                }
            }
            let [batch, sample] = sizes.map(|size| draw_indices(count, size, &mut self.generator));
            let Ok(v) = trial(self.gradient(snapshot, &x, &moved, &Rc::new(batch?)))? else {
                break;
            };
            let Ok(mut u) = trial(self.hessian(snapshot, &x, &Rc::new(sample?)))? else { break };
            let s = u.step(&v, sigma, 0.1)?.s;
            let size = length(&s);
            // Steps that stop shrinking are made of noise, unless the batches grow to cure it.
            let longest = if self.variant == Variant::Adaptive { first } else { last };
            if !size.is_finite() || (self.safeguards && size > longest) {
                break;
            }
            vector::axpy(1.0, &s, &mut moved);
            vector::axpy(1.0, &s, &mut x);
            end = Some(x.clone());
            last = size;
            if length(&v) <= tol {
                break;
            }
        }
        Ok(end)
    }

    fn gradient<T: Terms>(
        &self,
        Snapshot { sum, point, curvature }: &Snapshot<T>,
        x: &[f64],
        moved: &[f64],
        batch: &Rc<Batch>,
    ) -> Result<Vec<f64>> {
        // Over all the terms the correction is zero.
        let corrected = self.variant == Variant::Corrected && !matches!(**batch, Batch::All);
        let mut v = sum.terms.gradient_change(point, x, batch, corrected)?;
        vector::axpy(1.0, &point.gradient, &mut v);
        if corrected {
            vector::axpy(1.0, &curvature.terms_times(moved)?, &mut v);
        }
        sum.penalty.evaluate(x, &mut v);
        Ok(v)
    }

    fn hessian<'a, T: Terms>(
        &self,
        Snapshot { sum, point, curvature }: &Snapshot<'a, T>,
        x: &[f64],
        batch: &Rc<Batch>,
    ) -> Result<Curvature<'a>> {
        let mut u = sum.terms.sampled_hessian(x, batch)?;
        if let (Hessian::Matrix(u), Hessian::Matrix(exact)) = (&mut u, &curvature.terms)
            && !matches!(**batch, Batch::All)
            && let Hessian::Matrix(before) = sum.terms.sampled_hessian(&point.x, batch)?
        {
            vector::axpy(-1.0, &before, u);
            vector::axpy(1.0, exact, u);
        }
        sum.with_penalty(u, x)
    }
}
