//! The point that a solver holds, with what one pass has measured there.

use super::problem::Problem;
use crate::error::Result;
use crate::linalg::vector;
use crate::model::loss::Loss;
use crate::model::risk::Evaluation;
use crate::run::{Halt, Limits, Measure, Report, Workers};

#[derive(Clone)]
pub struct State<'a> {
    pub problem: &'a Problem<'a>,
    pub workers: Workers,
    pub x: Vec<f64>,
    pub at: Evaluation,
    /// The objective at `x`; NaN before the first evaluation.
    pub fun: f64,
    pub passes: f64,
    /// Whether the caller chose the start.
    pub warm: bool,
    /// An objective this small is zero, for all that the precision of the targets can tell.
    zero: f64,
}

impl<'a> State<'a> {
    /// Evaluates nothing yet.
    pub fn new(problem: &'a Problem<'a>, x0: Option<&[f64]>, workers: &Workers) -> Result<Self> {
        let risk = &problem.risk;
        let zero = match risk.loss {
            Loss::Squared | Loss::Huber { .. } => {
                (100.0 * f64::EPSILON).powi(2)
                    * vector::sum_pairs(risk.targets, risk.weights, |y, weight| weight * y * y)
            }
            _ => 8.0 * f64::EPSILON,
        };
        Ok(Self {
            problem,
            workers: workers.clone(),
            x: problem.start(x0)?,
            at: risk.blank()?,
            fun: f64::NAN,
            passes: 0.0,
            warm: x0.is_some(),
            zero,
        })
    }

    /// One pass at `x`.
    pub fn evaluate(&mut self) -> Result<()> {
        self.problem.risk.evaluate(&self.x, &mut self.at, &self.workers)?;
        self.fun = self.problem.objective(&self.x, &self.at);
        self.passes += 1.0;
        Ok(())
    }

    /// Half a pass at `x`, which leaves the gradient stale.
    pub fn evaluate_value(&mut self) -> Result<()> {
        self.problem.risk.evaluate_value(&self.x, &mut self.at, &self.workers)?;
        self.fun = self.problem.objective(&self.x, &self.at);
        self.passes += 0.5;
        Ok(())
    }

    pub fn coefficients(&self) -> &[f64] {
        self.problem.coefficients(&self.x)
    }

    /// The gradient of the risk and the ridge.
    pub fn smooth_gradient(&self) -> Vec<f64> {
        let mut gradient = self.at.gradient.clone();
        vector::axpy(self.problem.penalty.l2, self.coefficients(), &mut gradient);
        gradient
    }

    /// The rounding error of the objective and of a gap: that of their sums, and that of the
    /// margins, which is large where they cancel against an intercept or the targets.
    pub fn rounding(&self) -> f64 {
        let (risk, at) = (&self.problem.risk, &self.at);
        let intercept = vector::max_abs(&self.x[risk.design.penalized()..]);
        let mut exposure = 0.0;
        if let Loss::Squared | Loss::Huber { .. } = risk.loss {
            let margin =
                vector::sum_pairs(&at.margins, risk.weights, |z, weight| weight * z * z).sqrt();
            exposure = margin
                * vector::sum_pairs(&at.slopes, risk.weights, |r, weight| weight * r * r).sqrt();
        }
        let slope = (2.0 * risk.loss.smoothness() * at.value).sqrt().min(self.largest_slope());
        f64::EPSILON * (32.0 * self.fun.abs() + 2.0 * (exposure + intercept * slope)) + self.zero
    }

    /// The part of the rounding error that the size of the targets explains, or that is negligible.
    fn floor(&self) -> f64 {
        let explained = match self.problem.risk.loss {
            Loss::Squared | Loss::Huber { .. } => (self.zero * self.at.value).sqrt(),
            _ => 0.0,
        };
        self.rounding().min(self.zero + explained + 1e-9 * self.fun)
    }

    /// A bound on the mean size of a row's slopes.
    fn largest_slope(&self) -> f64 {
        match self.problem.risk.loss {
            Loss::Huber { delta } => delta,
            Loss::Logistic | Loss::Multinomial { .. } => 2.0 * self.at.value,
            Loss::Squared | Loss::SquaredHinge => f64::INFINITY,
        }
    }

    /// For a solver that can get no further: where the margins are sums that cancel, an exact fit
    /// ends some digits above the precision of the targets.
    pub fn accept_exact_fit(&mut self) {
        let risk = &self.problem.risk;
        if matches!(risk.loss, Loss::Squared | Loss::Huber { .. }) && self.fun <= 1e8 * self.zero {
            // Targets far from zero are that precise before anything is fitted.
            let (_, variance) = risk.target_moments();
            if self.fun <= 1e-8 * variance || variance <= self.zero {
                self.zero = self.zero.max(self.fun);
            }
        }
    }

    /// The gap that would end the run.
    pub fn target(&self, limits: Limits) -> f64 {
        let rounding = self.rounding();
        (limits.tol * self.fun - rounding).max(2.0 * self.floor() - rounding).max(0.0)
    }

    /// `gap` may be infinite: no loss or penalty is negative, so zero is always a lower bound.
    pub fn report(&self, gap: f64, halt: Option<Halt>) -> Report {
        // Rounding that comes from a wild point, and not from the data, is no floor: it counts as gap.
        let (whole, rounding) = (self.rounding(), self.floor());
        let gap = gap + (whole - rounding);
        let measure = match gap < self.fun || (self.fun <= rounding && rounding.is_finite()) {
            true => Measure::Bound { lower: self.fun - gap.min(self.fun), rounding },
            false => Measure::Bound { lower: 0.0, rounding: self.zero },
        };
        Report { halt, ..Report::new(self.fun, measure, self.passes) }
    }
}
