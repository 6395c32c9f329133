//! `auto` on the columns that hold an entry, where those are few, as hashed features often are.

use super::auto::Auto;
use super::problem::Problem;
use super::state::State;
use crate::error::{Result, filled};
use crate::model::extract::Extract;
use crate::run::{Limits, Method, Report, Run, Workers};

/// The columns in use and a copy of them, if vectors of the full width would cost more than that.
pub fn columns_in_use(
    problem: &Problem,
    workers: &Workers,
) -> Result<Option<(Vec<usize>, Extract)>> {
    let design = &problem.risk.design;
    let (rows, width) = (&design.rows, design.rows.width());
    if rows.is_dense() || problem.penalty.other.is_some() || rows.stored() > 3 * design.penalized()
    {
        return Ok(None);
    }
    let mut used = filled(false, width)?;
    for stretch in rows.stretches(0..rows.count()) {
        workers.check()?;
        stretch.for_each(|i| rows.update(i, &mut used, |_, used| *used = true));
    }
    let columns: Vec<usize> = (0..width).filter(|&j| used[j]).collect();
    if columns.is_empty() || 2 * columns.len() > width {
        return Ok(None);
    }
    Extract::new(rows, &columns, workers).map(|extract| Some((columns, extract)))
}

pub struct Narrowed<'a> {
    inner: Auto<'a>,
    places: Vec<usize>,
    point: Vec<f64>,
}

impl<'a> Narrowed<'a> {
    /// `narrow` is `whole` on these `columns`. The coefficients of the others are zero.
    pub fn new(
        whole: &Problem,
        narrow: &'a Problem,
        columns: &[usize],
        x0: Option<&[f64]>,
        run: &mut Run,
    ) -> Result<Self> {
        let (places, mut point) = (whole.places_of(columns), whole.start(x0)?);
        let start: Option<Vec<f64>> = x0.map(|_| places.iter().map(|&at| point[at]).collect());
        point.fill(0.0);
        let inner = Auto::new(State::new(narrow, start.as_deref(), &run.workers)?, run)?;
        Ok(Self { inner, places, point })
    }
}

impl Method for Narrowed<'_> {
    fn name(&self) -> String {
        self.inner.name()
    }

    fn step(&mut self, limits: Limits) -> Result<Report> {
        let report = self.inner.step(limits)?;
        self.places.iter().zip(self.inner.point()).for_each(|(&at, &x)| self.point[at] = x);
        Ok(report)
    }

    fn point(&self) -> &[f64] {
        &self.point
    }
}
