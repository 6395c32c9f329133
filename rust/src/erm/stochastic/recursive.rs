//! Steps of SARAH with a ridge that touch only the row's columns.
//!
//! Apart from the row's term, each step multiplies the direction `v` by `1 - step l2`. So
//! `v = decay u` and `x = anchor - travelled u`, where only `u` and `anchor` are vectors, and both
//! change on the row's columns alone. Scaled columns and the intercept share that factor, which
//! pulls them gently towards the snapshot and leaves the fixed point where it was.

use super::Epoch;
use crate::error::Result;
use crate::linalg::vector;

/// An epoch ends when the direction has decayed to this: later steps would hardly move.
const SPENT: f64 = 1e-3;

/// What SARAH carries from step to step.
pub struct Recursion {
    /// The point before the latest step.
    pub previous: Vec<f64>,
    /// The estimate of the risk's gradient there; after [`Self::run`], the scaled direction.
    pub estimate: Vec<f64>,
    /// The length of the first step; NaN until it is taken.
    pub first_length: f64,
}

impl Recursion {
    pub fn new(x: &[f64], gradient: &[f64]) -> Self {
        Self { previous: x.to_vec(), estimate: gradient.to_vec(), first_length: f64::NAN }
    }

    pub fn run(&mut self, epoch: &Epoch, x: &mut [f64]) -> Result<usize> {
        let (risk, geometry, step) = (&epoch.problem.risk, epoch.geometry, epoch.step);
        let (design, l2, u) = (&risk.design, epoch.problem.penalty.l2, &mut self.estimate);
        if self.first_length.is_nan() {
            vector::axpy(l2, epoch.problem.coefficients(x), u);
            for (u, scale) in u.chunks_exact_mut(design.classes).zip(&geometry.scales) {
                u.iter_mut().for_each(|u| *u *= scale);
            }
            vector::axpy(-step, u, x);
            self.first_length = step * vector::norm(u);
        }
        let (anchor, mut decay, mut travelled) = (x, 1.0, 0.0);
        let (mut now, mut before) = (vec![0.0; design.classes], vec![0.0; design.classes]);
        let taken = epoch.each(std::ptr::null(), |visit| {
            design.margins(visit.row, anchor, &mut now);
            design.margins(visit.row, u, &mut before);
            for (now, along) in now.iter_mut().zip(&mut before) {
                *now -= travelled * *along;
                *along = *now + step * decay * *along;
            }
            risk.loss.to_slopes(&mut now, visit.target);
            risk.loss.to_slopes(&mut before, visit.target);
            decay *= (1.0 - step * l2).max(SPENT);
            for (now, before) in now.iter_mut().zip(&mut before) {
                *now = visit.weight * (*now - *before) / decay;
                *before = travelled * *now;
            }
            geometry.add_scaled_row(&design.rows, visit.row, &now, u);
            geometry.add_scaled_row(&design.rows, visit.row, &before, anchor);
            travelled += step * decay;
            decay > SPENT
        })?;
        vector::axpy(-travelled, u, anchor);
        vector::scale(decay, u);
        Ok(taken)
    }
}
