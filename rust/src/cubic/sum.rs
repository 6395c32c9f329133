//! The whole objective: the terms plus the penalty.

use std::rc::Rc;

use super::curvature::Curvature;
use super::penalty::SmoothPenalty;
use super::subproblem::length;
use super::terms::{Hessian, Point, Terms};
use crate::error::Result;
use crate::model::objective::Batch;
use crate::run::Workers;

pub struct Sum<'a, T> {
    pub terms: &'a T,
    pub penalty: SmoothPenalty,
    /// Of the random vector from which products find the lowest eigenvalue.
    pub seed: u64,
    pub workers: &'a Workers,
}

impl<T> Clone for Sum<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Sum<'_, T> {}

/// A point, with the penalty added.
pub struct Iterate<Cache> {
    pub point: Point<Cache>,
    pub fun: f64,
    pub gradient: Vec<f64>,
    /// The gradient's norm.
    pub slope: f64,
}

impl<'a, T: Terms> Sum<'a, T> {
    pub fn iterate(&self, x: Vec<f64>) -> Result<Iterate<T::Cache>> {
        let point = self.terms.evaluate(x)?;
        let mut gradient = point.gradient.clone();
        let fun = point.value + self.penalty.evaluate(&point.x, &mut gradient);
        Ok(Iterate { point, fun, slope: length(&gradient), gradient })
    }

    /// The Hessian at `at`: from `sample`, or exact.
    pub fn curvature(
        &self,
        at: &Iterate<T::Cache>,
        sample: Option<Batch>,
    ) -> Result<Curvature<'a>> {
        let terms = match sample {
            None => self.terms.hessian(&at.point)?,
            Some(batch) => self.terms.sampled_hessian(&at.point.x, &Rc::new(batch))?,
        };
        self.with_penalty(terms, &at.point.x)
    }

    pub fn with_penalty(&self, terms: Hessian<'a>, x: &[f64]) -> Result<Curvature<'a>> {
        Curvature::new(terms, &self.penalty, x, self.seed, self.workers)
    }
}
