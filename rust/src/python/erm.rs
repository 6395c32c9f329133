//! Bindings of the solvers for linear models.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::matrix::PyMatrix;
use super::regularizer::PyRegularizer;
use super::run::{PyRun, admit_risk, workers};
use crate::erm;
use crate::erm::penalty::Penalty;
use crate::erm::problem::Problem;
use crate::erm::state::State;
use crate::error::Error;
use crate::linalg::vector;
use crate::model::loss::Loss;
use crate::model::risk::Risk;

/// An argument of Python type `statopt._risk.Risk`.
#[derive(FromPyObject)]
pub struct PyRisk<'py> {
    matrix: PyMatrix<'py>,
    loss: String,
    delta: f64,
    n_outputs: usize,
    targets: PyReadonlyArray1<'py, f64>,
    weights: PyReadonlyArray1<'py, f64>,
    fit_intercept: bool,
}

impl PyRisk<'_> {
    pub fn risk(&self) -> PyResult<Risk<'_>> {
        let loss = match self.loss.as_str() {
            "squared" => Loss::Squared,
            "huber" => Loss::Huber { delta: self.delta },
            "logistic" => Loss::Logistic,
            "squared_hinge" => Loss::SquaredHinge,
            "multinomial" => Loss::Multinomial { classes: self.n_outputs },
            other => return Err(Error::invalid("loss", "be known", other).into()),
        };
        let (targets, weights) = (self.targets.as_slice()?, self.weights.as_slice()?);
        Ok(Risk::new(self.matrix.rows()?, loss, targets, weights, self.fit_intercept))
    }
}

/// An argument of Python type `statopt.problems.ERM`.
#[derive(FromPyObject)]
pub struct PyErm<'py> {
    #[pyo3(attribute("_risk"))]
    risk: PyRisk<'py>,
    l1: f64,
    l2: f64,
    #[pyo3(attribute("_native_regularizer"))]
    regularizer: Bound<'py, PyRegularizer>,
}

impl PyErm<'_> {
    pub fn problem(&self) -> PyResult<Problem<'_>> {
        let penalty = Penalty::new(self.l1, self.l2, &self.regularizer.get().0);
        Ok(Problem { risk: self.risk.risk()?, penalty })
    }
}

#[pyfunction]
fn minimize_erm<'py>(
    py: Python<'py>,
    problem: PyErm<'py>,
    x0: Option<PyReadonlyArray1<'py, f64>>,
    run: &PyRun,
) -> PyResult<Bound<'py, PyDict>> {
    let (problem, x0) = (problem.problem()?, x0.as_ref().map(|x0| x0.as_slice()).transpose()?);
    let _reserve = admit_risk(&problem.risk)?;
    run.execute(py, |run| erm::minimize(&problem, x0, run))
}

/// The least L1 strength at which every coefficient is zero.
#[pyfunction]
fn zeroing_l1(py: Python<'_>, problem: PyErm<'_>) -> PyResult<f64> {
    let (problem, workers) = (problem.problem()?, workers(1));
    let _reserve = admit_risk(&problem.risk)?;
    py.detach(|| {
        let mut state = State::new(&problem, None, &workers)?;
        state.evaluate()?;
        Ok(vector::max_abs(problem.coefficients(&state.at.gradient)))
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(zeroing_l1, module)?)?;
    module.add_function(wrap_pyfunction!(minimize_erm, module)?)
}
