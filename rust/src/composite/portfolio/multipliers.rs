//! Mean-semideviation by the method of multipliers, for an optimum with little or no risk.
//!
//! The semideviation is the most that `mean_i(u_i s_i)` reaches for `u >= 0` with `rms(u) <= 1`.
//! Charging `softness/2 mean((u - centre)^2)` makes it smooth, and Newton's method minimises that.
//! The centre then moves to the best `u`. The softness need not vanish, so `u`, which gives the
//! certificate, stays accurate where the shortfalls `s` are lost in rounding.

use super::variance::centred_sums;
use super::{Portfolio, Shortfalls};
use crate::composite::bound::tangent_bound;
use crate::composite::dense::add_outer;
use crate::composite::gauge::{Progress, stalled, unbounded};
use crate::composite::penalty::{advance, change};
use crate::composite::quadratic::Quadratic;
use crate::descent::line_search::root;
use crate::error::{Result, filled};
use crate::linalg::vector::{dot, max_abs, norm, scale, sum_pairs};
use crate::model::regularizer::Regularizer;
use crate::run::{Measure, Report};

/// The most Newton steps for one centre.
const STEPS: usize = 30;

pub struct Multipliers<'a> {
    shortfalls: &'a Shortfalls<'a>,
    pub x: Vec<f64>,
    centre: Vec<f64>,
    softness: f64,
    /// How far the centre last moved, and the steps since.
    shift: f64,
    steps: usize,
    /// At `x`: the rows' `s + softness centre`, the root mean square of their positive parts, and
    /// half the gradient of its square.
    raised: Vec<f64>,
    size: f64,
    pull: Vec<f64>,
    progress: Progress,
    passes: f64,
}

impl<'a> Multipliers<'a> {
    /// `scale` is the norm of a typical portfolio.
    pub fn new(shortfalls: &'a Shortfalls<'a>, x: &[f64], scale: f64, passes: f64) -> Result<Self> {
        let centre = filled(0.0, shortfalls.portfolio.returns.count())?;
        let mut method = Self {
            shortfalls,
            x: x.to_vec(),
            raised: centre.clone(),
            centre,
            softness: (0.1 * max_abs(&shortfalls.spreads) * scale.max(norm(x))).max(1e-100),
            shift: f64::INFINITY,
            steps: 0,
            size: 0.0,
            pull: x.to_vec(),
            progress: Progress::new(10),
            passes,
        };
        method.evaluate()?;
        Ok(method)
    }

    /// Measures `x`, and returns its semideviation.
    fn evaluate(&mut self) -> Result<f64> {
        let Self { shortfalls, x, centre, softness, raised, pull, .. } = self;
        let square = shortfalls.sweep(x, (None, raised), pull, &|at, values, [raised, _]| {
            let each = values.iter_mut().zip(raised).zip(&centre[at]).map(|((s, raised), u)| {
                let square = s.max(0.0).powi(2);
                *raised = *s + *softness * u;
                *s = raised.max(0.0);
                square
            });
            each.sum()
        })?;
        let count = raised.len() as f64;
        scale(1.0 / count, pull);
        self.size = (raised.iter().map(|t| t.max(0.0).powi(2)).sum::<f64>() / count).sqrt();
        self.passes += 1.0;
        Ok((square / count).sqrt())
    }

    /// The best `u` is the positive part of `raised` over this.
    fn divisor(&self) -> f64 {
        self.size.max(self.softness)
    }

    fn gradient(&self) -> Vec<f64> {
        let factor = self.shortfalls.portfolio.aversion / self.divisor();
        self.pull.iter().zip(&self.shortfalls.means).map(|(p, mean)| factor * p - mean).collect()
    }

    fn hessian(&mut self) -> Result<Vec<f64>> {
        let Shortfalls { portfolio, means, spreads, workers } = self.shortfalls;
        let short: Vec<usize> = (0..self.raised.len()).filter(|&i| self.raised[i] > 0.0).collect();
        let rows = (short.len(), |at| short[at]);
        let mut hessian = centred_sums(portfolio.returns, means, rows, workers)?.1;
        self.passes += short.len() as f64 / self.raised.len() as f64;
        scale(1.0 / self.raised.len() as f64, &mut hessian);
        if self.size > self.softness {
            add_outer(-self.size.powi(-2), &self.pull, &mut hessian);
        }
        // Without this, rounding errors would drive long steps between identical assets.
        let diagonal = hessian.iter_mut().step_by(spreads.len() + 1);
        diagonal.zip(spreads).for_each(|(entry, spread)| *entry += 1e-10 * spread * spread);
        scale(portfolio.aversion / self.divisor(), &mut hessian);
        Ok(hessian)
    }

    /// Goes to the lowest point along Newton's step, and returns the fall that the step promised.
    fn descend(&mut self) -> Result<f64> {
        let (gradient, hessian, x) = (self.gradient(), self.hessian()?, self.x.clone());
        let Portfolio { aversion, regularizer, .. } = self.shortfalls.portfolio;
        let (mut step, mut moves) = (vec![0.0; x.len()], filled(0.0, self.raised.len())?);
        Quadratic { hessian: &hessian, gradient: &gradient, regularizer, x: &x }
            .minimize(&mut step, self.shortfalls.workers)?;
        self.shortfalls.sweep(&step, (None, &mut moves), &mut [], &|_, values, [store, _]| {
            store.copy_from_slice(values);
            0.0
        })?;
        self.passes += 1.0;
        let linear = change(regularizer, &x, &step) - dot(&self.shortfalls.means, &step);
        let count = moves.len() as f64;
        let slope = |length: f64| {
            let short = |t: f64, change: f64| (t + length * change).max(0.0);
            let square = sum_pairs(&self.raised, &moves, |t, change| short(t, change).powi(2));
            let pull = sum_pairs(&self.raised, &moves, |t, change| short(t, change) * change);
            linear + aversion * pull / count / (square / count).sqrt().max(self.softness)
        };
        let (first, last) = (slope(0.0), slope(1.0));
        // A slope that is not negative is rounding error, and the step is the last refinement.
        let length = if first < 0.0 && last > 0.0 { root(first, last, 1e-3, slope) } else { 1.0 };
        advance(regularizer, &x, length, &step, &mut self.x);
        Ok(-first)
    }

    pub fn step(&mut self) -> Result<Report> {
        let Shortfalls { portfolio, means, spreads, .. } = self.shortfalls;
        let Portfolio { aversion, regularizer, .. } = *portfolio;
        let promise = self.descend()?;
        let fun = aversion * self.evaluate()? - dot(means, &self.x) + regularizer.value(&self.x);
        let (slope, noise) = (self.gradient(), portfolio.noise(means, spreads, &self.x));
        let measure = tangent_bound(regularizer, &self.x, dot(&slope, &self.x), &slope, &noise);
        let rounding = sum_pairs(&noise, &self.x, |noise, x| noise * x.abs());

        let divisor = self.divisor();
        let best = |t: f64| t.max(0.0) / divisor;
        let squares = sum_pairs(&self.raised, &self.centre, |t, u| (best(t) - u).powi(2));
        let (shift, mut stuck) = ((squares / self.centre.len() as f64).sqrt(), false);
        self.steps += 1;
        if promise <= (0.01 * aversion * self.softness * shift * shift).max(1e-3 * rounding)
            || self.steps >= STEPS
        {
            self.centre.iter_mut().zip(&self.raised).for_each(|(u, &t)| *u = best(t));
            if shift > (0.2 * self.shift).max(1e-10) && self.steps < STEPS {
                self.softness *= 0.25;
            }
            (self.shift, self.steps) = (shift, 0);
            self.evaluate()?;
            let gap = if let Measure::Bound { lower, .. } = measure { fun - lower } else { 0.0 };
            stuck = self.progress.is_stuck(fun, rounding, gap.abs());
        }
        // Without a bound or a quadratic penalty, any gain can be multiplied at will.
        let scalable = matches!(regularizer, Regularizer::ElasticNet { l2: 0.0, .. });
        let runaway = (scalable && fun < -1e3 * rounding) || max_abs(&self.x) > 1e40;
        let halt = if runaway { Some(unbounded()) } else { stuck.then(stalled) };
        Ok(Report { halt, ..Report::new(fun, measure, self.passes) })
    }
}
