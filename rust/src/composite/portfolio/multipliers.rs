//! Mean-semideviation by the method of multipliers, for an optimum with little or no risk.
//!
//! The semideviation is the most that `mean_i(u_i s_i)` reaches for `u >= 0` with `rms(u) <= 1`.
//! Charging `softness/2 mean((u - centre)^2)` makes it smooth, and Newton's method minimises that.
//! The centre then moves to the best `u`. The softness need not vanish, so `u`, which gives the
//! certificate, stays accurate where the shortfalls `s` are lost in rounding. With too many assets
//! and periods for a factorisation, the steps are those of L-BFGS.

use super::moments::{centred_columns, centred_sums, has_few_rows};
use super::{Portfolio, Shortfalls};
use crate::composite::dense::add_outer;
use crate::composite::gauge::{Progress, RUNAWAY, stalled, unbounded};
use crate::composite::penalty::{advance, change};
use crate::composite::quadratic::{ActiveSet, DENSE_LIMIT, LowRank, Quadratic};
use crate::composite::secants::Secants;
use crate::descent::line_search::root;
use crate::error::{Result, filled};
use crate::linalg::vector::{axpy, dot, max_abs, norm, scale, sum_pairs};
use crate::model::regularizer::Regularizer;
use crate::run::{Limits, Measure, Method, Report};

/// The most Newton steps for one centre.
const STEPS: usize = 30;

pub struct Multipliers<'a> {
    shortfalls: &'a Shortfalls<'a>,
    x: Vec<f64>,
    /// The empty portfolio, if it is allowed, and whether it is better than `x`.
    empty: Option<Vec<f64>>,
    gainless: bool,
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
    /// In place of the Hessian, if neither it nor its root can be factored.
    secants: Option<Secants>,
    /// The share of each asset's variance that is added to the Hessian. It rises where steps are
    /// cut short, as they are along mixes of assets that the rows now short leave without risk.
    firmness: f64,
    progress: Progress,
    passes: f64,
}

impl<'a> Multipliers<'a> {
    /// Goes on from `x`, which is feasible, in a run that began at `start`.
    pub fn new(
        shortfalls: &'a Shortfalls<'a>,
        x: &[f64],
        start: &[f64],
        passes: f64,
    ) -> Result<Self> {
        let centre = filled(0.0, shortfalls.portfolio.returns.count())?;
        let scale = Some(norm(start).max(norm(x))).filter(|&size| size > 0.0).unwrap_or(1.0);
        let mut empty = vec![0.0; x.len()];
        shortfalls.portfolio.regularizer.prox(0.0, &mut empty);
        let curved = match *shortfalls.portfolio.regularizer {
            Regularizer::ElasticNet { l2, .. } => l2 > 0.0,
            Regularizer::Ball { .. } => true,
            _ => false,
        };
        let mut method = Self {
            shortfalls,
            x: x.to_vec(),
            empty: (max_abs(&empty) == 0.0).then_some(empty),
            gainless: false,
            raised: centre.clone(),
            centre,
            softness: (0.1 * max_abs(&shortfalls.spreads) * scale).max(1e-100),
            shift: f64::INFINITY,
            steps: 0,
            size: 0.0,
            pull: x.to_vec(),
            secants: (x.len() > DENSE_LIMIT && !has_few_rows(&shortfalls.portfolio.returns))
                .then(|| Secants::new(x.len())),
            firmness: if curved { 1e-10 } else { 1.0 },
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
        let diagonal = hessian.iter_mut().step_by(spreads.len() + 1);
        diagonal.zip(spreads).for_each(|(entry, spread)| *entry += self.firmness * spread * spread);
        scale(portfolio.aversion / self.divisor(), &mut hessian);
        Ok(hessian)
    }

    /// The Hessian is this times its transpose.
    fn root(&mut self) -> Result<Vec<f64>> {
        let Shortfalls { portfolio, means, workers, .. } = self.shortfalls;
        let short: Vec<usize> = (0..self.raised.len()).filter(|&i| self.raised[i] > 0.0).collect();
        if short.is_empty() {
            return Ok(vec![0.0; means.len()]);
        }
        let (mut root, count) = (
            centred_columns(&portfolio.returns, means, &short, workers)?,
            self.raised.len() as f64,
        );
        self.passes += short.len() as f64 / count;
        if self.size > self.softness {
            let unit: Vec<f64> =
                short.iter().map(|&i| self.raised[i] / (self.size * count.sqrt())).collect();
            root.chunks_exact_mut(unit.len())
                .for_each(|column| axpy(-dot(column, &unit), &unit, column));
        }
        scale((portfolio.aversion / (self.divisor() * count)).sqrt(), &mut root);
        Ok(root)
    }

    /// Goes to the lowest point along Newton's step, and returns the fall that the step promised
    /// and the new semideviation.
    fn descend(&mut self) -> Result<(f64, f64)> {
        let (gradient, x, workers) = (self.gradient(), self.x.clone(), self.shortfalls.workers);
        let Portfolio { aversion, regularizer, .. } = self.shortfalls.portfolio;
        let (mut step, mut moves) = (vec![0.0; x.len()], filled(0.0, self.raised.len())?);
        match &mut self.secants {
            Some(secants) => step = secants.direction((regularizer, &x, &gradient), workers)?,
            None if x.len() > DENSE_LIMIT => {
                let root = self.root()?;
                let mut bowl = LowRank::new(&root, &gradient);
                bowl.firmness = self.firmness;
                ActiveSet { bowl: &bowl, regularizer, x: &x }.minimize(&mut step, workers)?;
            }
            None => {
                Quadratic { hessian: &self.hessian()?, gradient: &gradient, regularizer, x: &x }
                    .minimize(&mut step, workers)?
            }
        }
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
        let factor = if length < 0.3 {
            3.0
        } else if length > 0.7 {
            0.25
        } else {
            1.0
        };
        self.firmness = (factor * self.firmness).clamp(1e-16, 1.0);
        let risk = self.evaluate()?;
        let mut turn = self.gradient();
        axpy(-1.0, &gradient, &mut turn);
        scale(length, &mut step);
        self.secants.iter_mut().for_each(|secants| secants.learn(&step, &turn, length));
        Ok((-first, risk))
    }
}

impl Method for Multipliers<'_> {
    fn name(&self) -> String {
        "multipliers".to_owned()
    }

    fn point(&self) -> &[f64] {
        self.empty.as_ref().filter(|_| self.gainless).unwrap_or(&self.x)
    }

    fn step(&mut self, _: Limits) -> Result<Report> {
        let Shortfalls { portfolio, means, spreads, .. } = self.shortfalls;
        let Portfolio { aversion, regularizer, .. } = *portfolio;
        let (promise, risk) = self.descend()?;
        let fun = aversion * risk - dot(means, &self.x) + regularizer.value(&self.x);
        let (slope, noise) = (self.gradient(), portfolio.noise(means, spreads, &self.x));
        let measure = portfolio.bound(&self.x, dot(&slope, &self.x), &slope, &noise);
        let rounding = sum_pairs(&noise, &self.x, |noise, x| noise * x.abs());

        let divisor = self.divisor();
        let best = |t: f64| t.max(0.0) / divisor;
        let squares = sum_pairs(&self.raised, &self.centre, |t, u| (best(t) - u).powi(2));
        let (shift, mut stuck) = ((squares / self.centre.len() as f64).sqrt(), false);
        self.steps += 1;
        let most = if self.secants.is_some() { 10 * STEPS } else { STEPS };
        if promise <= (0.01 * aversion * self.softness * shift * shift).max(1e-3 * rounding)
            || self.steps >= most
        {
            self.centre.iter_mut().zip(&self.raised).for_each(|(u, &t)| *u = best(t));
            if shift > (0.2 * self.shift).max(1e-10) && self.steps < most {
                self.softness *= 0.25;
            }
            (self.shift, self.steps) = (shift, 0);
            self.evaluate()?;
            let gap = if let Measure::Bound { lower, .. } = measure { fun - lower } else { 0.0 };
            stuck = self.progress.is_stuck(fun, rounding, gap.abs());
        }
        let runaway = fun < -RUNAWAY || self.shortfalls.is_arbitrage(&self.x, fun)?;
        let halt = if runaway { Some(unbounded()) } else { stuck.then(stalled) };
        self.gainless = fun >= 0.0;
        let (fun, measure) = match &self.empty {
            Some(empty) if self.gainless => (0.0, portfolio.bound(empty, 0.0, &slope, &noise)),
            _ => (fun, measure),
        };
        Ok(Report { halt, ..Report::new(fun, measure, self.passes) })
    }
}
