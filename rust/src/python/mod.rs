//! Bindings: convert, release the GIL, call. The only user of PyO3.

mod composite;
mod cubic;
mod distributed;
mod erm;
mod matrix;
mod plain;
mod regularizer;
mod run;
mod stats;
mod training;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::error::Error;
use crate::memory;

#[global_allocator]
static ALLOCATOR: memory::Allocator = memory::Allocator;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid { .. } => PyValueError::new_err(error.to_string()),
            Error::Type { .. } => PyTypeError::new_err(error.to_string()),
            Error::Memory { .. } | Error::Exhausted => PyMemoryError::new_err(error.to_string()),
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
            Error::External(source) => match source.downcast::<PyErr>() {
                Ok(original) => *original,
                Err(other) => PyValueError::new_err(other.to_string()),
            },
        }
    }
}

impl From<PyErr> for Error {
    fn from(error: PyErr) -> Self {
        Self::External(Box::new(error))
    }
}

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    memory::replenish();
    run::silence_refusals();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<run::PyRun>()?;
    module.add_class::<regularizer::PyRegularizer>()?;
    module.add_function(wrap_pyfunction!(matrix::check_structure, module)?)?;
    module.add_function(wrap_pyfunction!(matrix::inspect_matrix, module)?)?;
    composite::register(module)?;
    cubic::register(module)?;
    distributed::register(module)?;
    erm::register(module)?;
    stats::register(module)?;
    training::register(module)
}
