//! Bindings of `stats`.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pythonize::pythonize;

use super::plain::{parse, restore};
use crate::stats::{self, Interval, StationarityTest, StreamingOlbm};

type Fields = (f64, f64, f64, f64, f64);

fn fields(Interval { mean, low, high, variance, dof }: Interval) -> Fields {
    (mean, low, high, variance, dof)
}

/// Calls `take` on one float or on an array of them. Streams keep the GIL, so threads can share one.
fn with_samples(
    samples: &Bound<'_, PyAny>,
    take: impl FnOnce(&[f64]) -> crate::error::Result<()>,
) -> PyResult<()> {
    if samples.is_instance_of::<pyo3::types::PyFloat>() {
        return Ok(take(&[samples.extract()?])?);
    }
    let array: PyReadonlyArray1<f64> = samples.extract()?;
    Ok(take(array.as_slice()?)?)
}

#[pyfunction]
fn t_quantile(p: f64, dof: f64) -> PyResult<f64> {
    Ok(stats::t_quantile(p, dof)?)
}

#[pyfunction]
fn mean_interval(
    samples: PyReadonlyArray1<f64>,
    method: &Bound<'_, PyAny>,
    confidence: f64,
    batch_size: Option<usize>,
) -> PyResult<Fields> {
    let (samples, estimator) = (samples.as_slice()?, parse("method", method)?);
    let estimate = || stats::mean_interval(samples, estimator, confidence, batch_size);
    Ok(fields(method.py().detach(estimate)?))
}

#[pyfunction]
fn slope_test(
    py: Python<'_>,
    losses: PyReadonlyArray1<f64>,
    confidence: f64,
    batch_size: Option<usize>,
) -> PyResult<(bool, f64, f64, f64, f64)> {
    let losses = losses.as_slice()?;
    let fit = py.detach(|| stats::slope_test(losses, confidence, batch_size))?;
    Ok((fit.decreasing(), fit.slope, fit.standard_error, fit.high, fit.dof))
}

#[pyclass(name = "StreamingOLBM", module = "statopt._core")]
struct PyStreamingOlbm(StreamingOlbm);

#[pymethods]
impl PyStreamingOlbm {
    #[new]
    fn new(batch_size: Option<usize>) -> PyResult<Self> {
        Ok(Self(StreamingOlbm::new(batch_size)?))
    }

    #[staticmethod]
    fn load(state: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self(restore::<StreamingOlbm>(state)?.checked()?))
    }

    fn dump<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0)?)
    }

    fn count(&self) -> usize {
        self.0.count()
    }

    fn update(&mut self, samples: &Bound<'_, PyAny>) -> PyResult<()> {
        with_samples(samples, |samples| self.0.extend(samples))
    }

    fn interval(&self, confidence: f64) -> PyResult<Fields> {
        Ok(fields(self.0.interval(confidence)?))
    }
}

#[pyclass(name = "StationarityTest", module = "statopt._core")]
struct PyStationarityTest(StationarityTest);

#[pymethods]
impl PyStationarityTest {
    #[new]
    fn new(
        method: &Bound<'_, PyAny>,
        confidence: f64,
        fraction: f64,
        min_samples: usize,
    ) -> PyResult<Self> {
        let estimator = parse("method", method)?;
        Ok(Self(StationarityTest::new(estimator, confidence, fraction, min_samples)?))
    }

    #[staticmethod]
    fn load(state: &Bound<'_, PyAny>) -> PyResult<Self> {
        let test: StationarityTest = restore(state)?;
        test.check()?;
        Ok(Self(test))
    }

    fn dump<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0)?)
    }

    fn count(&self) -> usize {
        self.0.recent.count()
    }

    fn update(&mut self, samples: &Bound<'_, PyAny>) -> PyResult<()> {
        with_samples(samples, |samples| self.0.recent.extend(samples))
    }

    fn interval(&self) -> PyResult<Option<Fields>> {
        Ok(self.0.interval(None)?.map(fields))
    }

    fn reset(&mut self) {
        self.0.recent.clear();
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(t_quantile, module)?)?;
    module.add_function(wrap_pyfunction!(mean_interval, module)?)?;
    module.add_function(wrap_pyfunction!(slope_test, module)?)?;
    module.add_class::<PyStreamingOlbm>()?;
    module.add_class::<PyStationarityTest>()
}
