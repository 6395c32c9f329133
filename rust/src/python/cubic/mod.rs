//! Bindings of `cubic`.

mod erm;
mod finite_sum;
mod subproblem;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(erm::cubic_erm, module)?)?;
    module.add_function(wrap_pyfunction!(finite_sum::cubic_finite_sum, module)?)?;
    module.add_function(wrap_pyfunction!(subproblem::cubic_dense, module)?)?;
    module.add_function(wrap_pyfunction!(subproblem::cubic_lowest_disc, module)?)?;
    module.add_function(wrap_pyfunction!(subproblem::cubic_matrix_free, module)?)
}
