//! Proximal stochastic dual coordinate ascent (Shalev-Shwartz and Zhang, 2016), accelerated where
//! the ridge is weak, and on a working set of columns under an L1 term.

pub mod ascent;
mod catalyst;
mod coordinate;
mod stepper;
#[cfg(test)]
mod tests;

pub use self::catalyst::natural_ridge;
use self::catalyst::{Catalyst, Pace};
use super::newton::Tightener;

use super::certificate::Rounding;
use super::state::State;
use crate::error::{Error, Result};
use crate::model::extract::Extract;

use crate::run::{Generator, Limits, Method, Report, Run};

/// The most epochs between two measurements.
const STINT: usize = 32;

struct WorkingSet {
    columns: Vec<usize>,
    extract: Extract,
}

pub struct Sdca<'a> {
    pub state: State<'a>,
    generator: Generator,
    pace: Pace,
    shrinking: bool,
    /// The rows' squared norms; empty until they are needed.
    pub norms: Vec<f64>,
    working_set: Option<WorkingSet>,
    catalyst: Option<Catalyst>,
    /// The duals from which the next ascent starts.
    duals: Option<Vec<f64>>,
    tightener: Tightener,
    /// The estimate of the gap after each epoch so far.
    pub estimates: Vec<f64>,
    /// Whether a stint ends as soon as the ascent is slow, for another method to take over.
    pub impatient: bool,
    /// The epochs in which the estimate should fall severalfold.
    window: usize,
    /// Whether plain ascent runs, and is to be accelerated if it proves slow.
    on_trial: bool,
}

impl<'a> Sdca<'a> {
    pub fn new(state: State<'a>, run: &mut Run) -> Result<Self> {
        if state.problem.penalty.other.is_some() {
            return Err(Error::invalid(
                "regularizer",
                "be L1, L2 or ElasticNet for method 'sdca'",
                "a constraint",
            ));
        }
        let accelerated = run.options.flag("accelerated")?.unwrap_or(true);
        let shrinking = run.options.flag("working_set")?.unwrap_or(true);
        Ok(Self {
            pace: Pace { accelerated, restraint: 1.0 },
            shrinking,
            ..Self::with_defaults(state, run.generator())
        })
    }

    pub fn with_defaults(state: State<'a>, generator: Generator) -> Self {
        Self {
            state,
            tightener: Tightener::new(generator.clone()),
            generator,
            pace: Pace { accelerated: true, restraint: 1.0 },
            shrinking: true,
            norms: Vec::new(),
            working_set: None,
            catalyst: None,
            duals: None,
            estimates: Vec::new(),
            impatient: false,
            window: 4,
            on_trial: false,
        }
    }

    /// Starts without Catalyst: rows that are nearly orthogonal make ascent fast at any ridge.
    pub fn try_plain(&mut self) {
        (self.on_trial, self.pace.accelerated) = (true, false);
    }

    /// Whether the estimates have fallen far less of late than they should.
    pub fn is_slow(&self) -> bool {
        let (earlier, lately) =
            self.estimates.split_at(self.estimates.len().saturating_sub(self.window));
        let least = |estimates: &[f64]| estimates.iter().copied().fold(f64::INFINITY, f64::min);
        self.impatient && least(lately) * 2.0 > least(earlier)
    }

    /// Keeps the columns that are in use or that `gradient` nearly brings into use, if that saves much.
    fn choose_columns(&mut self, gradient: &[f64]) -> Result<()> {
        let (design, l1) = (&self.state.problem.risk.design, self.state.problem.penalty.l1);
        let cells = |j: usize| {
            (j * design.classes..(j + 1) * design.classes)
                .map(|at| (self.state.x[at], gradient[at].abs()))
        };
        let within = |j: usize, reach: f64| cells(j).any(|(w, g)| w != 0.0 || g > reach * l1);
        let columns: Vec<usize> = (0..design.rows.width()).filter(|&j| within(j, 0.7)).collect();
        let fits = match &self.working_set {
            None => 2 * columns.len() > design.rows.width(),
            Some(set) => {
                2 * columns.len() > set.columns.len()
                    && columns
                        .iter()
                        .all(|j| !within(*j, 1.0) || set.columns.binary_search(j).is_ok())
            }
        };
        if fits || columns.is_empty() {
            return Ok(());
        }
        if let Some(catalyst) = self.catalyst.take() {
            self.duals = Some(catalyst.ascent.duals());
        }
        let extract = Extract::new(&design.rows, &columns, &self.state.workers)?;
        (self.working_set, self.norms) = (Some(WorkingSet { columns, extract }), Vec::new());
        self.state.passes += 1.0;
        Ok(())
    }

    /// Runs epochs until the gap looks small enough, and leaves their point in `state.x`.
    fn run_stint(&mut self, limits: Limits) -> Result<Vec<f64>> {
        let whole = self.state.problem;
        let (design, workers) = (whole.risk.design, self.state.workers.clone());
        let set = self.working_set.take();
        let problem = set.as_ref().map_or_else(
            || whole.clone(),
            |set| whole.on_columns(&set.columns, set.extract.rows()),
        );
        let (rows, places) =
            (problem.risk.design.rows, set.as_ref().map(|set| whole.places_of(&set.columns)));
        let cost =
            (rows.stored() + rows.count()) as f64 / (design.rows.stored() + rows.count()) as f64;

        let mut catalyst = match self.catalyst.take() {
            Some(catalyst) => catalyst,
            None => {
                if self.norms.is_empty() {
                    self.norms = rows.map(&workers, |i| rows.squared_norm(i))?;
                    self.state.passes += 0.5 * cost;
                }
                let x = places.as_ref().map_or(self.state.x.clone(), |places| {
                    places.iter().map(|&at| self.state.x[at]).collect()
                });
                let duals = self.duals.take();
                Catalyst::new(
                    &problem,
                    &self.norms,
                    (&x, duals.as_deref()),
                    self.pace,
                    &mut self.generator,
                    &workers,
                )?
            }
        };
        self.window = catalyst.window(problem.penalty.l2);
        let (mut objective, mut refreshed) = (self.state.fun, false);
        for _ in 0..STINT {
            let estimate = catalyst.epoch(&problem, &workers)?;
            self.state.passes += cost;
            // The estimate is of the middle of the epoch, half a step of convergence ago.
            let rate = self.estimates.last().map_or(1.0, |last| (estimate / last).min(1.0));
            self.estimates.push(estimate);
            let now = estimate * rate.powf(0.5);
            if now <= limits.tol * objective && !std::mem::replace(&mut refreshed, true) {
                objective = catalyst.estimate_objective(&problem);
            }
            if self.on_trial
                && let [.., before, _, last] = self.estimates[..]
                && last > 0.4 * before
                && now > 30.0 * limits.tol * objective
            {
                (self.on_trial, self.pace.accelerated) = (false, true);
                if catalyst.accelerate(&problem, &self.norms, &mut self.generator, &workers)? {
                    self.estimates.clear();
                    self.window = catalyst.window(problem.penalty.l2);
                }
            }
            if now <= limits.tol * objective
                || self.state.passes + 1.0 >= limits.max_passes
                || self.is_slow()
            {
                break;
            }
        }
        match places {
            Some(places) => {
                places.iter().zip(&catalyst.x).for_each(|(&at, &x)| self.state.x[at] = x)
            }
            None => self.state.x.copy_from_slice(&catalyst.x),
        }
        let duals = catalyst.ascent.duals();
        (self.catalyst, self.working_set) = (Some(catalyst), set);
        Ok(duals)
    }

    /// Measures the start. The slopes there are worth keeping as duals only if they beat zeros.
    fn begin(&mut self) -> Result<Report> {
        let shrinks = self.shrinking && self.state.problem.penalty.l1 > 0.0;
        if !self.state.warm && !shrinks {
            self.state.evaluate_value()?;
            return Ok(self.state.report(f64::INFINITY, None));
        }
        self.state.evaluate()?;
        let gap = self.state.plain_gap()?;
        self.duals =
            (self.state.warm && gap < self.state.fun).then(|| self.state.at.slopes.clone());
        if shrinks {
            self.choose_columns(&self.state.at.gradient.clone())?;
        }
        Ok(self.state.report(gap, None))
    }
}

impl Method for Sdca<'_> {
    fn name(&self) -> String {
        "sdca".into()
    }

    fn step(&mut self, limits: Limits) -> Result<Report> {
        let before = self.state.fun;
        if before.is_nan() && self.estimates.is_empty() {
            return self.begin();
        }
        let start = self.state.x.clone();
        let duals = self.run_stint(limits)?;
        self.state.evaluate_value()?;
        if self.state.fun.is_nan() || self.state.fun > 1.5 * before + self.state.target(limits) {
            // Extrapolating from rough subproblems has thrown the point off.
            (self.state.x, self.catalyst) = (start, None);
            self.pace.restraint = (3.0 * self.pace.restraint).min(1e30);
            self.state.evaluate_value()?;
            return Ok(self.state.report(f64::INFINITY, None));
        }
        let (mut gap, gradient) = self.state.gap_and_gradient(duals, Rounding::Strict, None)?;
        let mut halt = None;
        if gap > self.state.target(limits) && !self.impatient {
            self.state.evaluate()?;
            (gap, halt) = self.tightener.review(&mut self.state, gap, before, limits)?;
            if self.shrinking && self.state.problem.penalty.l1 > 0.0 {
                self.choose_columns(&gradient)?;
            }
        }
        Ok(self.state.report(gap, halt))
    }

    fn point(&self) -> &[f64] {
        &self.state.x
    }
}
