//! Ridges, by the products of the rows.
//!
//! The coefficients are `X'c`, and `-l2 c` over the weights are duals whose gap is half the mean
//! square of their distance from the residuals. The residuals come from the matrix itself.

use super::{Answer, Job, Squares, column};
use crate::error::{Result, filled};
use crate::linalg::vector::{self, dot, error_of_sum};
use crate::model::kernel::{Centred, products};
use crate::model::sweep::Sweep;
use crate::run::Workers;

pub fn solve(squares: &Squares, jobs: &[Job], workers: &Workers) -> Result<Vec<Answer>> {
    let Squares { design, weights, .. } = squares;
    let (count, products) = (weights.len(), products(&design.rows, workers)?);
    let all: Vec<usize> = (0..count).collect();
    let mut mixes: Vec<Vec<f64>> = Vec::new();
    for alike in jobs.chunk_by(|a, b| a.penalty.l2 == b.penalty.l2) {
        let Centred { roots, factor, .. } =
            Centred::new(&products, &all, weights, design.intercept, alike[0].penalty.l2);
        for job in alike {
            workers.check()?;
            let y = squares.target(job.target);
            let level = squares.level(y);
            let mut mix: Vec<f64> = y.iter().zip(&roots).map(|(y, r)| r * (y - level)).collect();
            factor.solve(&mut mix);
            mix.iter_mut().zip(&roots).for_each(|(c, root)| *c *= root);
            if design.intercept {
                vector::axpy(-vector::sum(&mix), weights, &mut mix);
            }
            mixes.push(mix);
        }
    }
    let coefficients = squares.combine(jobs.len(), |i, k| mixes[k][i], workers)?;
    let mut margins = filled(0.0, count * jobs.len())?;
    let sweep =
        Sweep { input: Some(&coefficients), stores: [&mut margins, &mut []], ..Sweep::default() };
    squares.several(jobs.len()).sweep(sweep, workers, &|_, values, [margins, _]| {
        margins.copy_from_slice(values);
        0.0
    })?;

    let norms: Vec<f64> = (0..count).map(|i| products[(i, i)].sqrt()).collect();
    let typical = vector::sum_pairs(&norms, weights, |norm, weight| weight * norm * norm).sqrt();
    let error = error_of_sum(count) + error_of_sum(design.rows.width());
    let answer = |(k, (Job { target, penalty }, mix)): (usize, (&Job, &Vec<f64>))| {
        let (w, y) = (column(&coefficients, k, jobs.len()), squares.target(*target));
        let mut residuals = column(&margins, k, jobs.len());
        vector::axpy(-1.0, y, &mut residuals);
        let intercept = -squares.level(&residuals);
        residuals.iter_mut().for_each(|r| *r += intercept);
        let square = |v: &[f64]| vector::sum_pairs(v, weights, |v, weight| weight * v * v);
        let value = 0.5 * square(&residuals);
        for ((r, c), &weight) in residuals.iter_mut().zip(mix).zip(*weights) {
            *r += penalty.l2 * c * vector::reciprocal(weight);
        }
        // The rounding errors of the residuals, and of the coefficients.
        let blur = error * (typical * vector::norm(&w) + square(y).sqrt());
        let stray = error * vector::sum_pairs(mix, &norms, |c, norm| c.abs() * norm);
        let gap = 0.5 * ((square(&residuals).sqrt() + blur).powi(2) + penalty.l2 * stray * stray);
        let fun = value + 0.5 * penalty.l2 * dot(&w, &w);
        Answer { coefficients: w, intercept, fun, gap: gap + 2.0 * blur * (2.0 * value).sqrt() }
    };
    Ok(jobs.iter().zip(&mixes).enumerate().map(answer).collect())
}
