//! The Rust side of `statopt.regularizers`, whose classes have checked the values.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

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

    fn prox<'py>(
        &self,
        x: PyReadonlyArray1<'py, f64>,
        step: f64,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let mut point = x.as_array().to_vec();
        self.0.check(point.len())?;
        self.0.prox(step, &mut point);
        Ok(PyArray1::from_vec(x.py(), point))
    }
}
