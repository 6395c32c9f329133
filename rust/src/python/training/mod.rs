//! Bindings of `step` and `rate`.

mod arrays;
mod controller;
mod kernels;
mod source;

pub use arrays::Arrays;
use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Arrays>()?;
    module.add_class::<controller::PyController>()?;
    module.add_function(wrap_pyfunction!(arrays::are_ready, module)?)?;
    kernels::register(module)
}
