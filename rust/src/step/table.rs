//! Runs a kernel over many arrays, on several threads if they are large.

use std::array::from_fn;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::atomic::{AtomicUsize, Ordering};

use half::{bf16, f16};

use super::kernel::{BLOCK, Dtype, Kernel, Narrow, Real, Widened};
use crate::error::{Result, require};
use crate::run::Workers;
use crate::vectorized;

/// Elements of a piece. Sums are added piece by piece, so no thread count changes their bits.
const PIECE: usize = 32 * BLOCK;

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
///
/// Not `Copy`: a closure that consumes its capture is inlined into `vectorized!` however large it
/// is, while any other is called through a shim that has only the baseline instructions.
#[derive(Clone)]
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

    pub fn run<const W: usize, const R: usize, const S: usize>(
        &mut self,
        kernel: &impl Kernel<W, R, S>,
        threads: usize,
    ) -> Result<[f64; S]> {
        require(self.columns() == (W, R), "arrays", "have the kernel's columns", self.width)?;
        let mut pieces = Vec::with_capacity(self.spans.len() / self.width);
        for row in self.spans.chunks_exact(self.width) {
            for start in (0..row[0].length).step_by(PIECE) {
                pieces.push(Piece { row, start, length: PIECE.min(row[0].length - start) });
            }
        }
        let size: usize = pieces.iter().map(|piece| piece.length).sum();
        let threads = (size / PER_THREAD).clamp(1, threads.max(1));
        // Threads claim work as they go: one may have to share its core with torch's own, which
        // spin for a while after the backward pass.
        let next = AtomicUsize::new(0);
        let sums = Workers::new(threads).map(0..threads, |_| {
            let mut sums = Vec::new();
            loop {
                let first = next.fetch_add(CLAIM, Ordering::Relaxed);
                let Some(rest) = pieces.get(first..) else { return Ok(sums) };
                let claimed = rest.iter().take(CLAIM).cloned();
                sums.extend((first..).zip(claimed.map(|piece| piece.run(kernel))));
            }
        })?;
        let mut sums = sums.concat();
        sums.sort_unstable_by_key(|(at, _)| *at);
        Ok(sums.into_iter().map(|(_, sums)| sums).fold([0.0; S], add))
    }
}

impl<'a> Piece<'a> {
    fn run<const W: usize, const R: usize, const S: usize>(
        self,
        kernel: &impl Kernel<W, R, S>,
    ) -> [f64; S] {
        match self.row[0].dtype {
            Dtype::F64 => vectorized!(self.direct::<f64, W, R, S>(kernel)),
            Dtype::F32 => vectorized!(self.direct::<f32, W, R, S>(kernel)),
            Dtype::F16 => vectorized!(self.widened::<f16, W, R, S>(kernel)),
            Dtype::Bf16 => vectorized!(self.widened::<bf16, W, R, S>(kernel)),
        }
    }

    #[inline(always)]
    fn direct<T: Real + 'a, const W: usize, const R: usize, const S: usize>(
        self,
        kernel: &impl Kernel<W, R, S>,
    ) -> [f64; S] {
        let mut sums = [0.0; S];
        for at in (0..self.length).step_by(BLOCK) {
            let (_, written, read) = self.block::<T, W, R>(at);
            sums = add(sums, kernel.run(written, read));
        }
        sums
    }

    #[inline(always)]
    fn widened<N: Narrow + 'a, const W: usize, const R: usize, const S: usize>(
        self,
        kernel: &impl Kernel<W, R, S>,
    ) -> [f64; S] {
        let (mut sums, mut wide) = ([0.0; S], Widened::new());
        for at in (0..self.length).step_by(BLOCK) {
            let (length, written, read) = self.block::<N, W, R>(at);
            sums = add(sums, wide.run(kernel, length, written, read));
        }
        sums
    }

    #[inline(always)]
    fn block<T, const W: usize, const R: usize>(
        &self,
        at: usize,
    ) -> (usize, [&'a mut [T]; W], [&'a [T]; R]) {
        let length = BLOCK.min(self.length - at);
        let start =
            |column: usize| (self.row[column].address as *mut T).wrapping_add(self.start + at);
        // SAFETY: `Table::new` vouches for the spans, `Piece::run` chose `T` from their type, and
        // the block lies inside them. Pieces are disjoint, each belongs to one thread, and a
        // block's slices are dropped before the next are made.
        unsafe {
            let written = from_fn(|column| from_raw_parts_mut(start(column), length));
            (length, written, from_fn(|column| from_raw_parts(start(W + column), length)))
        }
    }
}

#[inline(always)]
fn add<const S: usize>(a: [f64; S], b: [f64; S]) -> [f64; S] {
    from_fn(|at| a[at] + b[at])
}
