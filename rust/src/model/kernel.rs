//! The products of a matrix's rows with each other, for data with few of them.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, Mat, MatRef, Par};

use super::rows::{Rows, Values};
use crate::error::{Result, filled};
use crate::linalg::cholesky::Cholesky;
use crate::linalg::vector;
use crate::run::{Workers, share};

/// Columns in one matrix product.
const STRIP: usize = 512;

/// Roughly the nanoseconds of [`products`].
pub fn cost(rows: &Rows) -> f64 {
    rows.count() as f64 * rows.stored() as f64 * if rows.is_dense() { 0.012 } else { 0.25 }
}

/// `X X'`. The caller bounds the number of rows.
pub fn products(rows: &Rows, workers: &Workers) -> Result<Mat<f64>> {
    let count = rows.count();
    let parts = workers.parts(cost(rows) as usize / 4).min(rows.width().div_ceil(STRIP));
    let halves = workers.map(0..parts, |part| {
        let mut half = Mat::zeros(count, count);
        if rows.is_dense() {
            add_strips(rows, share(rows.width(), part, parts), &mut half, workers)?;
            return Ok(half);
        }
        let mut row = filled(0.0, rows.width())?;
        for j in (part..count).step_by(parts) {
            workers.check()?;
            rows.axpy(j, 1.0, &mut row);
            (j..count).for_each(|i| half[(i, j)] = rows.dot(i, &row));
            rows.update(j, &mut row, |_, entry| *entry = 0.0);
        }
        Ok(half)
    })?;
    let mut products = halves.into_iter().reduce(|a, b| a + b).unwrap_or_else(Mat::new);
    (0..count).for_each(|j| (0..j).for_each(|i| products[(i, j)] = products[(j, i)]));
    Ok(products)
}

/// Adds the products over these `columns` of dense rows to a lower triangle.
fn add_strips(
    rows: &Rows,
    columns: std::ops::Range<usize>,
    half: &mut Mat<f64>,
    workers: &Workers,
) -> Result<()> {
    let (count, mut copy) = (rows.count(), Vec::new());
    for first in columns.clone().step_by(STRIP) {
        workers.check()?;
        let length = STRIP.min(columns.end - first);
        let strip = match rows.dense_values() {
            Some(Values::F64(values)) if values.len() == count * rows.width() => {
                MatRef::from_row_major_slice(values, count, rows.width()).subcols(first, length)
            }
            _ => {
                let picked: Vec<usize> = (first..first + length).collect();
                copy.resize(count * length, 0.0);
                let lines = copy.chunks_exact_mut(length).enumerate();
                lines.for_each(|(i, line)| rows.pick(i, &picked, line));
                MatRef::from_row_major_slice(&copy, count, length)
            }
        };
        let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
        matmul(
            half.as_mut(),
            lower,
            Accum::Add,
            strip,
            full,
            strip.transpose(),
            full,
            1.0,
            Par::Seq,
        );
    }
    Ok(())
}

/// The factor of `ridge I + S A A'S`, for curvatures `S^2` and rows `A` that are centred under them
/// if there is an intercept.
pub struct Centred {
    pub roots: Vec<f64>,
    /// The curvatures' sum; infinite without an intercept.
    pub total: f64,
    pub factor: Cholesky,
}

impl Centred {
    /// Row `rows[at]` has the curvature `h[at]`.
    pub fn new(
        products: &Mat<f64>,
        rows: &[usize],
        h: &[f64],
        intercept: bool,
        ridge: f64,
    ) -> Self {
        let total =
            Some(vector::sum(h)).filter(|&total| intercept && total > 0.0).unwrap_or(f64::INFINITY);
        let mean_with = |&j: &usize| {
            rows.iter().zip(h).map(|(&i, h)| h * products[(i, j)]).sum::<f64>() / total
        };
        let means: Vec<f64> = rows.iter().map(mean_with).collect();
        let (level, roots) =
            (vector::dot(&means, h) / total, h.iter().map(|h| h.sqrt()).collect::<Vec<_>>());
        let factor = Cholesky::new(rows.len(), |a, b| {
            let centred = products[(rows[a], rows[b])] - means[a] - means[b] + level;
            roots[a] * roots[b] * centred + if a == b { ridge } else { 0.0 }
        });
        Self { roots, total, factor }
    }
}
