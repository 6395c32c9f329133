//! Lawson's iteration: minimise a weighted risk, and weight each group by the root of its loss.
//!
//! It is slow in general, but almost exact where the model fits every row and the penalty is nearly
//! all of the objective. There the losses are too small to steer prox-linear steps by.

use super::{Groups, Point};
use crate::error::Result;
use crate::linalg::vector::{scale, sum};

/// The budget for each weighted risk.
const PASSES: f64 = 2000.0;

pub struct Found {
    pub x: Vec<f64>,
    pub weights: Vec<f64>,
    /// The objective at `x`, and a bound on the optimum.
    pub fun: f64,
    pub lower: f64,
    pub passes: f64,
}

/// Iterates from `x` and even weights for as long as that closes the gap quickly.
pub fn search(groups: &Groups, x: &[f64], tol: f64, budget: f64) -> Result<Found> {
    let (mut at, mut weights) =
        (groups.point(x)?, vec![1.0 / groups.count() as f64; groups.count()]);
    let mut best = Found {
        x: x.to_vec(),
        weights: weights.clone(),
        fun: f64::INFINITY,
        lower: 0.0,
        passes: 0.0,
    };
    let mut slow = 0;
    while slow < 3 && best.passes < budget {
        let dual = groups.dual(&at.x, &weights, tol, PASSES.min(budget - best.passes))?;
        at.x = dual.x;
        let Point { x, values, jacobian } = &mut at;
        groups.evaluate(&groups.whole, x, values, jacobian)?;
        best.passes += dual.passes + groups.whole.passes(groups.problem);
        let before = best.fun - best.lower;
        if at.worst() < best.fun {
            (best.x, best.weights, best.fun) = (at.x.clone(), weights.clone(), at.worst());
        }
        best.lower = best.lower.max(dual.lower);
        let gap = best.fun - best.lower;
        slow += usize::from(gap >= 0.7 * before);
        let penalty = groups.penalty(&at.x);
        let worst = at.worst() - penalty;
        if gap <= 0.5 * tol * best.fun || !worst.is_normal() {
            break;
        }
        for (weight, value) in weights.iter_mut().zip(&at.values) {
            *weight *= ((value - penalty) / worst).max(0.01).sqrt();
        }
        scale(1.0 / sum(&weights), &mut weights);
    }
    Ok(best)
}
