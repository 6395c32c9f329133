//! The subproblem for a dense matrix, exact to rounding in every case.

use super::cholesky::is_definite;
use super::householder::{Reduction, is_graded};
use super::lanczos::Lanczos;
use super::symmetric::{Aligned, Symmetric};
use super::{Step, length};
use crate::error::Result;
use crate::run::Workers;

/// The dimension from which [`proven_krylov_step`] is worth a try.
const LARGE: usize = 400;

/// The scaled residual at which a step is as good as a reduction's.
const EXACT: f64 = 2e-14;

/// A matrix in tridiagonal form, which serves any gradient and sigma at O(d^2) each.
pub struct Dense(Reduction);

impl Dense {
    pub fn new(matrix: Symmetric, workers: &Workers) -> Result<Self> {
        Reduction::new(matrix, workers).map(Self)
    }

    pub fn solve(&self, g: &[f64], sigma: f64) -> Step {
        Step::stationary(self.0.solve(g, sigma), g, sigma)
    }

    pub fn lowest_eigenvalue(&self) -> f64 {
        self.0.tridiagonal.lowest().0
    }

    /// The fastest way to solve one subproblem with `matrix`.
    pub fn solve_once(
        mut matrix: Symmetric,
        g: &[f64],
        sigma: f64,
        workers: &Workers,
    ) -> Result<Step> {
        if matrix.dimension() >= LARGE
            && !is_graded(&matrix)
            && let Some(step) = proven_krylov_step(&mut matrix, g, sigma, workers)?
        {
            return Ok(step);
        }
        Ok(Self::new(matrix, workers)?.solve(g, sigma))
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
        if length(&image) < EXACT * scale && is_definite(matrix, step.multiplier, workers)? {
            return Ok(Some(step));
        }
    }
    Ok(None)
}
