//! The Rust side of `statopt.regularizers`, whose classes have checked the values.

use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::prelude::*;

use crate::linalg::vector;
use crate::model::regularizer::Regularizer;

#[pyclass(name = "Regularizer", module = "statopt._core", frozen)]
pub struct PyRegularizer(pub Regularizer);

#[pymethods]
impl PyRegularizer {
    #[staticmethod]
    fn elastic_net(l1: f64, l2: f64) -> Self {
        Self(Regularizer::ElasticNet { l1, l2 })
    }

    #[staticmethod]
    fn bounds(lower: PyReadonlyArray1<f64>, upper: PyReadonlyArray1<f64>) -> Self {
        Self(Regularizer::Box {
            lower: lower.as_array().to_vec(),
            upper: upper.as_array().to_vec(),
        })
    }

    #[staticmethod]
    fn simplex(total: f64) -> Self {
        Self(Regularizer::Simplex { total })
    }

    #[staticmethod]
    fn ball(radius: f64) -> Self {
        Self(Regularizer::Ball { radius })
    }

    #[staticmethod]
    fn geman_mcclure(strength: f64) -> Self {
        Self(Regularizer::GemanMcClure { strength })
    }

    /// Writes the proximal point to `out`, which is as long. Returns whether `x` is finite.
    fn prox(
        &self,
        x: PyReadonlyArray1<f64>,
        step: f64,
        mut out: PyReadwriteArray1<f64>,
    ) -> PyResult<bool> {
        let (entries, point, mut finite) = (x.as_slice()?, out.as_slice_mut()?, true);
        self.0.check(entries.len())?;
        // Where entries move on their own, each block is read from memory once.
        let separate = match &self.0 {
            Regularizer::Box { lower, upper } => lower.len().max(upper.len()) == 1,
            other => matches!(other, Regularizer::ElasticNet { .. }),
        };
        for (block, moved) in entries.chunks(2048).zip(point.chunks_mut(2048)) {
            moved.copy_from_slice(block);
            finite &= !vector::sum_pairs(block, block, |x, _| 0.0 * x).is_nan();
            if separate {
                self.0.prox(step, moved);
            }
        }
        if finite && !separate {
            self.0.prox(step, point);
        }
        Ok(finite)
    }
}
