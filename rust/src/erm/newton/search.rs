//! The line search. Margins are linear in the step, so its trials cost no pass over the data.

use std::mem::swap;

use crate::erm::problem::Problem;
use crate::erm::state::State;
use crate::error::Result;
use crate::linalg::vector;
use crate::model::loss::Loss;
use crate::model::risk::Evaluation;

/// The multinomial loss cannot see a shift that all classes share. This takes it out of where the
/// step lands: for the intercepts always, and for every column if the penalty is a ridge, which it lowers.
pub fn center(problem: &Problem, x: &[f64], step: &mut [f64]) {
    let design = &problem.risk.design;
    if design.classes > 1 {
        let first = if problem.penalty.is_ridge() { 0 } else { design.penalized() };
        for (x, step) in x[first..]
            .chunks_exact(design.classes)
            .zip(step[first..].chunks_exact_mut(design.classes))
        {
            let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
            // A shift at the level of rounding would swamp a small step.
            let (shift, size) = (mean(x), vector::max_abs(x));
            let shift = mean(step) + if shift.abs() > 1e-12 * size { shift } else { 0.0 };
            step.iter_mut().for_each(|step| *step -= shift);
        }
    }
}

/// The penalty's derivative along `step` at `length`, with the L1 term replaced by its chord,
/// which lies above it.
fn penalty_slope(problem: &Problem, x: &[f64], step: &[f64], length: f64) -> f64 {
    let (w, penalty) = (problem.coefficients(x), &problem.penalty);
    let ridge = penalty.l2 * vector::sum_pairs(w, step, |w, d| (w + length * d) * d);
    ridge + penalty.lasso_rise(w, step)
}

/// The objective's derivative along `step` at `length`, where the risk has `gradient`.
pub fn slope(problem: &Problem, x: &[f64], step: &[f64], length: f64, gradient: &[f64]) -> f64 {
    vector::dot(gradient, step) + penalty_slope(problem, x, step, length)
}

/// Moves `state` along `step`, scales `step` to the move made, and leaves the old evaluation in
/// `spare`. Returns the length: zero, with `state` as it was, if the objective cannot be lowered.
/// A `thorough` search spends a pass to improve on a whole step that is merely good.
pub fn advance(
    state: &mut State,
    spare: &mut Evaluation,
    step: &mut [f64],
    thorough: bool,
) -> Result<f64> {
    let problem = state.problem;
    let first = slope(problem, &state.x, step, 0.0, &state.at.gradient);
    let rounding = problem.penalty.slope_rounding(state.coefficients(), &state.at.gradient);
    if !(first < rounding && first.is_finite()) {
        return Ok(0.0);
    }
    let (origin, before, ceiling) = (state.x.clone(), state.fun, state.fun + state.rounding());
    let visit = |state: &mut State, length: f64| {
        state.x.copy_from_slice(&origin);
        vector::axpy(length, step, &mut state.x);
        problem.penalty.restore(&mut state.x[..problem.risk.design.penalized()]);
        state.evaluate()
    };
    swap(&mut state.at, spare);
    visit(state, 1.0)?;
    let last = slope(problem, &origin, step, 1.0, &state.at.gradient);
    let longest = if problem.penalty.is_ridge() { 16.0 } else { 1.0 };
    let (short, long) = if thorough { (-0.2, 0.3) } else { (-0.9, 0.7) };
    let flat = last <= -long * first && (last >= -short * first || longest == 1.0);
    let good = state.fun <= ceiling && (flat || first >= -rounding);

    let mut length = 1.0;
    let best = first / (first - last);
    if problem.risk.loss == Loss::Squared
        && longest > 1.0
        && (0.5..1.9).contains(&best)
        && (best - 1.0).abs() > 1e-3
    {
        length = best;
        interpolate(state, spare, &origin, length);
    } else if !good {
        // Where the objective is a parabola, or differences of margins would be mostly rounding.
        let parabola = problem.risk.loss == Loss::Squared || (-first).max(last) < 1e-9 * before;
        length = match parabola {
            true if last > first => (first / (first - last)).min(longest),
            true => 1.0,
            false => minimize_on_line(state, spare, (&origin, step), [first, last], longest)?,
        };
        if length != 1.0 {
            visit(state, length)?;
        }
    }
    if length > 0.0 && state.fun <= ceiling {
        vector::scale(length, step);
        return Ok(length);
    }
    swap(&mut state.at, spare);
    (state.x, state.fun) = (origin, before);
    Ok(0.0)
}

/// Moves `state`, now at the end of the step, to `length` along it. For the squared loss everything
/// that a pass gives is linear in the step, so no pass is needed.
fn interpolate(state: &mut State, start: &Evaluation, origin: &[f64], length: f64) {
    let at = &mut state.at;
    let ends = [&mut state.x, &mut at.gradient, &mut at.margins];
    for (end, start) in ends.into_iter().zip([origin, &start.gradient, &start.margins]) {
        end.iter_mut().zip(start).for_each(|(end, start)| *end += (length - 1.0) * (*end - start));
    }
    let weights = state.problem.risk.weights;
    at.slopes
        .iter_mut()
        .zip(&start.slopes)
        .for_each(|(end, start)| *end += (length - 1.0) * (*end - start));
    let parts = at.slopes.chunks(4096).zip(weights.chunks(4096));
    at.value = parts
        .map(|(slopes, weights)| {
            0.5 * vector::sum_pairs(slopes, weights, |r, weight| weight * r * r)
        })
        .sum();
    state.fun = state.problem.objective(&state.x, at);
}

/// A length where the slope is nearly flat and the objective lower; zero if there is none.
fn minimize_on_line(
    end: &State,
    start: &Evaluation,
    (origin, step): (&[f64], &[f64]),
    [first, last]: [f64; 2],
    longest: f64,
) -> Result<f64> {
    let (mut low, mut high) = ((0.0, first), None);
    let (mut length, mut derivative) = (1.0, last);
    for _ in 0..80 {
        end.workers.check()?;
        let previous = low;
        if derivative <= 0.0 {
            low = (length, derivative);
        } else {
            high = Some((length, derivative));
        }
        if low.1 >= 0.1 * first || low.0 >= longest {
            break;
        }
        let root = |a: (f64, f64), b: (f64, f64)| a.0 + (b.0 - a.0) * a.1 / (a.1 - b.1);
        length = match high {
            None => root(previous, low).max(1.3 * low.0).min(3.0 * low.0).min(longest),
            Some(high) if high.0 - low.0 <= 0.05 * low.0 => break,
            // Far beyond the minimum the slope is level, and only a cut by decades gets back.
            Some(high) if low.0 == 0.0 && high.0 < 0.2 => 0.1 * high.0,
            Some(high) => {
                root(low, high).max(0.9 * low.0 + 0.1 * high.0).min(0.1 * low.0 + 0.9 * high.0)
            }
        };
        derivative =
            risk_slope(end, start, length) + penalty_slope(end.problem, origin, step, length);
    }
    Ok(low.0)
}

/// The risk's derivative at `length` along the line from `start`'s margins to `end`'s.
fn risk_slope(end: &State, start: &Evaluation, length: f64) -> f64 {
    const BLOCK: usize = 256;
    let (risk, classes) = (&end.problem.risk, end.problem.risk.design.classes);
    let (mut margins, mut slopes) = (vec![0.0; BLOCK * classes], vec![0.0; BLOCK * classes]);
    let ends = start.margins.chunks(BLOCK * classes).zip(end.at.margins.chunks(BLOCK * classes));
    let mut total = 0.0;
    for ((from, to), (targets, weights)) in
        ends.zip(risk.targets.chunks(BLOCK).zip(risk.weights.chunks(BLOCK)))
    {
        let (margins, slopes) = (&mut margins[..from.len()], &mut slopes[..from.len()]);
        margins
            .iter_mut()
            .zip(from.iter().zip(to))
            .for_each(|(z, (from, to))| *z = from + length * (to - from));
        risk.loss.evaluate(margins, targets, weights, slopes);
        slopes.iter_mut().zip(from.iter().zip(to)).for_each(|(r, (from, to))| *r *= to - from);
        total += match classes {
            1 => vector::dot(slopes, weights),
            _ => slopes
                .chunks_exact(classes)
                .zip(weights)
                .map(|(r, weight)| weight * r.iter().sum::<f64>())
                .sum(),
        };
    }
    total
}
