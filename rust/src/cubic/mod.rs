//! Cubic regularisation.
