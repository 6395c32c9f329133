//! The product of a matrix with one vector, for solvers that take many of them.

use std::ops::Range;

use super::rows::{Index, Pattern, Rows, Values};
use crate::error::Result;
use crate::run::Workers;

/// Below this many entries a row, choosing the storage for each would cost more than its sum.
const SHORT: usize = 16;

impl Rows<'_> {
    /// `image = self x`, on this thread.
    pub fn multiply(&self, x: &[f64], image: &mut [f64], workers: &Workers) -> Result<()> {
        // A constant column is visited, but not stored.
        let mut visited = 0;
        self.for_each(0, |_, _| visited += 1);
        let short = self.stored() < SHORT * self.count() && visited == self.span(0).len();
        for stretch in self.stretches(0..self.count()) {
            workers.check()?;
            match self.storage() {
                (Values::F64(values), Pattern::Narrow { starts, columns }) if short => {
                    by_short_rows((starts, columns, values), stretch, x, image);
                }
                _ => stretch.for_each(|i| image[i] = self.dot(i, x)),
            }
        }
        Ok(())
    }
}

fn by_short_rows(
    (starts, columns, values): (&[u32], &[u32], &[f64]),
    rows: Range<usize>,
    x: &[f64],
    image: &mut [f64],
) {
    for (ends, image) in starts[rows.start..].windows(2).zip(&mut image[rows]) {
        let span = ends[0].get()..ends[1].get();
        let entries = columns[span.clone()].iter().zip(&values[span]);
        *image = entries.fold(0.0, |sum, (j, value)| sum + value * x[j.get()]);
    }
}
