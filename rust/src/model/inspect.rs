//! The checks that read a whole data matrix.

use std::ops::Range;

use super::rows::{Index, Pattern, Rows, Values, wide};
use crate::error::{Error, Result, filled};
use crate::run::{Workers, share};
use crate::vectorized;

/// The largest magnitude of a datum. Fourth powers must not overflow.
pub const LARGEST: f64 = 1e50;

/// Rows that are read between two checks for an interrupt hold about this many entries.
const STRETCH: usize = 1 << 18;

impl Rows<'_> {
    /// Refuses NaN, infinity and values beyond [`LARGEST`]. Returns whether a row repeats a column.
    pub fn inspect(&self, name: &str, workers: &Workers) -> Result<bool> {
        let parts = workers.parts(self.stored() / 8);
        let repeats = workers.map(0..parts, |part| {
            let (mut repeats, mut seen_in) = (false, Vec::new());
            for stretch in self.stretches(share(self.count(), part, parts)) {
                workers.check()?;
                let span = self.span(stretch.start).start..self.span(stretch.end - 1).end;
                let (values, pattern) = self.storage();
                let valid = match values {
                    Values::F32(values) => all_within(&values[span], f32::MAX.into()),
                    Values::F64(values) => all_within(&values[span], LARGEST),
                };
                if !valid {
                    return Err(self.first_bad_value(name, stretch));
                }
                let sorted = match pattern {
                    Pattern::Dense => true,
                    Pattern::Narrow { starts, columns } => rows_ascend(starts, columns, &stretch),
                    Pattern::Wide { starts, columns } => rows_ascend(starts, columns, &stretch),
                };
                if !sorted {
                    if seen_in.is_empty() {
                        seen_in = filled(usize::MAX, self.width())?;
                    }
                    for i in stretch {
                        self.for_each(i, |j, _| {
                            repeats |= std::mem::replace(&mut seen_in[j], i) == i
                        });
                    }
                }
            }
            Ok(repeats)
        })?;
        Ok(repeats.contains(&true))
    }

    /// Cuts `rows` into runs that take about a millisecond to read.
    pub fn stretches(&self, rows: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let length = (STRETCH / (1 + self.stored() / self.count().max(1))).max(1);
        rows.clone().step_by(length).map(move |start| start..rows.end.min(start + length))
    }

    /// `measure(i)` for every row.
    pub fn map(
        &self,
        workers: &Workers,
        measure: impl Fn(usize) -> f64 + Sync,
    ) -> Result<Vec<f64>> {
        let mut results = filled(0.0, self.count())?;
        let length = self.count().div_ceil(workers.parts(self.stored() / 2)).max(1);
        workers.map(results.chunks_mut(length).enumerate(), |(part, results)| {
            for stretch in self.stretches(0..results.len()) {
                workers.check()?;
                stretch.for_each(|at| results[at] = measure(part * length + at));
            }
            Ok(())
        })?;
        Ok(results)
    }

    /// The mean count of non-zeros in a row, from at most 64 rows if the storage is dense.
    pub fn mean_non_zeros(&self) -> f64 {
        if !self.is_dense() {
            return self.stored() as f64 / self.count() as f64;
        }
        let (probes, mut found) = (self.count().min(64), 0);
        for probe in 0..probes {
            self.for_each(probe * self.count() / probes, |_, x| found += usize::from(x != 0.0));
        }
        found as f64 / probes as f64
    }

    /// The mean squared norm of at most 64 rows, evenly spread.
    pub fn typical_squared_norm(&self) -> f64 {
        let probes = self.count().min(64);
        (0..probes).map(|probe| self.squared_norm(probe * self.count() / probes)).sum::<f64>()
            / probes as f64
    }

    fn first_bad_value(&self, name: &str, rows: Range<usize>) -> Error {
        let mut found = None;
        for i in rows {
            self.for_each(i, |j, x| {
                if found.is_none() && (x.is_nan() || x.abs() > LARGEST) {
                    found = Some(format!("{x:e} at row {i}, column {j}"));
                }
            });
        }
        let requirement =
            format!("be finite (no NaN or infinity), at most {LARGEST:e} in magnitude");
        Error::invalid(name, requirement, found.unwrap_or_default())
    }
}

fn all_within<T: Copy + Into<f64>>(values: &[T], limit: f64) -> bool {
    // The bits of a magnitude order as it does, with NaN above infinity.
    vectorized!(values.iter().fold(0, |most, &x| wide(x).abs().to_bits().max(most)))
        <= limit.to_bits()
}

/// Whether the columns rise within each row: then they fall only where a row begins.
fn rows_ascend<I: Index>(starts: &[I], columns: &[I], rows: &Range<usize>) -> bool {
    let starts = &starts[rows.start..=rows.end];
    let (first, end) = (starts[0].get(), starts[rows.len()].get());
    if first == end {
        return true;
    }
    let pairs = columns[first..end].iter().zip(&columns[first + 1..end]);
    let falls = vectorized!(pairs.fold(0, |falls, (a, b)| falls + usize::from(a >= b)));
    let at_starts =
        (starts.windows(2).map(|pair| (pair[0].get(), pair[1].get()))).filter(|&(start, next)| {
            first < start && start < next && columns[start - 1] >= columns[start]
        });
    falls == at_starts.count()
}
