//! Forms `A`: dense, or sparse if the features are many and sparse.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::Transitions;
use super::scales::Scales;
use crate::composite::dense::zeros;
use crate::composite::quadratic::DENSE_LIMIT;
use crate::error::{Result, filled, make_room};
use crate::linalg::vector::{axpy, scale};
use crate::model::rows::{Pattern, Rows, Values};
use crate::model::sweep::Design;
use crate::run::{Workers, share};
use crate::vectorized;

const BLOCK: usize = 128;

/// `A` may have this many entries, or as many as the features if that is more.
const ENTRIES: usize = 25_000_000;

/// Up to this many features a dense factorisation is as quick as iterations on a sparse matrix.
const FEW: usize = 300;

pub struct System {
    values: Vec<f64>,
    /// The starts of the rows and the columns of the entries, if `A` is sparse.
    pattern: Option<(Vec<u32>, Vec<u32>)>,
    pub scales: Scales,
    /// The work so far, and the entries that a pass over the transitions reads.
    pub passes: f64,
    pub entries: f64,
}

impl System {
    /// `None` if `A` is too large.
    pub fn new(data: &Transitions, workers: &Workers) -> Result<Option<Self>> {
        let (d, most) = (data.features.width(), ENTRIES.max(data.features.stored()));
        let non_zeros = data.features.mean_non_zeros();
        let sparse = 8.0 * non_zeros < d as f64;
        let fills = data.rewards.len() as f64 * non_zeros.powi(2) > (d as f64).powi(2);
        if sparse && d > if fills { DENSE_LIMIT } else { FEW } {
            return Self::by_features(data, workers, most.min(u32::MAX as usize));
        }
        if d.saturating_mul(d) > most {
            return Ok(None);
        }
        let (values, scales, passes) = if sparse {
            (by_entries(data, workers)?, Scales::new(data, workers)?, 2.0)
        } else {
            let (values, scales) = by_blocks(data, workers)?;
            (values, scales, 1.0)
        };
        Ok(Some(Self { values, pattern: None, scales, passes, entries: data.entries() }))
    }

    pub fn rows(&self) -> Result<Rows<'_>> {
        let d = self.scales.b.len();
        let pattern = match &self.pattern {
            Some((starts, columns)) => Pattern::Narrow { starts, columns },
            None => Pattern::Dense,
        };
        Rows::new("A", (d, d), Values::F64(&self.values), pattern)
    }

    /// The entries, row after row. From now on they are stored in that way.
    pub fn make_dense(&mut self) -> Result<&[f64]> {
        if self.pattern.is_some() {
            let (rows, d) = (self.rows()?, self.scales.b.len());
            let mut dense = zeros(d, d)?;
            dense.chunks_exact_mut(d).enumerate().for_each(|(i, row)| rows.axpy(i, 1.0, row));
            (self.values, self.pattern) = (dense, None);
        }
        Ok(&self.values)
    }

    /// Gustavson's product: a row of `A` is summed from the transitions that have its feature.
    fn by_features(data: &Transitions, workers: &Workers, most: usize) -> Result<Option<Self>> {
        let (count, d) = (data.rewards.len(), data.features.width());
        let (ends, holders) = transpose(&data.features, workers)?;
        let (mut starts, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
        // Each column's sum, and the last row that had one; the columns of this row.
        let (mut sums, mut found) = (filled((0.0, usize::MAX), d)?, filled(0, d + 1)?);
        for row in 0..d {
            let (own, mut length) = (&holders[ends[row]..ends[row + 1]], 0);
            for (at, &(i, feature)) in own.iter().enumerate() {
                if at % 4096 == 0 && (row % 64 == 0 || own.len() > 4096) {
                    workers.check()?;
                }
                for (rows, factor) in
                    [(&data.features, feature), (&data.next_features, -data.discount * feature)]
                {
                    let ahead = |by: usize| holders[(ends[row] + at + by).min(holders.len() - 1)].0;
                    rows.prefetch_span(ahead(16));
                    rows.prefetch(ahead(8));
                    rows.for_each(i, |j, entry| {
                        let (sum, owner) = &mut sums[j];
                        found[length] = j;
                        length += usize::from(*owner != row);
                        (*sum, *owner) = (*sum + factor * entry, row);
                    });
                }
            }
            make_room(&mut columns, length)?;
            make_room(&mut values, length)?;
            found[..length].sort_unstable();
            for &j in &found[..length] {
                let sum = std::mem::take(&mut sums[j].0);
                if sum != 0.0 {
                    columns.push(j as u32);
                    values.push(sum / count as f64);
                }
            }
            if values.len() > most {
                return Ok(None);
            }
            starts.push(values.len() as u32);
        }
        let scales = Scales::new(data, workers)?;
        Ok(Some(Self {
            values,
            pattern: Some((starts, columns)),
            scales,
            passes: 3.0,
            entries: data.entries(),
        }))
    }
}

/// A row, and its entry in some column.
type Holder = (usize, f64);

/// The rows that hold column `j` are `holders[ends[j]..ends[j + 1]]`.
fn transpose(rows: &Rows, workers: &Workers) -> Result<(Vec<usize>, Vec<Holder>)> {
    let mut ends = filled(0, rows.width() + 2)?;
    for stretch in rows.stretches(0..rows.count()) {
        workers.check()?;
        stretch.for_each(|i| rows.for_each(i, |j, entry| ends[j + 2] += usize::from(entry != 0.0)));
    }
    (2..ends.len()).for_each(|j| ends[j] += ends[j - 1]);
    let mut holders = filled((0, 0.0), ends[rows.width() + 1])?;
    for stretch in rows.stretches(0..rows.count()) {
        workers.check()?;
        for i in stretch {
            rows.for_each(i, |j, entry| {
                if let Some(holder) = holders.get_mut(ends[j + 1]).filter(|_| entry != 0.0) {
                    *holder = (i, entry);
                    ends[j + 1] += 1;
                }
            });
        }
    }
    Ok((ends, holders))
}

fn by_entries(data: &Transitions, workers: &Workers) -> Result<Vec<f64>> {
    let (count, d) = (data.rewards.len(), data.features.width());
    let mut a = zeros(d, d)?;
    for stretch in data.features.stretches(0..count) {
        workers.check()?;
        for i in stretch {
            data.features.for_each(i, |j, feature| {
                if feature != 0.0 {
                    data.features.axpy(i, feature, &mut a[j * d..][..d]);
                    data.next_features.axpy(i, -data.discount * feature, &mut a[j * d..][..d]);
                }
            });
        }
    }
    scale(1.0 / count as f64, &mut a);
    Ok(a)
}

/// One pass gives `A`, and three more rows: the mean squares of both kinds of feature, and `b`.
fn by_blocks(data: &Transitions, workers: &Workers) -> Result<(Vec<f64>, Scales)> {
    let (count, d) = (data.rewards.len(), data.features.width());
    let parts = workers.parts(data.features.stored() * d / 8).min(count.div_ceil(4 * d));
    let block = if d > BLOCK { 2 * BLOCK } else { BLOCK }.min(count);
    let mut shares = workers.map(0..parts, |part| {
        let (own, mut sums) = (share(count, part, parts), zeros(d + 3, d)?);
        let (mut left, mut right) = (zeros(block, d)?, zeros(block, d)?);
        // Several rows make one long loop, which vectorises whatever their width.
        let mut squares = zeros(2 * 256usize.div_ceil(d).next_power_of_two(), d)?;
        for start in own.clone().step_by(block) {
            workers.check()?;
            let ids: Vec<usize> = (start..own.end.min(start + block)).collect();
            let (left, right) = (&mut left[..ids.len() * d], &mut right[..ids.len() * d]);
            let design = |rows| Design { rows, classes: 1, intercept: false };
            design(data.features).gather(&ids, |_| 1.0, left);
            design(data.next_features).gather(&ids, |_| 1.0, right);
            let (a, rest) = sums.split_at_mut(d * d);
            difference(left, right, data.discount, &mut squares);
            let left = MatRef::from_column_major_slice(left, d, ids.len());
            let right = MatRef::from_row_major_slice(right, ids.len(), d);
            let rewards =
                MatRef::from_column_major_slice(&data.rewards[start..][..ids.len()], ids.len(), 1);
            let b = MatMut::from_column_major_slice_mut(&mut rest[2 * d..], d, 1);
            matmul(b, Accum::Add, left, rewards, 1.0, Par::Seq);
            let a = MatMut::from_row_major_slice_mut(a, d, d);
            matmul(a, Accum::Add, left, right, 1.0, Par::Seq);
        }
        for (half, total) in squares.chunks(squares.len() / 2).zip(sums[d * d..].chunks_mut(d)) {
            half.chunks_exact(d).for_each(|row| axpy(1.0, row, total));
        }
        Ok(sums)
    })?;
    let mut a = shares.pop().unwrap_or_default();
    shares.iter().for_each(|share| axpy(1.0, share, &mut a));
    scale(1.0 / count as f64, &mut a);
    let rest = a.split_off(d * d);
    Ok((a, Scales::of(data, &rest[..d], &rest[d..2 * d], rest[2 * d..].to_vec())))
}

/// Replaces `next` by `own - discount next`. The squares of each are added, in turn, to the entries
/// of its half of `sums`.
fn difference(own: &[f64], next: &mut [f64], discount: f64, sums: &mut [f64]) {
    let length = sums.len() / 2;
    let (squares, next_squares) = sums.split_at_mut(length);
    vectorized!(for (own, next) in own.chunks(length).zip(next.chunks_mut(length)) {
        squares.iter_mut().zip(own).for_each(|(sum, own)| *sum += own * own);
        for ((sum, next), own) in next_squares.iter_mut().zip(next).zip(own) {
            (*sum, *next) = (*sum + *next * *next, own - discount * *next);
        }
    });
}
