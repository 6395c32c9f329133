//! The Rust side of `statopt._matrix`: NumPy's buffers as [`Rows`], with no copy.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::run::workers;
use crate::model::rows::{Pattern, Rows, Values};

#[derive(FromPyObject)]
enum PyValues<'py> {
    F64(PyReadonlyArray1<'py, f64>),
    F32(PyReadonlyArray1<'py, f32>),
}

#[derive(FromPyObject)]
enum PyPattern<'py> {
    Narrow(PyReadonlyArray1<'py, u32>, PyReadonlyArray1<'py, u32>),
    Wide(PyReadonlyArray1<'py, u64>, PyReadonlyArray1<'py, u64>),
}

/// An argument of Python type `statopt._matrix.Matrix`.
#[derive(FromPyObject)]
pub struct PyMatrix<'py> {
    name: String,
    shape: (usize, usize),
    values: PyValues<'py>,
    pattern: Option<PyPattern<'py>>,
    constant: Option<f64>,
}

impl PyMatrix<'_> {
    /// Checks the structure anew, since the user may have written to the arrays.
    pub fn rows(&self) -> PyResult<Rows<'_>> {
        let values = match &self.values {
            PyValues::F64(values) => Values::F64(values.as_slice()?),
            PyValues::F32(values) => Values::F32(values.as_slice()?),
        };
        let pattern = match &self.pattern {
            None => Pattern::Dense,
            Some(PyPattern::Narrow(starts, columns)) => {
                Pattern::Narrow { starts: starts.as_slice()?, columns: columns.as_slice()? }
            }
            Some(PyPattern::Wide(starts, columns)) => {
                Pattern::Wide { starts: starts.as_slice()?, columns: columns.as_slice()? }
            }
        };
        let rows = Rows::new(&self.name, self.shape, values, pattern)?;
        Ok(self.constant.map_or(rows, |value| rows.with_constant(value)))
    }
}

/// Refuses a bad structure or value, and returns whether a row repeats a column.
#[pyfunction]
pub fn inspect_matrix(py: Python<'_>, matrix: PyMatrix<'_>) -> PyResult<bool> {
    let (rows, name, workers) = (matrix.rows()?, &matrix.name, workers(1));
    Ok(py.detach(|| rows.inspect(name, &workers))?)
}

#[pyfunction]
pub fn check_structure(matrix: PyMatrix<'_>) -> PyResult<()> {
    matrix.rows().map(drop)
}
