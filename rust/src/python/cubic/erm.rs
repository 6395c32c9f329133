//! The cubic methods on an `ERM`.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::cubic::minimize_linear;
use crate::python::erm::PyErm;
use crate::python::run::{PyRun, admit_risk};

#[pyfunction]
pub fn cubic_erm<'py>(
    py: Python<'py>,
    erm: PyErm<'py>,
    x0: Option<PyReadonlyArray1<f64>>,
    run: &PyRun,
) -> PyResult<Bound<'py, PyDict>> {
    let problem = erm.problem()?;
    let _reserve = admit_risk(&problem.risk)?;
    let x0 = problem.start(x0.as_ref().map(|x0| x0.as_slice()).transpose()?)?;
    run.execute(py, |run| minimize_linear(&problem, x0, run))
}
