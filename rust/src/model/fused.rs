//! A sweep of dense `f64` rows with fused multiply-adds, in vectors as wide as the CPU's.
//!
//! It is for problems that need only a handful of passes over few columns. Linear models do not
//! use it, because their bits must not depend on the instruction set.

use std::array::from_fn;
use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::rows::Values;
use super::sweep::{Design, Entries, Kernel, Sweep};
use crate::error::{Result, filled};
use crate::linalg::simd::{arch, prefetch};
use crate::linalg::vector::{axpy, sum};
use crate::run::Workers;

/// The entries of a block, which stays in the first-level cache between its two uses.
const BLOCK: usize = 2400;

impl Design<'_> {
    /// As [`Self::sweep`], which it calls for every other storage.
    pub fn sweep_fused(&self, sweep: Sweep, workers: &Workers, kernel: Kernel) -> Result<f64> {
        let width = self.rows.width();
        let (values, batch, input, output, stores) = match (self.rows.dense_values(), sweep) {
            (
                Some(Values::F64(values)),
                Sweep { batch, input, output: Some((output, Entries::Plain)), stores },
            ) if self.classes == 1 => (values, batch, input, output, stores),
            (_, sweep) => return self.sweep(sweep, workers, kernel),
        };
        let count = batch.map_or(self.rows.count(), <[usize]>::len);
        let length = count.div_ceil(workers.parts(count * width / 4)).max(1);
        let input = input.filter(|x| x.iter().any(|&x| x != 0.0));
        let mut stores = stores.map(|store| store.chunks_mut(length));
        let shares = (0..count).step_by(length).map(|start| {
            (
                start..count.min(start + length),
                stores.each_mut().map(|store| store.next().unwrap_or_default()),
            )
        });
        let size = output.len();
        let results = workers.map(shares, |(positions, stores)| {
            let mut sums = filled(0.0, size)?;
            let share = Share {
                values,
                width,
                batch,
                input,
                positions,
                stores,
                sums: &mut sums,
                workers,
                kernel,
            };
            Ok((arch().dispatch(share)?, sums))
        })?;
        output.fill(0.0);
        results.iter().for_each(|(_, sums)| axpy(1.0, sums, output));
        Ok(results.iter().map(|(total, _)| total).sum())
    }
}

/// One thread's part of a sweep.
struct Share<'a> {
    values: &'a [f64],
    width: usize,
    batch: Option<&'a [usize]>,
    input: Option<&'a [f64]>,
    positions: Range<usize>,
    stores: [&'a mut [f64]; 2],
    sums: &'a mut [f64],
    workers: &'a Workers,
    kernel: Kernel<'a>,
}

/// Four rows, as whole vectors and the rest.
type Quad<'a, S> = [(&'a [<S as Simd>::f64s], &'a [f64]); 4];

impl WithSimd for Share<'_> {
    type Output = Result<f64>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Result<f64> {
        let Self { values, width, batch, input, positions, stores, sums, workers, kernel } = self;
        let (last, block) = (positions.end - 1, 4 * (BLOCK / 4 / width).clamp(1, 64));
        let (sums, constant) = sums.split_at_mut(width);
        let (sums, sums_rest) = S::as_mut_simd_f64s(sums);
        let mut rest = simd.splat_f64s(0.0);
        let mut stores = stores.map(|store| store.chunks_mut(block));
        let (mut buffer, mut total, mut lost) = ([0.0; 256], 0.0, 0.0);
        let mut starts = [[0; 4]; 128];

        for (number, start) in positions.clone().step_by(block).enumerate() {
            if number % 256 == 0 || width > BLOCK {
                workers.check()?;
            }
            let here = start..positions.end.min(start + block);
            // Past the end the last row stands in, with a coefficient of zero.
            let offsets = starts.as_flattened_mut()[..2 * block].iter_mut().zip(start..);
            match batch {
                Some(batch) => {
                    offsets.for_each(|(offset, at)| *offset = batch[at.min(last)] * width)
                }
                None => offsets.for_each(|(offset, at)| *offset = at.min(last) * width),
            }
            let (own, ahead) = starts.split_at(block / 4);
            let z = &mut buffer[..block];
            match input {
                None => z.fill(0.0),
                Some(x) => {
                    let (x, intercept) = (&x[..width], x.get(width).copied().unwrap_or(0.0));
                    let (x, x_rest) = S::as_simd_f64s(x);
                    let x_rest = simd.partial_load_f64s(x_rest);
                    for ((own, ahead), z) in own.iter().zip(ahead).zip(z.as_chunks_mut::<4>().0) {
                        let products = dots(
                            simd,
                            quad::<S>(values, width, own),
                            x,
                            x_rest,
                            values,
                            &ahead[..2],
                        );
                        *z = from_fn(
                            #[inline(always)]
                            |k| intercept + simd.reduce_sum_f64s(products[k]),
                        );
                    }
                }
            }
            let stores = stores.each_mut().map(|store| store.next().unwrap_or_default());
            let (used, unused) = z.split_at_mut(here.len());
            unused.fill(0.0);
            // Compensated, so that the error of the sum does not grow with the rows.
            let term = kernel(here, used, stores) - lost;
            let raised = total + term;
            (total, lost) =
                (raised, if raised.is_finite() { (raised - total) - term } else { 0.0 });
            constant.iter_mut().for_each(|constant| *constant += sum(z));
            for ((own, ahead), c) in own.iter().zip(ahead).zip(z.as_chunks::<4>().0) {
                let ahead = &ahead[if input.is_some() { 2 } else { 0 }..];
                add(simd, quad::<S>(values, width, own), c, (sums, &mut rest), values, ahead);
            }
        }
        simd.partial_store_f64s(sums_rest, rest);
        Ok(total)
    }
}

#[inline(always)]
fn quad<'a, S: Simd>(values: &'a [f64], width: usize, starts: &[usize; 4]) -> Quad<'a, S> {
    from_fn(
        #[inline(always)]
        |k| S::as_simd_f64s(&values[starts[k]..][..width]),
    )
}

/// Asks for vector `at` of the rows that start at `ahead`. The requests are spread through the
/// arithmetic, so that the memory bus is never idle.
#[inline(always)]
fn fetch<S: Simd>(values: &[f64], ahead: &[usize], at: usize) {
    for &start in ahead {
        prefetch(values.as_ptr().wrapping_add(start).cast::<S::f64s>().wrapping_add(at));
    }
}

#[inline(always)]
fn dots<S: Simd>(
    simd: S,
    rows: Quad<S>,
    x: &[S::f64s],
    x_rest: S::f64s,
    values: &[f64],
    ahead: &[usize],
) -> [S::f64s; 4] {
    let whole: [_; 4] = from_fn(|k| &rows[k].0[..x.len()]);
    let mut sums: [_; 4] = from_fn(
        #[inline(always)]
        |k| simd.mul_f64s(simd.partial_load_f64s(rows[k].1), x_rest),
    );
    for (at, &x) in x.iter().enumerate() {
        fetch::<S>(values, ahead, at);
        for k in 0..4 {
            sums[k] = simd.mul_add_e_f64s(whole[k][at], x, sums[k]);
        }
    }
    fetch::<S>(values, ahead, x.len());
    sums
}

#[inline(always)]
fn add<S: Simd>(
    simd: S,
    rows: Quad<S>,
    coefficients: &[f64; 4],
    (sums, rest): (&mut [S::f64s], &mut S::f64s),
    values: &[f64],
    ahead: &[usize],
) {
    let c: [_; 4] = from_fn(
        #[inline(always)]
        |k| simd.splat_f64s(coefficients[k]),
    );
    let whole: [_; 4] = from_fn(|k| &rows[k].0[..sums.len()]);
    for (at, sum) in sums.iter_mut().enumerate() {
        fetch::<S>(values, ahead, at);
        *sum = combine(simd, c, from_fn(|k| whole[k][at]), *sum);
    }
    fetch::<S>(values, ahead, sums.len());
    *rest = combine(
        simd,
        c,
        from_fn(
            #[inline(always)]
            |k| simd.partial_load_f64s(rows[k].1),
        ),
        *rest,
    );
}

/// `sum + c'x`, with a single addition on the path from one `sum` to the next.
#[inline(always)]
fn combine<S: Simd>(simd: S, c: [S::f64s; 4], x: [S::f64s; 4], sum: S::f64s) -> S::f64s {
    let mut part = simd.mul_f64s(c[0], x[0]);
    for k in 1..4 {
        part = simd.mul_add_e_f64s(c[k], x[k], part);
    }
    simd.add_f64s(sum, part)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::linalg::vector::distance;
    use crate::model::rows::Rows;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn agrees_with_the_general_sweep(count in 1..700usize, width in 1..40usize, intercept: bool, every in 1..4usize) {
            let values: Vec<f64> = (0..count * width).map(|at| (at as f64).sin()).collect();
            let design = Design { rows: Rows::dense(&values, width), classes: 1, intercept };
            let x: Vec<f64> = (0..design.dimension()).map(|at| (at as f64).cos()).collect();
            let ids: Vec<usize> = (0..count).rev().step_by(every).collect();
            let [fast, general] = [Design::sweep_fused, Design::sweep].map(|method| {
                let (mut output, mut stored) = (x.clone(), vec![0.0; ids.len()]);
                let (batch, stores) = ((every > 1).then_some(&ids[..]), [&mut stored[..], &mut []]);
                let sweep = Sweep { batch, input: Some(&x), output: Some((&mut output, Entries::Plain)), stores };
                let total = method(&design, sweep, &Workers::new(1), &|at, z, [store, _]| {
                    store.copy_from_slice(z);
                    z.iter_mut().zip(at).for_each(|(z, at)| *z = z.tanh() + (at % 3) as f64);
                    sum(z)
                });
                [output, stored, vec![total.unwrap()]].concat()
            });
            prop_assert!(distance(&fast, &general) < 1e-9);
        }
    }
}
