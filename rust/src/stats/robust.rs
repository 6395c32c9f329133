//! Robust distance estimation: a point that is good whenever most of the points are.

use std::borrow::Cow;

use crate::error::{Result, filled};
use crate::linalg::vector::inline::sum_pairs;
use crate::run::Workers;
use crate::vectorized;

/// Centres that share one reading of the points.
const GROUP: usize = 8;

/// Up to this many coordinates, the loop runs over the points instead.
const NARROW: usize = 24;

/// Up to this many points that are not narrow, each distance is computed once, and kept.
const FEW: usize = 1500;

/// The position of the row of `points` whose ball must grow least to hold more than half of them.
/// Among equals, the first.
pub fn robust_center(points: &[f64], width: usize, workers: &Workers) -> Result<usize> {
    let (count, scaled) = (points.len() / width, rescaled(points, width)?);
    let known = (width > NARROW && count <= FEW).then(|| all_distances(&scaled, width, workers));
    let known = known.transpose()?;
    let parts = if known.is_some() { 1 } else { workers.parts(count.saturating_mul(points.len())) };
    let best = workers.map(0..parts, |part| {
        let (mut best, mut squares) = ((f64::INFINITY, 0), filled(0.0, GROUP * count)?);
        for first in (0..count).step_by(GROUP).skip(part).step_by(parts) {
            workers.check()?;
            let squares = &mut squares[..GROUP.min(count - first) * count];
            match &known {
                Some(all) => squares.copy_from_slice(&all[first * count..][..squares.len()]),
                None => vectorized!(distances(&scaled, width, first, squares)),
            }
            for (at, squares) in (first..).zip(squares.chunks_exact_mut(count)) {
                // Counting is cheaper than selecting, and rules most points out.
                let limit = best.0;
                if vectorized!(squares.iter().filter(|&&x| x < limit).count()) > count / 2 {
                    best = (*squares.select_nth_unstable_by(count / 2, f64::total_cmp).1, at);
                }
            }
        }
        Ok(best)
    })?;
    Ok(best.into_iter().fold((f64::INFINITY, 0), |a, b| if b < a { b } else { a }).1)
}

/// The points in units in which typical squares neither overflow nor vanish, by an exact change.
/// Narrow points are transposed.
fn rescaled(points: &[f64], width: usize) -> Result<Cow<'_, [f64]>> {
    let count = points.len() / width;
    let mut sizes = filled(0, count)?;
    vectorized!(for (size, point) in sizes.iter_mut().zip(points.chunks_exact(width)) {
        // The bits of floats that are not negative are in the same order as the floats.
        *size = point.iter().fold(0, |largest, x| x.abs().to_bits().max(largest));
    });
    let typical = f64::from_bits(*sizes.select_nth_unstable(count / 2).1);
    if width > NARROW && (1e-50..1e50).contains(&typical) {
        return Ok(points.into());
    }
    let mut scaled = filled(0.0, points.len())?;
    let unit = libm::ldexp(1.0, -libm::frexp(typical).1.clamp(-1022, 1022));
    let (across, down) = if width <= NARROW { (1, count) } else { (width, 1) };
    for (i, point) in points.chunks_exact(width).enumerate() {
        for (j, x) in point.iter().enumerate() {
            scaled[i * across + j * down] = (unit * x).clamp(-1e300, 1e300);
        }
    }
    Ok(scaled.into())
}

/// The matrix of squared distances, from strips of coordinates that stay in the cache.
fn all_distances(points: &[f64], width: usize, workers: &Workers) -> Result<Vec<f64>> {
    let count = points.len() / width;
    let (mut squares, strip) = (filled(0.0, count * count)?, (100_000 / count).clamp(512, 2048));
    for start in (0..width).step_by(strip) {
        workers.check()?;
        let part = |i: usize| &points[i * width..][start..width.min(start + strip)];
        vectorized!(for (i, row) in squares.chunks_exact_mut(count).enumerate() {
            for (j, square) in row[..i].iter_mut().enumerate() {
                *square += sum_pairs(part(i), part(j), |a, b| (a - b) * (a - b));
            }
        });
    }
    for (i, j) in (0..count).flat_map(|i| (0..i).map(move |j| (i, j))) {
        squares[j * count + i] = squares[i * count + j];
    }
    Ok(squares)
}

/// Fills a row of `squares` with the squared distances from each centre, from point `first` on.
#[inline(always)]
fn distances(scaled: &[f64], width: usize, first: usize, squares: &mut [f64]) {
    let count = scaled.len() / width;
    if width <= NARROW {
        squares.fill(0.0);
        for (centre, squares) in (first..).zip(squares.chunks_exact_mut(count)) {
            for column in scaled.chunks_exact(count) {
                let from = column[centre];
                for (square, x) in squares.iter_mut().zip(column) {
                    *square += (x - from) * (x - from);
                }
            }
        }
        return;
    }
    for (at, point) in scaled.chunks_exact(width).enumerate() {
        let centres = scaled[first * width..].chunks_exact(width);
        for (squares, centre) in squares.chunks_exact_mut(count).zip(centres) {
            squares[at] = sum_pairs(centre, point, |a, b| (a - b) * (a - b));
        }
    }
}
