//! The subproblem for a dense matrix.

use super::cholesky::Cholesky;
use super::graded::{Graded, is_graded};
use super::householder::Reduction;
use super::lanczos::Lanczos;
use super::symmetric::{Aligned, Symmetric};
use super::{Step, length};
use crate::error::Result;
use crate::run::Workers;

/// The dimension from which [`proven_krylov_step`] is worth a try.
const LARGE: usize = 400;

/// The scaled residual at which a step is as good as a reduction's.
const EXACT: f64 = 2e-14;

/// A matrix that is ready for any gradient and sigma.
pub enum Dense {
    /// Steps are exact to rounding in the norm of the matrix, at O(d^2) each.
    Reduced(Reduction),
    Graded(Graded),
}

impl Dense {
    /// If steps may be `inexact`, they stay meaningful in any units.
    pub fn new(matrix: Symmetric, inexact: bool, workers: &Workers) -> Result<Self> {
        if inexact && is_graded(&matrix) {
            return Graded::new(matrix, workers).map(Self::Graded);
        }
        Reduction::new(matrix, workers).map(Self::Reduced)
    }

    pub fn solve(&mut self, g: &[f64], sigma: f64) -> Result<Step> {
        match self {
            Self::Reduced(reduction) => Ok(Step::stationary(reduction.solve(g, sigma), g, sigma)),
            Self::Graded(graded) => graded.solve(g, sigma),
        }
    }

    pub fn lowest_eigenvalue(&self) -> f64 {
        match self {
            Self::Reduced(reduction) => reduction.tridiagonal.lowest().0,
            Self::Graded(graded) => graded.lowest,
        }
    }

    /// The fastest way to solve one subproblem exactly with `matrix`.
    pub fn solve_once(
        mut matrix: Symmetric,
        g: &[f64],
        sigma: f64,
        workers: &Workers,
    ) -> Result<Step> {
        if matrix.dimension() >= LARGE
            && let Some(step) = proven_krylov_step(&mut matrix, g, sigma, workers)?
        {
            return Ok(step);
        }
        Self::new(matrix, false, workers)?.solve(g, sigma)
    }
}

/// Lanczos' step, if it soon becomes exact and a Cholesky factorisation proves it global.
/// That is a quarter of the arithmetic of a reduction.
fn proven_krylov_step(
    matrix: &mut Symmetric,
    g: &[f64],
    sigma: f64,
    workers: &Workers,
) -> Result<Option<Step>> {
    let limit = (matrix.dimension() / 8).min(200);
    let mut scratch = Aligned::zeros(2 * matrix.padded())?;
    let product = &mut |v: &[f64], image: &mut [f64]| {
        matrix.multiply(v, image, &mut scratch);
        workers.check()
    };
    let mut lanczos = Lanczos::new(g.to_vec(), None)?;
    // The first steps show whether the rate will do.
    if lanczos.converge(product, sigma, 1e-3, limit / 4)?.1
        && let (s, true) = lanczos.minimise(product, sigma, 0.0, limit)?
    {
        let mut image = vec![0.0; g.len()];
        product(&s, &mut image)?;
        let step = Step::measured(s, &mut image, g, sigma);
        let scale = length(g) + lanczos.matrix.norm().max(step.multiplier) * length(&step.s);
        if length(&image) < EXACT * scale
            && Cholesky::new(g.len())?.factor(matrix, step.multiplier, workers)?
        {
            return Ok(Some(step));
        }
    }
    Ok(None)
}
