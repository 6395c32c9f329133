//! Rough steps for a model that is too large to factor.

use crate::composite::penalty::{change, prox_step};
use crate::error::Result;
use crate::linalg::vector::{distance, dot};
use crate::model::regularizer::Regularizer;
use crate::run::Workers;

/// Accelerated proximal gradients from a zero step, for a Hessian known only by `multiply`.
/// `curvature` is a guess at its largest eigenvalue.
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
