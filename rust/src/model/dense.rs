//! Products of dense rows with one vector, four rows at a time so that they share its loads.

use super::rows::wide;
use crate::linalg::simd::prefetch;
use crate::linalg::vector::inline;
use crate::vectorized;

const LANES: usize = 8;

/// How many bytes ahead rows are asked for.
const AHEAD: usize = 8192;

/// Row-major values.
#[derive(Clone, Copy)]
pub struct Dense<'a, T> {
    pub values: &'a [T],
    pub width: usize,
}

impl<'a, T: Copy + Into<f64>> Dense<'a, T> {
    /// Up to four rows; the last stands in for any that are missing.
    #[inline(always)]
    fn four(&self, ids: &[usize]) -> [&'a [T]; 4] {
        let row = |k: usize| &self.values[ids[k.min(ids.len() - 1)] * self.width..][..self.width];
        [row(0), row(1), row(2), row(3)]
    }

    /// `z[at] = b + x'w` for `x` row `ids[at]`. `ids` may go on beyond `z`, to be prefetched.
    pub fn margins(&self, ids: &[usize], w: &[f64], b: f64, z: &mut [f64]) {
        let width = self.width;
        if width < LANES {
            for (&i, z) in ids.iter().zip(z) {
                *z = self.values[i * width..][..width]
                    .iter()
                    .zip(w)
                    .fold(b, |z, (&x, w)| z + wide(x) * w);
            }
            return;
        }
        // The last block overlaps the one before it, with zeros where it does.
        let (blocks, rest) = w[..width].as_chunks::<LANES>();
        let mut last = [0.0; LANES];
        last[LANES - rest.len()..].copy_from_slice(rest);
        let distance = 4 * (1 + AHEAD / (4 * width * size_of::<T>()));
        vectorized!(for (group, z) in z.chunks_mut(4).enumerate() {
            let rows = self.four(&ids[4 * group..][..z.len()]);
            let ahead = self.four(&ids[(4 * group + distance).min(ids.len() - 1)..]);
            let mut sums = [[0.0; LANES]; 4];
            for (block, w) in blocks.iter().enumerate() {
                add_products(&rows, &ahead, block * LANES, w, &mut sums);
            }
            add_products(&rows, &ahead, width - LANES, &last, &mut sums);
            for (z, sums) in z.iter_mut().zip(sums) {
                *z = b + inline::fold(sums);
            }
        });
    }

    /// `out += sum_at c[at] f(x)`, entry by entry, for `x` row `ids[at]`. `next` is prefetched.
    pub fn sums(
        &self,
        ids: &[usize],
        next: &[usize],
        c: &[f64],
        f: impl Fn(f64) -> f64,
        out: &mut [f64],
    ) {
        let width = self.width;
        let out = &mut out[..width];
        vectorized!(for (group, (ids, c)) in ids.chunks(4).zip(c.chunks(4)).enumerate() {
            let [c0, c1, c2, c3] = [0, 1, 2, 3].map(|k| c.get(k).copied().unwrap_or(0.0));
            let [x0, x1, x2, x3] = self.four(ids);
            let ahead =
                self.four(next.get(4 * group..).filter(|next| !next.is_empty()).unwrap_or(ids));
            let (blocks, rest) = out.as_chunks_mut::<LANES>();
            for (block, out) in blocks.iter_mut().enumerate() {
                let at = block * LANES;
                for row in ahead {
                    prefetch(row.as_ptr().wrapping_add(at));
                }
                let (x0, x1, x2, x3) = (
                    &x0[at..at + LANES],
                    &x1[at..at + LANES],
                    &x2[at..at + LANES],
                    &x3[at..at + LANES],
                );
                let mut sums = *out;
                for j in 0..LANES {
                    sums[j] += (c0 * f(wide(x0[j])) + c1 * f(wide(x1[j])))
                        + (c2 * f(wide(x2[j])) + c3 * f(wide(x3[j])));
                }
                *out = sums;
            }
            for (j, out) in (width - rest.len()..).zip(rest) {
                *out += (c0 * f(wide(x0[j])) + c1 * f(wide(x1[j])))
                    + (c2 * f(wide(x2[j])) + c3 * f(wide(x3[j])));
            }
        });
    }
}

#[inline(always)]
fn add_products<T: Copy + Into<f64>>(
    rows: &[&[T]; 4],
    ahead: &[&[T]; 4],
    at: usize,
    w: &[f64; LANES],
    sums: &mut [[f64; LANES]; 4],
) {
    for k in 0..4 {
        prefetch(ahead[k].as_ptr().wrapping_add(at));
        let x = &rows[k][at..at + LANES];
        for lane in 0..LANES {
            sums[k][lane] += wide(x[lane]) * w[lane];
        }
    }
}
