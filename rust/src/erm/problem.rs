//! A risk and its penalty.

use super::penalty::Penalty;
use crate::error::{Error, Result, filled};
use crate::linalg::vector;
use crate::model::loss::Loss;
use crate::model::risk::{Evaluation, Risk};
use crate::model::rows::Rows;
use crate::model::sweep::Design;

#[derive(Clone)]
pub struct Problem<'a> {
    pub risk: Risk<'a>,
    pub penalty: Penalty,
}

impl Problem<'_> {
    /// The part of `x`, or of a gradient, that is not intercepts.
    pub fn coefficients<'x>(&self, x: &'x [f64]) -> &'x [f64] {
        &x[..self.risk.design.penalized()]
    }

    /// The same problem on a copy of some columns.
    pub fn on_columns<'b>(&'b self, columns: &[usize], rows: Rows<'b>) -> Problem<'b> {
        let risk = Risk { design: Design { rows, ..self.risk.design }, ..self.risk };
        let places = self.places_of(columns);
        Problem { risk, penalty: self.penalty.restricted_to(&places[..risk.design.penalized()]) }
    }

    /// Where the unknowns of [`Self::on_columns`] lie among these.
    pub fn places_of(&self, columns: &[usize]) -> Vec<usize> {
        let design = &self.risk.design;
        let cells = columns.iter().flat_map(|j| j * design.classes..(j + 1) * design.classes);
        cells.chain(design.penalized()..design.dimension()).collect()
    }

    pub fn objective(&self, x: &[f64], at: &Evaluation) -> f64 {
        at.value + self.penalty.value(self.coefficients(x))
    }

    /// The feasible point nearest `x0`; by default, zero coefficients and their best intercepts.
    pub fn start(&self, x0: Option<&[f64]>) -> Result<Vec<f64>> {
        let design = &self.risk.design;
        let mut x = filled(0.0, design.dimension())?;
        match x0 {
            Some(x0) if x0.len() == x.len() => x.copy_from_slice(x0),
            Some(x0) => {
                return Err(Error::invalid("x0", format!("have {} entries", x.len()), x0.len()));
            }
            None if design.intercept => self.set_null_intercepts(&mut x[design.penalized()..]),
            None => {}
        }
        if let Some(other) = &self.penalty.other {
            other.check(design.penalized())?;
            other.prox(0.0, &mut x[..design.penalized()]);
        }
        Ok(x)
    }

    fn set_null_intercepts(&self, b: &mut [f64]) {
        let Risk { loss, targets, weights, .. } = self.risk;
        let mean = vector::dot(targets, weights);
        match loss {
            Loss::Squared | Loss::Huber { .. } | Loss::SquaredHinge => b[0] = mean,
            Loss::Logistic => b[0] = (2.0 * mean.atanh()).clamp(-30.0, 30.0),
            Loss::Multinomial { classes } => {
                targets.iter().zip(weights).for_each(|(&y, weight)| b[y as usize] += weight);
                b.iter_mut().for_each(|b| *b = b.ln().max(-30.0));
                let level = vector::sum(b) / classes as f64;
                b.iter_mut().for_each(|b| *b -= level);
            }
        }
    }
}
