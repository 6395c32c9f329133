//! Second moments of the returns about a centre.

use crate::composite::dense::{add_gram, add_transposed, mirror, zeros};
use crate::error::Result;
use crate::linalg::vector::{axpy, inline};
use crate::model::gram::gram;
use crate::model::rows::Rows;
use crate::model::sweep::Design;
use crate::run::{Workers, share};
use crate::vectorized;

const BLOCK: usize = 256;

const FEW_ROWS: usize = 2600;

/// Whether [`centred_columns`] of all the rows may stand in for a Hessian that is too large.
pub fn has_few_rows(rows: &Rows) -> bool {
    let (count, d) = (rows.count(), rows.width());
    count <= FEW_ROWS && count * d <= rows.stored().max(25_000_000)
}

/// `r - centre` for the rows `ids`, one asset after another.
pub fn centred_columns(
    rows: &Rows,
    centre: &[f64],
    ids: &[usize],
    workers: &Workers,
) -> Result<Vec<f64>> {
    let mut columns = zeros(centre.len(), ids.len())?;
    for (at, &i) in ids.iter().enumerate() {
        workers.check()?;
        rows.for_each(i, |j, entry| columns[j * ids.len() + at] = entry);
    }
    for (column, centre) in columns.chunks_exact_mut(ids.len()).zip(centre) {
        column.iter_mut().for_each(|entry| *entry -= centre);
    }
    Ok(columns)
}

/// The sums of `r - centre` and of its outer square, over the `count` rows `row(0)`, `row(1)`, ...
pub fn centred_sums(
    rows: Rows,
    centre: &[f64],
    (count, row): (usize, impl Fn(usize) -> usize + Sync),
    workers: &Workers,
) -> Result<(Vec<f64>, Vec<f64>)> {
    if 8.0 * rows.mean_non_zeros() < rows.width() as f64
        && let Some(sums) =
            from_plain_sums(rows, centre, &(0..count).map(&row).collect::<Vec<_>>(), workers)?
    {
        return Ok(sums);
    }
    let (d, design) = (rows.width(), Design { rows, classes: 1, intercept: false });
    let parts = workers.parts(count * d * d / 16).min(count.div_ceil(d).max(1));
    let halves = workers.map(0..parts, |part| {
        let (mut sums, mut squares, mut copy) = (vec![0.0; d], zeros(d, d)?, zeros(BLOCK, d)?);
        let (own, mut ids) = (share(count, part, parts), Vec::with_capacity(BLOCK));
        for start in own.clone().step_by(BLOCK) {
            workers.check()?;
            ids.clear();
            ids.extend((start..own.end.min(start + BLOCK)).map(&row));
            let block = &mut copy[..ids.len() * d];
            design.gather(&ids, |_| 1.0, block);
            vectorized!(
                block.chunks_exact_mut(d).for_each(|line| inline::axpy(-1.0, centre, line))
            );
            add_transposed(block, &[1.0; BLOCK], &mut sums);
            add_gram(1.0, block, d, &mut squares);
        }
        Ok((sums, squares))
    })?;
    let (mut sums, mut squares) = (vec![0.0; d], zeros(d, d)?);
    for half in &halves {
        axpy(1.0, &half.0, &mut sums);
        axpy(1.0, &half.1, &mut squares);
    }
    mirror(&mut squares, d);
    Ok((sums, squares))
}

/// The same from the non-zeros alone; `None` if centring afterwards cancels too many digits.
fn from_plain_sums(
    rows: Rows,
    centre: &[f64],
    ids: &[usize],
    workers: &Workers,
) -> Result<Option<(Vec<f64>, Vec<f64>)>> {
    let (d, design) = (rows.width(), Design { rows, classes: 1, intercept: true });
    let plain = gram(&design, ids, &vec![1.0; ids.len()], workers)?;
    let (totals, mut squares) = (&plain.col_as_slice(d)[..d], zeros(d, d)?);
    let mut sums = totals.to_vec();
    axpy(-(ids.len() as f64), centre, &mut sums);
    for (j, row) in squares.chunks_exact_mut(d).enumerate() {
        row.copy_from_slice(&plain.col_as_slice(j)[..d]);
        axpy(-centre[j], &sums, row);
        axpy(-totals[j], centre, row);
        if 4.0 * row[j] < plain[(j, j)] {
            return Ok(None);
        }
    }
    mirror(&mut squares, d);
    Ok(Some((sums, squares)))
}
