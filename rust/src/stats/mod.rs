//! Estimates and tests for correlated samples.
