//! Statistically preconditioned accelerated gradient (Hendrikx, Xiao, Bubeck, Bach and Massoulié,
//! 2020), and Nesterov's method, which is the same loop with a Euclidean mirror.
//!
//! As published, a search for the gain `G` checks the mirror but never the smoothness `L`, and the
//! method diverges if the sample understates that. Guarded, the product `L G` follows the
//! objective's own curvature, and a step that raises the objective restarts the momentum. The
//! objective at `x` comes with the next gradient, so each step is checked one round late.

use super::cluster::Cluster;
use super::dane::diverged;
use super::mirror::{Guards, Mirror, Tangent, excess, smooth};
use super::shard::{Sums, Want};
use crate::error::Result;
use crate::linalg::vector;
use crate::run::{Limits, Method, Report};

/// The paper's `alpha`, `beta` and `eta`, and `A / B` after the step.
#[derive(Clone, Copy)]
struct Weights {
    alpha: f64,
    beta: f64,
    eta: f64,
    ratio: f64,
}

impl Weights {
    /// From `a^2 smoothness = (A + a) (B + a sigma)`, with `A = ratio` and `B = 1`.
    fn new(ratio: f64, smoothness: f64, sigma: f64) -> Self {
        let (s, excess) = (ratio * sigma + 1.0, smoothness - sigma);
        let a = (s + (s * s + 4.0 * excess * ratio).sqrt()) / (2.0 * excess);
        let (next_a, next_b) = (ratio + a, 1.0 + a * sigma);
        Self {
            alpha: a / next_a,
            beta: sigma * a / next_b,
            eta: a / next_b,
            ratio: next_a / next_b,
        }
    }
}

/// What a step promised about the objective at its `x`.
struct Promise {
    y: Vec<f64>,
    /// The smooth part's value and gradient at `y`.
    tangent: (f64, Vec<f64>),
    /// `alpha^2 ((1 - beta) D(v+, v) + beta D(v+, y))`.
    room: f64,
    smoothness: f64,
}

pub struct Spag<'a> {
    cluster: Cluster<'a>,
    mirror: Mirror<'a>,
    guards: Guards,
    x: Vec<f64>,
    v: Option<Tangent>,
    ratio: f64,
    /// The multiple of the given smoothness that the next step assumes.
    gain: f64,
    promise: Option<Promise>,
    /// The last `x` that passed its check, and its objective.
    checked: (Vec<f64>, f64),
}

fn blend(a: &[f64], share: f64, b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + share * (b - a)).collect()
}

impl<'a> Spag<'a> {
    pub fn new(cluster: Cluster<'a>, mirror: Mirror<'a>, guards: Guards) -> Self {
        let (x, checked) = (Vec::new(), (Vec::new(), f64::INFINITY));
        Self { cluster, mirror, guards, x, v: None, ratio: 0.0, gain: 1.0, promise: None, checked }
    }

    fn weights(&self) -> Weights {
        let (smoothness, sigma) = (self.guards.smoothness, self.guards.sigma(&self.mirror));
        Weights::new(self.ratio, self.gain * smoothness, sigma)
    }

    /// Starts afresh from the checked point.
    fn restart(&mut self) -> Result<Tangent> {
        (self.x, self.ratio) = (self.checked.0.clone(), 0.0);
        self.mirror.tangent(self.x.clone())
    }

    /// One round at `y`. Returns its sums, and whether `x` passed its check.
    fn measure(&mut self, y: &[f64], v: &[f64]) -> Result<(Sums, bool)> {
        let problem = self.cluster.state.problem;
        let (of_y, of_x) = ((y, Want::Gradient), (&self.x[..], Want::Value));
        // Only `v` has the zeros of an L1 term, so then it is the point to report.
        let (at, at_x, at_v) = if problem.penalty.l1 > 0.0 {
            let [at, at_x, at_v] = self.cluster.ask([of_y, of_x, (v, Want::Value)])?;
            (at, at_x, Some(at_v))
        } else {
            let [at, at_x] = self.cluster.ask([of_y, of_x])?;
            (at, at_x, None)
        };
        let (fun, rounding) =
            (self.cluster.objective(&self.x, &at_x), self.cluster.state.rounding());
        let rose = self.guards.on && (fun.is_nan() || fun > self.checked.1 + rounding);
        if let Some(promise) = self.promise.take() {
            let value = smooth(problem, &self.x, at_x.value, &[]).0;
            let rise = excess(value, &self.x, &promise.y, &promise.tangent);
            let need = (rise - rounding).max(0.0) / promise.room.max(f64::MIN_POSITIVE);
            let doubled = 2.0 * promise.smoothness;
            let smoothness = match (rise.is_nan() || need > promise.smoothness, rose) {
                (true, true) => doubled,
                (true, false) => doubled.min(1.2 * need),
                (false, _) => 0.0,
            };
            let relaxed = if rose || rise <= 10.0 * rounding { 1.0 } else { 0.9 };
            self.gain = match smoothness > 0.0 {
                true => self.gain.max(smoothness / self.guards.smoothness),
                false => (relaxed * self.gain).max(1.0),
            };
        }
        // Where values can no longer tell a rise, the gradient does.
        let climbs = self.guards.on && fun >= self.checked.1 - rounding && {
            let moved: Vec<f64> = self.x.iter().zip(&self.checked.0).map(|(a, b)| a - b).collect();
            let lasso = problem.penalty.lasso_rise(problem.coefficients(&self.checked.0), &moved);
            vector::dot(&smooth(problem, y, at.value, &at.gradient).1, &moved) + lasso > 0.0
        };
        if !rose {
            self.checked = (self.x.clone(), fun);
            match at_v {
                Some(at_v) => self.cluster.adopt(v, &at_v),
                None => self.cluster.adopt(&self.x, &at_x),
            }
        }
        Ok((at, !(rose || climbs)))
    }

    /// The step from the gradient at `y`. Returns the new `v`; the old one if the gain was too small.
    fn update(
        &mut self,
        v: Tangent,
        y: &[f64],
        at: &Sums,
        weights: Weights,
        gain: f64,
    ) -> Result<Tangent> {
        let Weights { alpha, beta, eta, ratio } = weights;
        let tangent = smooth(self.cluster.state.problem, y, at.value, &at.gradient);
        let y = self.mirror.tangent(y.to_vec())?;
        let mut linear = blend(&v.gradient, beta, &y.gradient);
        vector::axpy(-eta, &tangent.1, &mut linear);
        let solved = self.mirror.solve(linear, eta)?;
        let next = self.mirror.tangent(solved)?;
        let x = blend(&self.x, alpha, &next.x);
        let room =
            alpha * alpha * ((1.0 - beta) * v.divergence(&next).0 + beta * y.divergence(&next).0);
        if self.guards.on {
            let smoothness = gain * self.guards.smoothness;
            self.promise = Some(Promise { y: y.x, tangent, room, smoothness });
        } else {
            let (divergence, rounding) = y.divergence(&self.mirror.tangent(x.clone())?);
            if divergence > gain * room * (1.0 + 1e-9) + rounding {
                self.gain *= 2.0;
                return Ok(v);
            }
            self.gain = (0.5 * gain).max(1.0);
        }
        (self.x, self.ratio) = (x, ratio);
        Ok(next)
    }
}

impl Method for Spag<'_> {
    fn name(&self) -> String {
        if self.mirror.is_sampled() { "spag" } else { "agd" }.into()
    }

    fn step(&mut self, limits: Limits) -> Result<Report> {
        let gain = self.gain;
        let (y, at, v, weights) = match self.v.take() {
            None => {
                let at = self.cluster.begin(Want::Gradient)?;
                self.checked = (self.cluster.state.x.clone(), self.cluster.state.fun);
                let v = self.restart()?;
                (self.x.clone(), at, v, Some(self.weights()))
            }
            Some(v) => {
                let weights @ Weights { alpha, beta, .. } = self.weights();
                let y = blend(&self.x, alpha * (1.0 - beta) / (1.0 - alpha * beta), &v.x);
                match self.measure(&y, &v.x)? {
                    (at, true) => (y, at, v, Some(weights)),
                    (at, false) => (y, at, self.restart()?, None),
                }
            }
        };
        let stuck = (!self.checked.1.is_finite()).then(diverged);
        let mut report = self.cluster.report((&y, &at), limits, stuck)?;
        report.extras.push(("gain", gain));
        self.v = Some(match weights {
            Some(weights) if report.halt.is_none() => self.update(v, &y, &at, weights, gain)?,
            _ => v,
        });
        Ok(report)
    }

    fn point(&self) -> &[f64] {
        &self.cluster.state.x
    }
}
