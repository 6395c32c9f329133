//! Mean-variance from the covariance matrix, which one pass forms.

use super::Portfolio;
use super::moments::{centred_columns, centred_sums};
use crate::composite::dense::add_outer;
use crate::composite::gauge::{stalled, unbounded};
use crate::composite::penalty::advance;
use crate::composite::quadratic::{ActiveSet, Bowl, DENSE_LIMIT, Formed, LowRank};
use crate::error::Result;
use crate::linalg::vector::{axpy, dot, norm, scale, sum, sum_pairs};
use crate::model::objective::check_finite;
use crate::run::{Limits, Measure, Method, Report, Workers};

/// Each solve gains many digits, so a few reach the rounding floor.
const SOLVES: usize = 8;

/// The risk that the holdings would have if none hedged another, over the objective, that is huge.
const HEDGED: f64 = 1e4;

pub struct Direct<'a> {
    portfolio: Portfolio<'a>,
    means: Vec<f64>,
    spreads: Vec<f64>,
    /// Twice the aversion times the covariance or, if that is too large, its root.
    hessian: Vec<f64>,
    workers: Workers,
    x: Vec<f64>,
    gradient: Vec<f64>,
    /// The objective at the start and after each solve.
    values: Vec<f64>,
}

impl<'a> Direct<'a> {
    pub fn new(portfolio: Portfolio<'a>, x: &[f64], workers: &Workers) -> Result<Self> {
        let (rows, d) = (portfolio.returns, portfolio.returns.width());
        // Measuring from a rough mean avoids cancellation, and leaves a constant column exactly zero.
        let (count, mut means, mut offset) = (rows.count(), vec![0.0; d], vec![0.0; d]);
        rows.axpy(0, 1.0, &mut means);
        for probe in 0..32 {
            rows.axpy(probe * count / 32, 1.0, &mut offset);
            axpy(-1.0, &means, &mut offset);
        }
        axpy(1.0 / 32.0, &offset, &mut means);

        let (hessian, spreads) = if d <= DENSE_LIMIT {
            let (mut offset, mut hessian) = centred_sums(rows, &means, (count, |i| i), workers)?;
            scale(1.0 / count as f64, &mut offset);
            scale(1.0 / count as f64, &mut hessian);
            axpy(1.0, &offset, &mut means);
            add_outer(-1.0, &offset, &mut hessian);
            let spreads = hessian.iter().step_by(d + 1).map(|square| square.abs().sqrt()).collect();
            scale(2.0 * portfolio.aversion, &mut hessian);
            (hessian, spreads)
        } else {
            let mut root = centred_columns(&rows, &means, &Vec::from_iter(0..count), workers)?;
            let spreads = root.chunks_exact_mut(count).zip(&mut means).map(|(column, mean)| {
                let offset = sum(column) / count as f64;
                column.iter_mut().for_each(|entry| *entry -= offset);
                *mean += offset;
                norm(column) / (count as f64).sqrt()
            });
            let spreads = spreads.collect();
            scale((2.0 * portfolio.aversion / count as f64).sqrt(), &mut root);
            (root, spreads)
        };
        let (x, gradient, workers) = (x.to_vec(), x.to_vec(), workers.clone());
        Ok(Self { portfolio, means, spreads, hessian, workers, x, gradient, values: Vec::new() })
    }

    /// Whether the last solves each gained about as much as the one before, as they do only along
    /// a ray without risk, or all of them end absurdly low.
    fn is_running_away(&self) -> bool {
        let [start, .., first, second, third, fourth] = self.values[..] else { return false };
        let gain = third - fourth;
        let alike = |other: f64| (0.5 * gain..2.0 * gain).contains(&other);
        (gain > 1e-13 * fourth.abs() && alike(second - third) && alike(first - second))
            || (self.values.len() > SOLVES && fourth < -1e20 * start.abs())
    }
}

fn bowl<'a>(hessian: &'a [f64], gradient: &'a [f64]) -> Box<dyn Bowl + 'a> {
    match gradient.len() <= DENSE_LIMIT {
        true => Box::new(Formed { hessian, gradient }),
        false => Box::new(LowRank::new(hessian, gradient)),
    }
}

impl Method for Direct<'_> {
    fn name(&self) -> String {
        "direct".to_owned()
    }

    fn step(&mut self, _: Limits) -> Result<Report> {
        let Self { portfolio, means, spreads, hessian, workers, x, gradient, values } = self;
        let regularizer = portfolio.regularizer;
        let (from, level) = (x.clone(), vec![0.0; x.len()]);
        if !values.is_empty() {
            let mut step = level.clone();
            ActiveSet { bowl: &*bowl(hessian, gradient), regularizer, x: &from }
                .minimize(&mut step, workers)?;
            // What a step leaves of a weight that it all but cancels is the solve's own error.
            step.iter_mut()
                .zip(&from)
                .filter(|(s, x)| (**s + *x).abs() < 1e-13 * x.abs())
                .for_each(|(s, x)| *s = -x);
            advance(regularizer, &from, 1.0, &step, x);
        }
        *gradient = bowl(hessian, &level).slopes(x);
        let value = 0.5 * dot(gradient, x) - dot(means, x);
        check_finite("the objective", &[value])?;
        axpy(-1.0, means, gradient);
        let (fun, noise) = (value + regularizer.value(x), portfolio.noise(means, spreads, x));
        let mut measure = portfolio.bound(x, value, gradient, &noise);
        // A huge hedge rounds the very slopes that would enlarge it. While solves still do enlarge
        // it, the covariance has lost its direction, and the optimum may be far lower.
        let exposure = sum_pairs(spreads, x, |spread, x| spread * x.abs());
        let moved: f64 = (0..x.len()).map(|j| spreads[j] * (x[j] - from[j]).abs()).sum();
        if portfolio.aversion * exposure * exposure > HEDGED * fun.abs()
            && (values.is_empty() || moved > 0.01 * exposure)
        {
            measure = Measure::Bound { lower: f64::NEG_INFINITY, rounding: 0.0 };
        }
        values.push(fun);
        let unproven = matches!(measure, Measure::Bound { lower: f64::NEG_INFINITY, .. });
        let halt = if unproven && self.is_running_away() {
            Some(unbounded())
        } else {
            (self.values.len() > SOLVES).then(stalled)
        };
        Ok(Report { halt, ..Report::new(fun, measure, 1.0) })
    }

    fn point(&self) -> &[f64] {
        &self.x
    }
}
