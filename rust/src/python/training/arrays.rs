//! NumPy arrays and CPU tensors, reached through DLPack without a copy.

use dlpark::DlpackFlags;
use dlpark::ffi::{DLDataTypeCode, DLDeviceType};
use dlpark::versioned::Dlpack;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::error::require;
use crate::step::{Dtype, Kernel, Span, Table};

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
    _owners: Vec<Dlpack>,
}

#[pymethods]
impl Arrays {
    #[new]
    fn new(columns: Vec<Bound<'_, PyList>>, written: usize, threads: usize) -> PyResult<Self> {
        let width = columns.len();
        require(width >= written.max(1), "columns", "include the written ones", width)?;
        let rows = columns[0].len();
        require(columns.iter().all(|c| c.len() == rows), "columns", "have one length", rows)?;

        let mut owners: Vec<Dlpack> = Vec::with_capacity(rows * width);
        for row in 0..rows {
            for column in &columns {
                owners.push(column.get_item(row)?.extract()?);
            }
        }
        let mut spans: Vec<_> = owners.iter().map(span).collect();
        discard_overlaps(&mut spans);

        let (mut fitting, mut misfits) = (Vec::with_capacity(spans.len()), Vec::new());
        for (at, (row, spans)) in owners.chunks(width).zip(spans.chunks(width)).enumerate() {
            let fits = spans.iter().all(Option::is_some)
                && row[1..].iter().all(|array| alike(array, &row[0]))
                && row[..written]
                    .iter()
                    .all(|array| !array.flags().contains(DlpackFlags::READ_ONLY));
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

    /// Runs `kernel` on the rows that fit, with the GIL released, and returns its sums.
    pub fn run<const W: usize, const R: usize, const S: usize>(
        &mut self,
        py: Python<'_>,
        kernel: &impl Kernel<W, R, S>,
    ) -> PyResult<[f64; S]> {
        let (table, threads) = (&mut self.table, self.threads);
        Ok(py.detach(|| table.run(kernel, threads))?)
    }
}

/// The memory of a dense, aligned floating-point array on the CPU, in any order of axes.
fn span(array: &Dlpack) -> Option<Span> {
    let tensor = array.tensor();
    let dtype = match (tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes) {
        (DLDataTypeCode::FLOAT, 64, 1) => Dtype::F64,
        (DLDataTypeCode::FLOAT, 32, 1) => Dtype::F32,
        (DLDataTypeCode::FLOAT, 16, 1) => Dtype::F16,
        (DLDataTypeCode::BFLOAT, 16, 1) => Dtype::Bf16,
        _ => return None,
    };
    let length = array.num_elements().ok()?;
    let address = tensor.data as usize + tensor.byte_offset as usize;
    let readable = !tensor.data.is_null() && address.is_multiple_of(dtype.size());
    let usable = tensor.device.device_type == DLDeviceType::CPU
        && (length == 0 || readable && is_dense(array, length)?);
    usable.then_some(Span { address, length, dtype })
}

/// The size and the stride of each axis longer than 1.
fn axes(array: &Dlpack) -> Option<impl Iterator<Item = (i64, i64)> + Clone> {
    let (shape, strides) = (array.shape().ok()?, array.strides().ok()?);
    let stride =
        move |axis: usize| strides.map_or_else(|| shape[axis + 1..].iter().product(), |s| s[axis]);
    Some(
        (0..shape.len())
            .filter(|&axis| shape[axis] > 1)
            .map(move |axis| (shape[axis], stride(axis))),
    )
}

/// Whether the axes, from the smallest stride up, each step over exactly all before them.
fn is_dense(array: &Dlpack, length: usize) -> Option<bool> {
    let (axes, mut covered) = (axes(array)?, 1);
    while let Some((size, _)) = axes.clone().find(|&(_, stride)| stride == covered) {
        covered *= size;
    }
    Some(covered == length as i64)
}

fn alike(a: &Dlpack, b: &Dlpack) -> bool {
    let dtype = |array: &Dlpack| (array.tensor().dtype.code, array.tensor().dtype.bits);
    dtype(a) == dtype(b)
        && a.shape().ok() == b.shape().ok()
        && axes(a).zip(axes(b)).is_some_and(|(a, b)| a.eq(b))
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
