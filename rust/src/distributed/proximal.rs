//! The proximal quasi-Newton step: the minimum of a quadratic model plus a penalty with kinks.
//!
//! Accelerated proximal gradient steps, in the metric of the diagonal, find which unknowns are
//! free. Conjugate gradients then settle those, however correlated they are.

use std::collections::VecDeque;

use super::inner::conjugate_gradients;
use super::preconditioner::{Preconditioner, reciprocal};
use crate::descent::lbfgs::LowRank;
use crate::descent::line_search::root;
use crate::erm::penalty::Penalty;
use crate::erm::problem::Problem;
use crate::error::{Result, filled};
use crate::linalg::vector::{self, axpy, dot};
use crate::model::regularizer::{Regularizer, clip};

/// The latest steps, with the changes of the risk's gradient.
pub struct Pairs {
    capacity: usize,
    pairs: VecDeque<(Vec<f64>, Vec<f64>)>,
}

impl Pairs {
    pub fn new(capacity: usize) -> Self {
        // Every product with the model reads them all.
        Self { capacity: capacity.min(20), pairs: VecDeque::new() }
    }

    pub fn push(&mut self, step: Vec<f64>, change: Vec<f64>) {
        if dot(&step, &change) > 1e-290 {
            self.pairs.drain(..(self.pairs.len() + 1).saturating_sub(self.capacity));
            self.pairs.push_back((step, change));
        }
    }

    /// Returns whether there were any.
    pub fn clear(&mut self) -> bool {
        !std::mem::take(&mut self.pairs).is_empty()
    }
}

/// The change of the L1 term over a step, which keeps the digits of a small one.
pub fn lasso_rise(penalty: &Penalty, w: &[f64], step: &[f64]) -> f64 {
    match penalty.varying_l1() {
        0.0 => 0.0,
        l1 => {
            l1 * vector::sum_pairs(w, step, |w, d| match w < 0.0 {
                true => (-d).max(d + 2.0 * w),
                false => d.max(-d - 2.0 * w),
            })
        }
    }
}

/// The step from `x` to about the model's minimum.
pub fn step(
    problem: &Problem,
    preconditioner: &Preconditioner,
    pairs: &Pairs,
    x: &[f64],
    gradient: &[f64],
) -> Result<Vec<f64>> {
    let mut model = Model::new(problem, preconditioner, pairs, x)?;
    let mut at = Point { step: filled(0.0, x.len())?, slopes: gradient.to_vec() };
    let (mut total, separable) = (0.0, problem.penalty.is_separable());
    for _ in 0..30 {
        let mut gain = model.descend(&mut at, if separable { 10 } else { 200 })?;
        if separable {
            gain += model.shift(&mut at)?;
            for _ in 0..model.patience() {
                let (more, blocked) = model.settle(&mut at)?;
                gain += more;
                if !blocked {
                    break;
                }
            }
        }
        total += gain;
        if gain <= 1e-3 * total {
            break;
        }
    }
    Ok(at.step)
}

/// A step, and the quadratic's gradient after it.
#[derive(Clone)]
struct Point {
    step: Vec<f64>,
    slopes: Vec<f64>,
}

struct Model<'a> {
    penalty: &'a Penalty,
    preconditioner: &'a Preconditioner<'a>,
    /// The BFGS matrix is `scale` times the preconditioner, plus `updates`.
    scale: f64,
    updates: LowRank,
    origin: &'a [f64],
    penalized: usize,
    classes: usize,
    metric: Vec<f64>,
    /// A multiple of the metric that has bounded the matrix along every step.
    bound: f64,
}

impl<'a> Model<'a> {
    fn new(
        problem: &'a Problem,
        preconditioner: &'a Preconditioner,
        Pairs { pairs, .. }: &Pairs,
        origin: &'a [f64],
    ) -> Result<Self> {
        let mut model = Self {
            penalty: &problem.penalty,
            preconditioner,
            scale: 1.0,
            updates: LowRank { diagonal: 0.0, terms: Vec::new() },
            origin,
            penalized: problem.risk.design.penalized(),
            classes: problem.risk.design.classes,
            metric: preconditioner.diagonal.clone(),
            bound: 1.0,
        };
        if let Some((step, change)) = pairs.back().filter(|_| !preconditioner.has_sample()) {
            let squares = vector::sum_pairs(change, &model.metric, |y, d| y * y * reciprocal(d));
            model.scale = squares / dot(step, change);
            vector::scale(model.scale, &mut model.metric);
        }
        for (step, change) in pairs {
            let mut image = step.clone();
            model.multiply(&mut image)?;
            let (believed, seen) = (dot(step, &image), dot(step, change));
            if believed > 1e-8 * seen && seen > 1e-8 * believed {
                model.updates.terms.push((-believed.recip(), image));
                model.updates.terms.push((seen.recip(), change.clone()));
            }
        }
        Ok(model)
    }

    /// With few unknowns the server's work is nothing beside a round, so it can be thorough.
    fn patience(&self) -> usize {
        (5000 / self.origin.len()).clamp(1, 30)
    }

    fn multiply(&self, v: &mut [f64]) -> Result<()> {
        let mut corrections = filled(0.0, v.len())?;
        self.updates.multiply(v, &mut corrections);
        if self.classes > 1 {
            // A trace of curvature keeps rounding from sending the classes' common shift far away.
            let lines = v.chunks_exact(self.classes).zip(self.metric.chunks_exact(self.classes));
            for (line, (v, metric)) in corrections.chunks_exact_mut(self.classes).zip(lines) {
                let pull = 1e-10 * metric.iter().sum::<f64>() * v.iter().sum::<f64>();
                line.iter_mut().for_each(|c| *c += pull);
            }
        }
        self.preconditioner.multiply(v)?;
        v.iter_mut().zip(corrections).for_each(|(v, c)| *v = self.scale * *v + c);
        Ok(())
    }

    /// The point with this step, reached from another.
    fn reach(&self, from: &Point, step: Vec<f64>) -> Result<Point> {
        let mut slopes = difference(&step, &from.step);
        self.multiply(&mut slopes)?;
        axpy(1.0, &from.slopes, &mut slopes);
        Ok(Point { step, slopes })
    }

    fn coefficients(&self, at: &Point) -> Vec<f64> {
        self.origin[..self.penalized].iter().zip(&at.step).map(|(x, step)| x + step).collect()
    }

    /// How much lower the model is at `to`.
    fn gain(&self, from: &Point, to: &Point) -> f64 {
        let (moved, w) = (difference(&to.step, &from.step), self.coefficients(from));
        let ridge = self.penalty.l2 * vector::sum_pairs(&w, &moved, |w, d| (w + 0.5 * d) * d);
        let quadratic = 0.5 * (dot(&moved, &from.slopes) + dot(&moved, &to.slopes));
        -(quadratic + ridge + lasso_rise(self.penalty, &w, &moved))
    }

    /// Accelerated proximal gradient steps, restarted where one fails to descend.
    fn descend(&mut self, at: &mut Point, count: usize) -> Result<f64> {
        let (mut ahead, mut total, mut run) = (at.clone(), 0.0, 0.0);
        for _ in 0..count {
            let next = self.gradient_step(&ahead)?;
            let gain = self.gain(at, &next);
            if gain > 0.0 {
                let momentum = run / (run + 3.0);
                let beyond = |new: &[f64], old: &[f64]| {
                    new.iter().zip(old).map(|(new, old)| new + momentum * (new - old)).collect()
                };
                let (step, slopes) =
                    (beyond(&next.step, &at.step), beyond(&next.slopes, &at.slopes));
                (ahead, *at, total, run) = (Point { step, slopes }, next, total + gain, run + 1.0);
            } else if run > 0.0 {
                (ahead, run) = (at.clone(), 0.0);
            } else {
                break;
            }
        }
        Ok(total)
    }

    fn gradient_step(&mut self, from: &Point) -> Result<Point> {
        let mut slopes = from.slopes.clone();
        self.preconditioner.center_gradient(&mut slopes);
        for _ in 0..60 {
            let mut step = self.proximal_step(&from.step, &slopes);
            let mut moved = difference(&step, &from.step);
            let room = vector::sum_pairs(&moved, &self.metric, |d, metric| metric * d * d);
            self.preconditioner.uncenter_step(&mut moved);
            (self.penalized..step.len()).for_each(|at| step[at] = from.step[at] + moved[at]);
            let next = self.reach(from, step)?;
            let bend = dot(&moved, &difference(&next.slopes, &from.slopes));
            if bend <= self.bound * room || room == 0.0 {
                return Ok(next);
            }
            self.bound = (1.5 * self.bound).max(bend / room);
        }
        Ok(from.clone())
    }

    /// The best step if the matrix were `bound` times the metric. A simplex or a ball ties the
    /// unknowns together through one multiplier, which is searched for.
    fn proximal_step(&self, from: &[f64], slopes: &[f64]) -> Vec<f64> {
        let (w, mut step) = (&self.origin[..self.penalized], from.to_vec());
        let curvature = |j: usize| self.bound * self.metric[j];
        (w.len()..step.len()).for_each(|at| step[at] -= slopes[at] * reciprocal(curvature(at)));
        let penalty = Penalty { l1: self.penalty.varying_l1(), l2: self.penalty.l2, other: None };
        let best = |penalty: &Penalty, j: usize, push: f64, stiffness: f64| {
            let slope = slopes[j] + push + stiffness * (w[j] + from[j]);
            penalty.coordinate_step(j, (w[j], from[j]), slope, curvature(j) + stiffness)
        };
        match self.penalty.other {
            Some(Regularizer::Simplex { .. }) => {
                // An empty column has no curvature, and takes up whatever the others leave.
                let floor = 1e-9 * vector::max_abs(&slopes[..w.len()]) / vector::sum(w);
                let place = |j: usize, push: f64| {
                    let slope = slopes[j] + push + penalty.l2 * (w[j] + from[j]);
                    (from[j] - slope * reciprocal((curvature(j) + penalty.l2).max(floor)))
                        .max(-w[j])
                };
                let level = |j: usize| {
                    let stiffness = (curvature(j) + penalty.l2).max(floor);
                    stiffness * from[j] - slopes[j] - penalty.l2 * (w[j] + from[j])
                };
                let (low, high) = (0..w.len())
                    .map(level)
                    .fold((f64::MAX, f64::MIN), |(l, h), v| (l.min(v), h.max(v)));
                let push =
                    solve(low, high, |push| -(0..w.len()).map(|j| place(j, push)).sum::<f64>());
                (0..w.len()).for_each(|j| step[j] = place(j, push));
            }
            Some(Regularizer::Ball { radius }) => {
                let pulls = (0..w.len()).map(|j| curvature(j) * (w[j] + from[j]) - slopes[j]);
                let most = pulls.map(|pull| pull * pull).sum::<f64>().sqrt() / radius;
                let stiffness = solve(0.0, most, |stiffness| {
                    let squares =
                        (0..w.len()).map(|j| (w[j] + best(&penalty, j, 0.0, stiffness)).powi(2));
                    radius / squares.sum::<f64>().sqrt().max(1e-3 * radius) - 1.0
                });
                (0..w.len()).for_each(|j| step[j] = best(&penalty, j, 0.0, stiffness));
            }
            _ => (0..w.len()).for_each(|j| step[j] = best(self.penalty, j, 0.0, 0.0)),
        }
        step
    }

    /// Moves each column's classes together to where the penalty is least. The loss cannot tell,
    /// so gradient steps would take long to get there.
    fn shift(&self, at: &mut Point) -> Result<f64> {
        let classes = self.classes;
        if classes == 1 || self.penalty.l1 == 0.0 || self.penalty.other.is_some() {
            return Ok(0.0);
        }
        let (&Penalty { l1, l2, .. }, mut step) = (self.penalty, at.step.clone());
        let (mut w, count) = (self.coefficients(at), classes as f64);
        let lines = step.chunks_exact_mut(classes).zip(self.origin.chunks_exact(classes));
        for (w, (step, origin)) in w.chunks_exact_mut(classes).zip(lines) {
            let mean = w.iter().sum::<f64>() / count;
            w.sort_by(f64::total_cmp);
            // The best level if `below` coefficients are under it, until that is so.
            let mut level = f64::NEG_INFINITY;
            for (below, &kink) in w.iter().enumerate() {
                let pull = l1 * (count - 2.0 * below as f64);
                let best = if pull == 0.0 && l2 == 0.0 { 0.0 } else { mean + pull / (l2 * count) };
                level = level.max(best.min(kink));
            }
            for (step, x) in step.iter_mut().zip(origin) {
                *step = if x + *step == level { -x } else { *step - level };
            }
        }
        Ok(self.attempt(at, step)?.unwrap_or(0.0))
    }

    /// Takes `step` if it lowers the model, and then returns by how much.
    fn attempt(&self, at: &mut Point, step: Vec<f64>) -> Result<Option<f64>> {
        let next = self.reach(at, step)?;
        let gain = self.gain(at, &next);
        Ok((gain > 0.0).then(|| {
            *at = next;
            gain
        }))
    }

    /// Minimises over the unknowns that are at no kink, and goes as far that way as pays, with
    /// those that meet a kink staying there. Returns the gain, and whether a kink cut it short.
    fn settle(&self, at: &mut Point) -> Result<(f64, bool)> {
        let (w, l2) = (self.coefficients(at), self.penalty.l2);
        let (mut pulls, mut inverse) = (at.slopes.clone(), self.metric.clone());
        for (j, (pull, inverse)) in pulls.iter_mut().zip(&mut inverse).enumerate() {
            let (left, right) =
                w.get(j).map_or((0.0, 0.0), |&w| self.penalty.subdifferential(j, w));
            let curvature = *inverse + if j < w.len() { l2 } else { 0.0 };
            (*pull, *inverse) =
                if left == right { (-(*pull + left), reciprocal(curvature)) } else { (0.0, 0.0) };
        }
        let multiply = |v: &mut [f64]| {
            let own = v[..w.len()].to_vec();
            self.multiply(v)?;
            axpy(l2, &own, v);
            Ok(())
        };
        let precondition = |v: &mut [f64]| {
            self.preconditioner.center_gradient(v);
            v.iter_mut().zip(&inverse).for_each(|(v, inverse)| *v *= inverse);
            self.preconditioner.uncenter_step(v);
        };
        let limits = (0.01 / (self.patience() as f64).powi(2), 50 + 5 * self.patience());
        let direction = conjugate_gradients(pulls, limits, multiply, precondition)?;

        let wall = |j: usize| self.penalty.next_kink(j, w[j], direction[j]) - self.origin[j];
        let moving = || (0..w.len()).filter(|&j| direction[j] != 0.0);
        let first = moving().map(|j| (wall(j) - at.step[j]) / direction[j]).fold(1.0, f64::min);
        for length in [1.0, 0.5, 0.2, 0.05, 0.01, 0.0].map(|length| first.max(length)) {
            let mut moved: Vec<f64> = direction.iter().map(|d| length * d).collect();
            let (mut step, mut cut) = (at.step.clone(), filled(0.0, moved.len())?);
            axpy(1.0, &moved, &mut step);
            for j in moving() {
                let (near, far) = (at.step[j].min(wall(j)), at.step[j].max(wall(j)));
                let reached = (wall(j) - at.step[j]) / direction[j] <= length;
                step[j] = if reached { wall(j) } else { clip(step[j], near, far) };
                cut[j] = step[j] - at.step[j] - std::mem::take(&mut moved[j]);
            }
            // The intercepts make up for what the kinks held back.
            self.preconditioner.uncenter_step(&mut cut);
            axpy(1.0, &cut[w.len()..], &mut step[w.len()..]);
            if let Some(gain) = self.attempt(at, step)? {
                return Ok((gain, first < 1.0));
            } else if length == first {
                break;
            }
        }
        Ok((0.0, false))
    }
}

fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// Where a rising function is zero, or the end that is nearest to that.
fn solve(low: f64, high: f64, function: impl Fn(f64) -> f64) -> f64 {
    let along = |share: f64| low + share * (high - low);
    match (function(low), function(high)) {
        (first, _) if first >= 0.0 => low,
        (_, last) if last <= 0.0 => high,
        (first, last) => along(root(first, last, 1e-15, |share| function(along(share)))),
    }
}
