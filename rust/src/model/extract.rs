//! Copies of some of a matrix's columns, for working sets.

use super::rows::Rows;
use crate::error::{Error, Result, filled};
use crate::run::Workers;

/// A CSR matrix without zeros.
pub struct Extract {
    width: usize,
    starts: Vec<u32>,
    columns: Vec<u32>,
    values: Vec<f64>,
}

impl Extract {
    /// Column `k` of the copy is column `kept[k]` of `rows`.
    pub fn new(rows: &Rows, kept: &[usize], workers: &Workers) -> Result<Self> {
        let mut place = filled(u32::MAX, rows.width())?;
        kept.iter().zip(0..).for_each(|(&j, k)| place[j] = k);
        let mut copy =
            Self { width: kept.len(), starts: vec![0], columns: Vec::new(), values: Vec::new() };
        let (mut columns, mut values) = (Vec::new(), Vec::new());
        for stretch in rows.stretches(0..rows.count()) {
            workers.check()?;
            let room =
                rows.span(stretch.end - 1).end - rows.span(stretch.start).start + stretch.len();
            columns.resize(room.max(columns.len()), 0);
            values.resize(columns.len(), 0.0);
            let (before, mut used) = (copy.values.len(), 0);
            for i in stretch {
                // Every entry is written, and only a kept one stays: a branch would be a coin toss.
                rows.for_each(i, |j, x| {
                    (columns[used], values[used]) = (place[j], x);
                    used += usize::from((place[j] != u32::MAX) & (x != 0.0));
                });
                copy.starts.push((before + used) as u32);
            }
            let room = copy.columns.try_reserve(used).and(copy.values.try_reserve(used));
            if room.is_err() || before + used > u32::MAX as usize {
                return Err(Error::Memory { count: before + used, size: 12 });
            }
            copy.columns.extend_from_slice(&columns[..used]);
            copy.values.extend_from_slice(&values[..used]);
        }
        Ok(copy)
    }

    pub fn transpose(&self, workers: &Workers) -> Result<Self> {
        let rows = self.rows();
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
        Rows::trusted(self.width, &self.starts, &self.columns, &self.values)
    }
}
