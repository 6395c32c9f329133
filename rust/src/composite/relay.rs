//! `auto` on many terms: SARAH for as long as it is quick, and then a method that learns curvature.

use super::batches::{Estimator, Settings};
use super::nested::Nested;
use super::prox_linear::ProxLinear;
use super::quasi_newton::QuasiNewton;
use super::{Outer, Task};
use crate::error::{Error, Result};
use crate::run::{Details, Generator, Limits, Method, Report};

/// An epoch costs about two passes, and must shrink the stationarity by this factor.
const QUICK: f64 = 0.15;

pub struct Relay<'a> {
    first: Option<Nested<'a>>,
    second: Option<Box<dyn Method + 'a>>,
    name: String,
    generator: Generator,
    /// The stationarity of the last two reports.
    recent: [f64; 2],
}

impl<'a> Relay<'a> {
    /// `name` is what SARAH is called on this kind of problem.
    pub fn new(name: &str, task: Task<'a>, x: &[f64], generator: Generator) -> Result<Self> {
        let choices = (Estimator::Sarah, Settings::ADAPTIVE);
        let first = Some(Nested::new(name, task, x, choices, generator.clone())?);
        Ok(Self {
            first,
            second: None,
            name: name.to_owned(),
            generator,
            recent: [f64::INFINITY; 2],
        })
    }

    fn running(&self) -> Option<&(dyn Method + 'a)> {
        self.second.as_deref().or(self.first.as_ref().map(|first| first as &dyn Method))
    }
}

impl Method for Relay<'_> {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn step(&mut self, limits: Limits) -> Result<Report> {
        if let Some(first) =
            self.first.as_mut().filter(|_| self.recent[1] <= QUICK * self.recent[0])
        {
            let report = first.step(limits)?;
            self.recent = [self.recent[1], first.stationarity()];
            return Ok(report);
        }
        if let Some(first) = self.first.take() {
            let (x, task) = (first.point().to_vec(), first.into_task());
            let second: Box<dyn Method> = match task.outer {
                Outer::Identity => Box::new(QuasiNewton::new(task, &x, self.generator.clone())?),
                _ => Box::new(ProxLinear::new(task, &x, None, true, true)?),
            };
            self.name = format!("{}+{}", self.name, second.name());
            self.second = Some(second);
        }
        // There is neither method only if the handover has failed, which ends the run.
        self.second.as_mut().ok_or(Error::Interrupted)?.step(limits)
    }

    fn descends(&self) -> bool {
        true
    }

    fn point(&self) -> &[f64] {
        self.running().map_or(&[], Method::point)
    }

    fn details(&self) -> Details {
        self.running().map_or_else(Details::new, Method::details)
    }
}
