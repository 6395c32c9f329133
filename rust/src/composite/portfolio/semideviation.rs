//! Mean-semideviation by proximal Newton steps, with exact gradients and a sampled Hessian.
//!
//! The mean square of the shortfalls is `v = x'Sx`, where `S` is the second moment of the rows
//! that fall short. The root is smoothed to `sqrt(v + smoothing^2)`, since the optimum may have no
//! risk at all. Any smoothing leaves `gradient'z` below the objective at every `z`, which certifies.

use super::variance::centred_sums;
use super::{Portfolio, Shortfalls};
use crate::composite::bound::tangent_bound;
use crate::composite::dense::{add_outer, update_bfgs};
use crate::composite::gauge::{Progress, stalled, unbounded};
use crate::composite::penalty::{advance, change};
use crate::composite::quadratic::Quadratic;
use crate::descent::line_search::{LineSearch, Probe};
use crate::error::Result;
use crate::linalg::vector::{axpy, dot, max_abs, scale, sum_pairs};
use crate::model::objective::{Batch, draw_indices};
use crate::run::{Generator, Limits, Measure, Method, Report};

/// The start is solved on one row in this many.
const THINNING: usize = 24;

#[derive(Clone)]
struct Point {
    x: Vec<f64>,
    square: f64,
    /// Half the gradient of `square`, which is `Sx`.
    pull: Vec<f64>,
}

pub struct Newton<'a> {
    shortfalls: &'a Shortfalls<'a>,
    generator: Generator,
    at: Point,
    /// An estimate of `S`, from `sample` rows and the steps since.
    moments: Vec<f64>,
    sample: usize,
    smoothing: f64,
    /// The decreases that the last two steps promised.
    promises: [f64; 2],
    progress: Progress,
    passes: f64,
}

impl<'a> Newton<'a> {
    pub fn new(shortfalls: &'a Shortfalls<'a>, x: &[f64], generator: Generator) -> Result<Self> {
        let mut x = x.to_vec();
        shortfalls.portfolio.regularizer.prox(0.0, &mut x);
        let count = shortfalls.portfolio.returns.count();
        Ok(Self {
            shortfalls,
            generator,
            moments: Vec::new(),
            sample: (count / THINNING).max(200 + 20 * x.len()),
            smoothing: 0.01
                * max_abs(&shortfalls.spreads).max(max_abs(&shortfalls.means)).max(1e-100),
            promises: [f64::INFINITY; 2],
            progress: Progress::new(25),
            passes: 1.0,
            at: Point { pull: x.clone(), x, square: f64::NAN },
        })
    }

    fn portfolio(&self) -> Portfolio<'a> {
        self.shortfalls.portfolio
    }

    fn count(&mut self, rows: Option<&[usize]>) {
        let all = self.portfolio().returns.count();
        self.passes += rows.map_or(all, <[usize]>::len) as f64 / all as f64;
    }

    fn evaluate(&mut self, x: Vec<f64>, rows: Option<&[usize]>) -> Result<Point> {
        let mut pull = x.clone();
        let square = self.shortfalls.mean_square(&x, rows, &mut pull)?;
        scale(0.5, &mut pull);
        self.count(rows);
        Ok(Point { x, square, pull })
    }

    fn root(&self, at: &Point) -> f64 {
        at.square.sqrt().hypot(self.smoothing)
    }

    /// The objective with `root` as the risk.
    fn objective(&self, at: &Point, root: f64) -> f64 {
        let Portfolio { aversion, regularizer, .. } = self.portfolio();
        aversion * root - dot(&self.shortfalls.means, &at.x) + regularizer.value(&at.x)
    }

    fn gradient(&self, at: &Point) -> Vec<f64> {
        let factor = self.portfolio().aversion / self.root(at);
        at.pull
            .iter()
            .zip(&self.shortfalls.means)
            .map(|(pull, mean)| factor * pull - mean)
            .collect()
    }

    fn draw(&mut self) -> Result<Batch> {
        draw_indices(self.portfolio().returns.count(), self.sample, &mut self.generator)
    }

    /// Estimates `S` afresh from `batch`.
    fn refresh(&mut self, batch: &Batch) -> Result<()> {
        let Shortfalls { portfolio, means, workers, .. } = self.shortfalls;
        let (rows, x, ids) = (portfolio.returns, &self.at.x, batch.indices());
        let (count, mean) = (ids.map_or(rows.count(), <[usize]>::len), dot(means, x));
        let (mut short, mut found) = (vec![0; count], 0);
        for at in 0..count {
            if at % 4096 == 0 {
                workers.check()?;
            }
            if let Some(&ahead) = ids.and_then(|ids| ids.get(at + 4)) {
                rows.prefetch(ahead);
            }
            short[found] = ids.map_or(at, |ids| ids[at]);
            // Without risk every row is on the edge, and may be short after any step.
            found += usize::from(rows.dot(short[found], x) <= mean || self.at.square == 0.0);
        }
        self.moments = centred_sums(rows, means, (found, |at| short[at]), workers)?.1;
        scale(1.0 / count as f64, &mut self.moments);
        self.count(ids);
        Ok(())
    }

    /// The Newton step, and the slope along it.
    fn direction(&mut self) -> Result<(Vec<f64>, f64)> {
        let Portfolio { aversion, regularizer, .. } = self.portfolio();
        // With `Sx` exact, the Hessian below is positive semidefinite.
        update_bfgs(&mut self.moments, &self.at.x, &self.at.pull);
        let (root, gradient, x) = (self.root(&self.at), self.gradient(&self.at), &self.at.x);
        let (mut hessian, mut step) = (self.moments.clone(), vec![0.0; x.len()]);
        add_outer(-(1.0 - 1e-10) / (root * root), &self.at.pull, &mut hessian);
        scale(aversion / root, &mut hessian);
        Quadratic { hessian: &hessian, gradient: &gradient, regularizer, x }
            .minimize(&mut step, self.shortfalls.workers)?;
        let slope = dot(&gradient, &step) + change(regularizer, x, &step);
        Ok((step, slope))
    }

    fn rounding(&self) -> f64 {
        let Shortfalls { portfolio, means, spreads, .. } = self.shortfalls;
        let noise = portfolio.noise(means, spreads, &self.at.x);
        sum_pairs(&noise, &self.at.x, |noise, x| noise * x.abs())
    }

    /// One step on `rows`. Returns `false` if none lowers the objective.
    fn descend(&mut self, rows: Option<&[usize]>) -> Result<bool> {
        let (regularizer, aversion) = (self.portfolio().regularizer, self.portfolio().aversion);
        let (mut step, mut slope) = self.direction()?;
        // The smoothing is kept well below what remains to be gained.
        let root = self.root(&self.at);
        let least = f64::EPSILON * 1e-2 * max_abs(&self.shortfalls.spreads).max(1e-100);
        let blur = aversion * self.smoothing * (self.smoothing / root);
        if blur > -0.01 * slope && self.smoothing > least {
            let smooth = root > 10.0 * self.smoothing;
            let wanted = if smooth { 0.01 * (-slope * root / aversion).abs().sqrt() } else { root };
            if smooth || blur > -slope {
                self.smoothing = wanted.min(0.1 * self.smoothing).max(least);
            }
            if !smooth {
                (step, slope) = self.direction()?;
            }
        }
        self.promises = [self.promises[1], -slope];

        let from = self.at.clone();
        let (value, rounding) = (self.objective(&from, self.root(&from)), self.rounding());
        let search = LineSearch {
            start: Probe { value, slope },
            ceiling: value + rounding,
            rounding,
            extend: false,
        };
        let (chord, mut reached) = (change(regularizer, &from.x, &step), None);
        let found = search.run(|length| {
            let mut x = step.clone();
            advance(regularizer, &from.x, length, &step, &mut x);
            let to = self.evaluate(x, rows)?;
            let value = self.objective(&to, self.root(&to));
            let end = Probe { value, slope: dot(&self.gradient(&to), &step) + chord };
            reached = Some(to);
            Ok(value.is_finite().then_some(end))
        })?;
        let (Some(length), Some(to)) = (found, reached) else { return Ok(false) };
        let mut change = to.pull.clone();
        axpy(-1.0, &from.pull, &mut change);
        scale(length, &mut step);
        if max_abs(&step) > 1e-9 * max_abs(&to.x) {
            update_bfgs(&mut self.moments, &step, &change);
        }
        self.at = to;
        Ok(true)
    }

    /// Solves a sample roughly, if there are rows enough to make that worth while.
    fn start(&mut self) -> Result<()> {
        let (batch, x) = (self.draw()?, self.at.x.clone());
        let thin = 4 * self.sample <= self.portfolio().returns.count();
        if let Some(rows) = batch.indices().filter(|_| thin) {
            self.at = self.evaluate(x.clone(), Some(rows))?;
            self.refresh(&batch)?;
            let smoothing = self.smoothing;
            for _ in 0..8 {
                let small = |this: &Self| 1e-3 * this.portfolio().aversion * this.root(&this.at);
                if !self.descend(Some(rows))? || self.promises[1] < small(self) {
                    break;
                }
            }
            // A sample can be unbounded where the whole is not.
            if max_abs(&self.at.x) > 1e3 * max_abs(&x).max(1.0) {
                self.at.x = x;
            }
            self.smoothing = self.smoothing.max(1e-2 * smoothing);
            self.sample *= 3;
        }
        self.at = self.evaluate(self.at.x.clone(), None)?;
        (self.moments, self.promises) = (Vec::new(), [f64::INFINITY; 2]);
        Ok(())
    }
}

impl Method for Newton<'_> {
    fn name(&self) -> String {
        "sampled_newton".to_owned()
    }

    fn step(&mut self, _: Limits) -> Result<Report> {
        let mut moved = true;
        if self.at.square.is_nan() {
            self.start()?;
        } else {
            let slow = self.promises[1] > 0.1 * self.promises[0];
            if slow || self.moments.is_empty() {
                self.sample = self.sample.saturating_mul(if slow { 2 } else { 1 });
                let batch = self.draw()?;
                self.refresh(&batch)?;
            }
            moved = self.descend(None)?;
        }
        let Shortfalls { portfolio, means, spreads, .. } = self.shortfalls;
        let (x, gradient) = (&self.at.x, self.gradient(&self.at));
        let noise = portfolio.noise(means, spreads, x);
        let measure = tangent_bound(portfolio.regularizer, x, dot(&gradient, x), &gradient, &noise);
        let fun = self.objective(&self.at, self.at.square.sqrt());
        let gap = if let Measure::Bound { lower, .. } = measure { fun - lower } else { 0.0 };
        let error = if gap.is_finite() { gap.abs() } else { self.promises[1].abs() };
        let stuck = self.progress.is_stuck(fun, self.rounding(), error) || !moved;
        let halt = if max_abs(x) > 1e40 { Some(unbounded()) } else { stuck.then(stalled) };
        Ok(Report { halt, ..Report::new(fun, measure, self.passes) })
    }

    fn point(&self) -> &[f64] {
        &self.at.x
    }
}
