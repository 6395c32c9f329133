//! The learning-rate controller.

use pyo3::prelude::*;
use pyo3::types::PyString;
use pyo3::{IntoPyObjectExt, intern};
use pythonize::pythonize;

use crate::python::plain::{parse, restore};
use crate::rate::{Adaptive, Comparison, Controller, Found, Phase, Plan, Published, Statistic};

#[pyclass(name = "Controller", module = "statopt._core")]
pub struct PyController(Controller);

/// The rate, whether it is still being found, the statistic to measure, whether a test is due,
/// and the number of decisions so far.
type PyPlan<'py> = (f64, bool, Option<Bound<'py, PyString>>, bool, usize);

#[pymethods]
impl PyController {
    #[new]
    fn load(state: &Bound<'_, PyAny>) -> PyResult<Self> {
        let controller: Controller = restore(state)?;
        controller.get().check()?;
        Ok(Self(controller))
    }

    #[staticmethod]
    fn adaptive(rate: f64, settings: &Bound<'_, PyAny>) -> PyResult<Self> {
        let inner = Adaptive::new(rate, parse("settings", settings)?)?;
        Ok(Self(Controller::Adaptive(Box::new(inner))))
    }

    #[staticmethod]
    fn published(rate: f64, settings: &Bound<'_, PyAny>) -> PyResult<Self> {
        let inner = Published::new(rate, parse("settings", settings)?)?;
        Ok(Self(Controller::Published(Box::new(inner))))
    }

    fn dump<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0)?)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        (self.dump(py)?,).into_bound_py_any(py)
    }

    fn plan<'py>(&self, py: Python<'py>) -> PyPlan<'py> {
        let Plan { rate, phase, statistic, due } = self.0.get().plan();
        let statistic = statistic.map(|statistic| match statistic {
            Statistic::Norm => intern!(py, "norm").clone(),
            Statistic::Drift => intern!(py, "drift").clone(),
            Statistic::Yaida => intern!(py, "yaida").clone(),
        });
        (rate, phase == Phase::Warmup, statistic, due, self.0.get().decisions().len())
    }

    fn is_published(&self) -> bool {
        matches!(self.0, Controller::Published(_))
    }

    fn is_calibrating(&self) -> bool {
        matches!(&self.0, Controller::Adaptive(inner) if inner.is_calibrating())
    }

    fn calibrate(&mut self, squared_norm: f64, squared_step: f64) -> f64 {
        match &mut self.0 {
            Controller::Adaptive(inner) => inner.calibrate(squared_norm, squared_step),
            Controller::Published(_) => 1.0,
        }
    }

    /// Changes nothing, so `change` may raise.
    fn search(&self, slope: f64, change: &Bound<'_, PyAny>) -> PyResult<f64> {
        let change = |eta| Ok(change.call1((eta,))?.extract()?);
        Ok(self.0.search(slope, change)?)
    }

    fn judge(&mut self, comparison: Option<[f64; 4]>, found: Option<(f64, f64)>) {
        let found = found.map(|(eta, loss)| Found { eta, loss });
        match (&mut self.0, comparison, found) {
            (Controller::Adaptive(inner), Some([last, path, moved, gradient]), _) => {
                inner.judge(Comparison { last, path, moved, gradient }, found);
            }
            (Controller::Published(inner), _, Some(found)) => inner.searched(found),
            _ => {}
        }
    }

    fn observe(&mut self, measurements: Vec<f64>) {
        measurements.into_iter().for_each(|measurement| self.0.get_mut().observe(measurement));
    }

    fn advance(&mut self) {
        self.0.get_mut().advance();
    }

    fn thin(&mut self) -> usize {
        self.0.thin()
    }

    fn steps(&self) -> u64 {
        self.0.get().steps()
    }

    fn decisions<'py>(&self, py: Python<'py>, start: usize) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, self.0.get().decisions().get(start..).unwrap_or_default())?)
    }
}
