//! Settings and stored states, which Python holds as dictionaries, lists and numbers.

use pyo3::prelude::*;
use pythonize::{depythonize, pythonize};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, require};

/// Reads plain Python data, naming `argument` if it has the wrong form.
pub fn parse<T: DeserializeOwned>(argument: &str, value: &Bound<'_, PyAny>) -> PyResult<T> {
    Ok(depythonize(value).map_err(|cause| Error::invalid(argument, "be well formed", cause))?)
}

/// Reads a stored state, which must be written again as it stands. That refuses a NaN, an unknown
/// key and a missing optional one. A field that is added must be left out at its default value.
pub fn restore<T: DeserializeOwned + Serialize>(state: &Bound<'_, PyAny>) -> PyResult<T> {
    let restored = parse("state", state)?;
    let whole = pythonize(state.py(), &restored)?.eq(state)?;
    require(whole, "state", "be as it was stored", "a NaN, or a key missing or unknown")?;
    Ok(restored)
}
