//! Lists of NumPy arrays and CPU tensors, reached without a copy.

use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::types::PyList;

use super::source::{Axes, Source};
use crate::error::require;
use crate::step::{Kernel, Span, SquaredNorm, Table};

/// Fewer elements are done before another thread could make use of the GIL.
const WORTH_RELEASING: usize = 10_000;

/// Columns of arrays for a kernel: those that it writes, then those that it reads.
///
/// A row is left out, and listed in `misfits`, unless its arrays are dense, on the CPU, alike in
/// shape, layout and floating-point type, and share no memory with any other.
#[pyclass(module = "statopt._core", unsendable)]
pub struct Arrays {
    table: Table,
    threads: usize,
    #[pyo3(get)]
    misfits: Vec<usize>,
    /// Keeps the table's memory alive.
    _owners: Vec<Source>,
}

#[pymethods]
impl Arrays {
    #[new]
    fn new(columns: Vec<Bound<'_, PyList>>, written: usize, threads: usize) -> PyResult<Self> {
        let width = columns.len();
        require(width >= written.max(1), "columns", "include the written ones", width)?;
        let rows = columns[0].len();
        require(columns.iter().all(|c| c.len() == rows), "columns", "have one length", rows)?;

        let (mut owners, mut spans) =
            (Vec::with_capacity(rows * width), Vec::with_capacity(rows * width));
        let (py, mut first, mut axes) = (columns[0].py(), Axes::new(), Axes::new());
        let mut alike = vec![true; rows];
        for (row, alike) in alike.iter_mut().enumerate() {
            for (at, column) in columns.iter().enumerate() {
                let source = Source::new(column.get_item(row)?)?;
                spans.push(source.span(
                    py,
                    at < written,
                    if at == 0 { &mut first } else { &mut axes },
                ));
                *alike &= at == 0 || axes == first;
                owners.push(source);
            }
        }
        discard_overlaps(&mut spans);

        let (mut fitting, mut misfits) = (Vec::with_capacity(spans.len()), Vec::new());
        for (at, (spans, alike)) in spans.chunks(width).zip(alike).enumerate() {
            let dtype = |span: &Option<Span>| span.map(|span| span.dtype);
            let fits =
                alike && spans.iter().all(|span| span.is_some() && dtype(span) == dtype(&spans[0]));
            if fits { fitting.extend(spans.iter().flatten()) } else { misfits.push(at) }
        }
        // SAFETY: `owners` keeps the memory alive as long as the table. The checks above establish
        // alignment, density, disjointness, likeness and writability. As with NumPy's and torch's
        // own operations, the caller's other threads must leave the arrays alone meanwhile.
        let table = unsafe { Table::new(fitting, written, width) };
        Ok(Self { table, threads, misfits, _owners: owners })
    }
}

impl Arrays {
    /// The number of written columns, and of those only read.
    pub fn columns(&self) -> (usize, usize) {
        self.table.columns()
    }

    /// Runs `kernel` on the rows that fit, and returns its sums. Long work releases the GIL.
    pub fn run<const W: usize, const R: usize, const S: usize>(
        &mut self,
        py: Python<'_>,
        kernel: &impl Kernel<W, R, S>,
    ) -> PyResult<[f64; S]> {
        let (table, threads) = (&mut self.table, self.threads);
        let long = table.elements() >= WORTH_RELEASING;
        let mut run = || table.run(kernel, threads);
        Ok(if long { py.detach(run) } else { run() }?)
    }
}

/// Whether each gradient is a plain NumPy array that fits its parameter, and all are finite.
#[pyfunction]
pub fn are_ready<'py>(
    params: Bound<'py, PyList>,
    gradients: Bound<'py, PyList>,
    threads: usize,
) -> PyResult<bool> {
    let py = params.py();
    if !gradients.iter().all(|gradient| gradient.is_exact_instance_of::<PyUntypedArray>()) {
        return Ok(false);
    }
    let mut arrays = Arrays::new(vec![params, gradients], 1, threads)?;
    arrays.table.keep_last_column();
    Ok(arrays.misfits.is_empty() && arrays.run(py, &SquaredNorm)?[0].is_finite())
}

/// Removes every span that shares memory with another.
fn discard_overlaps(spans: &mut [Option<Span>]) {
    let range = |(at, span): (usize, &Option<Span>)| {
        let span = span.filter(|span| span.length > 0)?;
        Some((span.address, span.address + span.length * span.dtype.size(), at))
    };
    let mut ranges: Vec<_> = spans.iter().enumerate().filter_map(range).collect();
    ranges.sort_unstable_by_key(|range| range.0);
    let (mut reach, mut reacher) = (0, 0);
    for (start, end, at) in ranges {
        if start < reach {
            (spans[at], spans[reacher]) = (None, None);
        }
        if end > reach {
            (reach, reacher) = (end, at);
        }
    }
}
