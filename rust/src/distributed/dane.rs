//! Bregman proximal gradient steps, with or without a heavy ball: DANE (Shamir, Srebro and Zhang,
//! 2014) with the server alone solving, DANE-HB (Yuan and Li, 2019), and gradient descent.

use super::cluster::Cluster;
use super::mirror::{Guards, Mirror, Tangent, excess, smooth};
use super::shard::{Sums, Want};
use crate::error::Result;
use crate::linalg::vector;
use crate::run::{Halt, Limits, Method, Report};

pub struct Dane<'a> {
    cluster: Cluster<'a>,
    mirror: Mirror<'a>,
    guards: Guards,
    heavy: bool,
    /// The smoothness relative to the mirror that steps assume.
    smoothness: f64,
    here: Option<(Tangent, Sums)>,
    /// The last move, unless momentum has just failed.
    moved: Option<Vec<f64>>,
}

impl<'a> Dane<'a> {
    pub fn new(cluster: Cluster<'a>, mirror: Mirror<'a>, guards: Guards, heavy: bool) -> Self {
        let smoothness = guards.smoothness;
        Self { cluster, mirror, guards, heavy, smoothness, here: None, moved: None }
    }

    fn candidate(&mut self, here: &Tangent, gradient: &[f64]) -> Result<Vec<f64>> {
        let ratio = self.guards.sigma(&self.mirror) / self.guards.smoothness;
        let momentum = (1.0 - ratio.max(1e-4).sqrt()).powi(2);
        let carry = |mut x: Vec<f64>| {
            self.moved.iter().for_each(|moved| vector::axpy(momentum, moved, &mut x));
            x
        };
        // With an L1 term the ball rolls before the solve, which then keeps its zeros.
        let early = self.moved.is_some() && !self.cluster.state.problem.penalty.is_ridge();
        let mut linear = match early {
            true => self.mirror.tangent(carry(here.x.clone()))?.gradient,
            false => here.gradient.clone(),
        };
        vector::axpy(-self.smoothness.recip(), gradient, &mut linear);
        let x = self.mirror.solve(linear, self.smoothness.recip())?;
        Ok(if early { x } else { carry(x) })
    }

    /// One round. A step that raises the objective is undone, and the next is more careful.
    fn advance(&mut self, here: Tangent, at: Sums) -> Result<(Tangent, Sums)> {
        let problem = self.cluster.state.problem;
        let before = smooth(problem, &here.x, at.value, &at.gradient);
        let x = self.candidate(&here, &before.1)?;
        let [end] = self.cluster.ask([(&x, Want::Gradient)])?;
        let (fun, rounding) = (self.cluster.objective(&x, &end), self.cluster.state.rounding());
        let carried = self.moved.take().is_some();
        if self.guards.on && (fun.is_nan() || fun > self.cluster.state.fun + rounding) {
            self.smoothness *= if carried { 1.0 } else { 2.0 };
            return Ok((here, at));
        }
        let level = fun >= self.cluster.state.fun - rounding;
        self.cluster.adopt(&x, &end);
        let next = self.mirror.tangent(x)?;
        if self.guards.on {
            let after = smooth(problem, &next.x, end.value, &end.gradient);
            let mut rise = excess(after.0, &next.x, &here.x, &before);
            if rise <= 1e3 * rounding {
                // Values can no longer tell, but gradients can.
                rise = 0.5 * (rise + excess(before.0, &here.x, &next.x, &after));
            }
            self.smoothness = match rise > self.smoothness * here.divergence(&next).0 {
                true => 2.0 * self.smoothness,
                false => (0.9 * self.smoothness).max(self.guards.smoothness),
            };
        }
        // The ball stops where it has begun to climb, which gradients tell when values no longer do.
        let moved: Vec<f64> = next.x.iter().zip(&here.x).map(|(a, b)| a - b).collect();
        let climbs = || {
            let after = smooth(problem, &next.x, end.value, &end.gradient).1;
            let lasso = problem.penalty.lasso_rise(problem.coefficients(&here.x), &moved);
            vector::dot(&after, &moved) + lasso > 0.0
        };
        self.moved = (self.heavy && !(self.guards.on && level && climbs())).then_some(moved);
        Ok((next, end))
    }
}

impl Method for Dane<'_> {
    fn name(&self) -> String {
        let sampled = if self.heavy { "dane_hb" } else { "dane" };
        if self.mirror.is_sampled() { sampled } else { "gd" }.into()
    }

    fn step(&mut self, limits: Limits) -> Result<Report> {
        let next = match self.here.take() {
            Some((here, at)) => self.advance(here, at)?,
            None => {
                let at = self.cluster.begin(Want::Gradient)?;
                (self.mirror.tangent(self.cluster.state.x.clone())?, at)
            }
        };
        let (here, at) = self.here.insert(next);
        let stuck = (!self.cluster.state.fun.is_finite()).then(diverged);
        let mut report = self.cluster.report((&here.x, at), limits, stuck)?;
        report.extras.push(("smoothness", self.smoothness));
        Ok(report)
    }

    fn point(&self) -> &[f64] {
        &self.cluster.state.x
    }
}

pub fn diverged() -> Halt {
    Halt::Stalled("The iterates diverged. Keep the safeguards, or raise mu or smoothness.".into())
}
