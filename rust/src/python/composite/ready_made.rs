//! The problems whose data stay in Rust.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::composite::policy::{self, Transitions};
use crate::composite::portfolio::{self, Portfolio, Risk};
use crate::python::matrix::PyMatrix;
use crate::python::regularizer::PyRegularizer;
use crate::python::run::PyRun;

#[pyfunction]
pub fn solve_portfolio<'py>(
    returns: PyMatrix<'py>,
    downside: bool,
    aversion: f64,
    regularizer: &PyRegularizer,
    start: PyReadonlyArray1<'py, f64>,
    run: &PyRun,
) -> PyResult<Bound<'py, PyDict>> {
    let risk = if downside { Risk::Semideviation } else { Risk::Variance };
    let problem =
        Portfolio { returns: returns.rows()?, risk, aversion, regularizer: &regularizer.0 };
    let x = start.as_array().to_vec();
    run.execute(start.py(), |run| portfolio::minimize(problem, &x, run))
}

#[pyfunction]
pub fn solve_policy<'py>(
    features: PyMatrix<'py>,
    next_features: PyMatrix<'py>,
    rewards: PyReadonlyArray1<'py, f64>,
    discount: f64,
    regularizer: &PyRegularizer,
    start: PyReadonlyArray1<'py, f64>,
    run: &PyRun,
) -> PyResult<Bound<'py, PyDict>> {
    let (features, next_features) = (features.rows()?, next_features.rows()?);
    let data = Transitions { features, next_features, rewards: rewards.as_slice()?, discount };
    let x = start.as_array().to_vec();
    run.execute(start.py(), |run| policy::minimize(&data, &regularizer.0, &x, run))
}
