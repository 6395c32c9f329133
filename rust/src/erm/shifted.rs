//! Columns and targets that lie far from zero, moved there.
//!
//! An intercept takes up any shift, so the problem stays the same. Left where they are, such
//! values lose their variation to rounding in every product.

use super::problem::Problem;
use crate::error::{Result, filled};
use crate::linalg::vector;
use crate::model::loss::Loss;
use crate::model::rows::Rows;
use crate::model::sweep::Design;
use crate::run::{Outcome, Run, Workers};

/// The mean, over the standard deviation, from which one solve repays a copy.
pub const FAR: f64 = 1e4;

const PROBES: usize = 16;

/// A column that every row stores, with its weighted mean and variance.
pub type Moments = (usize, f64, f64);

/// The level to take from values with these moments: their mean if that is `far` standard
/// deviations, and otherwise zero. A constant needs no shift: solvers leave it to the intercept.
pub fn level(mean: f64, variance: f64, far: f64) -> f64 {
    let (size, spread) = (mean.abs(), variance.sqrt());
    if size > far * spread && spread > 16.0 * f64::EPSILON * size { mean } else { 0.0 }
}

/// The columns that may have a [`level`]. Those that look constant are left out unless these rows
/// are only a `part` of the data. The weights sum to 1.
pub fn candidates(
    rows: &Rows,
    weights: &[f64],
    (far, part): (f64, bool),
    workers: &Workers,
) -> Result<Vec<Moments>> {
    // Uneven weights can leave a column less spread than its entries show.
    let mut close = close_columns(rows, weights, far.min(300.0));
    close.retain(|&(_, _, range)| part || range > 0.0);
    if close.is_empty() {
        return Ok(Vec::new());
    }
    // The count, the sum and the sum of squares of each column's distances from its entry.
    let mut sums = vec![[0.0; 3]; close.len()];
    for stretch in rows.stretches(0..rows.count()) {
        workers.check()?;
        for i in stretch {
            let mut next = 0;
            rows.for_each(i, |j, x| {
                let found = match close.get(next) {
                    Some(column) if column.0 == j => Ok(next),
                    _ => close.binary_search_by_key(&j, |column| column.0),
                };
                if let Ok(at) = found {
                    let ([count, sum, squares], x) = (sums[at], x - close[at].1);
                    sums[at] = [count + 1.0, sum + weights[i] * x, squares + weights[i] * x * x];
                    next = at + 1;
                }
            });
        }
    }
    let moments = close.iter().zip(sums).filter(|(_, sums)| sums[0] == rows.count() as f64).map(
        |(&(j, entry, _), [_, sum, squares])| (j, entry + sum, (squares - sum * sum).max(0.0)),
    );
    Ok(moments.collect())
}

/// The columns whose entries in a few rows are close: each with one of them, and their range.
fn close_columns(rows: &Rows, weights: &[f64], far: f64) -> Vec<(usize, f64, f64)> {
    let stride = rows.count().div_ceil(PROBES);
    let mut probes = (0..rows.count())
        .step_by(stride)
        .filter_map(|start| (start..rows.count().min(start + stride)).find(|&i| weights[i] > 0.0));
    let Some(first) = probes.next() else { return Vec::new() };
    // A column, its first entry, its largest distance from that, and the last row that was close.
    let mut close = Vec::new();
    rows.for_each(first, |j, x| close.extend((x != 0.0).then_some((j, x, 0.0_f64, first))));
    close.sort_unstable_by_key(|column| column.0);
    for i in probes {
        if close.is_empty() {
            break;
        }
        rows.for_each(i, |j, x| {
            if let Ok(at) = close.binary_search_by_key(&j, |column| column.0) {
                let (_, entry, range, row) = &mut close[at];
                (*range, *row) = (range.max((x - *entry).abs()), i);
            }
        });
        close.retain(|&(_, entry, range, row)| row == i && far * range <= 6.0 * entry.abs());
    }
    close.into_iter().map(|(j, entry, range, _)| (j, entry, range)).collect()
}

/// A copy of a matrix's values, less a level for each column.
pub struct Shifted {
    pub levels: Vec<f64>,
    values: Vec<f64>,
}

impl Shifted {
    /// `None` unless there is an intercept, and some column has a [`level`].
    pub fn new(
        design: &Design,
        weights: &[f64],
        far: f64,
        workers: &Workers,
    ) -> Result<Option<Self>> {
        if !design.intercept {
            return Ok(None);
        }
        let (rows, mut found) =
            (&design.rows, candidates(&design.rows, weights, (far, false), workers)?);
        found.retain(|&(_, mean, variance)| level(mean, variance, far) != 0.0);
        if found.is_empty() {
            return Ok(None);
        }
        let mut levels = filled(0.0, rows.width())?;
        found.iter().for_each(|&(j, mean, _)| levels[j] = mean);
        let (mut values, mut at) = (filled(0.0, rows.stored())?, 0);
        for stretch in rows.stretches(0..rows.count()) {
            workers.check()?;
            stretch
                .for_each(|i| rows.for_each(i, |j, x| (values[at], at) = (x - levels[j], at + 1)));
        }
        Ok(Some(Self { levels, values }))
    }

    pub fn design<'a>(&'a self, original: Design<'a>) -> Design<'a> {
        Design { rows: original.rows.with_values(&self.values), ..original }
    }
}

/// The rise of a gap when the intercept is rounded, as the sum of terms of this total `size`.
pub fn widened(gap: f64, smoothness: f64, size: f64) -> f64 {
    (gap.sqrt() + smoothness.sqrt() * f64::EPSILON * size).powi(2)
}

/// Runs `solve` on the problem as it is or, if it has levels, without them.
pub fn minimize(
    problem: &Problem,
    x0: Option<&[f64]>,
    run: &mut Run,
    solve: fn(&Problem, Option<&[f64]>, &mut Run) -> Result<Outcome>,
) -> Result<Outcome> {
    let risk = &problem.risk;
    let columns = Shifted::new(&risk.design, risk.weights, FAR, &run.workers)?;
    let mut of_targets = 0.0;
    if risk.design.intercept && matches!(risk.loss, Loss::Squared | Loss::Huber { .. }) {
        let (mean, variance) = risk.target_moments();
        of_targets = level(mean, variance, FAR);
    }
    if columns.is_none() && of_targets == 0.0 {
        return solve(problem, x0, run);
    }
    let targets: Vec<f64> = risk.targets.iter().map(|y| y - of_targets).collect();
    let mut moved = problem.clone();
    moved.risk.targets = &targets;
    moved.risk.design = columns.as_ref().map_or(risk.design, |columns| columns.design(risk.design));
    let levels = columns.as_ref().map_or(Vec::new(), |columns| columns.levels.clone());
    translated(&moved, (levels, of_targets), x0, run, |x0, run| solve(&moved, x0, run))
}

/// Runs `solve`, whose problem is `moved`: one that has lost these levels of its columns and of its
/// targets. The start, the observer's points and the outcome have them.
pub fn translated(
    moved: &Problem,
    (levels, of_targets): (Vec<f64>, f64),
    x0: Option<&[f64]>,
    run: &mut Run,
    solve: impl FnOnce(Option<&[f64]>, &mut Run) -> Result<Outcome>,
) -> Result<Outcome> {
    if levels.is_empty() && of_targets == 0.0 {
        return solve(x0, run);
    }
    let (penalized, classes) = (moved.risk.design.penalized(), moved.risk.design.classes);
    // Forwards or backwards. It returns the size of the terms.
    let translate = move |x: &mut [f64], sign: f64| {
        let (w, intercepts) = x.split_at_mut(penalized);
        let mut size = 0.0;
        for (k, intercept) in intercepts.iter_mut().enumerate() {
            let terms = w[k..].iter().step_by(classes).zip(&levels).map(|(w, level)| w * level);
            size += of_targets.abs() + terms.clone().map(f64::abs).sum::<f64>();
            *intercept += sign * (terms.sum::<f64>() - of_targets);
        }
        if intercepts.len() > 1 {
            let shared = vector::sum(intercepts) / classes as f64;
            intercepts.iter_mut().for_each(|intercept| *intercept -= shared);
        }
        size
    };
    let mut start = x0.map(|_| moved.start(x0)).transpose()?;
    start.iter_mut().for_each(|x| _ = translate(x, 1.0));
    if let Some(mut observer) = run.observer.take() {
        let translate = translate.clone();
        run.observer = Some(Box::new(move |record, x| {
            let mut x = x.to_vec();
            translate(&mut x, -1.0);
            observer(record, &x)
        }));
    }
    let mut outcome = solve(start.as_deref(), run)?;
    let (size, smoothness) = (translate(&mut outcome.point, -1.0), moved.risk.loss.smoothness());
    outcome.record.gap = outcome.record.gap.map(|gap| widened(gap, smoothness, size));
    Ok(outcome)
}
