//! A symmetric matrix, stored so that one aligned sweep both updates and multiplies it.
//!
//! Columns come in panels of eight. Each holds its rows from the panel's first to a multiple of
//! eight, so diagonal blocks are whole and the kernel has no ragged edge.

use std::ops::{Deref, DerefMut};

use pulp::{Simd, WithSimd};

use crate::error::{Error, Result, filled};
use crate::linalg::simd::arch;
use crate::run::Workers;
use crate::vectorized;

const PANEL: usize = 8;

/// Columns that the kernel takes together.
const GROUP: usize = 4;

/// Zeros that start on a cache line.
pub struct Aligned {
    values: Vec<f64>,
    start: usize,
}

impl Aligned {
    pub fn zeros(count: usize) -> Result<Self> {
        let mut values = filled(0.0, count + PANEL)?;
        let start = values.as_ptr().align_offset(64).min(PANEL);
        values.truncate(start + count);
        Ok(Self { values, start })
    }
}

impl Deref for Aligned {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        &self.values[self.start..]
    }
}

impl DerefMut for Aligned {
    fn deref_mut(&mut self) -> &mut [f64] {
        &mut self.values[self.start..]
    }
}

pub struct Symmetric {
    dimension: usize,
    padded: usize,
    values: Aligned,
    largest: f64,
    /// Sweeps alternate in direction, so that each starts on what is still in the cache.
    backwards: bool,
}

/// Magnitudes order as their bits do, with NaN above all.
#[inline(always)]
fn magnitude(x: f64) -> u64 {
    x.abs().to_bits()
}

impl Symmetric {
    fn zeros(dimension: usize) -> Result<Self> {
        let padded = dimension.next_multiple_of(PANEL);
        let values = Aligned::zeros(padded * (padded + PANEL) / 2)?;
        Ok(Self { dimension, padded, values, largest: 0.0, backwards: false })
    }

    /// The symmetric part of the square matrix `full`, which the user knows as `name`. It must be
    /// finite, and symmetric to `asymmetry` times its largest entry.
    pub fn new(
        name: &str,
        full: &[f64],
        dimension: usize,
        asymmetry: f64,
        workers: &Workers,
    ) -> Result<Self> {
        let mut matrix = Self::zeros(dimension)?;
        let (mut largest, mut skew) = (0, 0);
        let mut mirror = vec![[0.0; PANEL]; dimension];
        for top in (0..dimension).step_by(PANEL) {
            if top % 256 == 248 {
                workers.check()?;
            }
            let width = PANEL.min(dimension - top);
            for (copy, row) in mirror.iter_mut().zip(full.chunks_exact(dimension)).skip(top) {
                match row[top..].first_chunk() {
                    Some(whole) => *copy = *whole,
                    None => copy[..width].copy_from_slice(&row[top..]),
                }
            }
            vectorized!(for k in 0..width {
                let row = &full[(top + k) * dimension..][top..dimension];
                let column = matrix.column_mut(top + k, top);
                let (mut most, mut gap) = (0, 0);
                for ((mean, &a), mirrored) in column.iter_mut().zip(row).zip(&mirror[top..]) {
                    let b = mirrored[k];
                    *mean = 0.5 * a + 0.5 * b;
                    most = most.max(magnitude(*mean));
                    gap = gap.max(magnitude(a - b));
                }
                (largest, skew) = (largest.max(most), skew.max(gap));
            });
        }
        let (largest, skew) = (f64::from_bits(largest), f64::from_bits(skew));
        if !largest.is_finite() {
            let found = full.iter().find(|x| !x.is_finite()).unwrap_or(&largest);
            return Err(Error::invalid(name, "be finite", found));
        }
        if skew > asymmetry * largest {
            let found =
                format!("mirrored entries {skew:.3e} apart, in entries up to {largest:.3e}");
            return Err(Error::invalid(name, "be symmetric", found));
        }
        matrix.largest = largest;
        Ok(matrix)
    }

    pub fn dimension(&self) -> usize {
        self.dimension
    }

    /// The length of the vectors of [`Self::sweep`].
    pub(super) fn padded(&self) -> usize {
        self.padded
    }

    /// The largest magnitude of an entry, before any sweep.
    pub(super) fn largest(&self) -> f64 {
        self.largest
    }

    fn span(&self, column: usize, first_row: usize) -> std::ops::Range<usize> {
        let top = column / PANEL * PANEL;
        let start = offset(self.padded, column);
        start + first_row - top..start + self.dimension - top
    }

    /// A column from `first_row` down, which must not be above its panel.
    pub(super) fn column(&self, column: usize, first_row: usize) -> &[f64] {
        &self.values[self.span(column, first_row)]
    }

    pub(super) fn column_mut(&mut self, column: usize, first_row: usize) -> &mut [f64] {
        let span = self.span(column, first_row);
        &mut self.values[span]
    }

    pub(super) fn diagonal(&self, i: usize) -> f64 {
        self.column(i, i)[0]
    }

    pub fn add_to_diagonal(&mut self, values: &[f64]) {
        for (i, value) in values.iter().enumerate() {
            self.column_mut(i, i)[0] += value;
            self.largest = self.largest.max(self.diagonal(i).abs());
        }
    }

    pub(super) fn divide(&mut self, divisor: f64) {
        vectorized!(self.values.iter_mut().for_each(|x| *x /= divisor));
    }

    /// `image = A v`, through `scratch`, which holds two padded vectors.
    pub(super) fn multiply(&mut self, v: &[f64], image: &mut [f64], scratch: &mut Aligned) {
        let (input, output) = scratch.split_at_mut(self.padded);
        input[..v.len()].copy_from_slice(v);
        self.sweep::<false>(0, [input; 3], output);
        image.copy_from_slice(&output[..v.len()]);
    }

    /// On the rows and columns from `first`: `A -= u w' + w u'` if `UPDATE`, then `z = A v`.
    /// `u`, `w` and `v` must be zero before `first`, and `z` comes out so.
    pub(super) fn sweep<const UPDATE: bool>(
        &mut self,
        first: usize,
        [u, w, v]: [&[f64]; 3],
        z: &mut [f64],
    ) {
        self.backwards = !self.backwards;
        z[first..].fill(0.0);
        arch().dispatch(Sweep::<UPDATE> { matrix: self, first, u, w, v, z });
        z[..first].fill(0.0);
    }
}

#[inline(always)]
fn offset(padded: usize, column: usize) -> usize {
    let top = column / PANEL * PANEL;
    top * (2 * padded + PANEL - top) / 2 + (column - top) * (padded - top)
}

struct Sweep<'a, const UPDATE: bool> {
    matrix: &'a mut Symmetric,
    first: usize,
    u: &'a [f64],
    w: &'a [f64],
    v: &'a [f64],
    z: &'a mut [f64],
}

impl<const UPDATE: bool> WithSimd for Sweep<'_, UPDATE> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { matrix, first, u, w, v, z } = self;
        let (padded, backwards) = (matrix.padded, matrix.backwards);
        let groups = first / GROUP..matrix.dimension.div_ceil(GROUP);
        let block = PANEL * size_of::<f64>() / size_of::<S::f64s>();
        for turn in 0..groups.len() {
            let left = GROUP * if backwards { groups.end - 1 - turn } else { groups.start + turn };
            let top = left / PANEL * PANEL;
            let rows_z = S::as_mut_simd_f64s(&mut z[top..padded]).0;
            let count = rows_z.len();
            let rows_u = &S::as_simd_f64s(&u[top..]).0[..count];
            let rows_w = &S::as_simd_f64s(&w[top..]).0[..count];
            let rows_v = &S::as_simd_f64s(&v[top..]).0[..count];
            let rest = S::as_mut_simd_f64s(&mut matrix.values[offset(padded, left)..]).0;
            let (c0, rest) = rest.split_at_mut(count);
            let (c1, rest) = rest.split_at_mut(count);
            let (c2, rest) = rest.split_at_mut(count);
            let c3 = &mut rest[..count];
            let mut dots = [simd.splat_f64s(0.0); GROUP];
            let (mut own_u, mut own_w, mut own_v) = (dots, dots, dots);
            for k in 0..GROUP {
                own_u[k] = simd.splat_f64s(-u[left + k]);
                own_w[k] = simd.splat_f64s(-w[left + k]);
                own_v[k] = simd.splat_f64s(v[left + k]);
            }
            for i in 0..count {
                let (u, w, v, mut sum) = (rows_u[i], rows_w[i], rows_v[i], rows_z[i]);
                let entries = [&mut c0[i], &mut c1[i], &mut c2[i], &mut c3[i]];
                for k in 0..GROUP {
                    let mut a = *entries[k];
                    if UPDATE {
                        a = simd.mul_add_e_f64s(u, own_w[k], simd.mul_add_e_f64s(w, own_u[k], a));
                        *entries[k] = a;
                    }
                    dots[k] = simd.mul_add_e_f64s(a, v, dots[k]);
                    sum = simd.mul_add_e_f64s(a, own_v[k], sum);
                }
                // The diagonal block is whole, so its mirror image must not count again.
                if i >= block {
                    rows_z[i] = sum;
                }
            }
            for k in 0..GROUP {
                z[left + k] += simd.reduce_sum_f64s(dots[k]);
            }
        }
    }
}
