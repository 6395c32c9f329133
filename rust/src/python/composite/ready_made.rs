//! The problems whose data stay in Rust.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::composite::dro::{self, GroupDro};
use crate::composite::policy::{self, Transitions};
use crate::composite::portfolio::{self, Portfolio, Risk};
use crate::error::admit;
use crate::python::erm::PyRisk;
use crate::python::matrix::PyMatrix;
use crate::python::regularizer::PyRegularizer;
use crate::python::run::{PyRun, admit_risk};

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
    let _reserve = admit(2 * start.as_array().len() + problem.returns.count() / 4)?;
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
    let _reserve = admit(2 * start.as_array().len() + features.count() / 4)?;
    let x = start.as_array().to_vec();
    run.execute(start.py(), |run| policy::minimize(&data, &regularizer.0, &x, run))
}

#[pyfunction]
pub fn solve_group_dro<'py>(
    risk: PyRisk<'py>,
    members: PyReadonlyArray1<'py, usize>,
    starts: PyReadonlyArray1<'py, usize>,
    l2: f64,
    start: Option<PyReadonlyArray1<'py, f64>>,
    run: &PyRun,
) -> PyResult<Bound<'py, PyDict>> {
    let (py, x0) = (members.py(), start.as_ref().map(|start| start.as_slice()).transpose()?);
    let (members, starts) = (members.as_slice()?, starts.as_slice()?);
    let problem = GroupDro { risk: risk.risk()?, members, starts, l2 };
    // There is also a gradient for each group.
    let bundle = problem.risk.design.dimension().saturating_mul(1 + starts.len() / 16);
    let _reserve = (admit_risk(&problem.risk)?, admit(bundle.saturating_add(members.len() / 8))?);
    run.execute(py, |run| dro::minimize(&problem, x0, run))
}
