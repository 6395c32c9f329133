//! The kernels. Each takes its arrays and its scalars, and returns a list of sums.

use pyo3::prelude::*;

use super::Arrays;
use crate::error::Error;
use crate::step::{Blend, Compare, Gather, Products, Qhm, SquaredDistance, SquaredNorm};

#[pyfunction]
fn qhm(
    py: Python<'_>,
    arrays: &mut Arrays,
    rate: f64,
    momentum: f64,
    nu: f64,
    decay: f64,
    statistic: Option<&str>,
) -> PyResult<[f64; 1]> {
    let gather = match statistic {
        None => Gather::Nothing,
        Some("norm") => Gather::Norm,
        Some("drift") => Gather::Drift,
        Some("yaida") => Gather::Yaida,
        Some(other) => Err(Error::invalid("statistic", "be norm, drift or yaida", other))?,
    };
    let kernel = Qhm { rate, momentum, nu, decay, gather };
    match arrays.columns() {
        (1, _) => arrays.run::<1, 1, 1>(py, &Qhm { momentum: 0.0, ..kernel }),
        _ => arrays.run::<2, 1, 1>(py, &kernel),
    }
}

#[pyfunction]
fn blend(py: Python<'_>, arrays: &mut Arrays, keep: f64, take: f64) -> PyResult<[f64; 0]> {
    arrays.run(py, &Blend { keep, take })
}

#[pyfunction]
fn compare(py: Python<'_>, arrays: &mut Arrays) -> PyResult<[f64; 4]> {
    arrays.run(py, &Compare)
}

#[pyfunction]
fn products(py: Python<'_>, arrays: &mut Arrays) -> PyResult<[f64; 3]> {
    arrays.run(py, &Products)
}

#[pyfunction]
fn squared_norm(py: Python<'_>, arrays: &mut Arrays) -> PyResult<[f64; 1]> {
    arrays.run(py, &SquaredNorm)
}

#[pyfunction]
fn squared_distance(py: Python<'_>, arrays: &mut Arrays) -> PyResult<[f64; 1]> {
    arrays.run(py, &SquaredDistance)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(qhm, module)?)?;
    module.add_function(wrap_pyfunction!(blend, module)?)?;
    module.add_function(wrap_pyfunction!(compare, module)?)?;
    module.add_function(wrap_pyfunction!(products, module)?)?;
    module.add_function(wrap_pyfunction!(squared_norm, module)?)?;
    module.add_function(wrap_pyfunction!(squared_distance, module)?)
}
