//! The truncated and dual averaging steps on the caller's arrays, and the robust centre.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::python::run::workers;
use crate::python::training::Arrays;
use crate::stats;
use crate::step::{self, Block, DualAveraging};

/// Each block is `(rate, decay, |q|^2, q'x)`.
#[pyfunction]
fn truncated_share(excess: f64, blocks: Vec<[f64; 4]>) -> f64 {
    let block = |&[rate, decay, square, product]: &[f64; 4]| Block { rate, decay, square, product };
    step::truncated_share(excess, &blocks.iter().map(block).collect::<Vec<_>>())
}

/// The scalars that [`dual_averaging`] takes.
#[pyfunction]
fn averaging_scalars(length: f64, weights: [f64; 2], penalties: [f64; 3]) -> [f64; 4] {
    let DualAveraging { weight, step, threshold, shrink } =
        DualAveraging::new(length, weights, penalties);
    [weight, step, threshold, shrink]
}

#[pyfunction]
fn dual_averaging(py: Python<'_>, arrays: &mut Arrays, scalars: [f64; 4]) -> PyResult<[f64; 0]> {
    let [weight, step, threshold, shrink] = scalars;
    arrays.run(py, &DualAveraging { weight, step, threshold, shrink })
}

#[pyfunction]
fn robust_center(points: PyReadonlyArray1<f64>, width: usize, threads: usize) -> PyResult<usize> {
    let (values, workers) = (points.as_slice()?, workers(threads));
    Ok(points.py().detach(|| stats::robust_center(values, width, &workers))?)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(truncated_share, module)?)?;
    module.add_function(wrap_pyfunction!(averaging_scalars, module)?)?;
    module.add_function(wrap_pyfunction!(dual_averaging, module)?)?;
    module.add_function(wrap_pyfunction!(robust_center, module)?)
}
