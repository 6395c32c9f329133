//! Calls the user's batched functions, and checks what they return.

use numpy::{PyArray1, PyArrayDyn, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyFloat, PyList, PyTuple};

use crate::error::{Error, Result, require};
use crate::model::objective::{Batch, Population, check_finite, draw_indices};
use crate::python::run::copied;
use crate::run::Generator;

/// The terms of a user's function: `n` of them, or a stream that `sample(size)` draws from.
pub struct Source {
    n: Option<usize>,
    sample: Option<Py<PyAny>>,
    /// The most terms in one call, which bounds the memory that the user's function takes.
    chunk: usize,
}

const MOST_HELD: usize = 100_000_000;

type Held = Vec<Py<PyAny>>;

impl Source {
    pub fn new(n: Option<usize>, sample: Option<Py<PyAny>>, dimension: usize) -> Self {
        Self { n, sample, chunk: ((1 << 17) / dimension.max(1)).clamp(1024, 32768) }
    }

    /// The start and size of each call's part of `size` terms.
    fn chunks(&self, size: usize) -> impl Iterator<Item = (usize, usize)> {
        (0..size).step_by(self.chunk).map(move |start| (start, self.chunk.min(size - start)))
    }

    fn sample<'py>(&self, py: Python<'py>, size: usize) -> Result<Bound<'py, PyAny>> {
        let missing = || Error::invalid("sample", "be given for a stream", "None");
        Ok(self.sample.as_ref().ok_or_else(missing)?.bind(py).call1((size,))?)
    }

    /// Calls `visit(part, weight)` on each part of `batch`, as the user's functions take it.
    /// The weights are the parts' shares of the batch, and sum to one.
    pub fn visit<'py>(
        &self,
        py: Python<'py>,
        batch: &Batch,
        mut visit: impl FnMut(&Bound<'py, PyAny>, f64) -> Result<()>,
    ) -> Result<()> {
        let total = self.size(batch);
        for (at, (start, size)) in self.chunks(total).enumerate() {
            let range = start..start + size;
            let part = match batch {
                Batch::All => PyArray1::from_iter(py, range.map(|i| i as i64)).into_any(),
                Batch::Indices(indices) => {
                    PyArray1::from_iter(py, indices[range].iter().map(|&i| i as i64)).into_any()
                }
                Batch::Held { samples, .. } => {
                    let part = samples.downcast_ref::<Held>().and_then(|held| held.get(at));
                    let foreign = || Error::invalid("batch", "come from this stream", "another");
                    part.ok_or_else(foreign)?.bind(py).clone()
                }
                Batch::Fresh(_) => self.sample(py, size)?,
            };
            visit(&part, size as f64 / total as f64)?;
        }
        Ok(())
    }
}

impl Population for Source {
    fn terms(&self) -> Option<usize> {
        self.n
    }

    fn draw(&self, size: usize, generator: &mut Generator) -> Result<Batch> {
        if let Some(n) = self.n {
            return draw_indices(n, size, generator);
        }
        require(size <= MOST_HELD, "a stream's batch_size", "be at most 1e8", size)?;
        let held: Result<Held> = Python::attach(|py| {
            self.chunks(size).map(|(_, size)| Ok(self.sample(py, size)?.unbind())).collect()
        });
        Ok(Batch::Held { size, samples: Box::new(held?) })
    }
}

/// A copy of `x` that the user's function may keep or change.
pub fn argument<'py>(py: Python<'py>, x: &[f64]) -> Bound<'py, PyArray1<f64>> {
    copied(py, x)
}

/// The two items of a function's `(value, derivative)`.
pub fn pair<'py>(
    what: &str,
    expected: &str,
    returned: &Bound<'py, PyAny>,
) -> Result<[Bound<'py, PyAny>; 2]> {
    let sequence = returned.is_instance_of::<PyTuple>() || returned.is_instance_of::<PyList>();
    if sequence && returned.len()? == 2 {
        return Ok([returned.get_item(0)?, returned.get_item(1)?]);
    }
    Err(Error::wrong_type(what, expected, returned.get_type().name()?))
}

/// What a function returned, as an aligned float64 array in C order.
pub fn to_array<'py>(
    what: &str,
    returned: &Bound<'py, PyAny>,
) -> Result<Bound<'py, PyArrayDyn<f64>>> {
    static CONVERT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if let Ok(array) = returned.cast::<PyArrayDyn<f64>>()
        && array.is_c_contiguous()
        && array.data().is_aligned()
    {
        return Ok(array.clone());
    }
    let convert = CONVERT.import(returned.py(), "statopt.problems._callbacks", "returned_array")?;
    Ok(convert.call1((what, returned))?.cast_into().map_err(PyErr::from)?)
}

/// `total += weight * returned`, where `returned` must be finite and have `shape`, give or take
/// axes of length one. `what` names it in errors.
pub fn accumulate(
    what: &str,
    returned: &Bound<'_, PyAny>,
    shape: &[usize],
    weight: f64,
    total: &mut [f64],
) -> Result<()> {
    if let ([total], Ok(number)) = (&mut *total, returned.cast::<PyFloat>()) {
        *total += weight * number.value();
        return check_finite(what, &[*total]);
    }
    let array = to_array(what, returned)?;
    let long = |length: &&usize| **length != 1;
    if !array.shape().iter().filter(long).eq(shape.iter().filter(long)) {
        // A further axis is most likely one of terms.
        let per_term =
            array.shape().iter().filter(long).count() > shape.iter().filter(long).count();
        let hint = if per_term { ", as a mean over the batch" } else { "" };
        let requirement = format!("have shape {}{hint}", tuple(shape));
        return Err(Error::invalid(what, requirement, tuple(array.shape())));
    }
    let values = array.try_readonly().map_err(PyErr::from)?;
    for (total, value) in total.iter_mut().zip(values.as_slice().map_err(PyErr::from)?) {
        *total += weight * value;
    }
    check_finite(what, total)
}

/// A shape as Python prints it.
pub fn tuple(shape: &[usize]) -> String {
    match shape {
        [length] => format!("({length},)"),
        _ => format!("({})", shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", ")),
    }
}
