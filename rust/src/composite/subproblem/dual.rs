//! Accelerated projected ascent on the dual, whose gradient at `u` is `c + J s(u)`.

use super::Model;
use crate::error::Result;
use crate::linalg::vector::{axpy, distance};

/// Improves `weights` for at most `iterations`, and returns whether `step` is then accurate.
pub fn ascend(
    model: &Model,
    iterations: usize,
    weights: &mut [f64],
    step: &mut [f64],
) -> Result<bool> {
    let (p, d) = (weights.len(), step.len());
    let (mut slopes, mut image) = (vec![0.0; d], vec![0.0; p]);
    let mut gradient = |weights: &[f64], step: &mut [f64], image: &mut [f64]| {
        model.respond(weights, &mut slopes, step);
        model.image(step, image);
    };
    gradient(weights, step, &mut image);
    if iterations == 0 || model.is_solved(weights, step, &image) {
        return Ok(model.is_solved(weights, step, &image));
    }
    let (mut ahead, mut ahead_image) = (weights.to_vec(), image.clone());
    let (mut next, mut spare) = (weights.to_vec(), step.to_vec());
    let squares = model.jacobian.iter().zip(model.diagonal.iter().cycle());
    let trace: f64 = squares.map(|(entry, diagonal)| entry * entry / diagonal).sum();
    let (mut lipschitz, mut run) = ((0.25 * trace / p.min(d) as f64).max(1e-150), 0.0);
    for _ in 0..iterations {
        model.workers.check()?;
        next.copy_from_slice(&ahead);
        axpy(1.0 / lipschitz, &ahead_image, &mut next);
        model.outer.project(&mut next);
        gradient(&next, step, &mut image);
        if model.is_solved(&next, step, &image) {
            weights.copy_from_slice(&next);
            return Ok(true);
        }
        let square = distance(&next, &ahead).powi(2);
        let bend: f64 = (0..p).map(|i| (next[i] - ahead[i]) * (ahead_image[i] - image[i])).sum();
        if bend > lipschitz * square {
            lipschitz = (2.0 * lipschitz).max(bend / square);
            continue;
        }
        let agreement: f64 = (0..p).map(|i| (next[i] - ahead[i]) * (next[i] - weights[i])).sum();
        run = if agreement > 0.0 { run + 1.0 } else { 0.0 };
        for i in 0..p {
            ahead[i] = next[i] + run / (run + 3.0) * (next[i] - weights[i]);
        }
        weights.copy_from_slice(&next);
        gradient(&ahead, &mut spare, &mut ahead_image);
        lipschitz *= 0.9;
    }
    gradient(weights, step, &mut image);
    Ok(false)
}
