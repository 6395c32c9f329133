//! Bindings of `cubic`.

mod subproblem;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(subproblem::cubic_dense, module)?)?;
    module.add_function(wrap_pyfunction!(subproblem::cubic_matrix_free, module)?)
}
