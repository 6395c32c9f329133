//! The certificate of `erm`, from sums over shards, and the verdict that a run has stalled.
//!
//! Without an intercept every gradient proves a gap. With one the slopes must be balanced, which
//! takes a round, so the gap of the unbalanced slopes tells when that is worth it.

use super::cluster::Cluster;
use super::shard::{SHRUNK, Sums, Want};
use crate::erm::certificate::{self, SETTLED, balancing_factors, least_gap};
use crate::error::Result;
use crate::linalg::vector::{self, error_of_sum};
use crate::run::{Halt, Limits};

/// Steps without progress after which a short run has stalled. A long one gets more.
const PATIENCE: usize = 25;

impl Cluster<'_> {
    /// The proven gap of the adopted point, given the gradient `at` the point `y`.
    pub fn review(
        &mut self,
        y: &[f64],
        at: &Sums,
        limits: Limits,
        stuck: Option<Halt>,
    ) -> Result<(f64, Option<Halt>)> {
        let (gap, halt) = self.prove(y, at, limits, stuck)?;
        if !certificate::may_separate(self.state.problem) {
            return Ok((gap, halt));
        }
        // A gap that forgives rounding cannot tell an optimum from an infimum. Only on the way to
        // an infimum do rows go on moving once the objective has settled.
        if self.state.fun < (1.0 - SETTLED) * self.audit.settled.1 {
            self.audit.settled = (self.state.x.clone(), self.state.fun);
        }
        let ending = gap <= self.state.target(limits) || matches!(halt, Some(Halt::Stalled(_)));
        if ending && self.audit.settled.1.is_finite() && self.audit.settled.0 != self.state.x {
            let (earlier, x) = (self.audit.settled.0.clone(), self.state.x.clone());
            if self.ask([(&x, Want::Drift(&earlier))])?[0].drifts {
                return Ok((f64::INFINITY, Some(certificate::partial_separation())));
            }
        }
        Ok((gap, halt))
    }

    fn prove(
        &mut self,
        y: &[f64],
        at: &Sums,
        limits: Limits,
        stuck: Option<Halt>,
    ) -> Result<(f64, Option<Halt>)> {
        let problem = self.state.problem;
        let (penalty, intercept) = (&problem.penalty, problem.risk.design.intercept);
        if let Some(halt) = certificate::separation(problem, &self.state.x, || self.audit.all_right)
        {
            return Ok((f64::INFINITY, Some(halt)));
        }
        if !(at.value + vector::sum_abs(&at.gradient)).is_finite() {
            return Ok((f64::INFINITY, stuck.or_else(|| self.track(f64::INFINITY))));
        }
        let halt = stuck.or(self.track(self.violation(y, &at.gradient)));
        if halt.is_some() || self.audit.idle > 2 {
            self.state.accept_exact_fit();
        }
        let target = self.state.target(limits);
        let plain = if intercept { f64::INFINITY } else { self.gap(y, at, &[]) };
        if plain <= target {
            return Ok((plain, halt));
        }

        let factors =
            if intercept { balancing_factors(&problem.risk, at.flows.clone()) } else { Vec::new() };
        let tilt = factors.iter().filter(|&&f| f >= 0.0).fold(0.0, |most, f| (1.0 - f).max(most));
        let estimate = match intercept || !self.audit.errors.is_empty() {
            true => self.gap(y, at, &self.audit.errors) + 0.1 * tilt * tilt * at.value,
            false => plain,
        };
        let unpenalized = penalty.l1 == 0.0 && penalty.l2 == 0.0;
        let forgiving = penalty.is_separable()
            && (halt.is_some() || self.audit.idle > 4 || (unpenalized && self.audit.level > 1));
        let learnt = !self.audit.errors.is_empty();
        let last = halt.is_some() || self.state.passes >= limits.max_passes;
        let due = (estimate <= target && estimate < self.audit.worthwhile)
            || (forgiving && (!learnt || last || self.audit.idle % 8 == 7))
            || (intercept && last);
        if !due {
            return Ok((plain, halt));
        }

        let error = error_of_sum(self.shards.rows());
        let sum_error = if forgiving || learnt { error } else { 0.0 };
        let [proof] = self.ask([(y, Want::Proof { factors: &factors, sum_error })])?;
        let imbalance = vector::max_abs(&proof.gradient[problem.risk.design.penalized()..]);
        let gap = match imbalance <= error * vector::sum_abs(&at.flows) {
            true => self.gap(y, &proof, &proof.errors),
            false => f64::INFINITY,
        };
        if estimate <= target {
            self.audit.worthwhile = estimate * (target / gap).clamp(1e-3, 0.5);
        }
        self.audit.errors = proof.errors;
        Ok((gap.min(plain), halt))
    }

    /// The gap of the adopted point by the duals behind `at`, if they are balanced.
    fn gap(&self, y: &[f64], at: &Sums, errors: &[f64]) -> f64 {
        let (problem, x) = (self.state.problem, &self.state.x);
        let moves = problem.coefficients(x).iter().zip(y).zip(&at.gradient);
        let rise: f64 = moves.map(|((x, y), g)| (x - y) * g).sum();
        let loss_gap = |scale: f64| {
            // The minorant is concave in the scale and zero at zero, so it lies above its chords.
            let [whole, shrunk] = at.minorants;
            let minorant = match scale < SHRUNK {
                true => shrunk * scale / SHRUNK,
                false => whole - (whole - shrunk) * (1.0 - scale) / (1.0 - SHRUNK),
            };
            self.state.at.value - minorant - scale * rise
        };
        let strict = least_gap(&problem.penalty, problem.coefficients(x), &at.gradient, loss_gap);
        if errors.is_empty() {
            return strict;
        }
        let mut gradient = at.gradient.clone();
        certificate::forgive(&problem.penalty, problem.coefficients(x), errors, &mut gradient);
        strict.min(least_gap(&problem.penalty, problem.coefficients(x), &gradient, loss_gap))
    }

    /// The size of the least subgradient or, for a set that ties the unknowns together, its gap.
    fn violation(&self, y: &[f64], gradient: &[f64]) -> f64 {
        let (penalty, w) = (&self.state.problem.penalty, self.state.problem.coefficients(y));
        let (of_w, of_intercepts) = gradient.split_at(w.len());
        if !penalty.is_separable() {
            return penalty.gap(w, of_w, 1.0) + vector::norm(of_intercepts);
        }
        let squares = (0..w.len()).map(|j| penalty.violation(j, w[j], of_w[j]).powi(2));
        (squares.sum::<f64>() + vector::dot(of_intercepts, of_intercepts)).sqrt()
    }

    /// Notes a step's progress.
    fn track(&mut self, violation: f64) -> Option<Halt> {
        let (audit, state) = (&mut self.audit, &self.state);
        let fell = state.fun < audit.least_fun - state.rounding();
        let closer = violation < 0.8 * audit.least_violation;
        if fell {
            audit.least_fun = state.fun;
        }
        if fell || closer {
            audit.least_violation = violation;
        }
        audit.steps += 1;
        audit.level = if fell { 0 } else { audit.level + 1 };
        audit.idle = if fell || closer { 0 } else { audit.idle + 1 };
        (audit.idle >= PATIENCE + audit.steps / 4).then(|| self.stalled())
    }

    pub fn stalled(&self) -> Halt {
        let (loss, penalty) = (self.state.problem.risk.loss, &self.state.problem.penalty);
        let remedy = match loss.has_tail() && penalty.l1 == 0.0 && penalty.l2 == 0.0 {
            true => "Without a penalty, the usual cause is separation of some rows from the rest.",
            false => "Use method='auto', a stronger penalty, or columns of similar size.",
        };
        Halt::Stalled(format!("Progress has ended before the gap meets tol. {remedy}"))
    }
}
