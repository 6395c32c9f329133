//! The one error type, and the checks that raise it.

use std::fmt::Display;

use crate::memory::{self, Reserve};

/// The most vectors that a solver allocates between two calls of [`filled`] or `Workers::check`.
const SPARE_VECTORS: usize = 16;

/// The fewest that any solver writes to.
const LEAST_VECTORS: usize = 4;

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
    /// Python's `MemoryError`, from an allocation that could not report its own failure.
    #[error("out of memory")]
    Exhausted,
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
    // A block is tested with no early exit, which lets the compiler use vector instructions.
    let spoilt = |block: &[f64]| block.iter().fold(false, |any, value| any | !value.is_finite());
    if !values.chunks(1024).any(spoilt) {
        return Ok(());
    }
    let at = values.iter().take_while(|value| value.is_finite()).count();
    Err(Error::invalid(argument, "be finite", format!("{} at index {at}", values[at])))
}

/// `vec![value; count]` for sizes that the user controls: it fails instead of aborting.
pub fn filled<T: Clone>(value: T, count: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    make_room(&mut values, count)?;
    values.resize(count, value);
    Ok(values)
}

/// `values.reserve(count)`, which fails instead of aborting.
pub fn make_room<T>(values: &mut Vec<T>, count: usize) -> Result<()> {
    let size = size_of::<T>();
    let granted = memory::fits(count.saturating_mul(size)) && values.try_reserve(count).is_ok();
    if memory::replenish() && granted { Ok(()) } else { Err(Error::Memory { count, size }) }
}

/// Admits a call whose longest vector has `length` numbers. While the result lives, such vectors
/// can be cloned and collected freely: running out of memory is an error of the next check.
pub fn admit(length: usize) -> Result<Reserve> {
    let size = size_of::<f64>();
    let bytes = |vectors: usize| length.saturating_mul(vectors * size);
    let reserve = memory::fits(bytes(LEAST_VECTORS)).then(|| Reserve::new(bytes(SPARE_VECTORS)));
    reserve.flatten().ok_or(Error::Memory { count: length.saturating_mul(SPARE_VECTORS), size })
}
