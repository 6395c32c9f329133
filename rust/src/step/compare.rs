//! What a warm-up asks of each new gradient, in one pass.

use super::kernel::{Kernel, Real, times};

/// Gathers `<g, x - previous>`, `<g, x - start>`, `|x - previous|^2` and `|g|^2`, and leaves `x`
/// in `previous`.
#[derive(Clone, Copy)]
pub struct Compare;

impl Kernel<1, 3, 4> for Compare {
    #[inline(always)]
    fn at<T: Real>(self, [previous]: [T; 1], [x, g, start]: [T; 3]) -> ([T; 1], [f64; 4]) {
        let step = x - previous;
        ([x], [times(g, step), times(g, x - start), times(step, step), times(g, g)])
    }
}
