//! The one pass over a data matrix: margins, a function of them, and the product back.
//!
//! Rows go in blocks that stay in cache, so the data are read from memory once.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::dense::Dense;
use super::rows::{Rows, Values};
use crate::error::{Result, filled};
use crate::linalg::vector;
use crate::run::Workers;
use crate::vectorized;

/// A data matrix as a linear map from unknowns to margins.
///
/// The unknowns are row-major: `classes` for each column, then the intercepts if there are any.
#[derive(Clone, Copy)]
pub struct Design<'a> {
    pub rows: Rows<'a>,
    pub classes: usize,
    pub intercept: bool,
}

/// What is added up for each entry `x` of the matrix, times its row's coefficient.
#[derive(Clone, Copy, PartialEq)]
pub enum Entries {
    Plain,
    Squared,
    Absolute,
}

impl Entries {
    #[inline(always)]
    fn of(self, x: f64) -> f64 {
        let (size, factor) = (
            if self == Self::Plain { x } else { x.abs() },
            if self == Self::Squared { x.abs() } else { 1.0 },
        );
        size * factor
    }
}

/// The arguments of [`Design::sweep`]. Leave out what is not needed with `..Sweep::default()`.
#[derive(Default)]
pub struct Sweep<'a> {
    /// The rows to visit; by default, all.
    pub batch: Option<&'a [usize]>,
    /// The unknowns whose margins the kernel receives; by default, zeros.
    pub input: Option<&'a [f64]>,
    /// Receives the transpose times the coefficients that the kernel leaves.
    pub output: Option<(&'a mut [f64], Entries)>,
    /// Arrays with `classes` values for each row visited. The kernel gets its block of each.
    pub stores: [&'a mut [f64]; 2],
}

/// `kernel(positions, values, stores)`: the positions count along the batch. It finds margins in
/// `values` and leaves coefficients there. The sweep returns the sum of its results.
pub type Kernel<'a> = &'a (dyn Fn(Range<usize>, &mut [f64], [&mut [f64]; 2]) -> f64 + Sync);

impl Design<'_> {
    /// The number of unknowns.
    pub fn dimension(&self) -> usize {
        (self.rows.width() + usize::from(self.intercept)) * self.classes
    }

    /// The number of unknowns that are not intercepts.
    pub fn penalized(&self) -> usize {
        self.rows.width() * self.classes
    }

    /// The margins of row `i`.
    #[inline(always)]
    pub fn margins(&self, i: usize, x: &[f64], z: &mut [f64]) {
        let (w, b) = x.split_at(self.rows.width() * z.len());
        for (k, z) in z.iter_mut().enumerate() {
            *z = b.get(k).copied().unwrap_or(0.0);
        }
        self.rows.add_products(i, w, z);
    }

    /// Adds row `i`, with its constant column, times `coefficients`.
    #[inline(always)]
    pub fn add_row(&self, i: usize, coefficients: &[f64], x: &mut [f64]) {
        let (w, b) = x.split_at_mut(self.rows.width() * coefficients.len());
        self.rows.add_outer(i, coefficients, w);
        b.iter_mut().zip(coefficients).for_each(|(b, c)| *b += c);
    }

    pub fn sweep(&self, sweep: Sweep, workers: &Workers, kernel: Kernel) -> Result<f64> {
        let Sweep { batch, input, mut output, stores } = sweep;
        let count = batch.map_or(self.rows.count(), <[usize]>::len);
        let input = input.filter(|x| x.iter().any(|&x| x != 0.0));
        let work = count * (4 + self.rows.stored() / self.rows.count().max(1)) * self.classes;
        // Each further thread clears and adds an output of its own.
        let parts = workers.parts(work).min(1 + work / (2 * self.dimension()).max(1));
        let length = count.div_ceil(parts).max(1);

        let entries = output.as_ref().map_or(Entries::Plain, |(_, entries)| *entries);
        let size = output.as_ref().map_or(0, |(output, _)| output.len());
        let mut spare = filled(0.0, size * (parts - 1))?;
        let own = output.as_mut().map_or(&mut [][..], |(output, _)| output);
        own.fill(0.0);
        let mut outputs = std::iter::once(own).chain(spare.chunks_mut(size.max(1)));
        let mut stores = stores.map(|store| store.chunks_mut(length * self.classes));
        let shares = (0..count).step_by(length).map(|start| Share {
            positions: start..count.min(start + length),
            output: outputs.next().unwrap_or_default(),
            stores: stores.each_mut().map(|store| store.next().unwrap_or_default()),
        });
        let totals = workers
            .map(shares, |share| self.sweep_share(share, batch, input, entries, workers, kernel))?;
        if let Some((output, _)) = output {
            spare.chunks(size.max(1)).for_each(|part| vector::axpy(1.0, part, output));
        }
        Ok(totals.iter().sum())
    }

    fn sweep_share(
        &self,
        Share { positions, output, stores }: Share,
        batch: Option<&[usize]>,
        input: Option<&[f64]>,
        entries: Entries,
        workers: &Workers,
        kernel: Kernel,
    ) -> Result<f64> {
        let (rows, classes) = (&self.rows, self.classes);
        let by_matrix = rows.is_dense() && classes > 2 && entries == Entries::Plain;
        let row_length = 1 + rows.stored() / rows.count().max(1);
        let block = (if by_matrix { 49_152 } else { 4096 } / row_length).clamp(8, 256);
        let mut values = filled(0.0, block * classes)?;
        let mut copy = filled(0.0, if by_matrix { block * self.dimension() / classes } else { 0 })?;
        let mut stores = stores.map(|store| store.chunks_mut(block * classes));
        let (mut total, mut lost) = (0.0, 0.0);
        let mut ids = Vec::with_capacity(2 * block);

        for (number, start) in positions.clone().step_by(block).enumerate() {
            if number % 16 == 0 || row_length * classes > 4096 {
                workers.check()?;
            }
            let here = start..positions.end.min(start + block);
            let reach = start..positions.end.min(start + 2 * block);
            ids.clear();
            match batch {
                Some(batch) => ids.extend(&batch[reach]),
                None => ids.extend(reach),
            }
            let (reach, (ids, next)) = (&ids, ids.split_at(here.len()));
            let values = &mut values[..ids.len() * classes];
            if by_matrix {
                self.gather(ids, |_| 1.0, &mut copy);
            }
            let width = self.dimension() / classes;
            let copied = by_matrix.then(|| {
                MatRef::from_column_major_slice(&copy[..ids.len() * width], width, ids.len())
            });

            match (input, copied) {
                (None, _) => values.fill(0.0),
                (Some(x), Some(copied)) => {
                    let z = MatMut::from_column_major_slice_mut(values, classes, ids.len());
                    let x = MatRef::from_column_major_slice(x, classes, width);
                    matmul(z, Accum::Replace, x, copied, 1.0, Par::Seq);
                }
                (Some(x), None) => self.block_margins(reach, x, values),
            }
            let stores = stores.each_mut().map(|store| store.next().unwrap_or_default());
            // Compensated, so that the error of the sum does not grow with the rows.
            let term = kernel(here, values, stores) - lost;
            let raised = total + term;
            (total, lost) =
                (raised, if raised.is_finite() { (raised - total) - term } else { 0.0 });

            match copied {
                _ if output.is_empty() => {}
                Some(copied) => {
                    let sums = MatMut::from_row_major_slice_mut(output, width, classes);
                    let c = MatRef::from_row_major_slice(values, ids.len(), classes);
                    matmul(sums, Accum::Add, copied, c, 1.0, Par::Seq);
                }
                None => {
                    // The hardware follows consecutive sparse rows by itself.
                    let next = if batch.is_some() || rows.is_dense() { next } else { &[] };
                    self.block_sums(ids, next, values, entries, output);
                }
            }
        }
        Ok(total)
    }

    /// `ids` may go on beyond the rows of `z`.
    fn block_margins(&self, ids: &[usize], x: &[f64], z: &mut [f64]) {
        let width = self.rows.width();
        let b = x.get(width).copied().unwrap_or(0.0);
        match (self.classes, self.rows.dense_values()) {
            (1, Some(Values::F64(values))) => Dense { values, width }.margins(ids, x, b, z),
            (1, Some(Values::F32(values))) => Dense { values, width }.margins(ids, x, b, z),
            (1, None) => ids.iter().zip(z).for_each(|(&i, z)| *z = b + self.rows.dot(i, x)),
            (classes, _) => ids
                .iter()
                .zip(z.chunks_exact_mut(classes))
                .for_each(|(&i, z)| self.margins(i, x, z)),
        }
    }

    /// The rows `ids` are in cache by now, which leaves the memory bus free to fetch `next`.
    fn block_sums(
        &self,
        ids: &[usize],
        next: &[usize],
        c: &[f64],
        entries: Entries,
        out: &mut [f64],
    ) {
        let (rows, classes) = (&self.rows, self.classes);
        let (w, b) = out.split_at_mut(self.penalized());
        for (k, b) in b.iter_mut().enumerate() {
            *b += c[k..].iter().step_by(classes).sum::<f64>();
        }
        if let (1, Some(values)) = (classes, rows.dense_values()) {
            let width = rows.width();
            return match (values, entries) {
                (Values::F64(values), Entries::Plain) => {
                    Dense { values, width }.sums(ids, next, c, |x| x, w)
                }
                (Values::F32(values), Entries::Plain) => {
                    Dense { values, width }.sums(ids, next, c, |x| x, w)
                }
                (Values::F64(values), _) => {
                    Dense { values, width }.sums(ids, next, c, move |x| entries.of(x), w)
                }
                (Values::F32(values), _) => {
                    Dense { values, width }.sums(ids, next, c, move |x| entries.of(x), w)
                }
            };
        }
        for (at, (&i, c)) in ids.iter().zip(c.chunks_exact(classes)).enumerate() {
            if let Some(&ahead) = next.get(at) {
                rows.prefetch(ahead);
            }
            match (entries, c) {
                (_, [0.0]) => {}
                (Entries::Plain, _) => rows.add_outer(i, c, w),
                (Entries::Squared, &[c]) => rows.update(i, w, move |x, w| *w += c * x * x),
                _ => rows.for_each(i, |j, x| {
                    let x = entries.of(x);
                    w[j * classes..][..classes].iter_mut().zip(c).for_each(|(w, c)| *w += c * x);
                }),
            }
        }
    }

    /// Copies row `ids[at]` times `scale(at)`, with its constant column, to dense row-major storage.
    pub fn gather(&self, ids: &[usize], scale: impl Fn(usize) -> f64, copy: &mut [f64]) {
        let width = self.rows.width();
        let lines = copy.chunks_exact_mut(width + usize::from(self.intercept));
        for (at, (&i, line)) in ids.iter().zip(lines).enumerate() {
            if let Some(&ahead) = ids.get(at + 1 + 512 / (width + 1)).filter(|_| width > 8) {
                self.rows.prefetch(ahead);
            }
            let (scale, (line, constant)) = (scale(at), line.split_at_mut(width));
            if !self.rows.is_dense() {
                vectorized!(line.fill(0.0));
            }
            self.rows.update(i, line, move |x, entry| *entry = scale * x);
            constant.fill(scale);
        }
    }
}

/// One thread's rows, with its own output and its part of the stores.
struct Share<'a> {
    positions: Range<usize>,
    output: &'a mut [f64],
    stores: [&'a mut [f64]; 2],
}
