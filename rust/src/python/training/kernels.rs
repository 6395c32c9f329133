//! The kernels. Each takes its arrays and its scalars, and returns a list of sums.

use pyo3::prelude::*;

use super::Arrays;
use crate::error::Error;
use crate::step::{Blend, Compare, Products, Qhm, SquaredDistance, SquaredNorm, gather};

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
    let descend = match statistic {
        None => descend::<{ gather::NOTHING }>,
        Some("norm") => descend::<{ gather::NORM }>,
        Some("drift") => descend::<{ gather::DRIFT }>,
        Some("yaida") => descend::<{ gather::YAIDA }>,
        Some(other) => Err(Error::invalid("statistic", "be norm, drift or yaida", other))?,
    };
    descend(py, arrays, [rate, momentum, nu, decay])
}

fn descend<const GATHER: u8>(
    py: Python<'_>,
    arrays: &mut Arrays,
    [rate, momentum, nu, decay]: [f64; 4],
) -> PyResult<[f64; 1]> {
    let kernel = Qhm::<GATHER> { rate, momentum, nu, decay };
    match arrays.columns() {
        (1, _) => arrays.run::<1, 1, 1>(py, &kernel),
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
