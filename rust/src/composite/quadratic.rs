//! Minimises `g's + s'Hs/2 + r(x + s)` over the step `s`, for a convex regulariser `r`.

use super::dense::add_transposed;
use super::penalty::{bound, change, prox_step};
use crate::error::Result;
use crate::linalg::cholesky::Cholesky;
use crate::linalg::vector::{axpy, distance, dot, norm};
use crate::model::regularizer::{Regularizer, clip, project_on_simplex};
use crate::run::Workers;

/// The largest problem that is worth a dense factorisation.
pub const DENSE_LIMIT: usize = 1500;

pub struct Quadratic<'a> {
    /// Positive semidefinite, and stored whole.
    pub hessian: &'a [f64],
    pub gradient: &'a [f64],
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

impl Quadratic<'_> {
    /// Solves to rounding accuracy from `step`, which must be feasible. Returns `false` if the
    /// objective falls for ever along some ray.
    pub fn minimize(&self, step: &mut [f64], workers: &Workers) -> Result<bool> {
        if let Regularizer::Ball { radius } = *self.regularizer {
            return self.within_ball(radius, step, workers).map(|()| true);
        }
        for round in 0..50 + 3 * step.len() {
            let face = self.release(step);
            let inside = |free: &Free| free.lower < step[free.at] && step[free.at] < free.upper;
            if round > 0 && face.iter().all(inside) {
                break;
            }
            let before = step.to_vec();
            if !self.descend(face, step, workers)? {
                return Ok(false);
            }
            if round > 0 && before == step {
                break;
            }
        }
        Ok(true)
    }

    fn l2(&self) -> f64 {
        if let Regularizer::ElasticNet { l2, .. } = *self.regularizer { l2 } else { 0.0 }
    }

    fn entry(&self, i: usize, j: usize) -> f64 {
        self.hessian[i * self.x.len() + j] + if i == j { self.l2() } else { 0.0 }
    }

    /// The gradient of the smooth terms at `step`.
    fn slopes(&self, step: &[f64]) -> Vec<f64> {
        let mut slopes = self.gradient.to_vec();
        add_transposed(self.hessian, step, &mut slopes);
        axpy(self.l2(), self.x, &mut slopes);
        axpy(self.l2(), step, &mut slopes);
        slopes
    }

    /// A bound on the rounding error of slope `j`, given `spread = sum_k sqrt(H_kk) |s_k|`.
    fn noise(&self, j: usize, spread: f64) -> f64 {
        let size = self.gradient[j].abs() + self.l2() * self.x[j].abs();
        4.0 * f64::EPSILON * (size + self.entry(j, j).abs().sqrt() * spread)
    }

    fn spread(&self, step: &[f64]) -> f64 {
        step.iter().enumerate().map(|(k, s)| self.entry(k, k).abs().sqrt() * s.abs()).sum()
    }

    /// The coordinates that are off their bounds, and those that the gradient pulls off them.
    fn release(&self, step: &[f64]) -> Vec<Free> {
        let (slopes, spread) = (self.slopes(step), self.spread(step));
        let pivot = self.pivot(step, 0..step.len());
        let (level, level_noise) = pivot.map_or((0.0, 0.0), |k| (slopes[k], self.noise(k, spread)));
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
            let noise = self.noise(at, spread) + level_noise;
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

    /// Newton's direction on `face`, and whether only the ridge keeps it finite.
    fn direction(&self, face: &[Free], step: &[f64], slopes: &[f64]) -> (Vec<f64>, bool) {
        let pivot = self.pivot(step, face.iter().map(|free| free.at));
        let others: Vec<&Free> = face.iter().filter(|free| Some(free.at) != pivot).collect();
        let (level, corner) = pivot.map_or((0.0, 0.0), |k| (slopes[k], self.entry(k, k)));
        let cross: Vec<f64> =
            others.iter().map(|free| pivot.map_or(0.0, |k| self.entry(k, free.at))).collect();
        let sizes: Vec<f64> =
            others.iter().map(|free| (self.entry(free.at, free.at) + corner).abs()).collect();
        let pulls: Vec<f64> =
            others.iter().map(|free| level - slopes[free.at] - free.slope).collect();
        let entry = |i: usize, j: usize| {
            self.entry(others[j].at, others[i].at) - cross[i] - cross[j] + corner
        };
        let mut direction = vec![0.0; step.len()];
        let Some(factor) = Cholesky::with_sizes(&sizes, entry).filter(|_| !others.is_empty())
        else {
            return (direction, false);
        };
        let mut moves = pulls.clone();
        factor.solve(&mut moves);
        others.iter().zip(&moves).for_each(|(free, &length)| direction[free.at] = length);
        if let Some(k) = pivot {
            direction[k] = -moves.iter().sum::<f64>();
        }
        (direction, factor.ridge(&moves) > 0.5 * dot(&pulls, &moves))
    }

    /// Moves to the minimum of `face`, or of a part of it. Returns `false` if there is none.
    fn descend(&self, mut face: Vec<Free>, step: &mut [f64], workers: &Workers) -> Result<bool> {
        loop {
            workers.check()?;
            let slopes = self.slopes(step);
            let (direction, flat) = self.direction(&face, step, &slopes);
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
                return Ok(!flat || longest < 1e6);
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
                return Ok(true);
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

    pub fn value(&self, step: &[f64]) -> f64 {
        let mut image = vec![0.0; step.len()];
        add_transposed(self.hessian, step, &mut image);
        dot(self.gradient, step) + 0.5 * dot(step, &image) + change(self.regularizer, self.x, step)
    }

    /// Newton's method on `1 / |x + s(multiplier)|`, which is concave, from the left.
    fn within_ball(&self, radius: f64, step: &mut [f64], workers: &Workers) -> Result<()> {
        let mut multiplier = 0.0;
        let mut point = self.x.to_vec();
        for _ in 0..60 {
            workers.check()?;
            let sizes: Vec<f64> = (0..step.len()).map(|j| self.entry(j, j) + multiplier).collect();
            let entry = |i: usize, j: usize| if i == j { sizes[i] } else { self.entry(j, i) };
            let Some(factor) = Cholesky::with_sizes(&sizes, entry) else { return Ok(()) };
            for (j, step) in step.iter_mut().enumerate() {
                *step = -self.gradient[j] - multiplier * self.x[j];
            }
            factor.solve(step);
            point.iter_mut().enumerate().for_each(|(j, entry)| *entry = self.x[j] + step[j]);
            let length = norm(&point);
            if length <= radius * (1.0 + 4.0 * f64::EPSILON) {
                return Ok(());
            }
            let mut image = point.clone();
            factor.solve_lower(&mut image);
            multiplier += (length / radius - 1.0) * (length / norm(&image)).powi(2);
        }
        self.regularizer.prox(0.0, &mut point);
        step.iter_mut().enumerate().for_each(|(j, step)| *step = point[j] - self.x[j]);
        Ok(())
    }
}

/// The same problem for a Hessian known only by `multiply`, roughly, by accelerated proximal
/// gradients from a zero step. `curvature` is a guess at the largest eigenvalue.
pub fn approximate(
    multiply: impl Fn(&[f64], &mut [f64]),
    mut curvature: f64,
    (regularizer, x, gradient): (&Regularizer, &[f64], &[f64]),
    step: &mut [f64],
    workers: &Workers,
) -> Result<()> {
    let zeros = || vec![0.0; x.len()];
    let (mut image, mut ahead, mut ahead_image) = (zeros(), zeros(), zeros());
    let (mut slopes, mut next, mut next_image) = (zeros(), zeros(), zeros());
    let (mut first, mut least, mut run) = (0.0, 0.0, 0.0);
    step.fill(0.0);
    for _ in 0..(4_000_000 / x.len()).clamp(30, 300) {
        workers.check()?;
        for (j, slope) in slopes.iter_mut().enumerate() {
            *slope = gradient[j] + ahead_image[j] - curvature * ahead[j];
        }
        prox_step(regularizer, x, &slopes, |_| 1.0 / curvature, &mut next);
        multiply(&next, &mut next_image);
        let length = distance(&next, &ahead);
        let bend: f64 =
            (0..x.len()).map(|j| (next[j] - ahead[j]) * (next_image[j] - ahead_image[j])).sum();
        if bend > 1.01 * curvature * length * length {
            curvature = 1.5 * bend / (length * length);
            continue;
        }
        let value =
            dot(gradient, &next) + 0.5 * dot(&next, &next_image) + change(regularizer, x, &next);
        run = if value <= least { run + 1.0 } else { 0.0 };
        let momentum = run / (run + 3.0);
        for j in 0..x.len() {
            ahead[j] = next[j] + momentum * (next[j] - step[j]);
            ahead_image[j] = next_image[j] + momentum * (next_image[j] - image[j]);
        }
        step.copy_from_slice(&next);
        image.copy_from_slice(&next_image);
        (least, first) = (value, f64::max(first, curvature * length));
        if curvature * length <= 0.01 * first {
            break;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::composite::dense::gram;
    use crate::linalg::vector::max_abs;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() })]

        /// A point is optimal exactly when a proximal gradient step leaves it alone.
        #[test]
        fn solutions_are_fixed_points_at_any_rank(
            rows in prop::collection::vec(-3.0..3.0, 0..80),
            gradient in prop::collection::vec(-5.0..5.0, 8),
        ) {
            let workers = Workers::new(1);
            let hessian = gram(1.0, &rows[..rows.len() / 8 * 8], 8, &workers).unwrap();
            for regularizer in &[
                Regularizer::ElasticNet { l1: 1.0, l2: 0.01 },
                Regularizer::Box { lower: vec![-1.0], upper: vec![0.5] },
                Regularizer::Simplex { total: 2.0 },
                Regularizer::Ball { radius: 1.5 },
            ] {
                let (x, mut step) = ([0.25; 8], [0.0; 8]);
                let problem = Quadratic { hessian: &hessian, gradient: &gradient, regularizer, x: &x };
                prop_assert!(problem.minimize(&mut step, &workers).unwrap());
                let (mut slopes, mut again) = (gradient.clone(), [0.0; 8]);
                add_transposed(&hessian, &step, &mut slopes);
                prox_step(regularizer, &step.map(|s| s + 0.25), &slopes, |_| 1.0, &mut again);
                prop_assert!(max_abs(&again) < 1e-8, "{regularizer:?}: {again:?}");
            }
        }
    }
}
