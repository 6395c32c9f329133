//! A borrowed data matrix, read a row at a time: dense or CSR, `f32` or `f64`, in place.
//!
//! The storage is chosen once for each row, by a branch that is always predicted. Solvers are
//! therefore compiled once, and only their innermost loops for each storage.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::linalg::simd::prefetch;
use crate::linalg::vector::inline;
use crate::vectorized;

#[derive(Clone, Copy)]
pub enum Values<'a> {
    F32(&'a [f32]),
    F64(&'a [f64]),
}

/// CSR indices. SciPy's are signed: read as unsigned, a negative one is out of range.
#[derive(Clone, Copy)]
pub enum Pattern<'a> {
    Dense,
    Narrow { starts: &'a [u32], columns: &'a [u32] },
    Wide { starts: &'a [u64], columns: &'a [u64] },
}

/// Every column index is below `width`: the constructor checks it, and the kernels rely on it.
/// Solvers also take it that no column repeats within a row, which [`Rows::inspect`] tells.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    count: usize,
    width: usize,
    /// The value of a last column that every row has and none stores.
    constant: Option<f64>,
    values: Values<'a>,
    pattern: Pattern<'a>,
}

pub(super) trait Index: Copy + Ord {
    fn get(self) -> usize;
}

impl Index for u32 {
    #[inline(always)]
    fn get(self) -> usize {
        self as usize
    }
}

impl Index for u64 {
    #[inline(always)]
    fn get(self) -> usize {
        self as usize
    }
}

#[inline(always)]
pub(super) fn wide<T: Into<f64>>(value: T) -> f64 {
    value.into()
}

/// Binds row `$i` with its own types, and evaluates the arm that suits it.
macro_rules! with_row {
    ($rows:expr, $i:expr, |$dense:ident| $on_dense:expr, |$values:ident, $columns:ident| $on_sparse:expr) => {{
        use $crate::model::rows::{Pattern, Values};
        let span = $rows.span($i);
        match $rows.storage() {
            (Values::F64(all), Pattern::Dense) => {
                let $dense = &all[span];
                $on_dense
            }
            (Values::F32(all), Pattern::Dense) => {
                let $dense = &all[span];
                $on_dense
            }
            (Values::F64(all), Pattern::Narrow { columns, .. }) => {
                let ($values, $columns) = (&all[span.clone()], &columns[span]);
                $on_sparse
            }
            (Values::F32(all), Pattern::Narrow { columns, .. }) => {
                let ($values, $columns) = (&all[span.clone()], &columns[span]);
                $on_sparse
            }
            (Values::F64(all), Pattern::Wide { columns, .. }) => {
                let ($values, $columns) = (&all[span.clone()], &columns[span]);
                $on_sparse
            }
            (Values::F32(all), Pattern::Wide { columns, .. }) => {
                let ($values, $columns) = (&all[span.clone()], &columns[span]);
                $on_sparse
            }
        }
    }};
}

impl<'a> Rows<'a> {
    /// Checks the structure, in one sweep of the indices. Errors call the matrix `name`.
    pub fn new(
        name: &str,
        shape: (usize, usize),
        values: Values<'a>,
        pattern: Pattern<'a>,
    ) -> Result<Self> {
        let stored = match values {
            Values::F32(values) => values.len(),
            Values::F64(values) => values.len(),
        };
        let fault = match pattern {
            Pattern::Dense => {
                (shape.0.checked_mul(shape.1) != Some(stored)).then_some("the wrong size")
            }
            Pattern::Narrow { starts, columns } => csr_fault(shape, stored, starts, columns),
            Pattern::Wide { starts, columns } => csr_fault(shape, stored, starts, columns),
        };
        match fault {
            Some(fault) => Err(Error::invalid(name, "have a valid CSR structure", fault)),
            None => Ok(Self { count: shape.0, width: shape.1, constant: None, values, pattern }),
        }
    }

    /// CSR that this crate built, with columns below `width`.
    pub(super) fn trusted(
        width: usize,
        starts: &'a [u32],
        columns: &'a [u32],
        values: &'a [f64],
    ) -> Self {
        let pattern = Pattern::Narrow { starts, columns };
        Self {
            count: starts.len() - 1,
            width,
            constant: None,
            values: Values::F64(values),
            pattern,
        }
    }

    /// Row-major `values`, which must fill whole rows.
    pub fn dense(values: &'a [f64], width: usize) -> Self {
        Self {
            count: values.len() / width,
            width,
            constant: None,
            values: Values::F64(values),
            pattern: Pattern::Dense,
        }
    }

    /// The same rows with one more column, all of this value, at no cost in memory.
    pub fn with_constant(self, value: f64) -> Self {
        Self {
            width: self.width + usize::from(self.constant.is_none()),
            constant: Some(value),
            ..self
        }
    }

    /// The same pattern with other values, one for each stored entry.
    pub fn with_values(self, values: &'a [f64]) -> Self {
        Self { values: Values::F64(values), ..self }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    pub fn is_dense(&self) -> bool {
        matches!(self.pattern, Pattern::Dense)
    }

    /// The values, if they are dense and hold every column.
    pub(super) fn dense_values(&self) -> Option<Values<'a>> {
        (self.is_dense() && self.constant.is_none()).then_some(self.values)
    }

    /// The number of stored entries.
    pub fn stored(&self) -> usize {
        self.count.checked_sub(1).map_or(0, |last| self.span(last).end)
    }

    #[inline(always)]
    pub(super) fn storage(&self) -> (Values<'a>, Pattern<'a>) {
        (self.values, self.pattern)
    }

    /// Where row `i` lies among the stored entries.
    #[inline(always)]
    pub fn span(&self, i: usize) -> Range<usize> {
        match self.pattern {
            Pattern::Dense => {
                let length = self.width - usize::from(self.constant.is_some());
                i * length..i * length + length
            }
            Pattern::Narrow { starts, .. } => starts[i].get()..starts[i + 1].get(),
            Pattern::Wide { starts, .. } => starts[i].get()..starts[i + 1].get(),
        }
    }

    /// Asks for the bounds of row `i`, which [`Self::prefetch`] will read.
    #[inline(always)]
    pub fn prefetch_span(&self, i: usize) {
        match self.pattern {
            Pattern::Dense => {}
            Pattern::Narrow { starts, .. } => prefetch(starts.as_ptr().wrapping_add(i)),
            Pattern::Wide { starts, .. } => prefetch(starts.as_ptr().wrapping_add(i)),
        }
    }

    /// Asks for row `i`, up to its first 8 KiB.
    #[inline(always)]
    pub fn prefetch(&self, i: usize) {
        #[inline(always)]
        fn lines<T>(items: &[T]) {
            let start = items.as_ptr().cast::<u8>();
            for offset in (0..size_of_val(items).min(8192) + start.addr() % 64).step_by(64) {
                prefetch(start.wrapping_add(offset));
            }
        }
        with_row!(self, i, |values| lines(values), |values, columns| {
            lines(columns);
            lines(values);
        });
    }

    /// Calls `visit(column, value)` on the stored entries of row `i`. Slices cut to
    /// `[..rows.width()]` beforehand are indexed without checks, and dense rows vectorise.
    #[inline(always)]
    pub fn for_each(&self, i: usize, mut visit: impl FnMut(usize, f64)) {
        let width = self.width;
        with_row!(
            self,
            i,
            |values| for (j, &value) in (0..width).zip(values) {
                visit(j, wide(value));
            },
            |values, columns| for (&j, &value) in columns.iter().zip(values) {
                // SAFETY: the constructor checked every column index against the width.
                unsafe { std::hint::assert_unchecked(j.get() < width) };
                visit(j.get(), wide(value));
            }
        );
        if let Some(value) = self.constant {
            visit(width - 1, value);
        }
    }

    /// `sum_j term(x_ij, w_j)` over the stored entries of row `i`.
    #[inline(always)]
    pub fn sum<T: Copy>(&self, i: usize, w: &[T], term: impl Fn(f64, T) -> f64) -> f64 {
        let w = &w[..self.width];
        let stored = with_row!(
            self,
            i,
            |values| vectorized!(inline::sum_pairs(values, w, |x, w| term(wide(x), w))),
            |values, columns| {
                // SAFETY: every column index is below the width, which is the length of `w`.
                let at = |j: usize| unsafe { *w.get_unchecked(j) };
                let ((value_pairs, value_rest), (column_pairs, column_rest)) =
                    (values.as_chunks::<2>(), columns.as_chunks::<2>());
                let (mut even, mut odd) = (0.0, 0.0);
                for (x, j) in value_pairs.iter().zip(column_pairs) {
                    even += term(wide(x[0]), at(j[0].get()));
                    odd += term(wide(x[1]), at(j[1].get()));
                }
                if let ([x], [j]) = (value_rest, column_rest) {
                    even += term(wide(*x), at(j.get()));
                }
                even + odd
            }
        );
        self.constant.map_or(stored, |value| stored + term(value, w[self.width - 1]))
    }

    /// Calls `change(x_ij, &mut w_j)` on the stored entries of row `i`.
    #[inline(always)]
    pub fn update<T>(&self, i: usize, w: &mut [T], mut change: impl FnMut(f64, &mut T)) {
        let w = &mut w[..self.width];
        with_row!(
            self,
            i,
            |values| change = vectorized!(update_dense(values, w, change)),
            |values, columns| for (&j, &x) in columns.iter().zip(values) {
                // SAFETY: every column index is below the width, which is the length of `w`.
                change(wide(x), unsafe { w.get_unchecked_mut(j.get()) });
            }
        );
        if let Some(value) = self.constant {
            change(value, &mut w[self.width - 1]);
        }
    }

    #[inline(always)]
    pub fn dot(&self, i: usize, w: &[f64]) -> f64 {
        self.sum(i, w, |x, w| x * w)
    }

    /// `w += scale * x_i`.
    #[inline(always)]
    pub fn axpy(&self, i: usize, scale: f64, w: &mut [f64]) {
        self.update(i, w, move |x, w| *w += scale * x);
    }

    /// Copies the entries of row `i` in `columns`. The storage must be dense.
    pub fn pick(&self, i: usize, columns: &[usize], to: &mut [f64]) {
        let constant = self.constant.unwrap_or(0.0);
        with_row!(
            self,
            i,
            |values| for (to, &j) in to.iter_mut().zip(columns) {
                prefetch(values.as_ptr().wrapping_add(j + 4 * values.len()));
                *to = values.get(j).map_or(constant, |&x| wide(x));
            },
            |_values, _columns| ()
        );
    }

    pub fn squared_norm(&self, i: usize) -> f64 {
        fn of<T: Copy + Into<f64>>(values: &[T]) -> f64 {
            vectorized!(inline::sum_pairs(values, values, |x, _| wide(x) * wide(x)))
        }
        let stored = with_row!(self, i, |values| of(values), |values, _columns| of(values));
        stored + self.constant.map_or(0.0, |value| value * value)
    }

    /// `z += W' x_i`, where `w` is row-major with a column for each entry of `z`.
    #[inline(always)]
    pub fn add_products(&self, i: usize, w: &[f64], z: &mut [f64]) {
        match z {
            [z] => *z += self.dot(i, w),
            _ => self.add_products_wide(i, w, z),
        }
    }

    /// `W += x_i c'`, laid out as in [`Self::add_products`].
    #[inline(always)]
    pub fn add_outer(&self, i: usize, c: &[f64], w: &mut [f64]) {
        match c {
            [c] => self.axpy(i, *c, w),
            _ => self.add_outer_wide(i, c, w),
        }
    }

    /// `W += diag(scales) x_i c'`.
    #[inline(always)]
    pub fn add_scaled_outer(&self, i: usize, scales: &[f64], c: &[f64], w: &mut [f64]) {
        match c {
            [c] => self.for_each(i, |j, x| w[j] += c * x * scales[j]),
            _ => self.for_each(i, |j, x| inline::axpy(x * scales[j], c, &mut w[j * c.len()..])),
        }
    }

    fn add_products_wide(&self, i: usize, w: &[f64], z: &mut [f64]) {
        let classes = z.len();
        vectorized!(by_strips!(classes, |first, N| {
            let mut sums = [0.0; N];
            self.for_each(
                i,
                #[inline(always)]
                |j, x| {
                    let w = &w[j * classes + first..][..N];
                    for k in 0..N {
                        sums[k] += x * w[k];
                    }
                },
            );
            inline::axpy(1.0, &sums, &mut z[first..]);
        }));
    }

    fn add_outer_wide(&self, i: usize, c: &[f64], w: &mut [f64]) {
        let classes = c.len();
        vectorized!(by_strips!(classes, |first, N| {
            let c: [f64; N] = std::array::from_fn(|k| c[first + k]);
            self.for_each(
                i,
                #[inline(always)]
                |j, x| {
                    let w = &mut w[j * classes + first..][..N];
                    // Through a local copy, which the compiler knows not to overlap the row.
                    let mut sums = [0.0; N];
                    sums.copy_from_slice(w);
                    for k in 0..N {
                        sums[k] += x * c[k];
                    }
                    w.copy_from_slice(&sums);
                },
            );
        }));
    }
}

/// Owns `change` while it runs, so that what it captured by value stays in registers.
#[inline(always)]
fn update_dense<X: Copy + Into<f64>, T, F: FnMut(f64, &mut T)>(
    values: &[X],
    w: &mut [T],
    mut change: F,
) -> F {
    for (w, &x) in w.iter_mut().zip(values) {
        change(wide(x), w);
    }
    change
}

/// Covers `0..$count` with strips whose constant length `$n` lets them live in registers.
macro_rules! by_strips {
    ($count:expr, |$first:ident, $n:ident| $body:block) => {{
        let mut $first = 0;
        by_strips!(@ $count, $first, $n, $body, 16 8 4 2 1);
    }};
    (@ $count:expr, $first:ident, $n:ident, $body:block, $($length:literal)*) => {$(
        while $count - $first >= $length {
            const $n: usize = $length;
            $body
            $first += $length;
        }
    )*};
}
use by_strips;

fn csr_fault<I: Index>(
    (count, width): (usize, usize),
    stored: usize,
    starts: &[I],
    columns: &[I],
) -> Option<&'static str> {
    if starts.len().checked_sub(1) != Some(count) || starts[0].get() != 0 {
        return Some("an indptr that does not start at 0 with an entry for each row and one more");
    }
    if !starts.is_sorted() {
        return Some("an indptr that decreases or is negative");
    }
    let used = starts[count].get();
    if columns.len() != stored || used > stored {
        return Some("indptr, indices and data of lengths that disagree");
    }
    let largest = vectorized!(columns[..used].iter().fold(starts[0], |most, &j| most.max(j)));
    (used > 0 && largest.get() >= width).then_some("a column index out of range")
}
