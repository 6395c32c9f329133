//! Lower bounds. For any weights on the simplex, the optimum of the weighted risk is one.

use super::{GroupDro, Groups, Point, infimum, is_regression};
use crate::composite::dense::add_transposed;
use crate::erm;
use crate::erm::penalty::Penalty;
use crate::erm::problem::Problem;
use crate::error::{Result, filled};
use crate::linalg::vector::{dot, sum_pairs};
use crate::model::loss::Loss;
use crate::model::regularizer::Regularizer;
use crate::model::risk::Risk;
use crate::run::{Measure, Record, Run, Status};

/// The budget for minimising the weighted risk, which starts almost at its optimum.
const DUAL_PASSES: f64 = 300.0;

pub struct Certifier<'a> {
    groups: &'a Groups<'a>,
    /// The root mean square of a regression's targets.
    size: f64,
    /// The estimate of the error when the dual was last tried.
    tried: f64,
}

impl<'a> Certifier<'a> {
    pub fn new(groups: &'a Groups<'a>) -> Self {
        let Risk { loss, targets, .. } = groups.problem.risk;
        let regression = is_regression(loss);
        let size =
            if regression { (dot(targets, targets) / targets.len() as f64).sqrt() } else { 1.0 };
        Self { groups, size, tried: f64::INFINITY }
    }

    /// The rounding error of an objective of this size.
    pub fn rounding(&self, value: f64) -> f64 {
        let slope = match self.groups.problem.risk.loss {
            Loss::Huber { delta } => delta.min(value.sqrt()),
            _ => value.sqrt(),
        };
        // A classifier's loss starts near one, and the dual resolves no less than its rounding.
        let least = if is_regression(self.groups.problem.risk.loss) { 0.0 } else { 16.0 };
        f64::EPSILON * (least + 32.0 * value + 4.0 * self.size * slope)
            + (1e4 * f64::EPSILON * self.size).powi(2)
    }

    /// A bound, and the passes that it took. `error` estimates the distance to the optimum, and
    /// passes are spent only if they are likely to prove a relative gap of `tol`.
    pub fn bound(
        &mut self,
        at: &Point,
        weights: &[f64],
        error: f64,
        tol: f64,
    ) -> Result<(Measure, f64)> {
        let GroupDro { risk, l2, .. } = *self.groups.problem;
        let (fun, penalized) = (at.worst(), risk.design.penalized());
        let (rounding, mut gradient) = (self.rounding(fun), vec![0.0; at.x.len()]);
        let wanted = (tol * fun).max(rounding);
        add_transposed(&at.jacobian, weights, &mut gradient);
        let (value, (slope, level)) = (dot(weights, &at.values), gradient.split_at(penalized));
        // The penalty makes the weighted risk strongly convex in everything but the intercept.
        let plain = value - dot(slope, slope) / (2.0 * l2);
        let mut lower = match level {
            [] => plain,
            // A share of a group that pulls the intercept the other way levels it exactly.
            &[level] => (0..weights.len())
                .filter(|&group| at.gradient(group)[penalized] * level <= 0.0)
                .map(|group| {
                    let other = at.gradient(group);
                    let share = if level == 0.0 { 0.0 } else { level / (level - other[penalized]) };
                    let square =
                        sum_pairs(slope, other, |own, other| (own + share * (other - own)).powi(2));
                    value + share * (at.values[group] - value) - square / (2.0 * l2)
                })
                .fold(0.0, f64::max),
            _ => 0.0,
        }
        .max(0.0);

        // A step gains two or three digits of the bound above, for less than the dual would cost.
        let (mut passes, far) = (0.0, if error == 0.0 { wanted } else { 1e3 * wanted });
        if fun - lower > far && error <= 0.1 * wanted && error < 0.03 * self.tried {
            self.tried = error;
            let dual = self.groups.dual(&at.x, weights, tol, DUAL_PASSES)?;
            (lower, passes) = (lower.max(dual.lower), dual.passes);
        }
        Ok((Measure::Bound { lower, rounding }, passes))
    }
}

/// The minimum of a weighted risk.
pub struct Dual {
    pub x: Vec<f64>,
    pub lower: f64,
    pub passes: f64,
}

impl Groups<'_> {
    /// Solves from `x`, with a `budget` of passes. It needs no penalty, and suits raw columns.
    pub(super) fn dual(&self, x: &[f64], weights: &[f64], tol: f64, budget: f64) -> Result<Dual> {
        let Groups { problem, whole, workers } = self;
        let mut of_rows = filled(0.0, problem.risk.count())?;
        for (group, weight) in weights.iter().enumerate() {
            let rows = &whole.rows[whole.span(group)];
            rows.iter().for_each(|&i| of_rows[i] += weight / rows.len() as f64);
        }
        let penalty = Penalty::new(0.0, problem.l2, &Regularizer::NONE);
        let weighted = Problem { risk: Risk { weights: &of_rows, ..problem.risk }, penalty };
        let mut run = Run::new("auto", 0.25 * tol, workers.clone());
        run.max_passes = Some(budget);
        let outcome = erm::minimize(&weighted, Some(x), &mut run)?;
        let Record { fun, gap, passes, .. } = outcome.record;
        let mut dual = Dual { x: outcome.point, lower: fun - gap.unwrap_or(f64::INFINITY), passes };
        if outcome.status != Status::Certified && problem.risk.loss.has_tail() {
            let (infimum, passes) = infimum::bound(&weighted, &dual.x, 0.25 * tol, workers)?;
            (dual.lower, dual.passes) = (dual.lower.max(infimum), dual.passes + passes);
        }
        Ok(dual)
    }
}
