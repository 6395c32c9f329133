//! Fused update kernels.
