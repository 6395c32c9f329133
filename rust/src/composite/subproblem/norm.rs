//! The step for the Euclidean norm, which is `min over rho of |c + Js|^2 / (2 rho) + rho / 2`.
//!
//! For a given `rho` that is a Levenberg-Marquardt step. The right one has `rho = |c + Js|`.

use super::Model;
use crate::composite::dense::{add_transposed, gram, multiply};
use crate::composite::quadratic::Quadratic;
use crate::error::Result;
use crate::linalg::vector::{axpy, norm, scale};

pub fn solve(model: &Model, weights: &mut [f64], step: &mut [f64]) -> Result<()> {
    let (p, d) = (weights.len(), step.len());
    let (base, normal) = (model.hessian()?, gram(1.0, model.jacobian, d, model.workers)?);
    let (mut pull, mut image) = (vec![0.0; d], vec![0.0; p]);
    // The regulariser alone may move the point off an exact fit.
    model.respond(&image, &mut pull, step);
    multiply(model.jacobian, step, &mut image);
    let first = (model.start + norm(&image)).max(1e-150);
    pull.fill(0.0);
    add_transposed(model.jacobian, model.c, &mut pull);

    let (mut rho, mut previous) = (first, None::<(f64, f64)>);
    step.fill(0.0);
    for _ in 0..60 {
        let (mut hessian, mut gradient) = (base.clone(), model.linear.to_vec());
        axpy(1.0 / rho, &normal, &mut hessian);
        axpy(1.0 / rho, &pull, &mut gradient);
        let (regularizer, x) = (model.regularizer, model.x);
        Quadratic { hessian: &hessian, gradient: &gradient, regularizer, x }
            .minimize(step, model.workers)?;
        model.image(step, &mut image);
        let residual = norm(&image);
        weights.copy_from_slice(&image);
        scale(1.0 / rho.max(residual), weights);
        let feasible = residual <= rho * (1.0 + 1e-12);
        if (feasible && model.is_solved(weights, step, &image)) || rho < 1e-14 * first {
            break;
        }
        // `rho / residual` is close to linear in `rho`.
        let ratio = rho / residual;
        let secant = previous.map(|(old, was)| rho + (1.0 - ratio) * (rho - old) / (ratio - was));
        previous = Some((rho, ratio));
        rho = match secant {
            Some(next) if feasible && next < residual => next.max(0.01 * residual),
            Some(next) if !feasible && next > residual => next.min(100.0 * residual),
            _ => residual,
        }
        .max(1e-15 * first);
    }
    Ok(())
}
