//! Mini-batch steps, each with a whole proximal map. They serve what has no lazy form:
//! constraints, SARAH with an L1 term, and SPIDER's bounded steps.

use super::Epoch;
use super::recursive::Recursion;
use super::tabled::{Memory, compare};
use crate::error::Result;
use crate::linalg::vector;
use crate::model::regularizer::soft;
use crate::vectorized;

/// SGD, SVRG or SAGA.
pub fn tabled(epoch: &Epoch, size: usize, memory: Memory, x: &mut [f64]) -> Result<usize> {
    let risk = &epoch.problem.risk;
    let mut zeros = Vec::new();
    let (remembered, gradient, renew) = memory.parts(&mut zeros, x.len())?;
    let (mut estimate, mut next) = (gradient.to_vec(), x.to_vec());
    let (mut excess, mut scaled) = (vec![0.0; risk.design.classes], vec![0.0; risk.design.classes]);
    let mut batch = Batches::new(epoch, size);
    epoch.each(remembered.as_ptr(), |visit| {
        risk.design.margins(visit.row, x, &mut excess);
        risk.loss.to_slopes(&mut excess, visit.target);
        compare(visit.row, &mut excess, remembered, renew);
        let mut add = |weight: f64, to: &mut [f64]| {
            scaled.iter_mut().zip(&excess).for_each(|(scaled, excess)| *scaled = weight * excess);
            risk.design.add_row(visit.row, &scaled, to);
        };
        add(visit.weight / batch.size as f64, &mut estimate);
        if renew {
            add(risk.weights[visit.row], gradient);
        }
        if batch.is_full() {
            proximal_step(epoch, x, &estimate, &mut next);
            x.copy_from_slice(&next);
            estimate.copy_from_slice(gradient);
        }
        true
    })
}

/// SARAH; or, if `capped`, SPIDER, where no step is longer than the epoch's first.
pub fn recursive(
    epoch: &Epoch,
    size: usize,
    capped: bool,
    recursion: &mut Recursion,
    x: &mut [f64],
) -> Result<usize> {
    let risk = &epoch.problem.risk;
    let Recursion { previous, estimate, first_length } = recursion;
    if first_length.is_nan() {
        proximal_step(epoch, previous, estimate, x);
        *first_length = vector::distance(previous, x);
    }
    let (mut now, mut before) = (vec![0.0; risk.design.classes], vec![0.0; risk.design.classes]);
    let mut batch = Batches::new(epoch, size);
    let (mut current, mut previous_point) = (x.to_vec(), std::mem::take(previous));
    let taken = epoch.each(std::ptr::null(), |visit| {
        for (point, slopes) in [(&current, &mut now), (&previous_point, &mut before)] {
            risk.design.margins(visit.row, point, slopes);
            risk.loss.to_slopes(slopes, visit.target);
        }
        let weight = visit.weight / batch.size as f64;
        now.iter_mut().zip(&before).for_each(|(now, before)| *now = weight * (*now - before));
        risk.design.add_row(visit.row, &now, estimate);
        if batch.is_full() {
            std::mem::swap(&mut current, &mut previous_point);
            proximal_step(epoch, &previous_point, estimate, &mut current);
            let length = if capped { vector::distance(&previous_point, &current) } else { 0.0 };
            if length > *first_length {
                let fraction = *first_length / length;
                current
                    .iter_mut()
                    .zip(&previous_point)
                    .for_each(|(to, from)| *to = from + fraction * (*to - from));
            }
        }
        true
    })?;
    x.copy_from_slice(&current);
    *previous = previous_point;
    Ok(taken)
}

/// Counts an epoch's visits off into batches. A short last one keeps the weights of a full one.
struct Batches {
    size: usize,
    filled: usize,
    left: usize,
}

impl Batches {
    fn new(epoch: &Epoch, size: usize) -> Self {
        Self { size, filled: 0, left: epoch.visits.len() }
    }

    /// Counts one visit.
    fn is_full(&mut self) -> bool {
        (self.filled, self.left) = ((self.filled + 1) % self.size, self.left - 1);
        self.filled == 0 || self.left == 0
    }
}

fn proximal_step(epoch: &Epoch, from: &[f64], gradient: &[f64], to: &mut [f64]) {
    let (design, penalty) = (&epoch.problem.risk.design, &epoch.problem.penalty);
    let (penalized, scales) = (design.penalized(), &epoch.geometry.scales);
    let moves = |step: f64, l1: f64, l2: f64, cells: std::ops::Range<usize>, to: &mut [f64]| {
        let shrink = (1.0 + step * l2).recip();
        let pairs = from[cells.clone()].iter().zip(&gradient[cells.clone()]);
        vectorized!(for (to, (from, g)) in to[cells].iter_mut().zip(pairs) {
            *to = shrink * soft(from - step * g, step * l1);
        });
    };
    if epoch.geometry.uniform {
        moves(epoch.step, penalty.varying_l1(), penalty.l2, 0..penalized, to);
    } else {
        for at in 0..penalized {
            let step =
                epoch.step * scales[if design.classes == 1 { at } else { at / design.classes }];
            to[at] =
                soft(from[at] - step * gradient[at], step * penalty.l1) / (1.0 + step * penalty.l2);
        }
    }
    moves(epoch.step * scales[design.rows.width()], 0.0, 0.0, penalized..from.len(), to);
    if let Some(set) = &penalty.other {
        set.prox(0.0, &mut to[..penalized]);
    }
}
