//! The Hessian of the terms and the penalty together, ready to give cubic steps.

use super::subproblem::{Accuracy, Dense, MatrixFree, Step, Symmetric};
use super::terms::Hessian;
use crate::error::{Result, filled};
use crate::run::Workers;

const NAME: &str = "the Hessian";

/// Passes a user's matrix in single precision or from finite differences, but no triangle.
const ASYMMETRY: f64 = 1e-3;

const MAX_LANCZOS_STEPS: usize = 10_000;

pub struct Curvature<'a> {
    pub terms: Hessian<'a>,
    penalty: Vec<f64>,
    solver: Solver,
}

enum Solver {
    Dense(Dense),
    MatrixFree(MatrixFree),
}

impl<'a> Curvature<'a> {
    /// `penalty` is added to the start of the diagonal.
    pub fn new(
        terms: Hessian<'a>,
        penalty: Vec<f64>,
        dimension: usize,
        seed: u64,
        workers: &Workers,
    ) -> Result<Self> {
        let solver = match &terms {
            Hessian::Matrix(entries) => {
                let mut matrix = Symmetric::new(NAME, entries, dimension, ASYMMETRY, workers)?;
                matrix.add_to_diagonal(&penalty);
                Solver::Dense(Dense::new(matrix, true, workers)?)
            }
            Hessian::Operator(_) => {
                Solver::MatrixFree(MatrixFree::new(NAME, dimension, seed, workers))
            }
        };
        Ok(Self { terms, penalty, solver })
    }

    /// The step for the gradient `g`. Lanczos' method stops at the relative residual `tol`.
    pub fn step(&mut self, g: &[f64], sigma: f64, tol: f64) -> Result<Step> {
        match &mut self.solver {
            Solver::Dense(dense) => dense.solve(g, sigma),
            Solver::MatrixFree(solver) => {
                let accuracy = Accuracy { tol, max_steps: MAX_LANCZOS_STEPS, truncated: true };
                Ok(solver.step(&mut product(&self.terms, &self.penalty), g, sigma, accuracy)?.0)
            }
        }
    }

    /// The lowest eigenvalue, and whether it is sure to be at least `-slack`.
    /// Steps that follow use a direction of lower curvature, if there is one.
    pub fn lowest_eigenvalue(&mut self, slack: f64) -> Result<(f64, bool)> {
        let (lowest, settled) = match &mut self.solver {
            Solver::Dense(dense) => (dense.lowest_eigenvalue(), true),
            Solver::MatrixFree(solver) => {
                let accuracy =
                    Accuracy { tol: 0.01, max_steps: MAX_LANCZOS_STEPS, truncated: true };
                let product = &mut product(&self.terms, &self.penalty);
                solver.lowest_eigenvalue(product, -slack, slack, accuracy)?
            }
        };
        Ok((lowest, settled && lowest >= -slack))
    }

    pub fn is_matrix(&self) -> bool {
        matches!(self.solver, Solver::Dense(_))
    }

    /// The terms' Hessian times `v`.
    pub fn terms_times(&self, v: &[f64]) -> Result<Vec<f64>> {
        let mut image = filled(0.0, v.len())?;
        self.terms.multiply(v, &mut image)?;
        Ok(image)
    }
}

fn product(terms: &Hessian, penalty: &[f64]) -> impl FnMut(&[f64], &mut [f64]) -> Result<()> {
    move |v, image| {
        terms.multiply(v, image)?;
        image
            .iter_mut()
            .zip(v)
            .zip(penalty)
            .for_each(|((image, v), penalty)| *image += penalty * v);
        Ok(())
    }
}
