//! What problems are made of: data, losses and regularisers.

pub mod objective;
pub mod regularizer;
