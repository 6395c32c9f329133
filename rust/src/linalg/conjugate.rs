//! Preconditioned conjugate gradients.

use super::vector::{axpy, dot};
use crate::error::{Result, filled};

/// Solves `A x = residual` from zero, until the preconditioned residual has fallen by `accuracy`.
/// `multiply` and `precondition` work in place.
pub fn conjugate_gradients(
    mut residual: Vec<f64>,
    (accuracy, most): (f64, usize),
    multiply: impl Fn(&mut [f64]) -> Result<()>,
    precondition: impl Fn(&mut [f64]),
) -> Result<Vec<f64>> {
    let (mut solution, mut direction) = (filled(0.0, residual.len())?, residual.clone());
    precondition(&mut direction);
    let (mut work, mut energy) = (direction.clone(), dot(&residual, &direction));
    let (goal, mut steps) = (accuracy * accuracy * energy, 0);
    while energy > goal && steps < most {
        work.copy_from_slice(&direction);
        multiply(&mut work)?;
        let length = energy / dot(&direction, &work);
        if !(length > 0.0 && length.is_finite()) {
            break;
        }
        axpy(length, &direction, &mut solution);
        axpy(-length, &work, &mut residual);
        work.copy_from_slice(&residual);
        precondition(&mut work);
        let before = std::mem::replace(&mut energy, dot(&residual, &work));
        direction.iter_mut().zip(&work).for_each(|(p, z)| *p = z + energy / before * *p);
        steps += 1;
    }
    Ok(solution)
}
