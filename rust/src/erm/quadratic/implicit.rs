//! A quadratic whose Hessian is known by its products, with any convex penalty.
//!
//! Accelerated proximal gradient steps, in the metric of the diagonal, find which unknowns are
//! free. Conjugate gradients then settle those, however correlated they are.

use super::Hessian;
use super::face::Face;
use super::projection::Diagonal;
use crate::erm::penalty::Penalty;
use crate::erm::problem::Problem;
use crate::error::{Result, filled};
use crate::linalg::vector::{self, axpy, dot, reciprocal};
use crate::model::regularizer::{Regularizer, clip};

/// The step from `x` to about the model's minimum. It is `thorough` where products cost little.
pub fn solve(
    problem: &Problem,
    hessian: &dyn Hessian,
    (x, gradient): (&[f64], &[f64]),
    thorough: bool,
) -> Result<Vec<f64>> {
    let design = &problem.risk.design;
    let mut model = Model {
        penalty: &problem.penalty,
        hessian,
        origin: x,
        penalized: design.penalized(),
        classes: design.classes,
        limits: if thorough { (1e-7, 50 + 2 * x.len().min(200)) } else { (0.01, 55) },
        bound: 1.0,
    };
    let mut at = Point { step: filled(0.0, x.len())?, slopes: gradient.to_vec() };
    if let Some(Regularizer::Simplex { total }) = problem.penalty.other {
        // A slope that all share moves nothing, and would bury the others' last digits.
        let level = dot(problem.coefficients(x), gradient) / total;
        at.slopes[..model.penalized].iter_mut().for_each(|slope| *slope -= level);
    }
    let mut total = 0.0;
    for _ in 0..30 {
        let mut gain = model.descend(&mut at, 10)? + model.shift(&mut at)?;
        for _ in 0..if thorough { 30 } else { 1 } {
            let (more, blocked) = model.settle(&mut at)?;
            gain += more;
            if !blocked || hessian.is_spent() {
                break;
            }
        }
        total += gain;
        if gain <= if thorough { 1e-9 } else { 1e-3 } * total || hessian.is_spent() {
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
    hessian: &'a dyn Hessian,
    origin: &'a [f64],
    penalized: usize,
    classes: usize,
    /// The accuracy of conjugate gradients, and their most steps.
    limits: (f64, usize),
    /// A multiple of the diagonal that has bounded the Hessian along every step.
    bound: f64,
}

impl Model<'_> {
    /// The point with this step, reached from another.
    fn reach(&self, from: &Point, step: Vec<f64>) -> Result<Point> {
        let mut slopes = difference(&step, &from.step);
        self.hessian.multiply(&mut slopes)?;
        axpy(1.0, &from.slopes, &mut slopes);
        Ok(Point { step, slopes })
    }

    fn coefficients(&self, at: &Point) -> Vec<f64> {
        self.origin[..self.penalized].iter().zip(&at.step).map(|(x, step)| x + step).collect()
    }

    /// The ridge that would hold a point on the surface of a ball; otherwise zero.
    fn pressure(&self, at: &Point) -> f64 {
        let Some(Regularizer::Ball { radius }) = self.penalty.other else { return 0.0 };
        let w = self.coefficients(at);
        let (square, lasso) = (dot(&w, &w), self.penalty.l1 * vector::sum_abs(&w));
        match square >= radius * radius * (1.0 - 1e-13) {
            true => (-(dot(&w, &at.slopes) + lasso) / square - self.penalty.l2).max(0.0),
            false => 0.0,
        }
    }

    /// How much lower the model is at `to`.
    fn gain(&self, from: &Point, to: &Point) -> f64 {
        let (moved, w) = (difference(&to.step, &from.step), self.coefficients(from));
        // Along the surface of a ball its multiplier adds nothing, and cancels the largest terms.
        let l2 = self.penalty.l2 + self.pressure(to).min(self.pressure(from));
        let ridge = l2 * vector::sum_pairs(&w, &moved, |w, d| (w + 0.5 * d) * d);
        let quadratic = 0.5 * (dot(&moved, &from.slopes) + dot(&moved, &to.slopes));
        -(quadratic + ridge + self.penalty.lasso_rise(&w, &moved))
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
        self.hessian.center_gradient(&mut slopes);
        for _ in 0..60 {
            let curvatures: Vec<f64> =
                self.hessian.diagonal().iter().map(|d| self.bound * d).collect();
            let (origin, mut step) = (&self.origin[..self.penalized], from.step.clone());
            Diagonal { origin, from: &from.step, slopes: &slopes, curvatures: &curvatures }
                .minimize(self.penalty, &mut step)?;
            (origin.len()..step.len())
                .for_each(|j| step[j] -= slopes[j] * reciprocal(curvatures[j]));
            let mut moved = difference(&step, &from.step);
            let room =
                vector::sum_pairs(&moved, self.hessian.diagonal(), |d, metric| metric * d * d);
            self.hessian.uncenter_step(&mut moved);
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

    /// Moves each column's classes together to where the penalty is least. The loss cannot tell,
    /// so gradient steps would take long to get there.
    fn shift(&self, at: &mut Point) -> Result<f64> {
        let classes = self.classes;
        let radius = match self.penalty.other {
            _ if classes == 1 || self.penalty.l1 == 0.0 => return Ok(0.0),
            None => f64::INFINITY,
            Some(Regularizer::Ball { radius }) => radius,
            Some(_) => return Ok(0.0),
        };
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
        if radius.is_finite() {
            let moved = difference(&step, &at.step);
            let excess = 1.0 - to_sphere(radius, &self.coefficients(at), &moved).clamp(0.0, 1.0);
            axpy(-excess, &moved, &mut step);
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
        let (w, pressure) = (self.coefficients(at), self.pressure(at));
        let face = Face::new(self.hessian, self.penalty, (&w, &at.slopes), pressure, self.limits);
        let (direction, mut inward) = (face.direction()?, Vec::new());
        let mut reach = 1.0;
        if let Some(Regularizer::Ball { radius }) = self.penalty.other {
            match pressure > 0.0 {
                true => inward = face.response(&w)?,
                false => reach = to_sphere(radius, &w, &direction).min(1.0),
            }
        }

        let wall = |j: usize| face.penalty.next_kink(j, w[j], direction[j]) - self.origin[j];
        let moving = || (0..w.len()).filter(|&j| direction[j] != 0.0);
        let first = moving().map(|j| (wall(j) - at.step[j]) / direction[j]).fold(reach, f64::min);
        // A sphere bends away from the direction, so even a step that meets no kink may be too long.
        let least = if inward.is_empty() { first } else { 1e-4 * first };
        let mut lengths =
            [1.0, 0.5, 0.2, 0.05, 0.01, first, 0.1 * first, least].map(|l| l.max(least));
        lengths.sort_by(|a, b| b.total_cmp(a));
        for length in lengths {
            let mut moved: Vec<f64> = direction.iter().map(|d| length * d).collect();
            let (mut step, mut cut) = (at.step.clone(), filled(0.0, moved.len())?);
            axpy(1.0, &moved, &mut step);
            for j in moving() {
                let (near, far) = (at.step[j].min(wall(j)), at.step[j].max(wall(j)));
                let reached = (wall(j) - at.step[j]) / direction[j] <= length;
                step[j] = if reached { wall(j) } else { clip(step[j], near, far) };
                cut[j] = step[j] - at.step[j] - std::mem::take(&mut moved[j]);
            }
            if let Some(Regularizer::Ball { radius }) = self.penalty.other
                && pressure > 0.0
            {
                let point: Vec<f64> =
                    self.origin[..w.len()].iter().zip(&step).map(|(x, s)| x + s).collect();
                axpy(to_sphere(radius, &point, &inward), &inward, &mut step);
            }
            if let Some(set) = self.penalty.other.as_ref().filter(|_| !self.penalty.is_separable())
            {
                let outside = step.clone();
                face.project(set, &self.origin[..w.len()], &mut step)?;
                (0..w.len()).for_each(|j| cut[j] += step[j] - outside[j]);
            }
            // The intercepts make up for what the kinks held back.
            self.hessian.uncenter_step(&mut cut);
            axpy(1.0, &cut[w.len()..], &mut step[w.len()..]);
            if let Some(gain) = self.attempt(at, step)? {
                return Ok((gain, first.min(length) < 1.0));
            } else if length == least {
                break;
            }
        }
        Ok((0.0, false))
    }
}

/// The larger multiple of `by` that takes `w` to the sphere, or the one that takes it nearest.
fn to_sphere(radius: f64, w: &[f64], by: &[f64]) -> f64 {
    let by = &by[..w.len()];
    let (square, along, room) = (dot(by, by), dot(w, by), radius * radius - dot(w, w));
    match along * along + square * room {
        spread if spread > 0.0 && along > 0.0 => room / (along + spread.sqrt()),
        spread => (spread.max(0.0).sqrt() - along) * reciprocal(square),
    }
}

fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}
