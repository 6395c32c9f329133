//! Carries the arguments of `minimize` to a solver, and its outcome back.

use std::panic::{self, AssertUnwindSafe};

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::{Error, Result, admit, make_room};
use crate::memory::{self, Reserve};
use crate::model::risk::Risk;
use crate::run::{Observer, Options, Outcome, Record, Run, Value, Workers};

/// `threads` workers that raise `KeyboardInterrupt` on Ctrl-C.
pub fn workers(threads: usize) -> Workers {
    Workers::new(threads).interruptible(|| Ok(Python::attach(|py| py.check_signals())?))
}

/// [`admit`] for a linear model. Between two checks its solvers allocate at most eight numbers for
/// each row, and two for each margin.
pub fn admit_risk(risk: &Risk) -> Result<Reserve> {
    let (classes, width) = (risk.design.classes, risk.design.rows.width());
    let unknowns = classes.saturating_mul(width.saturating_add(1));
    admit(unknowns.saturating_add(risk.count().saturating_mul(classes + 4) / 8))
}

/// A copy for Python. `PyArray1::from_slice` would panic if NumPy had no memory left.
pub fn copied<'py>(py: Python<'py>, values: &[f64]) -> Bound<'py, PyArray1<f64>> {
    PyArray1::from_vec(py, values.to_vec())
}

/// faer panics when the memory for a matrix is refused. This makes that an error.
pub fn catch_refusal<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    let before = memory::refusals();
    panic::catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|cause| {
        if memory::refusals() > before {
            Err(Error::Exhausted)
        } else {
            panic::resume_unwind(cause)
        }
    })
}

/// Keeps those panics off the user's terminal. Any other still reaches Python with its message.
pub fn silence_refusals() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |cause| {
        if memory::refusals() == 0 {
            report(cause);
        }
    }));
}

#[derive(FromPyObject)]
enum PyValue {
    Flag(bool),
    Text(String),
    Number(f64),
}

#[pyclass(name = "Run", module = "statopt._core", frozen)]
pub struct PyRun {
    #[pyo3(get)]
    pub method: String,
    tol: f64,
    max_passes: Option<f64>,
    #[pyo3(get)]
    seed: u64,
    #[pyo3(get)]
    n_threads: usize,
    options: Options,
    observer: Option<Py<PyAny>>,
}

#[pymethods]
impl PyRun {
    #[new]
    fn new(
        method: String,
        tol: f64,
        max_passes: Option<f64>,
        seed: u64,
        n_threads: usize,
        options: Vec<(String, PyValue)>,
        observer: Option<Py<PyAny>>,
    ) -> Self {
        let options = options.into_iter().map(|(key, value)| match value {
            PyValue::Flag(flag) => (key, Value::Flag(flag)),
            PyValue::Text(text) => (key, Value::Text(text)),
            PyValue::Number(number) => (key, Value::Number(number)),
        });
        Self {
            method,
            tol,
            max_passes,
            seed,
            n_threads,
            options: Options::new(options.collect()),
            observer,
        }
    }
}

impl PyRun {
    /// Calls `solve` with the GIL released, and returns the dictionary that `Result` is made from.
    pub fn execute<'py>(
        &self,
        py: Python<'py>,
        solve: impl FnOnce(&mut Run) -> Result<Outcome> + Send,
    ) -> PyResult<Bound<'py, PyDict>> {
        let observer = self.observer.as_ref().map(|observer| observe_with(observer.clone_ref(py)));
        let mut run = Run {
            max_passes: self.max_passes,
            seed: self.seed,
            options: self.options.clone(),
            observer,
            ..Run::new(&self.method, self.tol, workers(self.n_threads))
        };
        outcome_to_python(py, py.detach(|| catch_refusal(|| solve(&mut run)))?)
    }
}

fn observe_with(observer: Py<PyAny>) -> Observer {
    Box::new(move |record, point| {
        Ok(Python::attach(|py| {
            let arguments = (record_to_python(py, record)?, copied(py, point));
            observer.bind(py).call1(arguments)?.is_truthy()
        })?)
    })
}

fn record_to_python<'py>(py: Python<'py>, record: &Record) -> PyResult<Bound<'py, PyDict>> {
    let fields = PyDict::new(py);
    fields.set_item("fun", record.fun)?;
    fields.set_item("gap", record.gap)?;
    fields.set_item("stationarity", record.stationarity)?;
    fields.set_item("passes", record.passes)?;
    fields.set_item("rounds", record.rounds)?;
    Ok(fields)
}

/// The names of the history's columns, and its values row by row; NaN where a row has none.
fn history_table(history: &[Record]) -> Result<(Vec<&'static str>, Vec<f64>)> {
    let mut names = vec!["passes", "rounds", "seconds", "fun", "gap", "stationarity"];
    let common = names.len();
    for (name, _) in history.iter().flat_map(|record| &record.extras) {
        if !names.contains(name) {
            names.push(name);
        }
    }
    let mut values = Vec::new();
    make_room(&mut values, names.len() * history.len())?;
    for record in history {
        values.extend([record.passes, record.rounds as f64, record.seconds, record.fun]);
        values.extend([record.gap, record.stationarity].map(|value| value.unwrap_or(f64::NAN)));
        values.extend(names[common..].iter().map(|name| {
            record.extras.iter().find(|(key, _)| key == name).map_or(f64::NAN, |(_, value)| *value)
        }));
    }
    Ok((names, values))
}

fn outcome_to_python(py: Python<'_>, outcome: Outcome) -> PyResult<Bound<'_, PyDict>> {
    let fields = record_to_python(py, &outcome.record)?;
    fields.set_item("point", PyArray1::from_vec(py, outcome.point))?;
    fields.set_item("status", format!("{:?}", outcome.status).to_lowercase())?;
    fields.set_item("message", outcome.message)?;
    fields.set_item("method", outcome.method)?;
    let (names, values) = history_table(&outcome.history)?;
    fields.set_item("history", (names, PyArray1::from_vec(py, values)))?;
    let details = PyDict::new(py);
    for (name, values) in outcome.details {
        details.set_item(name, PyArray1::from_vec(py, values))?;
    }
    fields.set_item("details", details)?;
    Ok(fields)
}
