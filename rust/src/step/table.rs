//! Runs a kernel over many arrays, on several threads if they are large.

use std::array::from_fn;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::atomic::{AtomicUsize, Ordering};

use half::{bf16, f16};

use super::kernel::{Dtype, Kernel};
use super::storage::{LANES, Storage};
use crate::error::{Result, require};
use crate::run::Workers;
use crate::vectorized;
#[cfg(target_arch = "x86_64")]
use {
    super::storage::native,
    crate::linalg::simd::{arch, once},
    pulp::Arch,
};

/// Elements of a piece. Sums are added piece by piece, so no thread count changes their bits.
const PIECE: usize = 1 << 15;

/// Pieces that a thread takes at a time.
const CLAIM: usize = 4;

/// Elements that repay waking a thread.
const PER_THREAD: usize = 400_000;

/// The memory of one dense array.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub address: usize,
    pub length: usize,
    pub dtype: Dtype,
}

/// Rows of arrays that correspond element by element, such as a parameter, its momentum and its
/// gradient. The first `written` arrays of a row may be changed.
pub struct Table {
    spans: Vec<Span>,
    written: usize,
    width: usize,
}

/// The elements `start..start + length` of each array of a row.
struct Piece<'a> {
    row: &'a [Span],
    start: usize,
    length: usize,
}

impl Table {
    /// `spans` holds the rows one after another, and `width` is not zero.
    ///
    /// # Safety
    ///
    /// While the table lives, every span is valid, aligned memory that nothing else uses, and
    /// writable if it is in a written column. No two spans overlap, and those of a row have one
    /// length and one type.
    pub unsafe fn new(spans: Vec<Span>, written: usize, width: usize) -> Self {
        Self { spans, written, width }
    }

    /// The number of written columns, and of those only read.
    pub fn columns(&self) -> (usize, usize) {
        (self.written, self.width - self.written)
    }

    /// The number of elements in a column.
    pub fn elements(&self) -> usize {
        self.spans.iter().step_by(self.width).map(|span| span.length).sum()
    }

    /// Leaves one column, to be read.
    pub fn keep_last_column(&mut self) {
        self.spans = self.spans.iter().skip(self.width - 1).step_by(self.width).copied().collect();
        (self.written, self.width) = (0, 1);
    }

    pub fn run<const W: usize, const R: usize, const S: usize>(
        &mut self,
        kernel: &impl Kernel<W, R, S>,
        threads: usize,
    ) -> Result<[f64; S]> {
        require(self.columns() == (W, R), "arrays", "have the kernel's columns", self.width)?;
        let pieces = self.spans.chunks_exact(self.width).flat_map(|row| {
            let piece = move |start| Piece { row, start, length: PIECE.min(row[0].length - start) };
            (0..row[0].length).step_by(PIECE).map(piece)
        });
        let threads = (self.elements() / PER_THREAD).clamp(1, threads.max(1));
        if threads == 1 {
            return Ok(pieces.map(|piece| piece.run(kernel)).fold([0.0; S], add));
        }
        let pieces: Vec<_> = pieces.collect();
        // Threads claim work as they go: one may have to share its core with torch's own, which
        // spin for a while after the backward pass.
        let next = AtomicUsize::new(0);
        let sums = Workers::new(threads).map(0..threads, |_| {
            let mut sums = Vec::new();
            loop {
                let first = next.fetch_add(CLAIM, Ordering::Relaxed);
                let Some(rest) = pieces.get(first..) else { return Ok(sums) };
                let claimed = rest.iter().take(CLAIM);
                sums.extend((first..).zip(claimed.map(|piece| piece.run(kernel))));
            }
        })?;
        let mut sums = sums.concat();
        sums.sort_unstable_by_key(|(at, _)| *at);
        Ok(sums.into_iter().map(|(_, sums)| sums).fold([0.0; S], add))
    }
}

impl Piece<'_> {
    fn run<const W: usize, const R: usize, const S: usize>(
        &self,
        &kernel: &impl Kernel<W, R, S>,
    ) -> [f64; S] {
        match self.row[0].dtype {
            Dtype::F64 => vectorized!(self.run_as::<f64, _, W, R, S>(kernel)),
            Dtype::F32 => vectorized!(self.run_as::<f32, _, W, R, S>(kernel)),
            Dtype::Bf16 => vectorized!(self.run_as::<bf16, _, W, R, S>(kernel)),
            #[cfg(target_arch = "x86_64")]
            Dtype::F16 if native::is_available() => match arch() {
                Arch::V4(simd) => simd.vectorize(once(
                    #[inline(always)]
                    || self.run_by::<native::Half, LANES, W, R, S>(kernel),
                )),
                // SAFETY: the CPU has AVX2 and F16C, or they would not be available.
                _ => unsafe { self.run_native(kernel) },
            },
            Dtype::F16 => self.run_as::<f16, _, W, R, S>(kernel),
        }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,f16c")]
    fn run_native<const W: usize, const R: usize, const S: usize>(
        &self,
        kernel: impl Kernel<W, R, S>,
    ) -> [f64; S] {
        self.run_by::<native::Half, LANES, W, R, S>(kernel)
    }

    /// The compiler vectorises a plain loop best, but only if it has no sum to keep in order.
    #[inline(always)]
    fn run_as<T, K, const W: usize, const R: usize, const S: usize>(&self, kernel: K) -> [f64; S]
    where
        T: Storage<1> + Storage<LANES>,
        K: Kernel<W, R, S>,
    {
        if K::GATHERS {
            self.run_by::<T, LANES, W, R, S>(kernel)
        } else {
            self.run_by::<T, 1, W, R, S>(kernel)
        }
    }

    /// `T` is the type of the row's arrays.
    #[inline(always)]
    fn run_by<T: Storage<N>, const N: usize, const W: usize, const R: usize, const S: usize>(
        &self,
        kernel: impl Kernel<W, R, S>,
    ) -> [f64; S] {
        let start = |column: usize| (self.row[column].address as *mut T).wrapping_add(self.start);
        // SAFETY: `Table::new` vouches for the spans, `Piece::run` chose `T` from their type, and
        // the piece lies inside them. Pieces are disjoint, and each belongs to one thread.
        let (written, read): ([&mut [T]; W], [&[T]; R]) = unsafe {
            (
                from_fn(|column| from_raw_parts_mut(start(column), self.length)),
                from_fn(|column| from_raw_parts(start(W + column), self.length)),
            )
        };
        let (mut sums, whole) = ([[0.0; N]; S], self.length / N);
        let (mut new, mut given) = ([[T::default(); N]; W], [[T::default(); N]; R]);
        for at in 0..whole {
            for column in 0..W {
                new[column] = written[column][..self.length].as_chunks().0[at];
            }
            for column in 0..R {
                given[column] = read[column][..self.length].as_chunks().0[at];
            }
            update(kernel, &mut new, &given, &mut sums);
            for column in 0..W {
                written[column][..self.length].as_chunks_mut().0[at] = new[column];
            }
        }
        let (done, rest) = (whole * N, self.length % N);
        if rest > 0 {
            let (mut new, mut given) = ([[T::default(); N]; W], [[T::default(); N]; R]);
            for (padded, array) in new.iter_mut().zip(&written) {
                padded[..rest].copy_from_slice(&array[done..]);
            }
            for (padded, array) in given.iter_mut().zip(read) {
                padded[..rest].copy_from_slice(&array[done..]);
            }
            update(kernel, &mut new, &given, &mut sums);
            for (padded, array) in new.iter().zip(written) {
                array[done..].copy_from_slice(&padded[..rest]);
            }
        }
        totals(&sums)
    }
}

/// Applies `kernel` to each lane.
#[inline(always)]
fn update<
    K: Kernel<W, R, S>,
    T: Storage<N>,
    const N: usize,
    const W: usize,
    const R: usize,
    const S: usize,
>(
    kernel: K,
    written: &mut [[T; N]; W],
    read: &[[T; N]; R],
    sums: &mut [[f64; N]; S],
) {
    let zero = T::Real::default();
    let (mut new, mut given) = ([[zero; N]; W], [[zero; N]; R]);
    for column in 0..W {
        new[column] = T::load(&written[column]);
    }
    for column in 0..R {
        given[column] = T::load(&read[column]);
    }
    for lane in 0..N {
        let (values, terms) =
            kernel.at(from_fn(|column| new[column][lane]), from_fn(|column| given[column][lane]));
        for column in 0..W {
            new[column][lane] = values[column];
        }
        for column in 0..if K::GATHERS { S } else { 0 } {
            sums[column][lane] += terms[column];
        }
    }
    for column in 0..W {
        written[column] = T::store(new[column]);
    }
}

/// Out of line, or the compiler shapes the loop before it to suit these sums.
#[inline(never)]
fn totals<const N: usize, const S: usize>(sums: &[[f64; N]; S]) -> [f64; S] {
    sums.map(|lanes| lanes.iter().sum())
}

#[inline(always)]
fn add<const S: usize>(a: [f64; S], b: [f64; S]) -> [f64; S] {
    from_fn(|at| a[at] + b[at])
}
