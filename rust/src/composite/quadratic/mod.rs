//! Minimises `g's + s'Hs/2 + r(x + s)` over the step `s`, for a convex regulariser `r`.
//!
//! Unlike `erm::quadratic`, it has no intercepts, and pivots exactly on a simplex.

mod active_set;
mod approximate;
mod low_rank;
mod squares;

pub use self::active_set::ActiveSet;
pub use self::approximate::approximate;
pub use self::low_rank::LowRank;
pub use self::squares::Squares;
use super::dense::add_transposed;
use crate::error::Result;
use crate::linalg::cholesky::Cholesky;
use crate::linalg::vector::dot;
use crate::model::regularizer::Regularizer;
use crate::run::Workers;

/// The largest problem that is worth a dense factorisation.
pub const DENSE_LIMIT: usize = 1500;

/// A convex quadratic in the step, which is zero at zero.
pub trait Bowl {
    fn value(&self, step: &[f64]) -> f64;

    fn slopes(&self, step: &[f64]) -> Vec<f64>;

    /// Bounds on the rounding errors of the slopes.
    fn noise(&self, step: &[f64]) -> Vec<f64>;

    /// The way from `step` to the minimum of `face`; `None` if that is not finite.
    fn newton(&self, face: &Face, step: &[f64]) -> Option<Newton>;
}

/// The moves `m` of some coordinates, at a further cost of `pushes'm + ridge/2 |m|^2`.
pub struct Face<'a> {
    free: &'a [usize],
    /// Another coordinate, which moves by minus their sum.
    pivot: Option<usize>,
    pushes: &'a [f64],
    ridge: f64,
}

pub struct Newton {
    moves: Vec<f64>,
    /// Multiplies by the inverse of the Hessian on the face.
    inverse: Inverse,
}

type Inverse = Box<dyn Fn(&mut [f64])>;

impl Face<'_> {
    fn newton(&self, slopes: &[f64], inverse: Inverse) -> Newton {
        let level = self.pivot.map_or(0.0, |at| slopes[at]);
        let pulls = self.free.iter().zip(self.pushes).map(|(&at, push)| level - slopes[at] - push);
        let mut moves: Vec<f64> = pulls.collect();
        inverse(&mut moves);
        Newton { moves, inverse }
    }
}

/// The rounding errors of the slopes at `step`, given the `roots` of the Hessian's diagonal.
fn noise(gradient: &[f64], roots: &[f64], step: &[f64]) -> Vec<f64> {
    let spread: f64 = roots.iter().zip(step).map(|(root, s)| root * s.abs()).sum();
    let terms = gradient.iter().zip(roots);
    terms.map(|(slope, root)| 4.0 * f64::EPSILON * (slope.abs() + root * spread)).collect()
}

pub struct Formed<'a> {
    /// Positive semidefinite, and stored whole.
    pub hessian: &'a [f64],
    pub gradient: &'a [f64],
}

/// The problem for a [`Formed`] bowl.
pub struct Quadratic<'a> {
    pub hessian: &'a [f64],
    pub gradient: &'a [f64],
    pub regularizer: &'a Regularizer,
    pub x: &'a [f64],
}

impl Quadratic<'_> {
    /// As [`ActiveSet::minimize`].
    pub fn minimize(&self, step: &mut [f64], workers: &Workers) -> Result<()> {
        let Self { hessian, gradient, regularizer, x } = *self;
        ActiveSet { bowl: &Formed { hessian, gradient }, regularizer, x }.minimize(step, workers)
    }
}

impl Formed<'_> {
    fn entry(&self, i: usize, j: usize) -> f64 {
        self.hessian[i * self.gradient.len() + j]
    }
}

impl Bowl for Formed<'_> {
    fn value(&self, step: &[f64]) -> f64 {
        let mut image = vec![0.0; step.len()];
        add_transposed(self.hessian, step, &mut image);
        dot(self.gradient, step) + 0.5 * dot(step, &image)
    }

    fn slopes(&self, step: &[f64]) -> Vec<f64> {
        let mut slopes = self.gradient.to_vec();
        add_transposed(self.hessian, step, &mut slopes);
        slopes
    }

    fn noise(&self, step: &[f64]) -> Vec<f64> {
        let roots: Vec<f64> = (0..step.len()).map(|j| self.entry(j, j).abs().sqrt()).collect();
        noise(self.gradient, &roots, step)
    }

    fn newton(&self, face: &Face, step: &[f64]) -> Option<Newton> {
        let Face { free, pivot, ridge, .. } = *face;
        let corner = pivot.map_or(0.0, |k| self.entry(k, k));
        let cross: Vec<f64> =
            free.iter().map(|&at| pivot.map_or(0.0, |k| self.entry(k, at))).collect();
        let sizes: Vec<f64> =
            free.iter().map(|&at| (self.entry(at, at) + ridge + corner).abs()).collect();
        let factor = Cholesky::with_sizes(&sizes, |i, j| {
            let entry = self.entry(free[j], free[i]) + if i == j { ridge } else { 0.0 };
            entry - cross[i] - cross[j] + corner
        })?;
        Some(face.newton(&self.slopes(step), Box::new(move |v| factor.solve(v))))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::composite::dense::gram;
    use crate::composite::penalty::prox_step;
    use crate::linalg::vector::max_abs;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() })]

        /// A point is optimal exactly when a proximal gradient step leaves it alone.
        #[test]
        fn solutions_are_fixed_points_at_any_rank(
            rows in prop::collection::vec(-3.0..3.0, 8..80),
            gradient in prop::collection::vec(-5.0..5.0, 8),
        ) {
            let workers = Workers::new(1);
            let hessian = gram(1.0, &rows[..rows.len() / 8 * 8], 8, &workers).unwrap();
            let root: Vec<f64> = (0..8).flat_map(|j| rows.chunks_exact(8).map(move |row| row[j])).collect();
            for regularizer in &[
                Regularizer::ElasticNet { l1: 1.0, l2: 0.01 },
                Regularizer::Box { lower: vec![-1.0], upper: vec![0.5] },
                Regularizer::Simplex { total: 2.0 },
                Regularizer::Ball { radius: 1.5 },
            ] {
                let x = [0.25; 8];
                let formed = Formed { hessian: &hessian, gradient: &gradient };
                for bowl in [&formed as &dyn Bowl, &LowRank::new(&root, &gradient)] {
                    let (mut step, mut again) = ([0.0; 8], [0.0; 8]);
                    ActiveSet { bowl, regularizer, x: &x }.minimize(&mut step, &workers).unwrap();
                    prox_step(regularizer, &step.map(|s| s + 0.25), &formed.slopes(&step), |_| 1.0, &mut again);
                    prop_assert!(max_abs(&again) < 1e-7, "{regularizer:?}: {again:?}");
                }
            }
        }
    }
}
