//! The exact minimum of a dense quadratic with a separable penalty or a ball.
//!
//! Coordinate descent finds which unknowns are free; a Cholesky factor then settles those at once,
//! which descent alone cannot do when columns are correlated.

use faer::Mat;

use super::projection::holding_ridge;
use crate::erm::penalty::Penalty;
use crate::erm::state::State;
use crate::error::Result;
use crate::linalg::cholesky::Cholesky;
use crate::linalg::vector;
use crate::model::regularizer::Regularizer;
use crate::run::Workers;

/// [`solve`] in every unknown.
pub fn solve_all(hessian: &Mat<f64>, state: &State, model: (&[f64], usize)) -> Result<Vec<f64>> {
    solve(hessian, &Vec::from_iter(0..state.coefficients().len()), state, model)
}

/// The step from `state.x` that minimises the model. `hessian` is the risk's in `unknowns`, which
/// alone may move, and then in the intercepts. Its rank is at most `rank`.
pub fn solve(
    hessian: &Mat<f64>,
    unknowns: &[usize],
    state: &State,
    (gradient, rank): (&[f64], usize),
) -> Result<Vec<f64>> {
    let (size, penalized) = (hessian.nrows(), unknowns.len());
    let places = || unknowns.iter().copied().chain(state.coefficients().len()..state.x.len());
    let mut gradient: Vec<f64> = places().map(|j| gradient[j]).collect();
    let origin: Vec<f64> = unknowns.iter().map(|&j| state.x[j]).collect();

    // Eliminating the intercepts centres the columns.
    let mut reduced = hessian.clone();
    let pivot = |reduced: &Mat<f64>, b: usize| {
        if reduced[(b, b)] > 1e-290 { reduced[(b, b)] } else { f64::INFINITY }
    };
    for b in (penalized..size).rev() {
        let (coupling, pivot) = (reduced.col_as_slice(b)[..b].to_vec(), pivot(&reduced, b));
        (0..b).for_each(|j| {
            vector::axpy(-coupling[j] / pivot, &coupling, reduced.col_as_slice_mut(j))
        });
        vector::axpy(-gradient[b] / pivot, &coupling, &mut gradient);
    }
    // The elimination rounds relative to the uncentred column. That is all it leaves of a constant
    // column, and could make the model indefinite along a shift that several classes share.
    let firmness = if size - penalized > 1 { 1e-13 } else { 0.0 };
    for j in 0..penalized {
        let whole = hessian[(j, j)];
        reduced[(j, j)] = reduced[(j, j)].max(1e-14 * whole) + firmness * whole;
    }

    let penalty = state.problem.penalty.restricted_to(unknowns);
    let with_ridge = |ridge: f64| {
        let penalty = Penalty { l2: penalty.l2 + ridge, ..penalty.clone() };
        Quadratic::new(&reduced, &penalty, &origin, gradient[..penalized].to_vec()).minimize(
            rank,
            state.fun,
            &state.workers,
        )
    };
    let mut step = match state.problem.penalty.other {
        Some(Regularizer::Ball { radius }) => {
            let at_zero = |j: usize| gradient[j] - vector::dot(&origin, reduced.col_as_slice(j));
            let pull = vector::norm(&(0..penalized).map(at_zero).collect::<Vec<_>>());
            let norm = |ridge: f64| {
                let step = with_ridge(ridge)?;
                Ok(vector::sum_pairs(&origin, &step, |w, d| (w + d).powi(2)).sqrt())
            };
            with_ridge(holding_ridge(radius, pull, norm)?)?
        }
        _ => with_ridge(0.0)?,
    };
    for (b, slope) in gradient.iter().enumerate().skip(penalized) {
        step.push(-(slope + vector::dot(&step, reduced.col_as_slice(b))) / pivot(&reduced, b));
    }
    let mut whole = vec![0.0; state.x.len()];
    places().zip(step).for_each(|(j, by)| whole[j] = by);
    Ok(whole)
}

/// Steps are held apart from the origin, so that a small one keeps its digits.
pub struct Quadratic<'a> {
    hessian: &'a Mat<f64>,
    penalty: &'a Penalty,
    origin: &'a [f64],
    step: Vec<f64>,
    /// Of the quadratic alone, at `step`.
    gradient: Vec<f64>,
}

struct Sweep {
    gain: f64,
    changed_face: bool,
}

impl<'a> Quadratic<'a> {
    /// `gradient` is the quadratic's at `origin`. The penalty is separable.
    pub fn new(
        hessian: &'a Mat<f64>,
        penalty: &'a Penalty,
        origin: &'a [f64],
        gradient: Vec<f64>,
    ) -> Self {
        Self { hessian, penalty, origin, step: vec![0.0; origin.len()], gradient }
    }

    /// The step to the minimum. The Hessian's rank is at most `rank`, and the objective about `fun`.
    pub fn minimize(mut self, rank: usize, fun: f64, workers: &Workers) -> Result<Vec<f64>> {
        let mut total = 0.0;
        for round in 0..60 {
            workers.check()?;
            let first = self.sweep();
            total += first.gain;
            if first.gain <= 1e-26 * total
                || (round > 0 && !first.changed_face && first.gain <= 1e-18 * total)
            {
                break;
            }
            for _ in 0..(1 << 22) / (self.step.len().pow(2) + (1 << 16)) {
                let sweep = self.sweep();
                total += sweep.gain;
                if !sweep.changed_face {
                    break;
                }
            }
            total += self.settle_face(rank, workers)?;
            // Gains below what a gradient's rounding can explain only push along dependent columns.
            if round >= 2 && first.gain <= 1e-24 * fun {
                break;
            }
        }
        Ok(self.step)
    }

    fn shift(&mut self, j: usize, to: f64) {
        let change = to - self.step[j];
        self.step[j] = to;
        vector::axpy(change, self.hessian.col_as_slice(j), &mut self.gradient);
    }

    fn is_free(&self, j: usize) -> bool {
        let (left, right) = self.penalty.subdifferential(j, self.origin[j] + self.step[j]);
        left == right
    }

    fn sweep(&mut self) -> Sweep {
        let mut sweep = Sweep { gain: 0.0, changed_face: false };
        for j in 0..self.step.len() {
            let curvature = self.hessian[(j, j)];
            let to = self.penalty.coordinate_step(
                j,
                (self.origin[j], self.step[j]),
                self.gradient[j],
                curvature,
            );
            if to != self.step[j] {
                let was_free = self.is_free(j);
                sweep.gain += (curvature + self.penalty.l2) * (to - self.step[j]).powi(2);
                self.shift(j, to);
                sweep.changed_face |= was_free != self.is_free(j);
            }
        }
        sweep
    }

    /// Minimises over the free unknowns. One that meets a kink or a bound on the way stays there,
    /// and the direction of the rest is corrected without a new factor.
    ///
    /// A little ridge keeps rounding from driving the point along dependent columns. A face of more
    /// unknowns than the Hessian's `rank` needs more, or the corrections would lose every digit.
    fn settle_face(&mut self, rank: usize, workers: &Workers) -> Result<f64> {
        let free: Vec<usize> = (0..self.step.len()).filter(|&j| self.is_free(j)).collect();
        let entry = |a: usize, b: usize| {
            self.hessian[(free[a], free[b])] + if a == b { self.penalty.l2 } else { 0.0 }
        };
        let firmness = if free.len() >= rank { 1e-9 } else { 1e-10 };
        let factor = Cholesky::new(free.len(), |a, b| {
            entry(a, b) * if a == b { 1.0 + firmness } else { 1.0 }
        });
        let point = |step: &[f64], j: usize| self.origin[j] + step[j];
        let pull = |&j: &usize| -self.penalty.violation(j, point(&self.step, j), self.gradient[j]);
        let pulls: Vec<f64> = free.iter().map(pull).collect();
        let mut direction = pulls.clone();
        factor.solve(&mut direction);

        let mut step = self.step.clone();
        let mut fixed: Vec<(usize, Vec<f64>)> = Vec::new();
        loop {
            workers.check()?;
            let wall =
                |a: usize| self.penalty.next_kink(free[a], point(&step, free[a]), direction[a]);
            let room = |a: usize| (wall(a) - point(&step, free[a])) / direction[a];
            let blocked = (0..free.len()).filter(|&a| direction[a] != 0.0).map(|a| (room(a), a));
            let (length, a) = blocked
                .fold((1.0, usize::MAX), |best, next| if next.0 < best.0 { next } else { best });
            let stop = (a != usize::MAX).then(|| wall(a));
            free.iter().zip(&direction).for_each(|(&j, d)| step[j] += length.max(0.0) * d);
            let Some(stop) = stop else { break };
            step[free[a]] = stop - self.origin[free[a]];

            // The response of the unknowns that are still free to a push on this one.
            let mut response = vec![0.0; free.len()];
            response[a] = 1.0;
            factor.solve(&mut response);
            for (earlier, other) in &fixed {
                vector::axpy(-response[*earlier] / other[*earlier], other, &mut response);
                response[*earlier] = 0.0;
            }
            if response[a].is_nan() || response[a] <= 0.0 {
                break;
            }
            vector::scale(1.0 - length.max(0.0), &mut direction);
            vector::axpy(-direction[a] / response[a], &response, &mut direction);
            direction[a] = 0.0;
            fixed.push((a, response));
        }

        let moves: Vec<f64> = free.iter().map(|&j| step[j] - self.step[j]).collect();
        let bent: f64 = (0..free.len())
            .map(|b| moves[b] * (0..free.len()).map(|a| entry(a, b) * moves[a]).sum::<f64>())
            .sum();
        let gain = vector::dot(&pulls, &moves) - 0.5 * bent;
        if gain.is_nan() || gain <= 0.0 {
            return Ok(0.0);
        }
        free.iter().for_each(|&j| self.shift(j, step[j]));
        Ok(gain)
    }
}
