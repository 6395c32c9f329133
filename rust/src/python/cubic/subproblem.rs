//! The core of `statopt.cubic.solve_subproblem`, which has checked the shapes and the scalars.

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::cubic::subproblem::{Accuracy, Dense, MatrixFree, Step, Symmetric, lowest_disc};
use crate::error::{Error, Result, admit, all_finite, require};
use crate::python::matrix::PyMatrix;
use crate::python::run::{copied, workers};

/// The minimiser, the minimum and the multiplier.
type Answer<'py> = (Bound<'py, PyArray1<f64>>, f64, f64);

fn answer(py: Python<'_>, step: Step) -> Result<Answer<'_>> {
    if !(step.value.is_finite() && step.multiplier.is_finite()) {
        let requirement = "be scaled so that the minimum fits in a float64";
        return Err(Error::invalid("g, H and sigma", requirement, "an overflow"));
    }
    Ok((PyArray1::from_vec(py, step.s), step.value, step.multiplier))
}

#[pyfunction]
pub fn cubic_dense<'py>(
    py: Python<'py>,
    g: PyReadonlyArray1<f64>,
    hessian: PyReadonlyArray2<f64>,
    sigma: f64,
    asymmetry: f64,
) -> PyResult<Answer<'py>> {
    let (g, hessian, workers) = (g.as_slice()?, hessian.as_slice()?, workers(1));
    all_finite("g", g)?;
    require(hessian.len() == g.len().pow(2), "H", "have len(g)^2 entries", hessian.len())?;
    let step = py.detach(|| {
        let matrix = Symmetric::new("H", hessian, g.len(), asymmetry, &workers)?;
        Dense::solve_once(matrix, g, sigma, &workers)
    })?;
    Ok(answer(py, step)?)
}

/// A lower bound on the eigenvalues, or `None` if the matrix is not exactly symmetric.
#[pyfunction]
pub fn cubic_lowest_disc(py: Python<'_>, matrix: PyMatrix<'_>) -> PyResult<Option<f64>> {
    let (rows, workers) = (matrix.rows()?, workers(1));
    Ok(py.detach(|| lowest_disc(&rows, &workers))?)
}

#[derive(FromPyObject)]
pub enum Operator<'py> {
    /// With a lower bound on its eigenvalues.
    Sparse(PyMatrix<'py>, f64),
    Function(Py<PyAny>),
}

/// Also returns the scaled residual, and whether the search for the hard case ended.
#[pyfunction]
pub fn cubic_matrix_free<'py>(
    py: Python<'py>,
    g: PyReadonlyArray1<f64>,
    hessian: Operator<'py>,
    sigma: f64,
    tol: f64,
    max_steps: usize,
    seed: u64,
) -> PyResult<(Answer<'py>, f64, bool)> {
    let (g, workers) = (g.as_slice()?, workers(1));
    all_finite("g", g)?;
    let _reserve = admit(g.len())?;
    let (solver, accuracy) = (
        MatrixFree::new("H", g.len(), seed, &workers),
        Accuracy { tol, max_steps, truncated: false },
    );
    let (step, residual, settled) = match &hessian {
        Operator::Sparse(matrix, bound) => {
            let rows = matrix.rows()?;
            let square = rows.count() == g.len() && rows.width() == g.len();
            require(square, "H", "have len(g) rows and columns", rows.count())?;
            py.detach(|| {
                let product = &mut |v: &[f64], image: &mut [f64]| rows.multiply(v, image, &workers);
                solver.solve(product, g, sigma, *bound, accuracy)
            })?
        }
        Operator::Function(function) => py.detach(|| {
            let product = &mut |v: &[f64], image: &mut [f64]| call(function, v, image);
            solver.solve(product, g, sigma, f64::NEG_INFINITY, accuracy)
        })?,
    };
    Ok((answer(py, step)?, residual, settled))
}

fn call(function: &Py<PyAny>, v: &[f64], image: &mut [f64]) -> Result<()> {
    Python::attach(|py| {
        py.check_signals()?;
        let returned = function.bind(py).call1((copied(py, v),))?;
        let returned: PyReadonlyArray1<f64> = returned.extract().map_err(PyErr::from)?;
        let values = returned.as_slice().map_err(PyErr::from)?;
        require(values.len() == v.len(), "H's product", "have the length of g", values.len())?;
        image.copy_from_slice(values);
        Ok(())
    })
}
