//! Averages of terms that can be sampled: a scalar objective, or one level of a composition.

use std::any::Any;

use rand::RngExt;

use crate::error::{Error, Result, filled};
use crate::run::Generator;

/// The samples that count as one pass over a stream.
pub const STREAM_PASS: usize = 10_000;

/// The terms to average.
pub enum Batch {
    /// Every term of a finite sum.
    All,
    /// These terms of a finite sum; one may come twice.
    Indices(Vec<usize>),
    /// Samples of a stream that are kept, so that they can be used at several points.
    Held { size: usize, samples: Box<dyn Any + Send + Sync> },
    /// This many new samples of a stream at each use, which need no memory.
    Fresh(usize),
}

impl Batch {
    /// The chosen terms of a finite sum; `None` for all of them.
    pub fn indices(&self) -> Option<&[usize]> {
        if let Self::Indices(indices) = self { Some(indices) } else { None }
    }

    /// The term of a finite sum at this position of the batch.
    #[inline]
    pub fn term(&self, position: usize) -> usize {
        self.indices().map_or(position, |indices| indices[position])
    }
}

/// Where the terms come from.
pub trait Population: Sync {
    /// The number of terms; `None` for a stream.
    fn terms(&self) -> Option<usize>;

    /// `size` terms, drawn with replacement; all of a finite sum that has no more than that.
    /// A stream must override this.
    fn draw(&self, size: usize, generator: &mut Generator) -> Result<Batch> {
        draw_indices(self.pass(), size, generator)
    }

    /// The number of terms in one pass.
    fn pass(&self) -> usize {
        self.terms().unwrap_or(STREAM_PASS)
    }

    /// The number of terms in `batch`.
    fn size(&self, batch: &Batch) -> usize {
        match batch {
            Batch::All => self.pass(),
            Batch::Indices(indices) => indices.len(),
            Batch::Held { size, .. } | Batch::Fresh(size) => *size,
        }
    }
}

/// [`Population::draw`] for a finite sum.
pub fn draw_indices(terms: usize, size: usize, generator: &mut Generator) -> Result<Batch> {
    if size >= terms {
        return Ok(Batch::All);
    }
    let mut indices = filled(0, size)?;
    indices.fill_with(|| generator.random_range(0..terms));
    Ok(Batch::Indices(indices))
}

/// `F(x) = mean_i f_i(x)`.
pub trait Objective: Population {
    fn dimension(&self) -> usize;

    /// Returns the mean value over `batch`, and overwrites `gradient` with the mean gradient.
    /// Fails with [`NotFinite`] rather than return NaN or infinity.
    fn evaluate(&self, x: &[f64], batch: &Batch, gradient: &mut [f64]) -> Result<f64>;
}

/// A map `g(x) = mean_i g_i(x)`. Every method averages over `batch`, overwrites its outputs, and
/// fails with [`NotFinite`] rather than return NaN or infinity.
pub trait Level: Population {
    fn inputs(&self) -> usize;

    fn outputs(&self) -> usize;

    /// A level without a Jacobian overrides [`Self::pull_back`].
    fn has_jacobian(&self) -> bool {
        true
    }

    /// The value and the Jacobian, which has a contiguous row for each output, or is empty if the
    /// level has none.
    fn evaluate(
        &self,
        x: &[f64],
        batch: &Batch,
        value: &mut [f64],
        jacobian: &mut [f64],
    ) -> Result<()>;

    /// `product = g'(x)' weights`.
    fn pull_back(&self, _: &[f64], _: &Batch, _weights: &[f64], _: &mut [f64]) -> Result<()> {
        Err(Error::invalid("a level", "have a Jacobian or its products", "neither"))
    }
}

/// NaN or infinity from an objective. At a trial point it means that the step was too long; a
/// method that cannot get away from it passes it on, and Python sees a `ValueError`.
#[derive(Debug, thiserror::Error)]
#[error("{what} must be finite; got {value}")]
pub struct NotFinite {
    pub what: String,
    pub value: f64,
}

/// Fails with [`NotFinite`] unless all of `values` are finite.
pub fn check_finite(what: &str, values: &[f64]) -> Result<()> {
    match values.iter().find(|value| !value.is_finite()) {
        Some(&value) => Err(Error::External(Box::new(NotFinite { what: what.to_owned(), value }))),
        None => Ok(()),
    }
}

/// Moves a [`NotFinite`] error to the inner result, so that `?` passes on only the others.
pub fn trial<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(Error::External(source)) if source.is::<NotFinite>() => {
            Ok(Err(Error::External(source)))
        }
        other => other.map(Ok),
    }
}
