//! L-BFGS from a preconditioner, and its proximal form. Every trial of the line search is a round.

use super::cluster::Cluster;
use super::preconditioner::Preconditioner;
use super::proximal::Pairs;
use super::shard::{Sums, Want};
use crate::descent::lbfgs::Lbfgs;
use crate::descent::line_search::{LineSearch, Probe};
use crate::error::Result;
use crate::linalg::vector::{self, center};
use crate::model::loss::Loss;
use crate::run::{Limits, Method, Report};

/// Where the penalty is smooth the steps are solved for; elsewhere they minimise a model.
enum Memory {
    Smooth { pairs: Lbfgs, scale: f64 },
    Proximal(Pairs),
}

pub struct QuasiNewton<'a> {
    cluster: Cluster<'a>,
    preconditioner: Preconditioner<'a>,
    memory: Memory,
    at: Option<Sums>,
    /// The last step and the change of the risk's gradient, not yet in the memory.
    pair: Option<(Vec<f64>, Vec<f64>)>,
    /// The objective when the memory was last emptied.
    oldest: f64,
}

impl<'a> QuasiNewton<'a> {
    pub fn new(cluster: Cluster<'a>, preconditioner: Preconditioner<'a>, capacity: usize) -> Self {
        let memory = match cluster.state.problem.penalty.is_ridge() {
            true => Memory::Smooth { pairs: Lbfgs::new(capacity), scale: 1.0 },
            false => Memory::Proximal(Pairs::new(capacity)),
        };
        Self { cluster, preconditioner, memory, at: None, pair: None, oldest: f64::INFINITY }
    }

    /// Brings the preconditioner and the memory up to the current point.
    fn learn(&mut self, at: &mut Sums) -> Result<()> {
        let fun = self.cluster.state.fun;
        if !at.moments.second.is_empty() {
            self.preconditioner.refresh(&self.cluster.state.x, std::mem::take(&mut at.moments))?;
            // Pairs from where the objective was much higher tell of another curvature.
            if self.preconditioner.has_sample() && self.oldest - fun > 1e-3 * fun {
                self.forget();
                self.oldest = fun;
            }
        }
        let (state, preconditioner) = (&self.cluster.state, &self.preconditioner);
        let Some((step, mut change)) = self.pair.take() else { return Ok(()) };
        match &mut self.memory {
            Memory::Proximal(pairs) => pairs.push(step, change),
            Memory::Smooth { pairs, scale } => {
                let w = state.problem.coefficients(&step);
                vector::axpy(state.problem.penalty.l2, w, &mut change);
                if pairs.push(&step, &change) {
                    let mut solved = change.clone();
                    preconditioner.solve(&mut solved)?;
                    let next = vector::dot(&step, &change) / vector::dot(&change, &solved);
                    *scale = if next.is_normal() { next } else { 1.0 };
                }
            }
        }
        Ok(())
    }

    fn direction(&self, gradient: &[f64]) -> Result<Vec<f64>> {
        let (x, problem) = (&self.cluster.state.x, self.cluster.state.problem);
        let (design, w) = (&problem.risk.design, problem.coefficients(x));
        let (pairs, scale) = match &self.memory {
            Memory::Smooth { pairs, scale } => (pairs, *scale),
            Memory::Proximal(pairs) => {
                let mut step = pairs.step(&self.cluster.state, &self.preconditioner, gradient)?;
                center(design.classes, &mut step[w.len()..]);
                return Ok(step);
            }
        };
        let (mut step, mut solved) = (gradient.to_vec(), Ok(()));
        vector::axpy(problem.penalty.l2, w, &mut step);
        vector::scale(-1.0, &mut step);
        center(design.classes, &mut step);
        pairs.solve(&mut step, |v| {
            solved = self.preconditioner.solve(v);
            vector::scale(scale, v);
        });
        center(design.classes, &mut step);
        solved.map(|()| step)
    }

    /// Searches along the direction, and adopts the point found.
    fn advance(&mut self, at: &Sums) -> Result<Option<Sums>> {
        let mut step = self.direction(&at.gradient)?;
        let (state, problem) = (&self.cluster.state, self.cluster.state.problem);
        let (origin, penalized) = (state.x.clone(), problem.risk.design.penalized());
        let slope = |length: f64, gradient: &[f64]| {
            let (w, by) = (&origin[..penalized], &step[..penalized]);
            let ridge = problem.penalty.l2 * vector::sum_pairs(w, by, |w, d| (w + length * d) * d);
            vector::dot(gradient, &step) + ridge + problem.penalty.lasso_rise(w, by)
        };
        let start = Probe { value: state.fun, slope: slope(0.0, &at.gradient) };
        let rounding = problem.penalty.slope_rounding(&origin[..penalized], &at.gradient);
        if !(start.slope < rounding && start.slope.is_finite()) {
            return Ok(None);
        }
        // The curvature is measured anew while steps are long enough to change it.
        let moving = -start.slope > 1e-5 * state.fun;
        let want = match self.preconditioner.scaled && moving && problem.risk.loss != Loss::Squared
        {
            true => Want::Curvature,
            false => Want::Gradient,
        };
        let (ceiling, extend) = (state.fun + state.rounding(), problem.penalty.is_ridge());
        // No loss is negative, so a slope that promises more than the objective is cut short.
        let reach = (4.0 * state.fun / start.slope.abs()).min(1.0);
        let start = Probe { slope: reach * start.slope, ..start };
        let (mut x, mut found, mut trials) = (origin.clone(), None, 0);
        let length = LineSearch { start, ceiling, rounding, extend }.run(|length| {
            trials += 1;
            if trials > 4 && -length * start.slope < ceiling - start.value {
                // Rounding hides any descent by now, and rounds are dear.
                found = None;
                return Ok(None);
            }
            x.copy_from_slice(&origin);
            vector::axpy(reach * length, &step, &mut x);
            problem.penalty.restore(&mut x[..penalized]);
            found = None;
            let [end] = self.cluster.ask([(&x, want)])?;
            let value = self.cluster.objective(&x, &end);
            let probe = Probe { value, slope: reach * slope(reach * length, &end.gradient) };
            found = Some(end);
            Ok((probe.value + probe.slope).is_finite().then_some(probe))
        })?;
        let (Some(length), Some(end)) = (length, found) else { return Ok(None) };
        self.cluster.adopt(&x, &end);
        vector::scale(reach * length, &mut step);
        x.copy_from_slice(&end.gradient);
        vector::axpy(-1.0, &at.gradient, &mut x);
        self.pair = Some((step, x));
        Ok(Some(end))
    }

    /// Empties the memory. Returns whether it held anything.
    fn forget(&mut self) -> bool {
        match &mut self.memory {
            Memory::Smooth { pairs, scale } => {
                let held = !pairs.is_empty();
                pairs.clear();
                *scale = 1.0;
                held
            }
            Memory::Proximal(pairs) => pairs.clear(),
        }
    }

    fn begin(&mut self) -> Result<Sums> {
        let (problem, state) = (self.cluster.state.problem, &mut self.cluster.state);
        if problem.penalty.is_ridge() {
            center(problem.risk.design.classes, &mut state.x);
        }
        self.cluster.begin(if self.preconditioner.scaled {
            Want::Curvature
        } else {
            Want::Gradient
        })
    }
}

impl Method for QuasiNewton<'_> {
    fn name(&self) -> String {
        if self.preconditioner.has_sample() { "preconditioned_lbfgs" } else { "lbfgs" }.into()
    }

    fn step(&mut self, limits: Limits) -> Result<Report> {
        let mut stuck = None;
        let at = match self.at.take() {
            None => self.begin()?,
            Some(mut at) => {
                self.learn(&mut at)?;
                self.advance(&at)?.unwrap_or_else(|| {
                    stuck = (!self.forget()).then(|| self.cluster.stalled());
                    at
                })
            }
        };
        let x = self.cluster.state.x.clone();
        self.cluster.report((&x, self.at.insert(at)), limits, stuck)
    }

    fn point(&self) -> &[f64] {
        &self.cluster.state.x
    }
}
