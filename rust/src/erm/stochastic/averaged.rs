//! Regularised dual averaging (Xiao, 2010). The point is a function of the sum of all gradients,
//! so a coefficient is worked out only when a row needs it.

use super::Epoch;
use crate::error::Result;
use crate::model::regularizer::soft;

/// After `count` steps, `x` minimises
/// `sum'x + count penalty(x) + stiffness |x - centre|^2 / 2`. The stiffness starts at
/// `1 / step` and grows as the root of the number of epochs.
pub struct Sums {
    centre: Vec<f64>,
    sum: Vec<f64>,
    count: f64,
}

impl Sums {
    pub fn new(centre: &[f64]) -> Self {
        Self { centre: centre.to_vec(), sum: vec![0.0; centre.len()], count: 0.0 }
    }

    pub fn run(&mut self, epoch: &Epoch, x: &mut [f64]) -> Result<usize> {
        let (risk, geometry) = (&epoch.problem.risk, epoch.geometry);
        let (design, width) = (&risk.design, risk.design.rows.width());
        let mut slopes = vec![0.0; design.classes];
        let taken = epoch.each(std::ptr::null(), |visit| {
            let stiffness = self.stiffness(epoch);
            design.rows.for_each(visit.row, |j, _| self.settle(epoch, stiffness, j, x));
            if design.intercept {
                self.settle(epoch, stiffness, width, x);
            }
            design.margins(visit.row, x, &mut slopes);
            risk.loss.to_slopes(&mut slopes, visit.target);
            slopes.iter_mut().for_each(|slope| *slope *= visit.weight);
            design.add_row(visit.row, &slopes, &mut self.sum);
            self.count += 1.0;
            true
        })?;
        let stiffness = self.stiffness(epoch);
        (0..geometry.scales.len().min(x.len() / design.classes))
            .for_each(|j| self.settle(epoch, stiffness, j, x));
        Ok(taken)
    }

    pub fn stiffness(&self, epoch: &Epoch) -> f64 {
        (1.0 + self.count / epoch.geometry.visits.len() as f64).sqrt() / epoch.step
    }

    /// Brings column `j` of `x` up to date.
    #[inline(always)]
    fn settle(&self, epoch: &Epoch, stiffness: f64, j: usize, x: &mut [f64]) {
        let (design, penalty) = (&epoch.problem.risk.design, &epoch.problem.penalty);
        let count = if j < design.rows.width() { self.count } else { 0.0 };
        let stiffness = stiffness / epoch.geometry.scales[j];
        for (at, x) in x.iter_mut().enumerate().skip(j * design.classes).take(design.classes) {
            let pull = stiffness * self.centre[at] - self.sum[at];
            *x = soft(pull, count * penalty.l1) / (stiffness + count * penalty.l2);
        }
    }
}
