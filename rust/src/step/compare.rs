//! What a warm-up asks of each new gradient, in one pass.

use super::kernel::{Kernel, Real};
use super::vector::dot;

/// Gathers `<g, x - previous>`, `<g, x - start>`, `|x - previous|^2` and `|g|^2`, and leaves `x`
/// in `previous`.
pub struct Compare;

impl Kernel<1, 3, 4> for Compare {
    #[inline(always)]
    fn run<T: Real>(&self, [previous]: [&mut [T]; 1], [x, g, start]: [&[T]; 3]) -> [f64; 4] {
        previous.iter_mut().zip(x).for_each(|(u, &x)| *u = x - *u);
        let (last, moved) = (dot(g, previous), dot(previous, previous));
        previous.iter_mut().zip(x).zip(start).for_each(|((d, &x), &start)| *d = x - start);
        let path = dot(g, previous);
        previous.copy_from_slice(x);
        [last, path, moved, dot(g, g)]
    }
}
