//! The server's view of the data: rounds of questions, and one sample.

use super::shard::{Sums, Want};
use crate::erm::problem::Problem;
use crate::erm::state::State;
use crate::error::{Error, Result};
use crate::model::risk::Risk;
use crate::model::rows::{Pattern, Rows, Values};
use crate::run::{Halt, Limits, Report, Workers};

/// Rows that live elsewhere. Their weights sum to 1 over all shards.
pub trait Shards {
    fn rows(&self) -> usize;

    /// The number of stored entries.
    fn stored(&self) -> usize;

    /// One round: the sum of every shard's [`super::shard::answer`], which has this length.
    fn exchange(&self, request: Vec<f64>, length: usize) -> Result<Vec<f64>>;

    /// One round: rows drawn uniformly, without replacement, from all shards.
    fn sample(&self, size: usize, seed: u64) -> Result<Sample>;

    fn traffic(&self) -> Result<Traffic>;
}

/// All communication so far.
pub struct Traffic {
    pub rounds: usize,
    pub bytes: f64,
}

/// Rows without the constant column, and weights that sum to 1 unless all are zero.
pub struct Sample {
    pub width: usize,
    pub values: Vec<f64>,
    /// The starts and columns of CSR storage.
    pub pattern: Option<(Vec<u32>, Vec<u32>)>,
    pub constant: Option<f64>,
    pub targets: Vec<f64>,
    pub weights: Vec<f64>,
}

impl Sample {
    pub(super) fn risk(&self, problem: &Problem) -> Result<Risk<'_>> {
        let pattern = match &self.pattern {
            Some((starts, columns)) => Pattern::Narrow { starts, columns },
            None => Pattern::Dense,
        };
        let shape = (self.targets.len(), self.width);
        let rows = Rows::new("the sample", shape, Values::F64(&self.values), pattern)?;
        let rows = self.constant.map_or(rows, |value| rows.with_constant(value));
        let Risk { loss, design, .. } = problem.risk;
        Ok(Risk::new(rows, loss, &self.targets, &self.weights, design.intercept))
    }
}

/// What the certificate and the verdict that a run has stalled remember between steps.
pub(super) struct Audit {
    /// Whether the adopted point classifies every row rightly.
    pub all_right: bool,
    /// The rounding errors of a gradient; empty until only they can stand in the way of a proof.
    pub errors: Vec<f64>,
    /// The estimate below which the next proof is tried.
    pub worthwhile: f64,
    /// Where there may be no optimum: the point since which the objective has settled, and its value.
    pub settled: (Vec<f64>, f64),
    pub least_fun: f64,
    pub least_violation: f64,
    pub steps: usize,
    /// Steps since the objective fell, and since either it or the gradient did.
    pub level: usize,
    pub idle: usize,
}

impl Default for Audit {
    fn default() -> Self {
        Self {
            all_right: false,
            errors: Vec::new(),
            worthwhile: f64::INFINITY,
            settled: (Vec::new(), f64::INFINITY),
            least_fun: f64::INFINITY,
            least_violation: f64::INFINITY,
            steps: 0,
            level: 0,
            idle: 0,
        }
    }
}

pub(super) struct Cluster<'a> {
    pub shards: &'a dyn Shards,
    /// The point to report, on the outline of the problem.
    pub state: State<'a>,
    pub audit: Audit,
}

impl<'a> Cluster<'a> {
    pub fn new(
        problem: &'a Problem<'a>,
        shards: &'a dyn Shards,
        x0: Option<&[f64]>,
        workers: &Workers,
    ) -> Result<Self> {
        let mut state = State::new(problem, x0, workers)?;
        state.at.gradient = Vec::new();
        Ok(Self { shards, state, audit: Audit::default() })
    }

    /// Asks all the questions in one round.
    pub fn ask<const N: usize>(&mut self, questions: [(&[f64], Want); N]) -> Result<[Sums; N]> {
        let design = &self.state.problem.risk.design;
        let (mut request, mut length) = (Vec::new(), 0);
        for (x, want) in questions {
            want.write(x, &mut request);
            length += want.lengths(design).iter().sum::<usize>();
            self.state.passes += want.passes();
        }
        self.state.workers.check()?;
        let reply = self.shards.exchange(request, length)?;
        if reply.len() != length {
            return Err(Error::invalid("a reply", format!("have {length} entries"), reply.len()));
        }
        let mut rest = &reply[..];
        Ok(questions.map(|(_, want)| Sums::read(&mut rest, want, design)))
    }

    /// Offers a start.
    pub fn propose(&mut self, x: Vec<f64>) {
        (self.state.x, self.state.warm) = (x, true);
    }

    /// Evaluates the start. One that is worse than no coefficients at all is dropped.
    pub fn begin(&mut self, want: Want) -> Result<Sums> {
        let (problem, x) = (self.state.problem, self.state.x.clone());
        if self.state.warm {
            let cold = problem.start(None)?;
            let [at, other] = self.ask([(&x, want), (&cold, Want::Value)])?;
            if self.objective(&x, &at) <= self.objective(&cold, &other) {
                self.adopt(&x, &at);
                return Ok(at);
            }
            (self.state.x, self.state.warm) = (cold, false);
            return self.begin(want);
        }
        let [at] = self.ask([(&x, want)])?;
        self.adopt(&x, &at);
        Ok(at)
    }

    pub fn objective(&self, x: &[f64], at: &Sums) -> f64 {
        let problem = self.state.problem;
        at.value + problem.penalty.value(problem.coefficients(x))
    }

    /// Makes `x` the point to report.
    pub fn adopt(&mut self, x: &[f64], at: &Sums) {
        self.state.fun = self.objective(x, at);
        self.state.x.copy_from_slice(x);
        // The rounding error of the objective depends on the rows through these sizes alone.
        self.state.at.value = at.value;
        self.state.at.margins.fill(at.sizes[0]);
        self.state.at.slopes.fill(at.sizes[1]);
        self.audit.all_right = at.all_right;
    }

    /// Reports the adopted point, with the gap that the gradient `at` the point `y` proves.
    /// `stuck` tells that the method can go no further.
    pub fn report(
        &mut self,
        (y, at): (&[f64], &Sums),
        limits: Limits,
        stuck: Option<Halt>,
    ) -> Result<Report> {
        let (gap, halt) = self.review(y, at, limits, stuck)?;
        let Traffic { rounds, bytes } = self.shards.traffic()?;
        Ok(Report { rounds, extras: vec![("bytes", bytes)], ..self.state.report(gap, halt) })
    }
}
