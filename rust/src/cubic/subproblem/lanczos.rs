//! The Lanczos recurrence, in bounded memory.
//!
//! The basis is not reorthogonalised: as in conjugate gradients, that costs some further steps but
//! no accuracy. Vectors that do not fit in memory are made again when they are needed.

use super::tridiagonal::{Tridiagonal, extend_to_unit};
use super::{Product, length, normalise};
use crate::error::{Result, filled, make_room};
use crate::linalg::vector::{self, inline};
use crate::vectorized;

/// The values of basis vectors that are kept: 128 MB.
const KEPT_VALUES: usize = 16_000_000;

/// The entries of a piece of a vector, which stays in the cache between two operations.
const PIECE: usize = 1024;

/// A residual of this many times `|H| |s|` is rounding.
pub const FLOOR: f64 = 16.0 * f64::EPSILON;

/// An eigenvalue and a unit eigenvector.
pub struct Pair {
    pub value: f64,
    pub vector: Vec<f64>,
}

pub struct Lanczos<'a> {
    pub matrix: Tridiagonal,
    /// The coupling to the next basis vector.
    pub beta: f64,
    /// Whether a step may also end where the model's value has all but stopped falling: where its
    /// relative gain a step, times the steps so far, is within `tol` (Nash and Sofer's rule).
    pub truncated: bool,
    /// The basis stays orthogonal to this eigenvector, which is the first row of `matrix`.
    deflated: Option<&'a Pair>,
    /// The first basis vectors, one after another.
    kept: Vec<f64>,
    previous: Vec<f64>,
    current: Vec<f64>,
    next: Vec<f64>,
    steps: usize,
    /// The start, in the basis.
    start: Vec<f64>,
}

impl<'a> Lanczos<'a> {
    pub fn new(mut current: Vec<f64>, deflated: Option<&'a Pair>) -> Result<Self> {
        let (mut matrix, mut start) = (Tridiagonal::default(), Vec::new());
        if let Some(pair) = deflated {
            matrix.push(0.0, pair.value);
            start.push(project_out(&pair.vector, &mut current));
            project_out(&pair.vector, &mut current);
        }
        start.push(normalise(&mut current));
        let (previous, next) = (filled(0.0, current.len())?, filled(0.0, current.len())?);
        let kept = Vec::new();
        Ok(Self {
            matrix,
            beta: 0.0,
            truncated: false,
            deflated,
            kept,
            previous,
            current,
            next,
            steps: 0,
            start,
        })
    }

    pub fn steps(&self) -> usize {
        self.steps
    }

    /// Adds a row to the tridiagonal matrix.
    fn step(&mut self, product: Product) -> Result<()> {
        let (d, room) = (self.current.len(), KEPT_VALUES.max(self.current.len()) - self.kept.len());
        if d <= room {
            // Few large blocks, which the allocator can hand out again without page faults.
            if self.kept.len() == self.kept.capacity() {
                let more = room.min(self.kept.len().max(64 * d));
                make_room(&mut self.kept, more)?;
            }
            self.kept.extend_from_slice(&self.current);
        }
        let (alpha, beta) = self.advance(product, self.beta)?;
        self.matrix.push(self.beta, alpha);
        self.beta = beta;
        self.steps += 1;
        Ok(())
    }

    /// Takes a twelfth more steps, up to `limit`, so that looks at the matrix cost little.
    pub fn extend(&mut self, product: Product, limit: usize) -> Result<()> {
        let (target, floor) = (self.steps + 1 + self.steps / 12, FLOOR * self.matrix.norm());
        self.step(product)?;
        while self.steps < target.min(limit) && self.beta > floor {
            self.step(product)?;
        }
        Ok(())
    }

    /// Moves on by one basis vector, and returns the new `alpha` and `beta`.
    fn advance(&mut self, product: Product, beta: f64) -> Result<(f64, f64)> {
        let Self { previous, current, next, .. } = self;
        product(current, next)?;
        let mut alpha = 0.0;
        let pieces = next.chunks_mut(PIECE).zip(previous.chunks(PIECE)).zip(current.chunks(PIECE));
        vectorized!(for ((next, previous), current) in pieces {
            inline::axpy(-beta, previous, next);
            alpha += inline::dot(current, next);
        });
        vector::axpy(-alpha, current, next);
        if let Some(pair) = self.deflated {
            project_out(&pair.vector, next);
        }
        let beta = normalise(next);
        std::mem::swap(previous, current);
        std::mem::swap(current, next);
        Ok((alpha, beta))
    }

    /// Repeats the step that gave this `row` of the matrix, to the bit, and adds `y` times the new
    /// basis vector to `sum`. With the coefficients known, that is one pass.
    fn repeat(&mut self, product: Product, row: usize, y: f64, sum: &mut [f64]) -> Result<()> {
        let Self { matrix, previous, current, next, .. } = self;
        let (beta, alpha, size) =
            (matrix.coupling[row], matrix.diagonal[row], matrix.coupling[row + 1]);
        if self.deflated.is_some() || size < f64::MIN_POSITIVE {
            self.advance(product, beta)?;
            vector::axpy(y, &self.current, sum);
            return Ok(());
        }
        product(current, next)?;
        let (entries, unit) = (previous.iter_mut().zip(&*current).zip(&*next).zip(sum), 1.0 / size);
        vectorized!(for (((previous, current), next), sum) in entries {
            *previous = unit * (next - beta * *previous - alpha * current);
            *sum += y * *previous;
        });
        std::mem::swap(previous, current);
        Ok(())
    }

    /// The vector with coordinates `y`. No step may follow.
    pub fn combine(&mut self, product: Product, mut y: &[f64]) -> Result<Vec<f64>> {
        let mut sum = filled(0.0, self.current.len())?;
        if let Some(pair) = self.deflated {
            vector::axpy(y[0], &pair.vector, &mut sum);
            y = &y[1..];
        }
        let (d, kept) = (sum.len(), self.kept.len() / sum.len());
        for (at, piece) in sum.chunks_mut(PIECE).enumerate() {
            let basis = self.kept.chunks_exact(d).zip(y);
            vectorized!(basis.for_each(
                #[inline(always)]
                |(q, &y)| inline::axpy(y, &q[at * PIECE..], piece)
            ));
        }
        if y.len() > kept {
            self.previous.copy_from_slice(&self.kept[kept.saturating_sub(2) * d..][..d]);
            self.current.copy_from_slice(&self.kept[(kept - 1) * d..]);
            for (row, &y) in (self.start.len() + kept - 2..).zip(&y[kept..]) {
                self.repeat(product, row, y, &mut sum)?;
            }
        }
        Ok(sum)
    }

    /// The lowest Ritz value, the norm of its residual, and its coordinates.
    pub fn lowest(&self) -> (f64, f64, Vec<f64>) {
        let (value, z) = self.matrix.lowest();
        (value, self.beta * z[z.len() - 1].abs(), z)
    }

    /// Minimises the model whose gradient is the start, until the residual is within `tol` times
    /// `|g| + lam |s|` or `limit` steps are taken. Returns coordinates, and whether it is the former.
    pub fn converge(
        &mut self,
        product: Product,
        sigma: f64,
        tol: f64,
        limit: usize,
    ) -> Result<(Vec<f64>, bool)> {
        let (mut steps, mut value) = (self.steps, 0.0);
        loop {
            self.extend(product, limit)?;
            let mut g = self.start.clone();
            g.resize(self.matrix.diagonal.len(), 0.0);
            let y = self.matrix.solve(g, sigma);
            let size = length(&y);
            let allowed = tol * (length(&self.start) + 0.5 * sigma * size * size);
            let residual = self.beta * y[y.len() - 1].abs();
            let before = value;
            value = 0.5 * vector::dot(&self.start, &y) - sigma * size * size * size / 12.0;
            let gain = (1.0 - before / value) * self.steps as f64 / (self.steps - steps) as f64;
            steps = self.steps;
            let converged = residual <= allowed.max(FLOOR * self.matrix.norm() * size)
                || (self.truncated && gain <= tol);
            if converged || self.steps >= limit || !residual.is_finite() {
                return Ok((y, converged));
            }
        }
    }

    /// As [`Self::converge`], but returns the step itself. No step may follow.
    pub fn minimise(
        &mut self,
        product: Product,
        sigma: f64,
        tol: f64,
        limit: usize,
    ) -> Result<(Vec<f64>, bool)> {
        let (mut y, converged) = self.converge(product, sigma, tol, limit)?;
        let mut s = self.combine(product, &y)?;
        // Lost orthogonality changes the length along the directions of least curvature, where it
        // can be put right without raising the residual.
        let (radius, size) = (length(&y), length(&s));
        let lam = 0.5 * sigma * radius;
        let allowed = (tol * (length(&self.start) / radius + lam)).max(FLOOR * self.matrix.norm());
        if converged && lam * (size / radius - 1.0).abs() > allowed {
            self.matrix.inverse_iteration(lam, &mut y);
            let mut direction = self.combine(product, &y)?;
            normalise(&mut direction);
            vector::scale(1.0 / radius, &mut s);
            extend_to_unit(&direction, &mut s);
            vector::scale(radius, &mut s);
        }
        Ok((s, converged))
    }
}

/// Removes from `x` its component along the unit vector `v`, and returns it.
fn project_out(v: &[f64], x: &mut [f64]) -> f64 {
    let along = vector::dot(v, x);
    vector::axpy(-along, v, x);
    along
}
