//! Vector kernels, a Cholesky solver, and the choice of instruction set.

pub mod cholesky;
pub mod conjugate;
pub mod elementary;
pub mod simd;
pub mod vector;
