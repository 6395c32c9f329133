//! The subproblem for a tridiagonal matrix, at O(d) for each trial multiplier.
//!
//! Newton's method on the multiplier (Moré and Sorensen), started on the left of the root, where it
//! cannot fail. Near the hard case no floating-point multiplier gives a step of the right length,
//! so the last correction is made to the step instead.

use super::{length, normalise};
use crate::linalg::vector;
use crate::vectorized;

const EPS: f64 = f64::EPSILON;

/// The least shift and pivot of a matrix of unit norm. It keeps two solves from overflowing.
const TINY: f64 = 1e-70;

/// Newton takes about ten; this only bounds the loop.
const MAX_ITERATIONS: usize = 200;

#[derive(Clone, Debug, Default)]
pub struct Tridiagonal {
    pub diagonal: Vec<f64>,
    /// `coupling[i]` joins rows `i - 1` and `i`. The first is zero.
    pub coupling: Vec<f64>,
}

impl Tridiagonal {
    pub fn push(&mut self, coupling: f64, diagonal: f64) {
        self.coupling.push(coupling);
        self.diagonal.push(diagonal);
    }

    /// Gershgorin's bound: from one to three times the spectral norm.
    pub fn norm(&self) -> f64 {
        let below = self.coupling.iter().skip(1).chain(&[0.0]);
        (self.diagonal.iter().zip(&self.coupling).zip(below))
            .fold(0.0, |most, ((a, above), below)| (a.abs() + above.abs() + below.abs()).max(most))
    }

    /// The lowest eigenvalue, to rounding, and a unit eigenvector.
    pub fn lowest(&self) -> (f64, Vec<f64>) {
        let unit = self.norm().max(f64::MIN_POSITIVE);
        let mut shifted = Shifted::new(self, unit);
        shifted.factor_at_edge(-1.0);
        let v = shifted.null_vector();
        let rayleigh = (0..v.len()).map(|i| {
            v[i] * (self.diagonal[i] * v[i] + 2.0 * self.coupling[i] * v[i.saturating_sub(1)])
        });
        (rayleigh.sum(), v)
    }

    /// Replaces `y` by a multiple of `(T + shift I)^-1 y`, if that matrix is positive definite.
    pub fn inverse_iteration(&self, shift: f64, y: &mut [f64]) {
        let unit = self.norm().max(shift).max(f64::MIN_POSITIVE);
        let mut shifted = Shifted::new(self, unit);
        if !shifted.factor(shift / unit) {
            shifted.factor_at_edge(shift / unit);
        }
        normalise(y);
        shifted.solve(y);
        normalise(y);
    }

    /// The global minimiser for the gradient `g`.
    pub fn solve(&self, mut g: Vec<f64>, sigma: f64) -> Vec<f64> {
        let size = normalise(&mut g);
        let pull = sigma.sqrt() * size.sqrt();
        let unit = self.norm().max(pull);
        if unit < f64::MIN_POSITIVE {
            return g;
        }
        // In these units |T| <= 1, |g| = 1 and the multiplier is `weight |y|`.
        let weight = 0.5 * (pull / unit).powi(2);
        let mut shifted = Shifted::new(self, unit);
        let mut lam = (2.0 * weight / (1.0 + (1.0 + 4.0 * weight).sqrt())).max(TINY);
        let indefinite = !shifted.factor(lam);
        if indefinite {
            lam = shifted.factor_at_edge(lam);
        }
        vector::scale(-1.0, &mut g);
        let mut y = g.clone();
        shifted.solve(&mut y);
        if weight * length(&y) > lam {
            shifted.newton(&g, weight, lam, &mut y);
        } else if indefinite && lam > 16.0 * EPS {
            // The hard case. A smaller edge is rounding, and the matrix counts as semidefinite.
            let radius = 2.0 * lam * (unit / sigma);
            vector::scale(weight / lam, &mut y);
            extend_to_unit(&shifted.null_vector(), &mut y);
            vector::scale(radius, &mut y);
            return y;
        }
        vector::scale(size / unit, &mut y);
        y
    }
}

/// Newton's change of the multiplier `lam`, for a step that implies the multiplier `implied` and
/// whose length falls with `lam` at the relative rate `decay`. As the inverse of the length is nearly
/// linear, it is the root of `(lam + rise) (1 + decay rise) = implied`.
pub fn newton_rise(lam: f64, implied: f64, decay: f64) -> f64 {
    let (b, excess) = (1.0 + decay * lam, implied - lam);
    2.0 * excess / (b + (b * b + 4.0 * decay * excess).max(0.0).sqrt())
}

/// Adds to `y` the least multiple of the unit vector `v` that gives it unit length, if one does.
pub fn extend_to_unit(v: &[f64], y: &mut [f64]) {
    let (along, missing) = (vector::dot(v, y), 1.0 - vector::dot(y, y));
    let root = (along * along + missing).sqrt();
    if root > 0.0 {
        vector::axpy(missing / (along + root.copysign(along)), v, y);
    }
}

/// A matrix of at most unit norm, and the factors `L D L'` of it plus a shift.
struct Shifted {
    rows: Vec<Row>,
}

struct Row {
    diagonal: f64,
    coupling: f64,
    lower: f64,
    inverse_pivot: f64,
}

impl Shifted {
    fn new(matrix: &Tridiagonal, unit: f64) -> Self {
        let rows = matrix.diagonal.iter().zip(&matrix.coupling).map(|(a, b)| Row {
            diagonal: a / unit,
            coupling: b / unit,
            lower: 0.0,
            inverse_pivot: 0.0,
        });
        Self { rows: rows.collect() }
    }

    /// Whether the shifted matrix is positive definite. Only then are the factors valid.
    fn factor(&mut self, shift: f64) -> bool {
        let mut inverse = 0.0;
        self.rows.iter_mut().all(|row| {
            row.lower = row.coupling * inverse;
            let pivot = (row.diagonal + shift) - row.coupling * row.lower;
            inverse = 1.0 / pivot;
            row.inverse_pivot = inverse;
            pivot >= 0.5 * TINY
        })
    }

    /// Factors at a shift a rounding error past the least, from `low` up, that can be factored.
    fn factor_at_edge(&mut self, mut low: f64) -> f64 {
        // A pivot waits for a division, so eight shifts side by side cost as much as one.
        const SHIFTS: usize = 8;
        let mut width = 1.0 + 4.0 * EPS - low;
        while width > 0.5 * EPS {
            width /= (SHIFTS + 1) as f64;
            let failures = vectorized!({
                let shifts: [f64; SHIFTS] = std::array::from_fn(|k| low + (k + 1) as f64 * width);
                let (mut pivots, mut least) = ([1.0; SHIFTS], [1.0; SHIFTS]);
                for row in &self.rows {
                    let square = row.coupling * row.coupling;
                    for k in 0..SHIFTS {
                        pivots[k] = (row.diagonal + shifts[k]) - square / pivots[k];
                        least[k] = if pivots[k] < least[k] { pivots[k] } else { least[k] };
                    }
                }
                least
            });
            low += failures.iter().filter(|&&pivot| pivot <= 0.0).count() as f64 * width;
        }
        let mut margin = 2.0 * EPS;
        while !self.factor(low + margin) && margin < 4.0 {
            margin *= 2.0;
        }
        low + margin
    }

    fn solve(&self, y: &mut [f64]) {
        let mut carried = 0.0;
        for (row, y) in self.rows.iter().zip(y.iter_mut()) {
            *y -= row.lower * carried;
            carried = *y;
        }
        carried = 0.0;
        for (row, y) in self.rows.iter().zip(y.iter_mut()).rev() {
            *y = *y * row.inverse_pivot - carried;
            carried = row.lower * *y;
        }
    }

    /// Inverse iteration on factors that are singular but for rounding.
    fn null_vector(&self) -> Vec<f64> {
        // With these signs the lowest eigenvector has no negative entry, so none is orthogonal.
        let mut sign = 1.0;
        let signs = self.rows.iter().map(|row| {
            sign = if row.coupling > 0.0 { -sign } else { sign };
            sign
        });
        let mut v: Vec<f64> = signs.collect();
        for _ in 0..3 {
            self.solve(&mut v);
            normalise(&mut v);
        }
        v
    }

    /// Raises `lam` until `y = (T + lam I)^-1 right` has the length `lam / weight`.
    fn newton(&mut self, right: &[f64], weight: f64, mut lam: f64, y: &mut [f64]) {
        let mut slope = vec![0.0; y.len()];
        let mut last_rise = f64::INFINITY;
        for _ in 0..MAX_ITERATIONS {
            let size = length(y);
            let implied = weight * size;
            if (implied - lam).abs() <= 4.0 * EPS * lam {
                return;
            }
            // `-slope` is the derivative of y in lam.
            slope.copy_from_slice(y);
            self.solve(&mut slope);
            let decay = vector::dot(y, &slope) / (size * size);
            let (mut rise, excess) = (newton_rise(lam, implied, decay), implied - lam);
            if rise <= 2.0 * EPS * lam || (rise <= EPS && rise > 0.25 * last_rise) {
                if excess.abs() <= 2.0 * EPS {
                    return;
                }
                // Solve weight |y - t slope| = lam + t, which leaves the residual t^2 slope.
                let a = (weight * length(&slope)).powi(2) - 1.0;
                let (b, c) = (implied * implied * decay + lam, excess * (implied + lam));
                let t = c / (b + (b * b - a * c).sqrt());
                if t <= 8.0 * EPS {
                    return vector::axpy(-t, &slope, y);
                }
                // Not the root but a pole with next to no weight: step away from it.
                rise = 2.0 * EPS;
            }
            (lam, last_rise) = (lam + rise, rise);
            self.factor(lam);
            y.copy_from_slice(right);
            self.solve(y);
        }
    }
}
