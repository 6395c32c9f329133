//! Mean-semideviation by proximal Newton steps, with exact gradients and a sampled Hessian.
//!
//! The mean square of the shortfalls is `v = x'Sx`, where `S` is the second moment of the rows
//! that fall short. The root is smoothed to `sqrt(v + smoothing^2)`, since the optimum may have no
//! risk at all. Any smoothing leaves `gradient'z` below the objective at every `z`, which certifies.
//! Where these steps are slow or stall, [`Multipliers`] takes over.

use rand::RngExt;

use super::moments::centred_sums;
use super::multipliers::Multipliers;
use super::{Portfolio, Shortfalls};
use crate::composite::dense::{add_outer, add_transposed, multiply, update_bfgs};
use crate::composite::gauge::{Progress, unbounded};
use crate::composite::penalty::{advance, change};
use crate::composite::quadratic::Quadratic;
use crate::descent::line_search::{LineSearch, Probe};
use crate::error::{Result, filled};
use crate::linalg::vector::{axpy, dot, max_abs, scale, sum_pairs};
use crate::run::{Generator, Limits, Measure, Method, Report};

/// The start is solved on one row in this many.
const THINNING: usize = 24;

/// The passes after which the steps count as slow.
const PATIENCE: f64 = 30.0;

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
    /// An estimate of `S` from the rows `short`, those of about `sample` rows that fell short.
    moments: Vec<f64>,
    short: Vec<usize>,
    sample: usize,
    /// The rows that each sampled one stands for.
    thinning: f64,
    /// The next step, and the slope along it.
    planned: Option<(Vec<f64>, f64)>,
    smoothing: f64,
    /// The decreases that the last two steps promised.
    promises: [f64; 2],
    progress: Progress,
    stuck: bool,
    start: Vec<f64>,
    successor: Option<Multipliers<'a>>,
    passes: f64,
}

impl<'a> Newton<'a> {
    pub fn new(shortfalls: &'a Shortfalls<'a>, x: &[f64], generator: Generator) -> Result<Self> {
        let (x, count) = (x.to_vec(), shortfalls.portfolio.returns.count());
        Ok(Self {
            shortfalls,
            generator,
            moments: Vec::new(),
            short: Vec::new(),
            thinning: 1.0,
            planned: None,
            sample: (count / THINNING).max(200 + 20 * x.len()),
            smoothing: 1e-4
                * max_abs(&shortfalls.spreads).max(max_abs(&shortfalls.means)).max(1e-100),
            promises: [f64::INFINITY; 2],
            progress: Progress::new(25),
            stuck: false,
            start: x.clone(),
            successor: None,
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

    /// About `sample` distinct rows, one from each stretch of the data; `None` for all.
    fn draw(&mut self) -> Option<Vec<usize>> {
        let stretch = self.portfolio().returns.count() / self.sample;
        let strata = 0..self.portfolio().returns.count() / stretch.max(1);
        (stretch > 1).then(|| {
            strata.map(|k| k * stretch + self.generator.random_range(0..stretch)).collect()
        })
    }

    /// The shortfalls of `rows`, or of all, at `x`.
    fn shortfalls_of(&mut self, x: &[f64], rows: Option<&[usize]>) -> Result<Vec<f64>> {
        let mut found = filled(0.0, rows.map_or(self.portfolio().returns.count(), <[usize]>::len))?;
        self.shortfalls.sweep(x, (rows, &mut found), &mut [], &|_, shortfalls, [store, _]| {
            store.copy_from_slice(shortfalls);
            0.0
        })?;
        self.count(rows);
        Ok(found)
    }

    /// Estimates `S` afresh from `rows`, or from all.
    fn refresh(&mut self, rows: Option<&[usize]>) -> Result<()> {
        let Shortfalls { portfolio, means, workers, .. } = self.shortfalls;
        let (shortfalls, mut found) = (self.shortfalls_of(&self.at.x.clone(), rows)?, 0);
        self.short.resize(shortfalls.len(), 0);
        for (at, &shortfall) in shortfalls.iter().enumerate() {
            self.short[found] = rows.map_or(at, |rows| rows[at]);
            // Without risk every row is on the edge, and may be short after any step.
            found += usize::from(shortfall >= 0.0 || self.at.square == 0.0);
        }
        self.short.truncate(found);
        let short = &self.short;
        self.moments = centred_sums(portfolio.returns, means, (found, |at| short[at]), workers)?.1;
        scale(1.0 / shortfalls.len() as f64, &mut self.moments);
        self.thinning = portfolio.returns.count() as f64 / shortfalls.len() as f64;
        Ok(())
    }

    /// The slope of a linear function that is below the objective, and nearly level at the optimum.
    ///
    /// Any weights `u >= 0` give one: `-mean + aversion mean_i(u_i (mean - r_i)) / rms(u)`. The
    /// shortfalls themselves give the gradient, whose gap is of first order in the error. Moving
    /// those of the sample as far as Newton's `step` would move all of them makes it of second.
    fn repaired_gradient(&mut self, step: &[f64]) -> Result<Vec<f64>> {
        let (x, short, mut image) = (self.at.x.clone(), self.short.clone(), step.to_vec());
        multiply(&self.moments, &x, &mut image);
        let mut turn = step.to_vec();
        axpy(-dot(&image, step) / dot(&image, &x).max(f64::MIN_POSITIVE), &x, &mut turn);
        scale(self.thinning, &mut turn);
        let now = self.shortfalls_of(&x, Some(&short))?;
        let growth = self.shortfalls.sweep(
            &turn,
            (Some(&short), &mut []),
            &mut image,
            &|at, moves, _| {
                let each = moves.iter_mut().zip(&now[at]).map(|(change, now)| {
                    *change = change.max(-now.max(0.0));
                    *change * (*change + 2.0 * now.max(0.0))
                });
                each.sum()
            },
        )?;
        self.count(Some(&short));
        let (count, mut moved) = (self.portfolio().returns.count() as f64, self.at.clone());
        axpy(1.0 / count, &image, &mut moved.pull);
        moved.square += growth / count;
        Ok(self.gradient(&moved))
    }

    /// The Newton step, and the slope along it.
    fn direction(&self) -> Result<(Vec<f64>, f64)> {
        let (gradient, x) = (self.gradient(&self.at), &self.at.x);
        let mut step = vec![0.0; x.len()];
        self.solve(&self.hessian(), &gradient, &mut step)?;
        let slope = dot(&gradient, &step) + change(self.portfolio().regularizer, x, &step);
        Ok((step, slope))
    }

    fn solve(&self, hessian: &[f64], gradient: &[f64], step: &mut [f64]) -> Result<()> {
        let (regularizer, x) = (self.portfolio().regularizer, &self.at.x);
        Quadratic { hessian, gradient, regularizer, x }.minimize(step, self.shortfalls.workers)
    }

    fn hessian(&self) -> Vec<f64> {
        let (root, x, mut hessian) = (self.root(&self.at), &self.at.x, self.moments.clone());
        // With `Sx` made exact, the Hessian is positive semidefinite.
        update_bfgs(&mut hessian, x, &self.at.pull);
        add_outer(-(1.0 - 1e-10) / (root * root), &self.at.pull, &mut hessian);
        scale(self.portfolio().aversion / root, &mut hessian);
        hessian
    }

    /// [`Self::direction`], after bringing the smoothing well below what remains to be gained.
    fn plan(&mut self) -> Result<(Vec<f64>, f64)> {
        let (mut planned, aversion) = (self.direction()?, self.portfolio().aversion);
        let (root, promise) = (self.root(&self.at), -planned.1);
        let least = 1e-2 * f64::EPSILON * max_abs(&self.shortfalls.spreads).max(1e-100);
        let blur = aversion * self.smoothing * (self.smoothing / root);
        if root > 100.0 * self.smoothing {
            self.smoothing = self
                .smoothing
                .min(1e-4 * root * (promise / (aversion * root)).abs().sqrt())
                .max(least);
        } else if blur > promise && self.smoothing > least {
            self.smoothing = (0.1 * self.smoothing).max(least);
            planned = self.direction()?;
        }
        self.promises = [self.promises[1], -planned.1];
        Ok(planned)
    }

    fn rounding(&self) -> f64 {
        let noise = self.shortfalls.noise(&self.at.x);
        sum_pairs(&noise, &self.at.x, |noise, x| noise * x.abs())
    }

    /// Takes a step on `rows`. Returns `false` if no length lowers the objective.
    fn descend(&mut self, (step, slope): (Vec<f64>, f64), rows: Option<&[usize]>) -> Result<bool> {
        let regularizer = self.portfolio().regularizer;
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
        Ok(found.and(reached).map(|to| self.at = to).is_some())
    }

    /// Solves a sample roughly, if there are rows enough to make that worth while.
    fn start(&mut self) -> Result<()> {
        let x = self.at.x.clone();
        if let Some(rows) =
            self.draw().filter(|rows| 4 * rows.len() <= self.portfolio().returns.count())
        {
            self.at = self.evaluate(x.clone(), Some(&rows))?;
            self.refresh(Some(&rows[..]))?;
            let smoothing = self.smoothing;
            for _ in 0..8 {
                let (planned, risk) =
                    (self.plan()?, self.portfolio().aversion * self.root(&self.at));
                if -planned.1 < 1e-3 * risk {
                    let from = self.at.x.clone();
                    advance(self.portfolio().regularizer, &from, 1.0, &planned.0, &mut self.at.x);
                    break;
                }
                if !self.descend(planned, Some(&rows))? {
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

    /// The bound of a linear function with this slope, and the gap that it leaves.
    fn bound(&self, fun: f64, slope: &[f64]) -> (Measure, f64) {
        let (x, noise) = (&self.at.x, self.shortfalls.noise(&self.at.x));
        let measure = self.portfolio().bound(x, dot(slope, x), slope, &noise);
        (measure, if let Measure::Bound { lower, .. } = measure { fun - lower } else { 0.0 })
    }
}

impl Method for Newton<'_> {
    fn name(&self) -> String {
        if self.successor.is_some() { "sampled_newton+multipliers" } else { "sampled_newton" }
            .to_owned()
    }

    fn step(&mut self, limits: Limits) -> Result<Report> {
        let riskless = self.at.square.sqrt() < 10.0 * self.smoothing;
        if self.successor.is_none() && (self.stuck || riskless || self.passes > PATIENCE) {
            self.successor =
                Some(Multipliers::new(self.shortfalls, &self.at.x, &self.start, self.passes)?);
        }
        if let Some(successor) = &mut self.successor {
            return successor.step(limits);
        }
        let moved = match self.planned.take() {
            Some(planned) => self.descend(planned, None)?,
            None => self.start().map(|()| true)?,
        };
        let fun = self.objective(&self.at, self.at.square.sqrt());
        let (mut measure, mut gap) = self.bound(fun, &self.gradient(&self.at));
        let slow = self.promises[1] > 0.05 * self.promises[0];
        if slow || self.moments.is_empty() {
            self.sample = self.sample.saturating_mul(if slow { 2 } else { 1 });
            let rows = self.draw();
            self.refresh(rows.as_deref())?;
        }
        let (planned, wanted) = (self.plan()?, limits.tol * fun.abs());
        if gap > wanted && gap.is_finite() && -0.6 * planned.1 * self.thinning < wanted {
            // Rows that have stopped falling short spoil a repair slightly; another mends that.
            let (hessian, mut step) = (self.hessian(), planned.0.clone());
            for _ in 0..3 {
                let mut slope = self.repaired_gradient(&step)?;
                let repaired = self.bound(fun, &slope);
                if repaired.1 < gap {
                    (measure, gap) = repaired;
                }
                if gap <= wanted {
                    break;
                }
                add_transposed(&hessian, &step.iter().map(|s| -s).collect::<Vec<_>>(), &mut slope);
                self.solve(&hessian, &slope, &mut step)?;
            }
        }
        self.planned = Some(planned);
        let error = if gap.is_finite() { gap.abs() } else { self.promises[1].abs() };
        self.stuck = self.progress.is_stuck(fun, self.rounding(), error) || !moved;
        let halt = self.shortfalls.is_arbitrage(&self.at.x, fun)?.then(unbounded);
        Ok(Report { halt, ..Report::new(fun, measure, self.passes) })
    }

    fn point(&self) -> &[f64] {
        self.successor.as_ref().map_or(&self.at.x, Method::point)
    }
}
