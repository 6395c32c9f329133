//! The Hessian of the terms and the penalty together, ready to give cubic steps.

use super::penalty::SmoothPenalty;
use super::subproblem::{Accuracy, Dense, MatrixFree, Step, Symmetric, length};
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
    /// Units for the unknowns, in which the cubic term measures a step, and a solver in them.
    scaled: Option<(Vec<f64>, MatrixFree)>,
}

enum Solver {
    Dense(Dense),
    MatrixFree(MatrixFree),
}

impl<'a> Curvature<'a> {
    pub fn new(
        terms: Hessian<'a>,
        smooth: &SmoothPenalty,
        x: &[f64],
        seed: u64,
        workers: &Workers,
    ) -> Result<Self> {
        let (penalty, dimension, mut scaled) = (smooth.curvatures(x), x.len(), None);
        let solver = match &terms {
            Hessian::Matrix(entries) => {
                let mut matrix = Symmetric::new(NAME, entries, dimension, ASYMMETRY, workers)?;
                matrix.add_to_diagonal(&penalty);
                Solver::Dense(Dense::new(matrix, true, workers)?)
            }
            Hessian::Operator(_) => {
                let solver = || MatrixFree::new(NAME, dimension, seed, workers);
                scaled = smooth.units(x).map(|units| (units, solver()));
                Solver::MatrixFree(solver())
            }
        };
        Ok(Self { terms, penalty, solver, scaled })
    }

    /// The step for the gradient `g`. Lanczos' method stops at the relative residual `tol`.
    pub fn step(&mut self, g: &[f64], sigma: f64, tol: f64) -> Result<Step> {
        match &mut self.solver {
            Solver::Dense(dense) => dense.solve(g, sigma),
            Solver::MatrixFree(solver) => {
                let accuracy = Accuracy { tol, max_steps: MAX_LANCZOS_STEPS, truncated: true };
                let mut plain = product(&self.terms, &self.penalty);
                let Some((units, solver)) = &mut self.scaled else {
                    return Ok(solver.step(&mut plain, g, sigma, accuracy)?.0);
                };
                let stretch =
                    |v: &mut [f64]| v.iter_mut().zip(&*units).for_each(|(v, unit)| *v *= unit);
                let (mut g, mut stretched) = (g.to_vec(), g.to_vec());
                stretch(&mut g);
                let scaled = &mut |v: &[f64], image: &mut [f64]| {
                    stretched.copy_from_slice(v);
                    stretch(&mut stretched);
                    plain(&stretched, image).map(|()| stretch(image))
                };
                let mut step = solver.step(scaled, &g, sigma, accuracy)?.0;
                stretch(&mut step.s);
                Ok(step)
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
        if lowest < -slack {
            self.scaled = None;
        }
        Ok((lowest, settled && lowest >= -slack))
    }

    /// The length of a step, as the cubic term measures it.
    pub fn length(&self, s: &[f64]) -> f64 {
        let Some((units, _)) = &self.scaled else { return length(s) };
        length(&s.iter().zip(units).map(|(s, unit)| s / unit).collect::<Vec<_>>())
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
