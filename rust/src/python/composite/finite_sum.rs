//! The Rust side of `statopt.problems.FiniteSum`.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::callback::{Source, accumulate, argument, pair};
use crate::composite;
use crate::error::{Result, admit};
use crate::model::objective::{Batch, Objective, Population};
use crate::python::regularizer::PyRegularizer;
use crate::python::run::PyRun;
use crate::run::Generator;

#[pyclass(name = "FiniteSum", module = "statopt._core", frozen)]
pub struct PyFiniteSum {
    pub source: Source,
    fun: Py<PyAny>,
    grad: Option<Py<PyAny>>,
    dimension: usize,
}

#[pymethods]
impl PyFiniteSum {
    #[new]
    fn new(
        fun: Py<PyAny>,
        grad: Option<Py<PyAny>>,
        n: Option<usize>,
        sample: Option<Py<PyAny>>,
        dimension: usize,
    ) -> Self {
        Self { source: Source::new(n, sample, dimension), fun, grad, dimension }
    }
}

impl Population for PyFiniteSum {
    fn terms(&self) -> Option<usize> {
        self.source.terms()
    }

    fn draw(&self, size: usize, generator: &mut Generator) -> Result<Batch> {
        self.source.draw(size, generator)
    }
}

impl Objective for PyFiniteSum {
    fn dimension(&self) -> usize {
        self.dimension
    }

    fn evaluate(&self, x: &[f64], batch: &Batch, gradient: &mut [f64]) -> Result<f64> {
        let mut value = [0.0];
        gradient.fill(0.0);
        Python::attach(|py| {
            self.source.visit(py, batch, |part, weight| {
                let returned = self.fun.bind(py).call1((argument(py, x), part))?;
                let ([number, slope], what) = match &self.grad {
                    Some(grad) => (
                        [returned, grad.bind(py).call1((argument(py, x), part))?],
                        "the result of grad",
                    ),
                    None => (
                        pair("the result of fun", "(value, gradient), or grad given", &returned)?,
                        "the gradient from fun",
                    ),
                };
                accumulate("the value from fun", &number, &[], weight, &mut value)?;
                accumulate(what, &slope, &[x.len()], weight, gradient)
            })
        })?;
        Ok(value[0])
    }
}

#[pyfunction]
pub fn solve_finite_sum<'py>(
    objective: &PyFiniteSum,
    regularizer: &PyRegularizer,
    lower_bound: f64,
    start: PyReadonlyArray1<'py, f64>,
    run: &PyRun,
) -> PyResult<Bound<'py, PyDict>> {
    let _reserve = admit(2 * start.as_array().len())?;
    let x = start.as_array().to_vec();
    run.execute(start.py(), |run| {
        composite::solve_finite_sum(objective, &regularizer.0, lower_bound, &x, run)
    })
}
