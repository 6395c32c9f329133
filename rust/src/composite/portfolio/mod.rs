//! Portfolios: minimise `-mean + aversion * risk` of the return `r_i'x`.
//!
//! Both risks depend on the shortfalls `s_i = (mean - r_i)'x`. So the inner level is
//! `(mean'x, mean_i s_i^2)`, with only the positive `s_i` for the semideviation.

mod moments;
mod multipliers;
mod semideviation;
mod variance;

use super::bound::tangent_bound;
use super::penalty::bound;
use super::quadratic::DENSE_LIMIT;
use super::{Outer, Task, solve};
use crate::error::{Result, filled};
use crate::linalg::vector::{distance, dot, error_of_sum, inline, norm, scale, sum, sum_pairs};
use crate::model::objective::{Batch, Level, Population, check_finite};
use crate::model::regularizer::{Regularizer, clip};
use crate::model::rows::Rows;
use crate::model::sweep::{Design, Entries, Kernel, Sweep};
use crate::run::{Measure, Outcome, Run, Workers};
use crate::vectorized;

/// With fewer periods an asset than this, the optimum often has little or no risk.
const FEW_PERIODS: usize = 8;

/// The default budget of `auto` for the semideviation.
const PASSES: f64 = 5000.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Risk {
    Variance,
    Semideviation,
}

#[derive(Clone, Copy)]
pub struct Portfolio<'a> {
    pub returns: Rows<'a>,
    pub risk: Risk,
    pub aversion: f64,
    pub regularizer: &'a Regularizer,
}

pub fn minimize(portfolio: Portfolio, x: &[f64], run: &mut Run) -> Result<Outcome> {
    let Portfolio { risk, regularizer, .. } = portfolio;
    regularizer.check(x.len())?;
    let x = &mut x.to_vec();
    regularizer.prox(0.0, x);
    let auto = run.method == "auto" && regularizer.is_convex();
    let workers = run.workers.clone();
    if auto
        && risk == Risk::Variance
        && (x.len() <= DENSE_LIMIT || moments::has_few_rows(&portfolio.returns))
    {
        return run.drive(&mut variance::Direct::new(portfolio, x, &workers)?, f64::INFINITY);
    }
    let shortfalls = Shortfalls::new(portfolio, &workers)?;
    if auto && risk == Risk::Semideviation {
        if portfolio.returns.count() < FEW_PERIODS * x.len() || x.len() > DENSE_LIMIT {
            return run.drive(&mut multipliers::Multipliers::new(&shortfalls, x, x, 1.0)?, PASSES);
        }
        return run
            .drive(&mut semideviation::Newton::new(&shortfalls, x, run.generator())?, PASSES);
    }
    let tradeoff = Tradeoff(portfolio);
    let mut task = Task::new(vec![&shortfalls, &tradeoff], Outer::Identity, regularizer, &workers)?;
    task.other_passes = 1.0;
    if regularizer.is_convex() {
        task.certificate = Some(Box::new(|at, _| {
            let (x, noise) = (at.point(), shortfalls.noise(at.point()));
            // The tangent of a semideviation passes through zero, wherever its root was floored.
            let value = if risk == Risk::Variance { at.output()[0] } else { dot(at.jacobian(), x) };
            Ok((portfolio.bound(x, value, at.jacobian(), &noise), 0.0))
        }));
    }
    solve::solve(task, x, run)
}

impl Portfolio<'_> {
    fn design(&self, intercept: bool) -> Design<'_> {
        Design { rows: self.returns, classes: 1, intercept }
    }

    /// The rounding error of each slope, from each asset's mean and standard deviation.
    fn noise(&self, means: &[f64], spreads: &[f64], x: &[f64]) -> Vec<f64> {
        let sizes: Vec<f64> = means.iter().zip(spreads).map(|(mean, sd)| mean.hypot(*sd)).collect();
        let leverage = match self.risk {
            Risk::Variance => 2.0 * sum_pairs(spreads, x, |spread, x| spread * x.abs()),
            Risk::Semideviation => 1.0,
        };
        // Both the means and the sums over the shortfalls are rounded.
        let error = 2.0 * error_of_sum(self.returns.count()) * (1.0 + self.aversion * leverage);
        // Where it drowns the return it is capped, or a runaway portfolio would pass for an optimum.
        let clear =
            error * sum_pairs(&sizes, x, |size, x| size * x.abs()) <= 0.01 * dot(means, x).abs();
        sizes.iter().map(|size| if clear { error } else { error.min(1e-8) } * size).collect()
    }

    /// The bound of the plane with this `value` at `x`, and these `slopes` and their `noise`.
    fn bound(&self, x: &[f64], value: f64, slopes: &[f64], noise: &[f64]) -> Measure {
        let lower = tangent_bound(self.regularizer, x, value, slopes, noise);
        // The second term lets an empty portfolio, whose objective is zero, be approached.
        let rounding = sum_pairs(noise, x, |noise, x| noise * x.abs())
            + 1e-3 * sum(noise) / x.len() as f64
            + 8.0 * f64::EPSILON * (value.abs() + self.regularizer.value(x));
        Measure::Bound { lower, rounding }
    }
}

/// The inner level.
struct Shortfalls<'a> {
    portfolio: Portfolio<'a>,
    means: Vec<f64>,
    /// Rough standard deviations.
    spreads: Vec<f64>,
    workers: &'a Workers,
}

impl<'a> Shortfalls<'a> {
    fn new(portfolio: Portfolio<'a>, workers: &'a Workers) -> Result<Self> {
        let (rows, count) = (portfolio.returns, portfolio.returns.count());
        let mut means = filled(0.0, rows.width())?;
        let sweep = Sweep { output: Some((&mut means, Entries::Plain)), ..Sweep::default() };
        portfolio.design(false).sweep_fused(sweep, workers, &|_, values, _| {
            values.fill(1.0 / count as f64);
            0.0
        })?;
        let (probes, mut spreads) = (count.min(128), filled(0.0, rows.width())?);
        for probe in 0..probes {
            let add = |j: usize, x: f64| spreads[j] += (x - means[j]).powi(2) / probes as f64;
            rows.for_each(probe * count / probes, add);
        }
        spreads.iter_mut().for_each(|spread| *spread = spread.sqrt());
        Ok(Self { portfolio, means, spreads, workers })
    }

    fn noise(&self, x: &[f64]) -> Vec<f64> {
        self.portfolio.noise(&self.means, &self.spreads, x)
    }

    /// Passes the shortfalls of `rows`, or of all, to `kernel`, and returns the sum of its results.
    /// `total` receives the sum of `mean - r_i` times the coefficients that it leaves.
    fn sweep(
        &self,
        x: &[f64],
        (rows, store): (Option<&[usize]>, &mut [f64]),
        total: &mut [f64],
        kernel: Kernel,
    ) -> Result<f64> {
        // The constant column carries the mean in, and the sum of the coefficients out.
        let input: Vec<f64> = x.iter().map(|x| -x).chain([dot(&self.means, x)]).collect();
        let mut sums = input.clone();
        let output = Some((&mut sums[..], Entries::Plain));
        let sweep = Sweep { batch: rows, input: Some(&input), output, stores: [store, &mut []] };
        let result = self.portfolio.design(true).sweep_fused(sweep, self.workers, kernel)?;
        for (j, total) in total.iter_mut().enumerate() {
            *total = sums[x.len()] * self.means[j] - sums[j];
        }
        Ok(result)
    }

    /// Whether the semideviation's objective, which is `fun` at `x`, falls without bound along the
    /// part of `x` that may grow at will. It is linear on that ray.
    fn is_arbitrage(&self, x: &[f64], fun: f64) -> Result<bool> {
        let Portfolio { aversion, regularizer, .. } = self.portfolio;
        let ray: Vec<f64> = match regularizer {
            Regularizer::ElasticNet { l2: 0.0, .. } => x.to_vec(),
            Regularizer::Box { lower, upper } => {
                let wall = |j: usize| bound(if x[j] > 0.0 { upper } else { lower }, j);
                (0..x.len()).map(|j| if wall(j).is_infinite() { x[j] } else { 0.0 }).collect()
            }
            _ => return Ok(false),
        };
        let fun = if ray == x {
            fun
        } else if norm(&ray) > 1e6 * distance(&ray, x) {
            aversion * self.mean_square(&ray, None, &mut [])?.sqrt() - dot(&self.means, &ray)
        } else {
            0.0
        };
        Ok(fun < -1e3 * sum_pairs(&self.noise(&ray), &ray, |noise, x| noise * x.abs()))
    }

    /// The mean square of the shortfalls of `rows`, or of all; `slope` receives its gradient.
    fn mean_square(&self, x: &[f64], rows: Option<&[usize]>, slope: &mut [f64]) -> Result<f64> {
        let count = rows.map_or(self.portfolio.returns.count(), <[usize]>::len) as f64;
        let least = if self.portfolio.risk == Risk::Variance { f64::NEG_INFINITY } else { 0.0 };
        let total = self.sweep(x, (rows, &mut []), slope, &|_, shortfalls, _| {
            vectorized!({
                shortfalls.iter_mut().for_each(|s| *s = clip(*s, least, f64::INFINITY));
                inline::dot(shortfalls, shortfalls)
            })
        })?;
        scale(2.0 / count, slope);
        Ok(total / count)
    }
}

impl Population for Shortfalls<'_> {
    fn terms(&self) -> Option<usize> {
        Some(self.portfolio.returns.count())
    }
}

impl Level for Shortfalls<'_> {
    fn inputs(&self) -> usize {
        self.means.len()
    }

    fn outputs(&self) -> usize {
        2
    }

    fn evaluate(
        &self,
        x: &[f64],
        batch: &Batch,
        value: &mut [f64],
        jacobian: &mut [f64],
    ) -> Result<()> {
        let (of_mean, of_square) = jacobian.split_at_mut(x.len());
        of_mean.copy_from_slice(&self.means);
        value.copy_from_slice(&[
            dot(&self.means, x),
            self.mean_square(x, batch.indices(), of_square)?,
        ]);
        check_finite("the portfolio's risk", value)
    }
}

/// The outer level, of the mean and the mean square.
struct Tradeoff<'a>(Portfolio<'a>);

impl Population for Tradeoff<'_> {
    fn terms(&self) -> Option<usize> {
        Some(1)
    }
}

impl Level for Tradeoff<'_> {
    fn inputs(&self) -> usize {
        2
    }

    fn outputs(&self) -> usize {
        1
    }

    fn evaluate(
        &self,
        y: &[f64],
        _: &Batch,
        value: &mut [f64],
        jacobian: &mut [f64],
    ) -> Result<()> {
        let (risk, slope) = match self.0.risk {
            Risk::Variance => (y[1], 1.0),
            // An estimate of the mean square may be negative.
            Risk::Semideviation if y[1] > 0.0 => (y[1].sqrt(), 0.5 / y[1].sqrt()),
            Risk::Semideviation => (0.0, 0.0),
        };
        value[0] = self.0.aversion * risk - y[0];
        jacobian.copy_from_slice(&[-1.0, self.0.aversion * slope]);
        Ok(())
    }
}
