//! The Rust side of `statopt.problems.Composition`.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::callback::{Source, accumulate, argument, pair};
use crate::composite::{self, Outer};
use crate::error::{Result, admit};
use crate::model::objective::{Batch, Level, Population};
use crate::python::regularizer::PyRegularizer;
use crate::python::run::PyRun;
use crate::run::Generator;

#[pyclass(name = "Level", module = "statopt._core", frozen)]
pub struct PyLevel {
    source: Source,
    /// Whether the functions take a batch.
    sampled: bool,
    fun: Py<PyAny>,
    jac: Option<Py<PyAny>>,
    vjp: Option<Py<PyAny>>,
    /// Of the Jacobian.
    shape: [usize; 2],
    /// What errors call the result of `fun`, the value and the derivative.
    names: [String; 3],
}

#[pymethods]
impl PyLevel {
    #[new]
    fn new(
        name: &str,
        fun: Py<PyAny>,
        jac: Option<Py<PyAny>>,
        vjp: Option<Py<PyAny>>,
        n: Option<usize>,
        sample: Option<Py<PyAny>>,
        shape: [usize; 2],
    ) -> Self {
        let sampled = n.is_some() || sample.is_some();
        let source = Source::new(if sampled { n } else { Some(1) }, sample, shape[0].max(shape[1]));
        let derivative = if vjp.is_some() { "vjp" } else { "Jacobian" };
        let names = ["result", "value", derivative].map(|part| format!("the {part} of {name}"));
        Self { source, sampled, fun, jac, vjp, shape, names }
    }
}

impl PyLevel {
    fn call<'py>(
        &self,
        function: &Py<PyAny>,
        x: &[f64],
        part: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (function, x) = (function.bind(part.py()), argument(part.py(), x));
        if self.sampled { function.call1((x, part)) } else { function.call1((x,)) }
    }
}

impl Population for PyLevel {
    fn terms(&self) -> Option<usize> {
        self.source.terms()
    }

    fn draw(&self, size: usize, generator: &mut Generator) -> Result<Batch> {
        self.source.draw(size, generator)
    }
}

impl Level for PyLevel {
    fn inputs(&self) -> usize {
        self.shape[1]
    }

    fn outputs(&self) -> usize {
        self.shape[0]
    }

    fn has_jacobian(&self) -> bool {
        self.vjp.is_none()
    }

    fn evaluate(
        &self,
        x: &[f64],
        batch: &Batch,
        value: &mut [f64],
        jacobian: &mut [f64],
    ) -> Result<()> {
        value.fill(0.0);
        jacobian.fill(0.0);
        Python::attach(|py| {
            self.source.visit(py, batch, |part, weight| {
                let returned = self.call(&self.fun, x, part)?;
                let (outputs, slopes) = match (&self.jac, &self.vjp) {
                    (_, Some(_)) => (returned, None),
                    (Some(jac), None) => (returned, Some(self.call(jac, x, part)?)),
                    (None, None) => {
                        let [outputs, slopes] =
                            pair(&self.names[0], "(value, Jacobian)", &returned)?;
                        (outputs, Some(slopes))
                    }
                };
                accumulate(&self.names[1], &outputs, &self.shape[..1], weight, value)?;
                slopes.map_or(Ok(()), |slopes| {
                    accumulate(&self.names[2], &slopes, &self.shape, weight, jacobian)
                })
            })
        })
    }

    fn pull_back(
        &self,
        x: &[f64],
        batch: &Batch,
        weights: &[f64],
        product: &mut [f64],
    ) -> Result<()> {
        product.fill(0.0);
        let Some(vjp) = &self.vjp else { return Ok(()) };
        Python::attach(|py| {
            self.source.visit(py, batch, |part, weight| {
                let (vjp, x, weights) = (vjp.bind(py), argument(py, x), argument(py, weights));
                let returned = if self.sampled {
                    vjp.call1((x, weights, part))
                } else {
                    vjp.call1((x, weights))
                };
                accumulate(&self.names[2], &returned?, &self.shape[1..], weight, product)
            })
        })
    }
}

#[pyfunction]
pub fn solve_composition<'py>(
    levels: Vec<Bound<'py, PyLevel>>,
    outer: Option<&str>,
    fraction: f64,
    regularizer: &PyRegularizer,
    start: PyReadonlyArray1<'py, f64>,
    run: &PyRun,
) -> PyResult<Bound<'py, PyDict>> {
    // With an outer function, the whole Jacobian is formed and copied.
    let (dimension, shapes) =
        (start.as_array().len(), levels.iter().map(|level| level.get().shape));
    let outputs = levels.last().filter(|_| outer.is_some()).map_or(0, |level| level.get().shape[0]);
    let longest = shapes.flatten().fold(dimension, usize::max);
    let _reserve = admit(2 * longest + outputs.saturating_mul(dimension) / 8)?;
    let (outer, x) = (Outer::named(outer, fraction)?, start.as_array().to_vec());
    let levels = levels.iter().map(|level| level.get() as &dyn Level).collect();
    run.execute(start.py(), |run| {
        composite::solve_composition(levels, outer, &regularizer.0, &x, run)
    })
}
