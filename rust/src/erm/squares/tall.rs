//! By the products of the columns.
//!
//! With `s_j` the root mean square of column `j`, a computed product is within `error s_i s_j` of
//! the true one. So a gradient is within `error s_j size`, and a value within `error size^2 / 2`,
//! where `size` is `sum_j s_j |w_j|` plus the root mean square of the target.

use faer::Mat;

use super::{Answer, Job, Squares, column};
use crate::erm::certificate::least_gap;
use crate::erm::quadratic::dense::Quadratic;
use crate::error::Result;
use crate::linalg::cholesky::Cholesky;
use crate::linalg::vector::{self, axpy, dot, error_of_sum};
use crate::model::gram::gram;
use crate::run::Workers;

pub fn solve(squares: &Squares, jobs: &[Job], workers: &Workers) -> Result<Vec<Answer>> {
    let Squares { design, weights, .. } = squares;
    let (count, width) = (weights.len(), design.rows.width());
    let targets = squares.targets.len() / count;
    let whole = gram(design, &(0..count).collect::<Vec<_>>(), weights, workers)?;
    let mean = |j: usize| if design.intercept { whole[(j, width)] } else { 0.0 };
    let (means, sizes): (Vec<f64>, Vec<f64>) =
        (0..width).map(|j| (mean(j), whole[(j, j)].sqrt())).unzip();
    let mut hessian = Mat::from_fn(width, width, |i, j| whole[(i, j)] - means[i] * means[j]);
    (0..width).for_each(|j| hessian[(j, j)] = hessian[(j, j)].max(1e-14 * whole[(j, j)]));
    drop(whole);
    let levels: Vec<f64> = (0..targets).map(|k| squares.level(squares.target(k))).collect();
    let centred = |i: usize, k: usize| weights[i] * (squares.targets[k * count + i] - levels[k]);
    let pulls = squares.combine(targets, centred, workers)?;
    // The mean square of each centred target, and what rounding has left of its mean.
    let moments = |k: usize| {
        let (y, level) = (squares.target(k), levels[k]);
        let square = vector::sum_pairs(y, weights, |y, weight| weight * (y - level).powi(2));
        let rest = vector::sum_pairs(y, weights, |y, weight| weight * (y - level));
        (square, if design.intercept { rest } else { 0.0 })
    };
    let moments: Vec<(f64, f64)> = (0..targets).map(moments).collect();
    let error = 4.0 * (error_of_sum(count) + error_of_sum(width));

    let (mut latest, mut factor) = (vec![Vec::new(); targets], None::<(f64, Cholesky)>);
    let answer = |Job { target, penalty }: &Job| {
        workers.check()?;
        let ((square, rest), mut pull) = (moments[*target], column(&pulls, *target, targets));
        axpy(-rest, &means, &mut pull);
        let gradient_at = |w: &[f64]| {
            let mut gradient = w.to_vec();
            vector::transform(&hessian, &mut gradient);
            axpy(-1.0, &pull, &mut gradient);
            gradient
        };
        let w = &mut latest[*target];
        if penalty.is_ridge() {
            let ridged = |i, j| hessian[(i, j)] + if i == j { penalty.l2 } else { 0.0 };
            factor.take_if(|(l2, _)| *l2 != penalty.l2);
            w.clone_from(&pull);
            factor.get_or_insert_with(|| (penalty.l2, Cholesky::new(width, ridged))).1.solve(w);
        } else {
            w.resize(width, 0.0);
            let step = Quadratic::new(&hessian, penalty, w, gradient_at(w));
            axpy(1.0, &step.minimize(count, 0.5 * square, workers)?, w);
            penalty.restore(w);
        }

        let mut gradient = gradient_at(w);
        let value = 0.5 * (square - rest * rest - dot(&pull, w) + dot(&gradient, w)).max(0.0);
        let size = square.sqrt() + vector::sum_pairs(&sizes, w, |s, w| s * w.abs());
        let slack =
            error * size * size + (error * size + f64::EPSILON * levels[*target].abs()).powi(2);
        // The gradient that makes the penalty's conjugate largest.
        for (g, s) in gradient.iter_mut().zip(&sizes) {
            *g -= (error * s * size).copysign(if penalty.other.is_some() { 1.0 } else { -*g });
        }
        let gap = least_gap(penalty, w, &gradient, |scale| (1.0 - scale).powi(2) * value);
        Ok(Answer {
            coefficients: w.clone(),
            intercept: levels[*target] + rest - dot(&means, w),
            fun: value + penalty.value(w),
            gap: gap + 3.0 * slack,
        })
    };
    jobs.iter().map(answer).collect()
}
