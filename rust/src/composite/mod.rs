//! Objectives that are a function of an average.
