//! Adaptive cubic regularisation (Cartis, Gould and Toint), which also runs SVRC's epochs.
//!
//! An SVRC epoch begins with ARC's step from the snapshot. Its end is accepted only if it gains a
//! share of what that step promised; otherwise the step itself is tried. So both methods have
//! ARC's guarantee.

use super::curvature::Curvature;
use super::subproblem::{Step, length};
use super::sum::{Iterate, Sum};
use super::svrc::{Epochs, Snapshot};
use super::terms::Terms;
use crate::error::Result;
use crate::linalg::vector;
use crate::model::objective::trial;
use crate::run::Halt;

/// The shares of the promised decrease that accept a step, and that also lower sigma.
const SUCCESSFUL: f64 = 0.1;
const VERY_SUCCESSFUL: f64 = 0.9;

/// Differences of the objective up to this fraction may be noise, as in single precision.
const NOISE: f64 = 1e-6;
const ROUNDING: f64 = 16.0 * f64::EPSILON;

const LEAST_SIGMA: f64 = 1e-200;

/// Failures in a row that end the run: of trial steps, and of steps to better any earlier point.
const MAX_REJECTIONS: usize = 100;
const MAX_IDLE: usize = 12;

pub struct Stepper<'a, T: Terms> {
    sum: Sum<'a, T>,
    epochs: Option<Epochs>,
    safeguards: bool,
    pub here: Iterate<T::Cache>,
    pub curvature: Curvature<'a>,
    /// The lowest eigenvalue here and whether it passes, once that has been looked at.
    pub lowest: Option<(f64, bool)>,
    pub sigma: f64,
    /// The size of the start, and the longest step so far if that is more.
    radius: f64,
    reach: f64,
    first_fun: f64,
    least_fun: f64,
    /// The largest and the least norm of the gradient so far.
    steepest: f64,
    flattest: f64,
    idle: usize,
}

fn is_opening(epochs: &Option<Epochs>) -> bool {
    epochs.as_ref().is_some_and(Epochs::is_opening)
}

impl<'a, T: Terms> Stepper<'a, T> {
    /// Without `safeguards`, every step is taken and `sigma` stays as it is.
    pub fn new(
        sum: Sum<'a, T>,
        here: Iterate<T::Cache>,
        sigma: Option<f64>,
        safeguards: bool,
        mut epochs: Option<Epochs>,
        tol: f64,
    ) -> Result<Self> {
        let radius = length(&here.point.x).max(1.0);
        let mut curvature = Self::curvature(sum, &here, &mut epochs, here.slope > tol)?;
        let lowest = (here.slope <= tol || curvature.is_matrix() && !is_opening(&epochs))
            .then(|| curvature.lowest_eigenvalue(tol.sqrt()))
            .transpose()?;
        // This sigma allows a step of a few times the size of the start.
        let downward = lowest.map_or(0.0, |(lowest, _)| -lowest);
        let fitting = ((0.1 * here.slope / radius).max(downward) / radius).max(LEAST_SIGMA);
        let sigma = match sigma {
            // Far above it the step would be lost in rounding, and far below it could overflow.
            Some(sigma) if safeguards => sigma.clamp(1e-12 * fitting, 1e12 * fitting),
            sigma => sigma.unwrap_or(fitting),
        };
        Ok(Self {
            sum,
            epochs,
            safeguards,
            curvature,
            lowest,
            sigma,
            radius,
            reach: radius,
            first_fun: here.fun,
            least_fun: here.fun,
            steepest: here.slope,
            flattest: here.slope,
            idle: 0,
            here,
        })
    }

    /// The objective, but the least so far where this is the flattest point and the two differ by
    /// rounding. The outer loop keeps the point of least value.
    pub fn rounded_fun(&self) -> f64 {
        let Iterate { fun, slope, .. } = self.here;
        let tied = slope <= self.flattest && fun <= self.least_fun + ROUNDING * fun.abs();
        if tied { self.least_fun } else { fun }
    }

    /// The Hessian at `at`, which is exact unless SVRC is opening and samples still `serve`.
    fn curvature(
        sum: Sum<'a, T>,
        at: &Iterate<T::Cache>,
        epochs: &mut Option<Epochs>,
        serve: bool,
    ) -> Result<Curvature<'a>> {
        let count = sum.terms.count();
        sum.curvature(at, epochs.as_mut().map_or(Ok(None), |e| e.opening_sample(count, serve))?)
    }

    /// Whether the gradient is within `tol`, and the lowest eigenvalue at least `-sqrt(tol)`.
    pub fn is_at_minimum(&mut self, tol: f64) -> Result<bool> {
        let flat = self.here.slope <= tol;
        // From products the eigenvalue is dear, and it matters only once the gradient is small.
        let free = self.curvature.is_matrix() && !is_opening(&self.epochs);
        if flat || free {
            self.look_at_curvature(tol)?;
        }
        Ok(flat && self.lowest.is_some_and(|(_, passes)| passes))
    }

    fn look_at_curvature(&mut self, tol: f64) -> Result<(f64, bool)> {
        let lowest =
            self.lowest.map_or_else(|| self.curvature.lowest_eigenvalue(tol.sqrt()), Ok)?;
        Ok(*self.lowest.insert(lowest))
    }

    /// The sigma at which the model is least, along `step`, at `fraction` of it.
    fn sigma_to_shorten(&self, step: &Step, fraction: f64) -> f64 {
        let size = self.curvature.length(&step.s);
        let descent = -vector::dot(&self.here.gradient, &step.s) / size / size / size;
        (2.0 * (1.0 - fraction) * descent.max(0.0) / fraction + self.sigma) / fraction
    }

    /// The iterate at `x` and the decrease on the way there; `None` where the terms are not finite.
    /// `promised` is the model's decrease.
    fn try_point(&self, x: Vec<f64>, promised: f64) -> Result<Option<(Iterate<T::Cache>, f64)>> {
        let Ok(next) = trial(self.sum.iterate(x))? else { return Ok(None) };
        let here = &self.here;
        let mut decrease = here.fun - next.fun;
        // Where values may be too close to tell apart, the gradients at both ends still can.
        let mut noise = NOISE * here.fun.abs() + ROUNDING;
        if next.slope <= 0.5 * self.flattest {
            // The objective may be the difference of numbers as large as its first value.
            noise += ROUNDING * self.first_fun.abs();
        }
        let clear =
            decrease >= SUCCESSFUL * promised && promised > 100.0 * ROUNDING * here.fun.abs();
        if !clear && promised <= noise && next.fun <= self.least_fun + noise {
            let moves = next.point.x.iter().zip(&here.point.x).map(|(to, from)| from - to);
            let slopes = next.gradient.iter().zip(&here.gradient).map(|(a, b)| 0.5 * (a + b));
            decrease = moves.zip(slopes).map(|(moved, slope)| moved * slope).sum();
        }
        Ok(decrease.is_finite().then_some((next, decrease)))
    }

    /// Finds the next iterate, and adapts sigma. `None` if no step is any good.
    fn search(&mut self, tol: f64) -> Result<Option<Iterate<T::Cache>>> {
        // Lanczos' residual shrinks with the gradient, but not far past what `tol` needs.
        let slope = self.here.slope;
        let forcing = (slope / self.steepest).sqrt().max(0.3 * tol / slope).min(0.1);
        let (mut sample, mut rejected) = (true, None::<Step>);
        for _ in 0..MAX_REJECTIONS {
            self.sum.workers.check()?;
            // Another Lanczos run would cost many passes, so its step is shortened instead.
            let step = match rejected.take().filter(|_| !self.curvature.is_matrix()) {
                Some(step) => {
                    let size = self.curvature.length(&step.s);
                    step.rescaled(size, &self.here.gradient, self.sigma)
                }
                None => self.curvature.step(&self.here.gradient, self.sigma, forcing)?,
            };
            let (size, promised) = (self.curvature.length(&step.s), -step.value);
            if self.safeguards && size > 10.0 * self.reach {
                self.sigma = self.sigma_to_shorten(&step, 5.0 * self.reach / size);
                continue;
            }
            let mut x = step.s.clone();
            vector::axpy(1.0, &self.here.point.x, &mut x);
            if x == self.here.point.x || !promised.is_finite() {
                break;
            }
            if let Some(epochs) = self.epochs.as_mut().filter(|_| std::mem::take(&mut sample)) {
                let (point, curvature) = (&self.here.point, &self.curvature);
                let snapshot = Snapshot { sum: self.sum, point, curvature };
                if let Some(end) = epochs.run(&snapshot, &step.s, self.sigma, tol)?
                    && let Some((next, decrease)) = self.try_point(end, promised)?
                    && (decrease >= SUCCESSFUL * promised || !self.safeguards)
                {
                    self.epochs.iter_mut().for_each(Epochs::accept);
                    self.relax(decrease, promised, size);
                    return Ok(Some(next));
                }
            }
            match self.try_point(x, promised)? {
                Some((next, decrease))
                    if (decrease >= SUCCESSFUL * promised && promised > 0.0)
                        || !self.safeguards =>
                {
                    self.relax(decrease, promised, size);
                    return Ok(Some(next));
                }
                _ if !self.safeguards || is_opening(&self.epochs) => break,
                Some((_, decrease)) => {
                    let [least, most] = [0.5, 0.1].map(|part| self.sigma_to_shorten(&step, part));
                    self.sigma = self.exact_sigma(decrease, promised, size).max(least).min(most);
                }
                None => self.sigma = self.sigma_to_shorten(&step, 0.25),
            }
            rejected = Some(step);
        }
        Ok(None)
    }

    /// The sigma with which the model would have been right about a step of length `size`.
    fn exact_sigma(&self, decrease: f64, promised: f64, size: f64) -> f64 {
        self.sigma + 6.0 * (promised - decrease) / size / size / size
    }

    fn relax(&mut self, decrease: f64, promised: f64, size: f64) {
        self.reach = self.reach.max(size);
        if self.safeguards && decrease >= VERY_SUCCESSFUL * promised {
            let exact = self.exact_sigma(decrease, promised, size);
            // A negative one shows a third derivative too, which may turn against the next step.
            let most = if exact > 0.0 { 0.5 } else { 0.1 } * self.sigma;
            self.sigma = exact.abs().min(most).max(1e-3 * self.sigma).max(LEAST_SIGMA);
        }
    }

    fn is_record(&self, next: &Iterate<T::Cache>) -> bool {
        next.fun < self.least_fun - ROUNDING * next.fun.abs() || next.slope < self.flattest
    }

    /// Moves on, or says why it cannot.
    pub fn advance(&mut self, tol: f64) -> Result<Option<Halt>> {
        let sigma = self.sigma;
        let mut next = self.search(tol)?;
        if next.is_none() && is_opening(&self.epochs) {
            self.curvature = Self::curvature(self.sum, &self.here, &mut self.epochs, false)?;
            next = self.search(tol)?;
        }
        let stuck = |next: &Iterate<_>| self.idle >= MAX_IDLE && !self.is_record(next);
        if self.safeguards && next.as_ref().is_none_or(stuck) {
            // A last try, with any negative curvature that the gradient did not lead Lanczos to,
            // and with next to no sigma: one that suits steep unknowns may have frozen the others.
            self.look_at_curvature(tol)?;
            self.sigma = (1e-60 * sigma).max(LEAST_SIGMA);
            next = self.search(tol)?.filter(|next| self.is_record(next));
        }
        if let Some(next) = next {
            self.idle = if self.is_record(&next) { 0 } else { self.idle + 1 };
            self.least_fun = self.least_fun.min(next.fun);
            self.steepest = self.steepest.max(next.slope);
            self.flattest = self.flattest.min(next.slope);
            // One epoch about squares the error, so it should take over half-way to `tol`.
            let near = tol.max((tol * self.steepest).sqrt());
            let serve = next.slope > near && next.slope < 0.7 * self.here.slope;
            self.curvature = Self::curvature(self.sum, &next, &mut self.epochs, serve)?;
            (self.here, self.lowest) = (next, None);
            let far = self.reach > 1e30 * self.radius || self.here.fun < -1e150;
            let why =
                "The objective keeps falling far from the start: it seems to have no minimum.";
            return Ok(far.then(|| Halt::Unbounded(why.to_owned())));
        }
        self.sigma = sigma;
        let (slope, (lowest, _)) = (self.here.slope, self.look_at_curvature(tol)?);
        Ok(Some(Halt::Stalled(format!(
            "No step makes progress, at a gradient norm of {slope:.2e} and a lowest eigenvalue of \
             {lowest:.2e}. Either tol is below the rounding error, or the objective is not smooth \
             here, or its derivatives are wrong."
        ))))
    }
}
