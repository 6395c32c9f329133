//! Bindings of `composite`, and the adapters of the user's callbacks.

pub mod callback;
pub mod finite_sum;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<finite_sum::PyFiniteSum>()
}
