//! Steps for a matrix whose unknowns are in wildly different units.
//!
//! A reduction errs by `eps |H|`, which then swamps the small eigenvalues and even their signs.
//! Cholesky's errors scale with each row, so here every shift is factored anew. The steps are
//! near the global minimiser, which is all that an outer method needs.

use super::cholesky::Cholesky;
use super::symmetric::{Aligned, Symmetric};
use super::tridiagonal::{extend_to_unit, newton_rise};
use super::{Step, length, normalise};
use crate::error::Result;
use crate::linalg::vector;
use crate::run::Workers;

/// The relative accuracy of the least definite shift, and of the multiplier.
const ACCURACY: f64 = 1e-3;

pub struct Graded {
    matrix: Symmetric,
    factors: Cholesky,
    workers: Workers,
    /// Zero, or just over the least shift that makes the matrix definite.
    edge: f64,
    pub lowest: f64,
    eigenvector: Vec<f64>,
}

/// Whether the rows' own curvatures span more than ten decades.
pub fn is_graded(matrix: &Symmetric) -> bool {
    let rows = 0..matrix.dimension();
    rows.clone().any(|i| {
        let mut size = matrix.diagonal(i).abs() / matrix.largest();
        if size == 0.0 {
            let row = rows.clone().map(|j| matrix.column(i.min(j), i.max(j))[0].abs());
            size = (row.fold(0.0, f64::max) / matrix.largest()).powi(2);
        }
        size > 0.0 && size < 1e-10
    })
}

impl Graded {
    pub fn new(mut matrix: Symmetric, workers: &Workers) -> Result<Self> {
        let dimension = matrix.dimension();
        // Each row's rounding error, so that a semidefinite matrix passes for one.
        let rounding = 8.0 * f64::EPSILON * (dimension as f64).sqrt();
        let slack: Vec<f64> = (0..dimension).map(|i| rounding * matrix.diagonal(i).abs()).collect();
        matrix.add_to_diagonal(&slack);
        let (mut factors, mut edge) = (Cholesky::new(dimension)?, 0.0);
        if !factors.factor(&matrix, edge, workers)? {
            edge = 2.0 * dimension as f64 * matrix.largest();
            let mut low = (1e-130 * edge).max(f64::MIN_POSITIVE);
            while edge.is_finite() && edge > (1.0 + ACCURACY) * low {
                let middle = low.sqrt() * edge.sqrt();
                *(if factors.factor(&matrix, middle, workers)? { &mut edge } else { &mut low }) =
                    middle;
            }
            edge *= 1.0 + ACCURACY;
            factors.factor(&matrix, edge, workers)?;
        }
        // Inverse iteration, from a vector with no pattern.
        let mut eigenvector: Vec<f64> = (1..=dimension).map(|i| ((i * i) as f64).sin()).collect();
        let mut growth = normalise(&mut eigenvector);
        for _ in 0..200 {
            workers.check()?;
            factors.solve(&mut eigenvector);
            let before = std::mem::replace(&mut growth, normalise(&mut eigenvector));
            if (growth - before).abs() <= 1e-9 * growth {
                break;
            }
        }
        let lowest = growth.recip() - edge;
        Ok(Self { matrix, factors, workers: workers.clone(), edge, lowest, eigenvector })
    }

    pub fn solve(&mut self, g: &[f64], sigma: f64) -> Result<Step> {
        let (mut s, mut lam) = (g.to_vec(), self.edge);
        for iteration in 0..50 {
            self.factors.factor(&self.matrix, lam, &self.workers)?;
            s.iter_mut().zip(g).for_each(|(s, g)| *s = -g);
            self.factors.solve(&mut s);
            let implied = 0.5 * sigma * length(&s);
            if iteration == 0 && implied < lam && self.lowest < 0.0 {
                vector::scale(0.5 * sigma / lam, &mut s);
                extend_to_unit(&self.eigenvector, &mut s);
                vector::scale(2.0 * lam / sigma, &mut s);
            }
            if implied <= (1.0 + ACCURACY) * lam {
                break;
            }
            let mut unit = s.clone();
            normalise(&mut unit);
            let mut slope = unit.clone();
            self.factors.solve(&mut slope);
            lam += newton_rise(lam, implied, vector::dot(&unit, &slope));
        }
        let mut image = vec![0.0; s.len()];
        self.matrix.multiply(&s, &mut image, &mut Aligned::zeros(2 * self.matrix.padded())?);
        Ok(Step::measured(s, &mut image, g, sigma))
    }
}
