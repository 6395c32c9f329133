//! Fused update kernels, run over whole lists of the caller's arrays.

mod compare;
mod kernel;
mod models;
mod qhm;
mod storage;
mod table;
mod vector;

pub use compare::Compare;
pub use kernel::{Dtype, Kernel, Real};
pub use models::{Block, DualAveraging, truncated_share};
pub use qhm::{Qhm, gather};
pub use table::{Span, Table};
pub use vector::{Blend, Products, SquaredDistance, SquaredNorm};
