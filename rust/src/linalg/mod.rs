//! Vector kernels, and the choice of instruction set.

pub mod simd;
pub mod vector;
