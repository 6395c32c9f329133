//! Bindings of the solvers for sharded data: the server's loop, and a shard's part in a round.

use numpy::{PyArray1, PyReadonlyArray1, PyReadwriteArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::erm::{PyErm, PyRisk};
use super::matrix::PyMatrix;
use super::run::{PyRun, admit_risk, workers};
use crate::distributed::{self, Sample, Shards, Traffic, shard};
use crate::erm::shifted::{self, FAR, Moments};
use crate::error::Result;

/// An argument of Python type `statopt._shards.link.Link`.
struct PyShards {
    link: Py<PyAny>,
    rows: usize,
    stored: usize,
}

impl PyShards {
    fn new(link: Bound<'_, PyAny>) -> PyResult<Self> {
        let (rows, stored) = link.getattr("size")?.extract()?;
        Ok(Self { link: link.unbind(), rows, stored })
    }
}

/// A value of Python type `statopt._shards.link.Sample`.
#[derive(FromPyObject)]
struct PySample<'py> {
    width: usize,
    values: PyReadonlyArray1<'py, f64>,
    pattern: Option<(PyReadonlyArray1<'py, u32>, PyReadonlyArray1<'py, u32>)>,
    constant: Option<f64>,
    targets: PyReadonlyArray1<'py, f64>,
    weights: PyReadonlyArray1<'py, f64>,
}

fn owned<T: numpy::Element + Clone>(array: PyReadonlyArray1<T>) -> Vec<T> {
    array.as_array().to_vec()
}

fn attached<T>(call: impl FnOnce(Python) -> PyResult<T>) -> Result<T> {
    Ok(Python::attach(call)?)
}

impl Shards for PyShards {
    fn rows(&self) -> usize {
        self.rows
    }

    fn stored(&self) -> usize {
        self.stored
    }

    fn exchange(&self, request: Vec<f64>, length: usize) -> Result<Vec<f64>> {
        attached(|py| {
            let arguments = (PyArray1::from_vec(py, request), length);
            Ok(owned(self.link.bind(py).call_method1("exchange", arguments)?.extract()?))
        })
    }

    fn sample(&self, size: usize, seed: u64) -> Result<Sample> {
        attached(|py| {
            let drawn: PySample =
                self.link.bind(py).call_method1("sample", (size, seed))?.extract()?;
            Ok(Sample {
                width: drawn.width,
                values: owned(drawn.values),
                pattern: drawn.pattern.map(|(starts, columns)| (owned(starts), owned(columns))),
                constant: drawn.constant,
                targets: owned(drawn.targets),
                weights: owned(drawn.weights),
            })
        })
    }

    fn traffic(&self) -> Result<Traffic> {
        let (rounds, bytes) = attached(|py| self.link.bind(py).getattr("traffic")?.extract())?;
        Ok(Traffic { rounds, bytes })
    }
}

#[pyfunction]
fn minimize_sharded<'py>(
    outline: PyErm<'py>,
    link: Bound<'py, PyAny>,
    levels: (Vec<f64>, f64),
    x0: Option<PyReadonlyArray1<'py, f64>>,
    run: &PyRun,
) -> PyResult<Bound<'py, PyDict>> {
    let (py, shards, problem) = (link.py(), PyShards::new(link)?, outline.problem()?);
    let x0 = x0.as_ref().map(|x0| x0.as_slice()).transpose()?;
    let _reserve = admit_risk(&problem.risk)?;
    let solve = |x0: Option<&[f64]>, run: &mut _| distributed::minimize(&problem, &shards, x0, run);
    run.execute(py, |run| shifted::translated(&problem, levels, x0, run, solve))
}

/// The columns of some rows that may be far from zero, with their means and variances.
#[pyfunction]
fn far_candidates(
    py: Python<'_>,
    matrix: PyMatrix<'_>,
    weights: PyReadonlyArray1<'_, f64>,
) -> PyResult<Vec<Moments>> {
    let (rows, weights, workers) = (matrix.rows()?, weights.as_slice()?, workers(1));
    Ok(py.detach(|| shifted::candidates(&rows, weights, (FAR, true), &workers))?)
}

#[pyfunction]
fn far_level(mean: f64, variance: f64) -> f64 {
    shifted::level(mean, variance, FAR)
}

#[pyfunction]
fn zeroing_l1_sharded(outline: PyErm<'_>, link: Bound<'_, PyAny>) -> PyResult<f64> {
    let (py, shards, problem) = (link.py(), PyShards::new(link)?, outline.problem()?);
    let (workers, _reserve) = (workers(1), admit_risk(&problem.risk)?);
    Ok(py.detach(|| distributed::zeroing_l1(&problem, &shards, &workers))?)
}

/// Adds these rows' answer to `reply`.
#[pyfunction]
fn answer_shard(
    py: Python<'_>,
    risk: PyRisk<'_>,
    request: PyReadonlyArray1<'_, f64>,
    mut reply: PyReadwriteArray1<'_, f64>,
    threads: usize,
) -> PyResult<()> {
    let (risk, request, reply) = (risk.risk()?, request.as_slice()?, reply.as_slice_mut()?);
    let (workers, _reserve) = (workers(threads), admit_risk(&risk)?);
    Ok(py.detach(|| shard::answer(&risk, request, reply, &workers))?)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(answer_shard, module)?)?;
    module.add_function(wrap_pyfunction!(far_candidates, module)?)?;
    module.add_function(wrap_pyfunction!(far_level, module)?)?;
    module.add_function(wrap_pyfunction!(minimize_sharded, module)?)?;
    module.add_function(wrap_pyfunction!(zeroing_l1_sharded, module)?)
}
