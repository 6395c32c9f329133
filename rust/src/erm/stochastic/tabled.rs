//! Steps of SGD, SVRG and SAGA that touch only the row's columns.
//!
//! The dense part of a step (the mean gradient and the penalty) is applied to a column only when
//! a row holds it, and magnified by the column's `reach` so that its expectation is unchanged
//! (Pedregosa, Leblond and Lacoste-Julien, 2017).

use super::Epoch;
use crate::error::{Result, filled};
use crate::model::regularizer::soft;
use crate::model::risk::Evaluation;
use crate::vectorized;

/// The slopes that a row's are compared with, and their gradient.
pub enum Memory<'a> {
    None,
    Snapshot(&'a mut Evaluation),
    /// Renewed at every visit.
    Table(&'a mut Evaluation),
}

impl<'a> Memory<'a> {
    /// The slopes (none for SGD), the gradient, and whether visits renew them.
    pub fn parts(
        self,
        zeros: &'a mut Vec<f64>,
        dimension: usize,
    ) -> Result<(&'a mut [f64], &'a mut [f64], bool)> {
        Ok(match self {
            Self::None => {
                *zeros = filled(0.0, dimension)?;
                (&mut [], zeros, false)
            }
            Self::Snapshot(at) => (&mut at.slopes, &mut at.gradient, false),
            Self::Table(at) => (&mut at.slopes, &mut at.gradient, true),
        })
    }
}

/// Replaces row `i`'s slopes by their excess over those remembered.
#[inline(always)]
pub fn compare(i: usize, slopes: &mut [f64], remembered: &mut [f64], renew: bool) {
    let Some(remembered) = remembered.get_mut(i * slopes.len()..(i + 1) * slopes.len()) else {
        return;
    };
    for (slope, old) in slopes.iter_mut().zip(remembered) {
        let excess = *slope - *old;
        if renew {
            *old = *slope;
        }
        *slope = excess;
    }
}

pub fn run(epoch: &Epoch, memory: Memory, x: &mut [f64]) -> Result<usize> {
    let mut zeros = Vec::new();
    let memory = memory.parts(&mut zeros, x.len())?;
    match epoch.problem.risk.design.classes {
        1 => vectorized!(steps(epoch, memory, x, &mut [0.0])),
        classes => vectorized!(steps(epoch, memory, x, &mut vec![0.0; classes])),
    }
}

#[inline(always)]
fn steps(
    epoch: &Epoch,
    (remembered, gradient, renew): (&mut [f64], &mut [f64], bool),
    x: &mut [f64],
    excess: &mut [f64],
) -> Result<usize> {
    let (risk, penalty, geometry) = (&epoch.problem.risk, &epoch.problem.penalty, epoch.geometry);
    let (rows, classes, width) = (&risk.design.rows, excess.len(), risk.design.rows.width());
    let (l1, l2) = (penalty.l1, penalty.l2);
    // For each column, the step of the row's term and of the dense terms.
    let steps: Vec<[f64; 2]> = (geometry.scales.iter().zip(&geometry.reach))
        .map(|(scale, reach)| [epoch.step * scale, epoch.step * scale * reach])
        .collect();
    let (steps, intercept_step) = (&steps[..width], epoch.step * geometry.scales[width]);
    epoch.each(
        remembered.as_ptr(),
        #[inline(always)]
        |visit| {
            risk.design.margins(visit.row, x, excess);
            risk.loss.to_slopes(excess, visit.target);
            compare(visit.row, excess, remembered, renew);
            let share = if renew { risk.weights[visit.row] } else { 0.0 };
            let ((w, b), (mean, mean_b)) =
                (x.split_at_mut(width * classes), gradient.split_at_mut(width * classes));
            rows.for_each(
                visit.row,
                #[inline(always)]
                |j, value| {
                    let [own, dense] = steps[j];
                    let shrink = (1.0 + dense * l2).recip();
                    let cells = w[j * classes..][..classes]
                        .iter_mut()
                        .zip(&mut mean[j * classes..][..classes]);
                    for ((w, mean), excess) in cells.zip(&*excess) {
                        *w = shrink
                            * soft(
                                *w - own * value * (visit.weight * excess) - dense * *mean,
                                dense * l1,
                            );
                        *mean += value * (share * excess);
                    }
                },
            );
            for ((b, mean), excess) in b.iter_mut().zip(mean_b).zip(&*excess) {
                *b -= intercept_step * (visit.weight * excess + *mean);
                *mean += share * excess;
            }
            true
        },
    )
}
