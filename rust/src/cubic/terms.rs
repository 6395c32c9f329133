//! What the cubic methods ask of a finite sum.

use std::cell::Cell;
use std::rc::Rc;

use crate::error::Result;
use crate::linalg::vector;
use crate::model::objective::Batch;
use crate::run::{Halt, Limits, Measure};

/// The mean of the terms at `x`, without the penalty.
pub struct Point<Cache> {
    pub x: Vec<f64>,
    pub value: f64,
    pub gradient: Vec<f64>,
    pub cache: Cache,
}

type Operator<'a> = Box<dyn Fn(&[f64], &mut [f64]) -> Result<()> + 'a>;

pub enum Hessian<'a> {
    /// Both triangles.
    Matrix(Vec<f64>),
    /// Writes `H v` to its second argument.
    Operator(Operator<'a>),
}

impl Hessian<'_> {
    pub fn multiply(&self, v: &[f64], image: &mut [f64]) -> Result<()> {
        match self {
            Self::Matrix(entries) => {
                let rows = entries.chunks_exact(v.len());
                image.iter_mut().zip(rows).for_each(|(out, row)| *out = vector::dot(row, v));
                Ok(())
            }
            Self::Operator(product) => product(v, image),
        }
    }
}

/// How many single terms have been evaluated, in each way.
#[derive(Default)]
pub struct Samples {
    pub gradients: Cell<usize>,
    pub hessians: Cell<usize>,
    pub products: Cell<usize>,
    /// The work of certificates, in passes.
    pub proofs: Cell<f64>,
}

/// `F(x) = mean_i f_i(x)`, twice differentiable. Values that are not finite are the error
/// [`crate::model::objective::NotFinite`].
pub trait Terms {
    /// What a full pass leaves for later calls at the same point.
    type Cache;

    fn count(&self) -> usize;

    fn samples(&self) -> &Samples;

    fn evaluate(&self, x: Vec<f64>) -> Result<Point<Self::Cache>>;

    fn hessian(&self, at: &Point<Self::Cache>) -> Result<Hessian<'_>>;

    fn sampled_hessian(&self, x: &[f64], batch: &Rc<Batch>) -> Result<Hessian<'_>>;

    /// The mean over `batch` of `grad f_i(x) - grad f_i(x0)`, less `Hess f_i(x0) (x - x0)` if
    /// `corrected`, where `x0` is `from`.
    fn gradient_change(
        &self,
        from: &Point<Self::Cache>,
        x: &[f64],
        batch: &Rc<Batch>,
        corrected: bool,
    ) -> Result<Vec<f64>>;

    /// Whether success takes a proven gap, from [`Self::certify`].
    fn is_certifiable(&self) -> bool {
        false
    }

    /// A bound on the optimum, after `passes` of work, or the reason why there is none.
    fn certify(
        &self,
        _at: &Point<Self::Cache>,
        _passes: f64,
        _limits: Limits,
    ) -> Result<(Measure, Option<Halt>)> {
        Ok((NO_BOUND, None))
    }
}

pub const NO_BOUND: Measure = Measure::Bound { lower: f64::NEG_INFINITY, rounding: 0.0 };
