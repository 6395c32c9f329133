//! Bindings of `composite`, and the adapters of the user's callbacks.

pub mod callback;
mod composition;
pub mod finite_sum;
mod ready_made;
mod steps;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    steps::register(module)?;
    module.add_class::<finite_sum::PyFiniteSum>()?;
    module.add_class::<composition::PyLevel>()?;
    module.add_function(wrap_pyfunction!(ready_made::solve_portfolio, module)?)?;
    module.add_function(wrap_pyfunction!(ready_made::solve_policy, module)?)?;
    module.add_function(wrap_pyfunction!(ready_made::solve_group_dro, module)?)?;
    module.add_function(wrap_pyfunction!(finite_sum::solve_finite_sum, module)?)?;
    module.add_function(wrap_pyfunction!(composition::solve_composition, module)?)
}
