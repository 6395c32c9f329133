//! The one error type, and the checks that raise it.

use std::fmt::Display;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Python's `ValueError`.
    #[error("{argument} must {requirement}; got {received}")]
    Invalid { argument: String, requirement: String, received: String },
    /// Python's `TypeError`.
    #[error("{argument} must be {expected}; got {received}")]
    Type { argument: String, expected: String, received: String },
    /// Python's `MemoryError`.
    #[error("cannot allocate {count} values of {size} bytes")]
    Memory { count: usize, size: usize },
    /// Raised by the caller's own code, such as a callback or a signal handler, and passed on as is.
    #[error(transparent)]
    External(Box<dyn std::error::Error + Send + Sync>),
    /// What the other threads see once one has been interrupted.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// Reads "`argument` must `requirement`; got `received`".
    pub fn invalid(
        argument: impl Display,
        requirement: impl Display,
        received: impl Display,
    ) -> Self {
        Self::Invalid {
            argument: argument.to_string(),
            requirement: requirement.to_string(),
            received: received.to_string(),
        }
    }

    /// Reads "`argument` must be `expected`; got `received`".
    pub fn wrong_type(
        argument: impl Display,
        expected: impl Display,
        received: impl Display,
    ) -> Self {
        Self::Type {
            argument: argument.to_string(),
            expected: expected.to_string(),
            received: received.to_string(),
        }
    }
}

/// Returns `value` if `holds`, and otherwise the error that names the requirement.
pub fn require<T: Display>(holds: bool, argument: &str, requirement: &str, value: T) -> Result<T> {
    if holds { Ok(value) } else { Err(Error::invalid(argument, requirement, value)) }
}

pub fn positive(argument: &str, value: f64) -> Result<f64> {
    require(value > 0.0 && value.is_finite(), argument, "be positive and finite", value)
}

pub fn non_negative(argument: &str, value: f64) -> Result<f64> {
    require(value >= 0.0 && value.is_finite(), argument, "be non-negative and finite", value)
}

pub fn all_finite(argument: &str, values: &[f64]) -> Result<()> {
    match values.iter().position(|value| !value.is_finite()) {
        Some(at) => {
            Err(Error::invalid(argument, "be finite", format!("{} at index {at}", values[at])))
        }
        None => Ok(()),
    }
}

/// `vec![value; count]` for sizes that the user controls: it fails instead of aborting.
pub fn filled<T: Clone>(value: T, count: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(count).map_err(|_| Error::Memory { count, size: size_of::<T>() })?;
    values.resize(count, value);
    Ok(values)
}
