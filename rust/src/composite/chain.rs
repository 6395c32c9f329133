//! Estimates of the value and the Jacobian of `g_m(...g_1(x))`, each level an average.
//!
//! A batch mean put into the next level would bias it. So each level's value is tracked: a batch
//! measures only how it has changed since an anchor, the same terms being used at both points.
//! A level's Jacobian is tracked likewise or, if it has none, its product with the later levels'.

use super::dense::{add_transposed, zeros};
use crate::error::Result;
use crate::linalg::vector::{axpy, dot, scale};
use crate::model::objective::{Batch, Level, Objective, Population, check_finite};
use crate::run::{Generator, Workers};

#[derive(Clone)]
pub struct Estimate {
    /// The point, then the output of each level.
    values: Vec<Vec<f64>>,
    /// Of each level that has one.
    jacobians: Vec<Vec<f64>>,
    /// The Jacobian of the final output with respect to each level's input.
    adjoints: Vec<Vec<f64>>,
}

impl Estimate {
    pub fn point(&self) -> &[f64] {
        &self.values[0]
    }

    pub fn point_mut(&mut self) -> &mut [f64] {
        &mut self.values[0]
    }

    pub fn output(&self) -> &[f64] {
        &self.values[self.values.len() - 1]
    }

    /// Of the whole chain, a row for each output.
    pub fn jacobian(&self) -> &[f64] {
        &self.adjoints[0]
    }

    /// Everything but the point.
    fn parts(&mut self) -> impl Iterator<Item = &mut Vec<f64>> {
        self.values[1..].iter_mut().chain(&mut self.jacobians).chain(&mut self.adjoints)
    }

    /// Becomes the mean of `count` estimates at this point and `other`.
    pub fn include(&mut self, count: usize, other: &mut Self) {
        let share = 1.0 / (count + 1) as f64;
        for (own, other) in self.parts().zip(other.parts()) {
            scale(1.0 - share, own);
            axpy(share, other, own);
        }
    }
}

pub struct Chain<'a> {
    levels: Vec<&'a dyn Level>,
    pub workers: Workers,
    /// Terms evaluated so far.
    visited: f64,
    value: Vec<f64>,
    jacobian: Vec<f64>,
}

impl<'a> Chain<'a> {
    pub fn new(levels: Vec<&'a dyn Level>, workers: Workers) -> Self {
        Self { levels, workers, visited: 0.0, value: Vec::new(), jacobian: Vec::new() }
    }

    pub fn dimension(&self) -> usize {
        self.levels[0].inputs()
    }

    pub fn outputs(&self) -> usize {
        self.levels[self.levels.len() - 1].outputs()
    }

    pub fn is_stream(&self) -> bool {
        self.levels.iter().any(|level| level.terms().is_none())
    }

    /// The terms of the largest level.
    pub fn largest(&self) -> usize {
        self.levels.iter().map(|level| level.pass()).max().unwrap_or(1)
    }

    /// The terms in one pass, which visits every level.
    pub fn pass(&self) -> f64 {
        self.levels.iter().map(|level| level.pass() as f64).sum()
    }

    pub fn passes(&self) -> f64 {
        self.visited / self.pass()
    }

    /// Room for an estimate at `x`.
    pub fn estimate(&self, x: &[f64]) -> Result<Estimate> {
        let mut values = vec![x.to_vec()];
        let (mut jacobians, mut adjoints) = (Vec::new(), Vec::new());
        for level in &self.levels {
            values.push(zeros(level.outputs(), 1)?);
            let rows = if level.has_jacobian() { level.outputs() } else { 0 };
            jacobians.push(zeros(rows, level.inputs())?);
            adjoints.push(zeros(self.outputs(), level.inputs())?);
        }
        Ok(Estimate { values, jacobians, adjoints })
    }

    /// A batch for each level.
    pub fn draw(&self, size: usize, generator: &mut Generator) -> Result<Vec<Batch>> {
        self.levels.iter().map(|level| level.draw(size, generator)).collect()
    }

    pub fn everything(&self) -> Vec<Batch> {
        self.levels.iter().map(|_| Batch::All).collect()
    }

    /// Evaluates every term at the estimate's point.
    pub fn exact(&mut self, estimate: &mut Estimate) -> Result<()> {
        self.on(&self.everything(), estimate)
    }

    /// Evaluates the composition of the means over `batches`.
    pub fn on(&mut self, batches: &[Batch], estimate: &mut Estimate) -> Result<()> {
        for (k, batch) in batches.iter().enumerate() {
            self.forward(k, batch, estimate, None)?;
        }
        for (k, batch) in batches.iter().enumerate().rev() {
            self.backward(k, batch, estimate, None)?;
        }
        check_finite("the product of the levels' Jacobians", estimate.jacobian())
    }

    /// The same on `size` new samples of each level.
    pub fn afresh(
        &mut self,
        size: usize,
        generator: &mut Generator,
        estimate: &mut Estimate,
    ) -> Result<()> {
        let batch = |level: &&dyn Level| match level.terms() {
            Some(_) => level.draw(size, generator),
            None => Ok(Batch::Fresh(size)),
        };
        let batches: Vec<Batch> = self.levels.iter().map(batch).collect::<Result<_>>()?;
        self.on(&batches, estimate)
    }

    /// Estimates from `anchor`, and from the change since then on independent batches of `size`.
    pub fn track(
        &mut self,
        size: usize,
        generator: &mut Generator,
        anchor: &Estimate,
        estimate: &mut Estimate,
    ) -> Result<()> {
        let sampled = |batch: &Batch| (!matches!(batch, Batch::All)).then_some(anchor);
        for k in 0..self.levels.len() {
            let batch = self.levels[k].draw(size, generator)?;
            self.forward(k, &batch, estimate, sampled(&batch))?;
        }
        for k in (0..self.levels.len()).rev() {
            let level = self.levels[k];
            let batch =
                if level.has_jacobian() { Batch::All } else { level.draw(size, generator)? };
            self.backward(k, &batch, estimate, sampled(&batch))?;
        }
        check_finite("the product of the levels' Jacobians", estimate.jacobian())
    }

    fn count(&mut self, k: usize, batch: &Batch) -> Result<()> {
        self.visited += self.levels[k].size(batch) as f64;
        self.workers.check()
    }

    fn forward(
        &mut self,
        k: usize,
        batch: &Batch,
        estimate: &mut Estimate,
        anchor: Option<&Estimate>,
    ) -> Result<()> {
        let level = self.levels[k];
        let (before, after) = estimate.values.split_at_mut(k + 1);
        let (input, value, jacobian) = (&before[k], &mut after[0], &mut estimate.jacobians[k]);
        self.count(k, batch)?;
        level.evaluate(input, batch, value, jacobian)?;
        let Some(anchor) = anchor else { return Ok(()) };

        self.count(k, batch)?;
        self.value.resize(value.len(), 0.0);
        self.jacobian.resize(jacobian.len(), 0.0);
        level.evaluate(&anchor.values[k], batch, &mut self.value, &mut self.jacobian)?;
        axpy(-1.0, &anchor.values[k + 1], &mut self.value);
        axpy(-1.0, &self.value, value);
        if level.has_jacobian() {
            axpy(-1.0, &anchor.jacobians[k], &mut self.jacobian);
            axpy(-1.0, &self.jacobian, jacobian);
            // Taking out the batch's error of slope leaves an error of second order in the move.
            self.value.clone_from(input);
            axpy(-1.0, &anchor.values[k], &mut self.value);
            for (value, error) in value.iter_mut().zip(self.jacobian.chunks_exact(input.len())) {
                *value -= dot(error, &self.value);
            }
        }
        Ok(())
    }

    fn backward(
        &mut self,
        k: usize,
        batch: &Batch,
        estimate: &mut Estimate,
        anchor: Option<&Estimate>,
    ) -> Result<()> {
        let level = self.levels[k];
        let (inputs, outputs) = (level.inputs(), level.outputs());
        let (own, later) = estimate.adjoints.split_at_mut(k + 1);
        if level.has_jacobian() && later.is_empty() {
            own[k].copy_from_slice(&estimate.jacobians[k]);
            return Ok(());
        }
        let mut unit = vec![0.0; if later.is_empty() { outputs } else { 0 }];
        for (row, product) in own[k].chunks_exact_mut(inputs).enumerate() {
            unit.iter_mut().enumerate().for_each(|(at, entry)| *entry = f64::from(at == row));
            let span = row * outputs..(row + 1) * outputs;
            let weights = later.first().map_or(&unit[..], |next| &next[span.clone()]);
            if level.has_jacobian() {
                product.fill(0.0);
                add_transposed(&estimate.jacobians[k], weights, product);
                continue;
            }
            self.count(k, batch)?;
            level.pull_back(&estimate.values[k], batch, weights, product)?;
            if let Some(anchor) = anchor {
                let weights = anchor.adjoints.get(k + 1).map_or(&unit[..], |next| &next[span]);
                self.count(k, batch)?;
                self.value.resize(inputs, 0.0);
                level.pull_back(&anchor.values[k], batch, weights, &mut self.value)?;
                axpy(-1.0, &self.value, product);
                axpy(1.0, &anchor.adjoints[k][row * inputs..][..inputs], product);
            }
        }
        Ok(())
    }
}

/// An objective as a level with one output.
pub struct Single<'a>(pub &'a dyn Objective);

impl Population for Single<'_> {
    fn terms(&self) -> Option<usize> {
        self.0.terms()
    }

    fn draw(&self, size: usize, generator: &mut Generator) -> Result<Batch> {
        self.0.draw(size, generator)
    }
}

impl Level for Single<'_> {
    fn inputs(&self) -> usize {
        self.0.dimension()
    }

    fn outputs(&self) -> usize {
        1
    }

    fn evaluate(
        &self,
        x: &[f64],
        batch: &Batch,
        value: &mut [f64],
        jacobian: &mut [f64],
    ) -> Result<()> {
        value[0] = self.0.evaluate(x, batch, jacobian)?;
        Ok(())
    }
}
