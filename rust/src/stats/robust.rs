//! Robust distance estimation: a point that is good whenever most of the points are.

use crate::error::Result;
use crate::linalg::vector::inline::sum_pairs;
use crate::run::{Workers, share};
use crate::vectorized;

/// The position of the row of `points` whose ball must grow least to hold more than half of them.
/// Among equals, the first.
pub fn robust_center(points: &[f64], width: usize, workers: &Workers) -> Result<usize> {
    let count = points.len() / width;
    let parts = workers.parts(count.saturating_mul(points.len()));
    let best = workers.map(0..parts, |part| {
        let (mut best, mut squares) = ((f64::INFINITY, 0), vec![0.0; count]);
        for at in share(count, part, parts) {
            workers.check()?;
            let centre = &points[at * width..][..width];
            vectorized!(
                for (square, point) in squares.iter_mut().zip(points.chunks_exact(width)) {
                    *square = sum_pairs(centre, point, |a, b| (a - b) * (a - b));
                }
            );
            // Counting is cheaper than selecting, and rules most points out.
            if squares.iter().filter(|&&square| square < best.0).count() > count / 2 {
                best = (*squares.select_nth_unstable_by(count / 2, f64::total_cmp).1, at);
            }
        }
        Ok(best)
    })?;
    Ok(best.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, at)| at))
}
