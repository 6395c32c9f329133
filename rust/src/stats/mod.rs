//! Estimates and tests for correlated samples.

mod interval;
mod robust;
mod slope;
mod stationarity;
mod streaming;
mod student;

pub use interval::{Estimator, Interval, mean_interval};
pub use robust::robust_center;
pub use slope::{Slope, slope_test};
pub use stationarity::{Recent, StationarityTest};
pub use streaming::StreamingOlbm;
pub use student::{check_confidence, t_quantile};
