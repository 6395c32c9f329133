//! Prox-linear steps in the metric of the weighted risk's Hessian: sequential quadratic programming.
//!
//! Values and gradients are exact, the Hessian is sampled, and the start is solved on a sample.

use super::certificate::Certifier;
use super::damper::Damper;
use super::metric::{Blend, Metric};
use super::{Groups, Point, Selection, lawson};
use crate::composite::dense::{add_transposed, multiply, zeros};
use crate::composite::gauge::Progress;
use crate::composite::penalty::advance;
use crate::composite::quadratic::Quadratic;
use crate::error::Result;
use crate::linalg::vector::{axpy, dot, scale, sum};
use crate::model::objective::check_finite;
use crate::model::regularizer::Regularizer;
use crate::run::{Details, Generator, Limits, Measure, Method, Report};

/// The start is solved on one row in this many.
const THINNING: usize = 16;

/// The most groups that join the subproblem at once.
const JOINING: usize = 16;

/// A Hessian that costs more evaluations than this must be earned by as many slow steps.
const AFFORDABLE: f64 = 30.0;

/// After this many steps have failed, they are damped by more than a diagonal.
const ROUGH_FAILURES: usize = 8;

/// After this many steps, or on a stall, Lawson's iteration is tried once.
const SLOW_STEPS: usize = 80;

/// The steps without progress that make a stall.
const PATIENCE: usize = 40;

pub struct Newton<'a> {
    groups: &'a Groups<'a>,
    generator: Generator,
    certifier: Certifier<'a>,
    /// Whether the start is ours to improve on a sample.
    cold: bool,
    at: Point,
    trial: Point,
    weights: Vec<f64>,
    step: Vec<f64>,
    /// The fall of the worst linearised value along `step`.
    promise: f64,
    metric: Option<Metric>,
    caution: f64,
    /// The rows of the next Hessian, and the evaluations since the last.
    rows: usize,
    age: f64,
    /// The most weight that [`Self::merit`] gives each group.
    caps: Vec<f64>,
    /// The least objective so far, and the steps since.
    lowest: (f64, usize),
    backtracked: bool,
    /// The metric gains `damping` times the matrix of the `damper`, once a step has failed.
    damping: f64,
    damper: Option<Damper>,
    failures: usize,
    progress: Progress,
    /// The steps before Lawson's iteration; `None` after it.
    countdown: Option<usize>,
    passes: f64,
}

impl<'a> Newton<'a> {
    pub fn new(
        groups: &'a Groups<'a>,
        x: &[f64],
        cold: bool,
        generator: Generator,
    ) -> Result<Self> {
        Ok(Self {
            groups,
            generator,
            certifier: Certifier::new(groups),
            cold,
            at: groups.point(x)?,
            trial: groups.point(x)?,
            weights: vec![1.0 / groups.count() as f64; groups.count()],
            step: x.to_vec(),
            promise: f64::INFINITY,
            metric: None,
            caution: 0.3,
            rows: 200 + 16 * groups.problem.risk.design.rows.width(),
            age: 0.0,
            caps: vec![1.0; groups.count()],
            lowest: (f64::INFINITY, 0),
            backtracked: false,
            damping: 0.0,
            damper: None,
            failures: 0,
            progress: Progress::new(PATIENCE),
            countdown: Some(SLOW_STEPS),
            passes: 0.0,
        })
    }

    /// Evaluates `trial`.
    fn evaluate(&mut self, on: &Selection) -> Result<()> {
        self.passes += on.passes(self.groups.problem);
        self.age += 1.0;
        let Point { x, values, jacobian } = &mut self.trial;
        self.groups.evaluate(on, x, values, jacobian)
    }

    /// Makes `x` the current point, and forgets what was learnt elsewhere.
    fn restart(&mut self, x: &[f64], on: &Selection) -> Result<()> {
        self.trial.x.copy_from_slice(x);
        self.evaluate(on)?;
        std::mem::swap(&mut self.at, &mut self.trial);
        (self.metric, self.promise, self.backtracked) = (None, f64::INFINITY, false);
        self.lowest = (f64::INFINITY, 0);
        Ok(())
    }

    /// Estimates the Hessian anew if that is due, and returns whether it did.
    fn refresh(&mut self, on: &Selection) -> Result<bool> {
        let cost = self.groups.factor_cost(self.rows, on);
        let factor = if self.metric.is_none() { cost <= AFFORDABLE } else { self.age >= cost };
        if !factor && self.metric.is_some() && (cost.is_finite() || self.age < 50.0) {
            return Ok(false);
        }
        let rows = if factor { self.rows } else { usize::MAX };
        let blend = Blend { weights: &self.weights, caution: self.caution, rows };
        let (curvature, passes) = self.groups.curvature(&self.at.x, &blend, &mut self.generator)?;
        let build = if factor { Metric::factored } else { Metric::diagonal };
        (self.metric, self.age) = (Some(build(self.groups, &curvature)?), 0.0);
        self.passes += passes;
        self.damp(self.damping);
        Ok(true)
    }

    /// Solves `min max_g (c + Js)_g + s'Hs/2` through its dual, over the groups that matter.
    fn solve(&mut self) -> Result<()> {
        let (Some(metric), at) = (&self.metric, &self.at) else { return Ok(()) };
        let (count, d, worst) = (at.values.len(), at.x.len(), at.worst());
        let (mut set, mut solved): (Vec<usize>, Vec<f64>) = (Vec::new(), Vec::new());
        let mut joining: Vec<usize> =
            (0..count).filter(|&g| self.weights[g] > 1.0 / count as f64).collect();
        let mut model = at.values.clone();
        joining.extend(highest(&model, f64::NEG_INFINITY, &joining));
        let mut shares = vec![1.0];
        while !joining.is_empty() {
            for &group in &joining {
                self.groups.workers.check()?;
                solved.extend(at.gradient(group));
                metric.solve(&mut solved[set.len() * d..]);
                set.push(group);
            }
            let mut hessian = zeros(set.len(), set.len())?;
            for (row, &group) in hessian.chunks_exact_mut(set.len()).zip(&set) {
                multiply(&solved, at.gradient(group), row);
            }
            shares.resize(set.len(), 0.0);
            let mut gradient: Vec<f64> =
                set.iter().map(|&group| worst - at.values[group]).collect();
            add_transposed(&hessian, &shares, &mut gradient);
            let (regularizer, mut change) =
                (&Regularizer::Simplex { total: 1.0 }, vec![0.0; set.len()]);
            Quadratic { hessian: &hessian, gradient: &gradient, regularizer, x: &shares }
                .minimize(&mut change, &self.groups.workers)?;
            let from = shares.clone();
            advance(regularizer, &from, 1.0, &change, &mut shares);

            self.step.fill(0.0);
            add_transposed(&solved, &shares, &mut self.step);
            scale(-1.0, &mut self.step);
            multiply(&at.jacobian, &self.step, &mut model);
            axpy(1.0, &at.values, &mut model);
            let level = set.iter().map(|&group| model[group]).fold(f64::NEG_INFINITY, f64::max);
            self.promise = worst - level;
            joining = highest(&model, level + 1e-3 * self.promise.abs(), &set);
        }
        self.weights.fill(0.0);
        set.iter().zip(shares).for_each(|(&group, share)| self.weights[group] = share);
        // Unlike the difference above, this is not lost in the rounding of the values.
        let mut gradient = vec![0.0; d];
        add_transposed(&at.jacobian, &self.weights, &mut gradient);
        let shortfall: f64 =
            self.weights.iter().zip(&at.values).map(|(u, c)| u * (worst - c)).sum();
        self.promise = shortfall - dot(&gradient, &self.step);
        Ok(())
    }

    /// Plans the next step, with a new and larger Hessian if the last one did poorly.
    fn plan(&mut self, on: &Selection) -> Result<()> {
        let before = self.promise;
        self.solve()?;
        let slow = self.promise > (0.05 * before).max(self.certifier.rounding(self.at.worst()));
        if self.metric.is_none() || slow || self.backtracked {
            // Rare features that a sample misses show as steps that are far too long.
            let growth = 1 + usize::from(
                self.backtracked || (slow && self.promise < 0.01 * self.at.worst()),
            );
            let rows = self.rows;
            self.rows = (growth * rows).min(usize::MAX / 8);
            if self.refresh(on)? {
                self.solve()?;
            } else {
                self.rows = rows;
            }
        }
        Ok(())
    }

    /// Takes the planned step, or a more cautious one. Returns `false` if none helps.
    fn descend(&mut self, on: &Selection) -> Result<bool> {
        self.backtracked = false;
        // A merit that keeps changing allows cycles. Without new lows it grows into the maximum.
        let lower = self.at.worst() < self.lowest.0 - 0.01 * self.promise;
        self.lowest = if lower { (self.at.worst(), 0) } else { (self.lowest.0, self.lowest.1 + 1) };
        let memory = if self.lowest.1 < 3 { 0.3 } else { 2.0 };
        self.caps.iter_mut().for_each(|cap| *cap = (memory * *cap).min(1.0));
        let mut length = 1.0;
        for _ in 0..40 {
            let least = 1e-3 / self.caps.len() as f64;
            for (cap, weight) in self.caps.iter_mut().zip(&self.weights) {
                *cap = cap.max(1.2 * weight + least);
            }
            // The step's squared norm in the metric.
            let bend = self.promise - (self.at.worst() - dot(&self.weights, &self.at.values));
            let start = self.merit(&self.at.values);
            let expected = length * (start - self.at.worst() + self.promise - 0.5 * length * bend);
            self.trial.x.copy_from_slice(&self.at.x);
            axpy(length, &self.step, &mut self.trial.x);
            self.evaluate(on)?;
            let gain = start + self.certifier.rounding(start) - self.merit(&self.trial.values);
            if gain >= 1e-3 * expected {
                scale(length, &mut self.step);
                self.accept(gain / expected);
                return Ok(true);
            }
            self.backtracked = true;
            let fraction = self.shorten(length);
            if !self.metric.as_ref().is_some_and(Metric::is_factored) {
                length *= fraction;
                continue;
            }
            // Damping cuts only the part of the step that runs along barely curved directions.
            self.failures += 1;
            let damper = match self.damper.take() {
                Some(damper) if self.failures != ROUGH_FAILURES => damper,
                rough => {
                    (self.damping, self.passes) = (0.0, self.passes + 1.0);
                    if rough.is_some() {
                        Damper::whole(self.groups)?
                    } else {
                        Damper::diagonal(self.groups)?
                    }
                }
            };
            self.metric.iter_mut().for_each(Metric::forget);
            let needed = bend / damper.square(&self.step);
            self.damper = Some(damper);
            self.damp((4.0 * self.damping).max(needed / fraction));
            self.solve()?;
        }
        Ok(false)
    }

    fn damp(&mut self, damping: f64) {
        self.damping = damping;
        if let Some(metric) = self.metric.as_mut().filter(|_| damping > 0.0)
            && let Some(damper) = &self.damper
        {
            metric.damp(damping, damper);
        }
    }

    /// Moves to `trial`, which gained `ratio` times what the model expected.
    fn accept(&mut self, ratio: f64) {
        let mut change = vec![0.0; self.step.len()];
        add_transposed(&self.at.jacobian, &self.weights, &mut change);
        scale(-1.0, &mut change);
        add_transposed(&self.trial.jacobian, &self.weights, &mut change);
        self.metric.iter_mut().for_each(|metric| metric.learn(&self.step, &change));
        std::mem::swap(&mut self.at, &mut self.trial);
        self.caution =
            if ratio > 0.25 { (0.2 * self.caution).max(1e-9) } else { self.caution.max(0.03) };
        if ratio > 0.5 {
            self.damp(0.25 * self.damping);
        }
    }

    /// The worst mean of `values` with weights up to `caps`. A good step can raise a group of
    /// little weight far above the rest, for the next to bring back; the maximum would refuse it.
    fn merit(&self, values: &[f64]) -> f64 {
        if !sum(values).is_finite() {
            return f64::INFINITY;
        }
        let mut order: Vec<usize> = (0..values.len()).collect();
        order.sort_unstable_by(|&a, &b| values[b].total_cmp(&values[a]));
        let (mut left, mut total) = (1.0, 0.0);
        for group in order {
            let share = self.caps[group].min(left);
            (left, total) = (left - share, total + share * values[group]);
        }
        total
    }

    /// The best fraction of a rejected step, if each group were a parabola along it.
    fn shorten(&self, length: f64) -> f64 {
        let mut slopes = self.at.values.clone();
        multiply(&self.at.jacobian, &self.step, &mut slopes);
        let worst = |t: f64| {
            let ends = self.at.values.iter().zip(&self.trial.values).zip(&slopes);
            let each = ends.map(|((from, to), slope)| {
                from + t * length * slope + t * t * (to - from - length * slope)
            });
            self.merit(&each.collect::<Vec<_>>())
        };
        let fractions = [0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7].into_iter();
        fractions.min_by(|&a, &b| worst(a).total_cmp(&worst(b))).unwrap_or(0.5)
    }

    /// Goes on from the end of Lawson's iteration, if that is the best point so far.
    fn reweigh(&mut self, limits: Limits) -> Result<Report> {
        let found =
            lawson::search(self.groups, &self.at.x, limits.tol, limits.max_passes - self.passes)?;
        self.passes += found.passes;
        if found.fun < self.progress.least_value {
            self.restart(&found.x, &self.groups.whole)?;
            (self.weights, self.damping) = (found.weights, 0.0);
        }
        self.progress = Progress::new(PATIENCE);
        let fun = self.at.worst();
        let measure = Measure::Bound { lower: found.lower, rounding: self.certifier.rounding(fun) };
        Ok(Report::new(fun, measure, self.passes))
    }

    fn start(&mut self) -> Result<()> {
        let (groups, x) = (self.groups, self.at.x.clone());
        let total = groups.whole.rows.len();
        let size = (total / THINNING).max(30 * x.len());
        if self.cold && 4 * size <= total {
            let sample = groups.sample(|_| size.div_ceil(groups.count()), &mut self.generator);
            self.restart(&x, &sample)?;
            let first = self.at.worst();
            for _ in 0..12 {
                self.plan(&sample)?;
                // Beyond this the sample's own error is the larger.
                if self.promise < self.at.worst() * x.len() as f64 / size as f64 {
                    axpy(1.0, &self.step, &mut self.at.x);
                    break;
                }
                if !self.descend(&sample)? || self.backtracked {
                    break;
                }
            }
            if self.backtracked {
                // A sample misleads on these data, as it does when some features are rare.
                self.rows = 3 * total;
                self.damping = if self.damper.is_none() { 0.0 } else { self.damping.max(0.02) };
            } else {
                self.rows = self.rows.max(total / 8);
                self.restart(&self.at.x.clone(), &groups.whole)?;
                if self.at.worst() <= first {
                    return Ok(());
                }
            }
            self.caution = 0.3;
        }
        self.restart(&x, &groups.whole)?;
        check_finite("each group's loss at x0", &self.at.values)
    }
}

/// The few groups outside `set` whose values are highest, and above `level`.
fn highest(values: &[f64], level: f64, set: &[usize]) -> Vec<usize> {
    let mut above: Vec<usize> =
        (0..values.len()).filter(|g| values[*g] > level && !set.contains(g)).collect();
    above.sort_unstable_by(|&a, &b| values[b].total_cmp(&values[a]));
    above.truncate(JOINING.max(set.len() / 2));
    above
}

impl Method for Newton<'_> {
    fn name(&self) -> String {
        "sampled_newton".to_owned()
    }

    fn step(&mut self, limits: Limits) -> Result<Report> {
        let whole = &self.groups.whole;
        if self.countdown.take_if(|steps| *steps == 0).is_some() {
            return self.reweigh(limits);
        }
        if self.countdown == Some(SLOW_STEPS) {
            self.start()?;
        }
        let moved = self.metric.is_none() || self.descend(whole)?;
        self.plan(whole)?;
        let (fun, error) = (self.at.worst(), self.promise.abs());
        let stuck = self.progress.is_stuck(fun, self.certifier.rounding(fun), error) || !moved;
        let (measure, passes) = self.certifier.bound(
            &self.at,
            &self.weights,
            if stuck { 0.0 } else { error },
            limits.tol,
        )?;
        self.passes += passes;
        self.countdown = self.countdown.map(|steps| if stuck { 0 } else { steps - 1 });
        let stuck = stuck && self.countdown.is_none();
        let halt = self.groups.separation(&self.at.values).or(stuck.then(|| self.groups.stalled()));
        Ok(Report { halt, ..Report::new(fun, measure, self.passes) })
    }

    fn point(&self) -> &[f64] {
        &self.at.x
    }

    fn details(&self) -> Details {
        self.groups.details(&self.at.x, &self.at.values, &self.weights)
    }
}
