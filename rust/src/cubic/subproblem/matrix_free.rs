//! The subproblem from products alone.
//!
//! The Krylov space of `g` cannot see the hard case, so a second Lanczos run from a random vector
//! looks for eigenvalues below minus the multiplier. One that it finds joins the space.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use super::lanczos::{FLOOR, Lanczos, Pair};
use super::{Dense, Product, Step, Symmetric, length, normalise};
use crate::error::{Result, filled};
use crate::run::{Generator, Workers};

/// Up to this dimension the matrix is formed at once: Lanczos would take as many products.
const SMALL: usize = 24;

/// Up to this dimension it is formed once Lanczos has taken as many products.
const FORMABLE: usize = 2048;

/// The chance that the random start hides an eigenvalue below the floor.
const RISK: f64 = 1e-6;

#[derive(Clone, Copy, Debug)]
pub struct Accuracy {
    /// The residual, relative to `|g| + lam |s|`.
    pub tol: f64,
    /// The most steps of one Lanczos run.
    pub max_steps: usize,
    /// Whether a step that gains nearly all that the model offers will do, whatever its residual.
    pub truncated: bool,
}

/// What is known of one matrix. Every call must pass the same product.
pub struct MatrixFree {
    name: &'static str,
    dimension: usize,
    seed: u64,
    workers: Workers,
    formed: Option<Dense>,
    negative: Option<Pair>,
    /// An estimate of `|H|`.
    norm: f64,
}

impl MatrixFree {
    /// `name` is the matrix in error messages.
    pub fn new(name: &'static str, dimension: usize, seed: u64, workers: &Workers) -> Self {
        let workers = workers.clone();
        Self { name, dimension, seed, workers, formed: None, negative: None, norm: 0.0 }
    }

    fn limit(&self, accuracy: Accuracy) -> usize {
        if self.dimension <= FORMABLE { self.dimension } else { accuracy.max_steps }
    }

    /// Forms the matrix if it is small, or if Lanczos `struggled` and it is not large.
    fn form(
        &mut self,
        product: Product,
        struggled: bool,
        accuracy: Accuracy,
    ) -> Result<Option<&mut Dense>> {
        let dimension = self.dimension;
        if self.formed.is_none() && dimension <= if struggled { FORMABLE } else { SMALL } {
            let (mut full, mut unit) = (filled(0.0, dimension * dimension)?, vec![0.0; dimension]);
            for (j, column) in full.chunks_exact_mut(dimension).enumerate() {
                unit[j] = 1.0;
                product(&unit, column)?;
                unit[j] = 0.0;
            }
            // Products may be in single precision, or finite differences.
            let matrix = Symmetric::new(self.name, &full, dimension, 1e-2, &self.workers)?;
            self.formed = Some(Dense::new(matrix, accuracy.truncated, &self.workers)?);
        }
        Ok(self.formed.as_mut())
    }

    /// The minimiser over the Krylov space of `g` and any eigenvector found so far, and its
    /// residual relative to `|g| + max(|H|, lam) |s|`.
    pub fn step(
        &mut self,
        product: Product,
        g: &[f64],
        sigma: f64,
        accuracy: Accuracy,
    ) -> Result<(Step, f64)> {
        if let Some(dense) = self.form(product, false, accuracy)? {
            return Ok((dense.solve(g, sigma)?, 0.0));
        }
        let mut lanczos = Lanczos::new(g.to_vec(), self.negative.as_ref())?;
        lanczos.truncated = accuracy.truncated;
        let (s, converged) =
            lanczos.minimise(product, sigma, accuracy.tol, self.limit(accuracy))?;
        self.norm = self.norm.max(lanczos.matrix.norm());
        drop(lanczos);
        if let Some(dense) = self.form(product, !converged, accuracy)? {
            return Ok((dense.solve(g, sigma)?, 0.0));
        }
        let mut image = filled(0.0, g.len())?;
        product(&s, &mut image)?;
        let step = Step::measured(s, &mut image, g, sigma);
        let scale = length(g) + self.norm.max(step.multiplier) * length(&step.s);
        Ok((step, length(&image) / scale.max(f64::MIN_POSITIVE)))
    }

    /// An estimate from above of the lowest eigenvalue, and whether it is settled on which side of
    /// `floor` that lies. Above the floor the estimate is refined to a residual of `resolution`.
    /// Below it, later steps use the eigenvector.
    pub fn lowest_eigenvalue(
        &mut self,
        product: Product,
        floor: f64,
        resolution: f64,
        accuracy: Accuracy,
    ) -> Result<(f64, bool)> {
        if let Some(dense) = self.form(product, false, accuracy)? {
            return Ok((dense.lowest_eigenvalue(), true));
        }
        let mut generator = Generator::seed_from_u64(self.seed ^ 0x6c61_6e63_7a6f_7321);
        let mut start = filled(0.0, self.dimension)?;
        start.fill_with(|| generator.sample(StandardNormal));
        let (mut lanczos, limit) = (Lanczos::new(start, None)?, self.limit(accuracy));
        let (value, z, settled) = loop {
            lanczos.extend(product, limit)?;
            self.norm = self.norm.max(lanczos.matrix.norm());
            let (value, residual, z) = lanczos.lowest();
            let (settled, resolved) = if value < floor {
                (true, residual <= accuracy.tol * value.abs())
            } else {
                let clear = weight_below(&lanczos, floor) * self.dimension as f64 <= RISK * RISK;
                (clear, clear && residual <= resolution)
            };
            let finished = resolved || residual <= FLOOR * self.norm;
            if finished || lanczos.steps() >= limit || !residual.is_finite() {
                if let Some(dense) = self.form(product, !finished, accuracy)? {
                    return Ok((dense.lowest_eigenvalue(), true));
                }
                break (value, z, settled || finished);
            }
        };
        // Less than this below the floor is rounding.
        if value < floor - FLOOR * self.norm {
            let mut vector = lanczos.combine(product, &z)?;
            normalise(&mut vector);
            self.negative = Some(Pair { value, vector });
        }
        Ok((value, settled))
    }

    /// The global minimiser, its scaled residual, and whether the search for the hard case ended.
    /// No eigenvalue may lie below `bound`.
    pub fn solve(
        mut self,
        product: Product,
        g: &[f64],
        sigma: f64,
        bound: f64,
        accuracy: Accuracy,
    ) -> Result<(Step, f64, bool)> {
        // The step's error and the eigenvector's add up.
        let accuracy = Accuracy { tol: 0.25 * accuracy.tol, ..accuracy };
        let (step, residual) = self.step(product, g, sigma, accuracy)?;
        let floor = -step.multiplier;
        if bound >= floor {
            return Ok((step, residual, true));
        }
        let (_, settled) = self.lowest_eigenvalue(product, floor, f64::INFINITY, accuracy)?;
        if self.negative.is_none() && self.formed.is_none() {
            return Ok((step, residual, settled));
        }
        drop(step);
        let (step, residual) = self.step(product, g, sigma, accuracy)?;
        Ok((step, residual, settled))
    }
}

/// A bound on the start's squared component along eigenvectors at or below `floor`, which lies
/// under every Ritz value: the Christoffel function `1 / sum_j p_j(floor)^2` of the run's polynomials.
fn weight_below(lanczos: &Lanczos, floor: f64) -> f64 {
    let matrix = &lanczos.matrix;
    let next = matrix.coupling.iter().skip(1).chain([&lanczos.beta]);
    let (mut previous, mut current, mut sum) = (0.0, 1.0, 1.0);
    for ((alpha, before), after) in matrix.diagonal.iter().zip(&matrix.coupling).zip(next) {
        (previous, current) = (current, ((floor - alpha) * current - before * previous) / after);
        sum += current * current;
        if sum > 1e100 {
            break;
        }
    }
    1.0 / sum
}
