//! What problems are made of: data, losses and regularisers.

pub mod curvature;
mod dense;
pub mod extract;
mod fused;
pub mod gram;
pub mod inspect;
pub mod kernel;
pub mod loss;
pub mod objective;
mod product;
pub mod regularizer;
pub mod risk;
pub mod rows;
pub mod sweep;
