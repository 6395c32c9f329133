//! An active-set method for a quadratic and a regulariser, exact but for rounding.

use super::{Bowl, Face};
use crate::composite::penalty::{bound, change};
use crate::error::Result;
use crate::linalg::vector::{axpy, dot, norm, sum};
use crate::model::regularizer::{Regularizer, clip, project_on_simplex};
use crate::run::Workers;

/// Minimise `bowl(s) + regularizer(x + s)` over the step `s`.
pub struct ActiveSet<'a> {
    pub bowl: &'a dyn Bowl,
    pub regularizer: &'a Regularizer,
    pub x: &'a [f64],
}

/// A coordinate that may move: its step stays in `lower..=upper`, where `r` has slope `slope`.
#[derive(Clone, Copy)]
struct Free {
    at: usize,
    lower: f64,
    upper: f64,
    slope: f64,
}

impl ActiveSet<'_> {
    /// Starts from `step`, which must be feasible. Along a ray that falls for ever, it goes far.
    pub fn minimize(&self, step: &mut [f64], workers: &Workers) -> Result<()> {
        if let Regularizer::Ball { radius } = *self.regularizer {
            return self.within_ball(radius, step, workers);
        }
        for round in 0..50 + 3 * step.len() {
            let face = self.release(step);
            let inside = |free: &Free| free.lower < step[free.at] && step[free.at] < free.upper;
            if round > 0 && face.iter().all(inside) {
                break;
            }
            let before = step.to_vec();
            self.descend(face, step, workers)?;
            if round > 0 && before == step {
                break;
            }
        }
        Ok(())
    }

    fn l2(&self) -> f64 {
        if let Regularizer::ElasticNet { l2, .. } = *self.regularizer { l2 } else { 0.0 }
    }

    fn value(&self, step: &[f64]) -> f64 {
        self.bowl.value(step) + change(self.regularizer, self.x, step)
    }

    /// The coordinates that are off their bounds, and those that the gradient pulls off them.
    fn release(&self, step: &[f64]) -> Vec<Free> {
        let (mut slopes, noise) = (self.bowl.slopes(step), self.bowl.noise(step));
        axpy(self.l2(), self.x, &mut slopes);
        axpy(self.l2(), step, &mut slopes);
        let noise = |j: usize| noise[j] + 4.0 * f64::EPSILON * self.l2() * self.x[j].abs();
        let pivot = self.pivot(step, 0..step.len());
        let (level, level_noise) = pivot.map_or((0.0, 0.0), |k| (slopes[k], noise(k)));
        let free = |at: usize| {
            let (x, s, pull) = (self.x[at], step[at], level - slopes[at]);
            let (lower, upper, slope) = match self.regularizer {
                Regularizer::Box { lower, upper } => (bound(lower, at), bound(upper, at), 0.0),
                Regularizer::Simplex { .. } => (0.0, f64::INFINITY, 0.0),
                &Regularizer::ElasticNet { l1, .. } if l1 > 0.0 => {
                    let positive = if s == -x { pull > 0.0 } else { s > -x };
                    if positive { (0.0, f64::INFINITY, l1) } else { (f64::NEG_INFINITY, 0.0, -l1) }
                }
                _ => (f64::NEG_INFINITY, f64::INFINITY, 0.0),
            };
            let (lower, upper) = (lower - x, upper - x);
            let noise = noise(at) + level_noise;
            let held =
                (s <= lower && pull - slope <= noise) || (s >= upper && pull - slope >= -noise);
            (!held).then_some(Free { at, lower, upper, slope })
        };
        (0..step.len()).filter_map(free).collect()
    }

    /// On the simplex, the largest of the `candidates`: it takes up what the others give.
    fn pivot(&self, step: &[f64], candidates: impl Iterator<Item = usize>) -> Option<usize> {
        let size = |at: &usize| self.x[*at] + step[*at];
        let simplex = matches!(self.regularizer, Regularizer::Simplex { .. });
        simplex.then(|| candidates.max_by(|a, b| size(a).total_cmp(&size(b))))?
    }

    /// Newton's direction on `face`.
    fn direction(&self, face: &[Free], step: &[f64]) -> Vec<f64> {
        let (pivot, ridge) = (self.pivot(step, face.iter().map(|free| free.at)), self.l2());
        let (free, pushes): (Vec<usize>, Vec<f64>) = (face.iter())
            .filter(|free| Some(free.at) != pivot)
            .map(|&Free { at, slope, .. }| (at, slope + ridge * self.x[at] + ridge * step[at]))
            .unzip();
        let (face, mut direction) =
            (Face { free: &free, pivot, pushes: &pushes, ridge }, vec![0.0; step.len()]);
        if let Some(newton) = (!free.is_empty()).then(|| self.bowl.newton(&face, step)).flatten() {
            free.iter().zip(&newton.moves).for_each(|(&at, &length)| direction[at] = length);
            pivot.into_iter().for_each(|at| direction[at] = -sum(&newton.moves));
        }
        direction
    }

    /// Moves to the minimum of `face`, or of a part of it.
    fn descend(&self, mut face: Vec<Free>, step: &mut [f64], workers: &Workers) -> Result<()> {
        loop {
            workers.check()?;
            let direction = self.direction(&face, step);
            let room = |free: &Free, step: &[f64]| match direction[free.at] {
                0.0 => f64::INFINITY,
                towards if towards < 0.0 => (free.lower - step[free.at]) / towards,
                towards => (free.upper - step[free.at]) / towards,
            };
            let longest = face.iter().map(|free| room(free, step)).fold(f64::INFINITY, f64::min);
            if longest <= 0.0 {
                face.retain(|free| room(free, step) > 0.0);
                continue;
            }
            if longest >= 1.0 {
                axpy(1.0, &direction, step);
                return Ok(());
            }
            let mut best = step.to_vec();
            for free in &face {
                let length = if room(free, step) <= longest { f64::INFINITY } else { longest };
                let moved = step[free.at] + length * direction[free.at];
                best[free.at] = clip(moved, free.lower, free.upper);
            }
            // A longer step, projected, can reach many bounds for one factorisation.
            let least = self.value(&best);
            let lengths = [1.0, 0.25, 16.0 * longest, 4.0 * longest];
            let further = (lengths.into_iter().filter(|&t| longest < t && t <= 1.0))
                .map(|length| self.project(&face, step, length, &direction))
                .find(|trial| self.value(trial) < least);
            step.copy_from_slice(&further.unwrap_or(best));
            let count = face.len();
            face.retain(|free| free.lower < step[free.at] && step[free.at] < free.upper);
            if face.len() == count {
                return Ok(());
            }
        }
    }

    fn project(&self, face: &[Free], step: &[f64], length: f64, direction: &[f64]) -> Vec<f64> {
        let mut trial = step.to_vec();
        axpy(length, direction, &mut trial);
        if let Regularizer::Simplex { total } = *self.regularizer {
            let mut point: Vec<f64> = face.iter().map(|free| trial[free.at] - free.lower).collect();
            project_on_simplex(total, &mut point);
            face.iter().zip(point).for_each(|(free, entry)| trial[free.at] = free.lower + entry);
        }
        face.iter().for_each(|free| trial[free.at] = clip(trial[free.at], free.lower, free.upper));
        trial
    }

    /// Newton's method on `1 / |x + s(multiplier)|`, which is concave, from the left.
    fn within_ball(&self, radius: f64, step: &mut [f64], workers: &Workers) -> Result<()> {
        let (free, origin): (Vec<usize>, _) = ((0..step.len()).collect(), vec![0.0; step.len()]);
        let (mut ridge, mut point) = (0.0, self.x.to_vec());
        for _ in 0..60 {
            workers.check()?;
            let pushes: Vec<f64> = self.x.iter().map(|x| ridge * x).collect();
            let face = Face { free: &free, pivot: None, pushes: &pushes, ridge };
            let Some(newton) = self.bowl.newton(&face, &origin) else { return Ok(()) };
            step.copy_from_slice(&newton.moves);
            point.iter_mut().enumerate().for_each(|(j, entry)| *entry = self.x[j] + step[j]);
            let length = norm(&point);
            if length <= radius * (1.0 + 4.0 * f64::EPSILON) {
                return Ok(());
            }
            let mut image = point.clone();
            (newton.inverse)(&mut image);
            ridge += (length / radius - 1.0) * length * (length / dot(&point, &image));
        }
        self.regularizer.prox(0.0, &mut point);
        step.iter_mut().enumerate().for_each(|(j, step)| *step = point[j] - self.x[j]);
        Ok(())
    }
}
