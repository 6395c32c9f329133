//! Copies of parts of a matrix: working sets of columns, and samples of rows.

use faer::{MatMut, MatRef};

use super::rows::Rows;
use crate::error::{Error, Result, filled};
use crate::run::Workers;

/// A dense matrix, or CSR without zeros.
pub struct Extract {
    width: usize,
    /// Empty if the copy is dense.
    starts: Vec<u32>,
    columns: Vec<u32>,
    values: Vec<f64>,
}

/// Whether `rows` is dense, and too full to gain from CSR.
pub fn stays_dense(rows: &Rows) -> bool {
    rows.is_dense() && rows.mean_non_zeros() > 0.2 * rows.width() as f64
}

impl Extract {
    /// Column `k` of the copy is column `kept[k]` of `rows`.
    pub fn new(rows: &Rows, kept: &[usize], workers: &Workers) -> Result<Self> {
        if rows.is_dense() && !kept.is_empty() && (kept.len() <= 16 || stays_dense(rows)) {
            return Self::dense(rows.count(), kept.len(), workers, |i, line| {
                rows.pick(i, kept, line)
            });
        }
        let mut place = filled(u32::MAX, rows.width())?;
        kept.iter().zip(0..).for_each(|(&j, k)| place[j] = k);
        Self::sparse(rows, (rows.count(), kept.len()), |at| at, |j| place[j], workers)
    }

    /// Row `k` of the copy is row `ids[k]` of `rows`.
    pub fn of_rows(rows: &Rows, ids: &[usize], workers: &Workers) -> Result<Self> {
        match stays_dense(rows) {
            true => Self::dense(ids.len(), rows.width(), workers, |at, line| {
                rows.update(ids[at], line, |x, to| *to = x)
            }),
            false => {
                Self::sparse(rows, (ids.len(), rows.width()), |at| ids[at], |j| j as u32, workers)
            }
        }
    }

    /// `fill(i, line)` writes row `i`.
    pub fn dense(
        count: usize,
        width: usize,
        workers: &Workers,
        fill: impl Fn(usize, &mut [f64]),
    ) -> Result<Self> {
        let mut values = filled(0.0, count.saturating_mul(width))?;
        for (at, line) in values.chunks_exact_mut(width).enumerate() {
            if at % (1 + (1 << 14) / width) == 0 {
                workers.check()?;
            }
            fill(at, line);
        }
        Ok(Self { width, starts: Vec::new(), columns: Vec::new(), values })
    }

    /// `place` gives a column's index in the copy, or `u32::MAX` to leave it out.
    fn sparse(
        rows: &Rows,
        (count, width): (usize, usize),
        row: impl Fn(usize) -> usize,
        place: impl Fn(usize) -> u32,
        workers: &Workers,
    ) -> Result<Self> {
        let (mut starts, mut columns, mut values) =
            (Vec::with_capacity(count + 1), Vec::new(), Vec::new());
        let (mut used, mut read) = (0, 0);
        starts.push(0);
        for at in 0..count {
            let (i, room) = (row(at), rows.span(row(at)).len() + 1);
            read += room;
            if read > 1 << 18 {
                workers.check()?;
                read = 0;
            }
            if used + room > values.len() {
                // Room for the rest at the rate so far, which is touched only as it is needed.
                let (length, expected) = (used + room + 4096, used / at.max(1) * count + 2 * count);
                let more = if length > values.capacity() {
                    expected.max(length) - values.len()
                } else {
                    0
                };
                if length > u32::MAX as usize
                    || columns.try_reserve(more).and(values.try_reserve(more)).is_err()
                {
                    return Err(Error::Memory { count: expected, size: 12 });
                }
                columns.resize(length, 0);
                values.resize(length, 0.0);
            }
            // Every entry is written, and only a kept one stays: a branch would be a coin toss.
            let (columns, values, mut kept) =
                (&mut columns[used..][..room], &mut values[used..][..room], 0);
            rows.for_each(i, |j, x| {
                (columns[kept], values[kept]) = (place(j), x);
                kept += usize::from((place(j) != u32::MAX) & (x != 0.0));
            });
            used += kept;
            starts.push(used as u32);
        }
        columns.truncate(used);
        values.truncate(used);
        Ok(Self { width, starts, columns, values })
    }

    pub fn transpose(&self, workers: &Workers) -> Result<Self> {
        let rows = self.rows();
        if rows.is_dense() {
            let mut values = filled(0.0, self.values.len())?;
            let given = MatRef::from_row_major_slice(&self.values, rows.count(), self.width);
            for band in rows.stretches(0..rows.count()) {
                workers.check()?;
                let all =
                    MatMut::from_column_major_slice_mut(&mut values, rows.count(), self.width);
                all.subrows_mut(band.start, band.len())
                    .copy_from(given.subrows(band.start, band.len()));
            }
            return Ok(Self {
                width: rows.count(),
                starts: Vec::new(),
                columns: Vec::new(),
                values,
            });
        }
        let mut starts = filled(0u32, self.width + 1)?;
        self.columns.iter().for_each(|&j| starts[j as usize + 1] += 1);
        (0..self.width).for_each(|j| starts[j + 1] += starts[j]);
        let mut next = starts.clone();
        let (mut columns, mut values) =
            (filled(0, self.values.len())?, filled(0.0, self.values.len())?);
        for stretch in rows.stretches(0..rows.count()) {
            workers.check()?;
            for i in stretch {
                rows.update(i, &mut next, |x, next| {
                    (columns[*next as usize], values[*next as usize]) = (i as u32, x);
                    *next += 1;
                });
            }
        }
        Ok(Self { width: rows.count(), starts, columns, values })
    }

    pub fn rows(&self) -> Rows<'_> {
        match self.starts.is_empty() {
            true => Rows::dense(&self.values, self.width),
            false => Rows::trusted(self.width, &self.starts, &self.columns, &self.values),
        }
    }
}
