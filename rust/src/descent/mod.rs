//! Descent machinery that several families share.

pub mod lbfgs;
pub mod line_search;
