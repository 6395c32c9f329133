//! What one pass tells of a stored matrix.

use crate::error::Result;
use crate::model::rows::Rows;
use crate::run::Workers;

/// A lower bound on the eigenvalues, from Gershgorin's discs; `None` unless the matrix is exactly
/// symmetric. That is told without a transposed copy: mirrored entries add and subtract one hash.
pub fn lowest_disc(rows: &Rows, workers: &Workers) -> Result<Option<f64>> {
    let (mut bound, mut balance) = (f64::INFINITY, 0_u64);
    for stretch in rows.stretches(0..rows.count()) {
        workers.check()?;
        for i in stretch {
            let mut end = 0.0;
            rows.for_each(i, |j, entry| {
                end += if j == i { entry } else { -entry.abs() };
                let place = (i.min(j) as u64) << 32 | i.max(j) as u64;
                let sign = if entry == 0.0 { 0 } else { i.cmp(&j) as i64 as u64 };
                balance =
                    balance.wrapping_add(sign.wrapping_mul(mix(mix(place) ^ entry.to_bits())));
            });
            bound = bound.min(end);
        }
    }
    Ok((balance == 0).then_some(bound))
}

/// Folds the two halves of a product with a large odd number.
#[inline(always)]
fn mix(bits: u64) -> u64 {
    let product = u128::from(bits) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}
