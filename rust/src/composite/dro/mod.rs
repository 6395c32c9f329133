//! Group DRO: minimise the worst group's mean loss of a linear model, plus `l2/2 |w|^2`.
//!
//! The penalty is counted in every group's value, which leaves the intercept free.

mod certificate;
mod damper;
mod infimum;
mod lawson;
mod metric;
mod newton;
mod whitened;

use std::borrow::Cow;

use rand::RngExt;

use super::dense::zeros;
use crate::error::{Result, filled};
use crate::linalg::vector::{axpy, dot, scale, sum};
use crate::model::loss::Loss;
use crate::model::risk::Risk;
use crate::model::sweep::{Entries, Sweep};
use crate::run::{Details, Generator, Halt, Outcome, Run, Workers};

/// A sweep's block has no more rows than this.
const BLOCK: usize = 256;

pub struct GroupDro<'a> {
    /// Its weights are not used.
    pub risk: Risk<'a>,
    /// Group `g` holds the rows `members[starts[g]..starts[g + 1]]`; none is empty.
    pub members: &'a [usize],
    pub starts: &'a [usize],
    pub l2: f64,
}

pub fn minimize(problem: &GroupDro, x0: Option<&[f64]>, run: &mut Run) -> Result<Outcome> {
    let groups = Groups::new(problem, &run.workers);
    let mut x = filled(0.0, problem.risk.design.dimension())?;
    if let Some(x0) = x0 {
        x.copy_from_slice(x0);
    } else if let [intercept] = &mut x[problem.risk.design.penalized()..]
        && is_regression(problem.risk.loss)
    {
        *intercept = sum(problem.risk.targets) / problem.risk.count() as f64;
    }
    if run.method != "auto" {
        return whitened::prox_linear(&groups, &x, run);
    }
    let mut method = newton::Newton::new(&groups, &x, x0.is_none(), run.generator())?;
    run.drive(&mut method, 5000.0 * groups.whole.passes(problem).ceil())
}

fn is_regression(loss: Loss) -> bool {
    matches!(loss, Loss::Squared | Loss::Huber { .. })
}

/// Rows of each group, laid out as in [`GroupDro`], with their targets.
struct Selection<'a> {
    rows: Cow<'a, [usize]>,
    starts: Cow<'a, [usize]>,
    targets: Vec<f64>,
}

impl Selection<'_> {
    fn span(&self, group: usize) -> std::ops::Range<usize> {
        self.starts[group]..self.starts[group + 1]
    }

    /// The work of visiting these rows.
    fn passes(&self, problem: &GroupDro) -> f64 {
        self.rows.len() as f64 / problem.risk.count() as f64
    }
}

/// The groups' values and gradients at a point.
#[derive(Clone)]
struct Point {
    x: Vec<f64>,
    values: Vec<f64>,
    jacobian: Vec<f64>,
}

impl Point {
    fn worst(&self) -> f64 {
        let finite = sum(&self.values).is_finite();
        if finite { self.values.iter().copied().fold(0.0, f64::max) } else { f64::INFINITY }
    }

    fn gradient(&self, group: usize) -> &[f64] {
        &self.jacobian[group * self.x.len()..][..self.x.len()]
    }
}

struct Groups<'a> {
    problem: &'a GroupDro<'a>,
    whole: Selection<'a>,
    workers: Workers,
}

impl<'a> Groups<'a> {
    fn new(problem: &'a GroupDro<'a>, workers: &Workers) -> Self {
        let targets = problem.members.iter().map(|&i| problem.risk.targets[i]).collect();
        let whole =
            Selection { rows: problem.members.into(), starts: problem.starts.into(), targets };
        Self { problem, whole, workers: workers.clone() }
    }

    fn count(&self) -> usize {
        self.problem.starts.len() - 1
    }

    fn penalty(&self, x: &[f64]) -> f64 {
        let w = &x[..self.problem.risk.design.penalized()];
        0.5 * self.problem.l2 * dot(w, w)
    }

    /// Room for an evaluation at `x`.
    fn point(&self, x: &[f64]) -> Result<Point> {
        let (values, jacobian) = (zeros(self.count(), 1)?, zeros(self.count(), x.len())?);
        Ok(Point { x: x.to_vec(), values, jacobian })
    }

    /// `wanted(g)` rows of each group, one from each stretch of it, or all if it has no more.
    fn sample(
        &self,
        wanted: impl Fn(usize) -> usize,
        generator: &mut Generator,
    ) -> Selection<'static> {
        let (mut rows, mut targets, mut starts) = (Vec::new(), Vec::new(), vec![0]);
        for group in 0..self.count() {
            let span = self.whole.span(group);
            let count = wanted(group).min(span.len());
            let stretch = span.len() as f64 / count as f64;
            for k in 0..count {
                let offset = if stretch > 1.0 { generator.random::<f64>() } else { 0.0 };
                let at = (span.start + ((k as f64 + offset) * stretch) as usize).min(span.end - 1);
                rows.push(self.whole.rows[at]);
                targets.push(self.whole.targets[at]);
            }
            starts.push(rows.len());
        }
        Selection { rows: rows.into(), starts: starts.into(), targets }
    }

    fn evaluate(
        &self,
        on: &Selection,
        x: &[f64],
        values: &mut [f64],
        jacobian: &mut [f64],
    ) -> Result<()> {
        let GroupDro { risk: Risk { design, loss, .. }, l2, .. } = *self.problem;
        let penalty = self.penalty(x);
        for (group, gradient) in jacobian.chunks_exact_mut(x.len()).enumerate() {
            let (rows, targets) = (&on.rows[on.span(group)], &on.targets[on.span(group)]);
            let output = Some((&mut *gradient, Entries::Plain));
            let sweep = Sweep { batch: Some(rows), input: Some(x), output, ..Sweep::default() };
            let total = design.sweep_fused(sweep, &self.workers, &|at, slopes, _| {
                let margins = slopes.to_vec();
                loss.evaluate(&margins, &targets[at.clone()], &[1.0; BLOCK][..at.len()], slopes)
            })?;
            values[group] = total / rows.len() as f64 + penalty;
            scale(1.0 / rows.len() as f64, gradient);
            axpy(l2, &x[..design.penalized()], gradient);
        }
        Ok(())
    }

    /// Proof that there is no optimum: no penalty, and no row's loss as high as `ln 2`.
    fn separation(&self, values: &[f64]) -> Option<Halt> {
        let right = |group: usize| values[group] * (self.whole.span(group).len() as f64) < 0.69;
        (self.problem.l2 == 0.0
            && self.problem.risk.loss.has_tail()
            && (0..values.len()).all(right))
        .then(|| {
            Halt::Unbounded(
                "Perfect separation: the loss has no minimum. Make l2 positive.".to_owned(),
            )
        })
    }

    fn stalled(&self) -> Halt {
        if self.problem.l2 == 0.0 && self.problem.risk.loss.has_tail() {
            let why = "Perhaps some rows allow separation, and the loss has no minimum.";
            return Halt::Stalled(format!("The gap cannot be closed. {why} Make l2 positive."));
        }
        Halt::Stalled("No step improves the point: tol may be below the rounding error.".to_owned())
    }

    fn details(&self, x: &[f64], values: &[f64], weights: &[f64]) -> Details {
        let penalty = self.penalty(x);
        let losses = values.iter().map(|value| value - penalty).collect();
        vec![("losses", losses), ("weights", weights.to_vec())]
    }
}
