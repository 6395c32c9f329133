//! Mean-variance from the covariance matrix, which one pass forms.

use super::Portfolio;
use crate::composite::bound::tangent_bound;
use crate::composite::dense::{add_gram, add_outer, add_transposed, mirror, multiply, zeros};
use crate::composite::direct::Form;
use crate::error::Result;
use crate::linalg::vector::{axpy, dot, inline, scale};
use crate::model::regularizer::Regularizer;
use crate::model::rows::Rows;
use crate::model::sweep::Design;
use crate::run::{Measure, Workers, share};
use crate::vectorized;

const BLOCK: usize = 256;

/// The sums of `r - centre` and of its outer square, over the `count` rows `row(0)`, `row(1)`, ...
pub fn centred_sums(
    rows: Rows,
    centre: &[f64],
    (count, row): (usize, impl Fn(usize) -> usize + Sync),
    workers: &Workers,
) -> Result<(Vec<f64>, Vec<f64>)> {
    let (d, design) = (rows.width(), Design { rows, classes: 1, intercept: false });
    let parts = workers.parts(count * d * d / 16).min(count.div_ceil(d).max(1));
    let halves = workers.map(0..parts, |part| {
        let (mut sums, mut squares, mut copy) = (vec![0.0; d], zeros(d, d)?, zeros(BLOCK, d)?);
        let (own, mut ids) = (share(count, part, parts), Vec::with_capacity(BLOCK));
        for start in own.clone().step_by(BLOCK) {
            workers.check()?;
            ids.clear();
            ids.extend((start..own.end.min(start + BLOCK)).map(&row));
            let block = &mut copy[..ids.len() * d];
            design.gather(&ids, |_| 1.0, block);
            vectorized!(
                block.chunks_exact_mut(d).for_each(|line| inline::axpy(-1.0, centre, line))
            );
            add_transposed(block, &[1.0; BLOCK], &mut sums);
            add_gram(1.0, block, d, &mut squares);
        }
        Ok((sums, squares))
    })?;
    let (mut sums, mut squares) = (vec![0.0; d], zeros(d, d)?);
    for half in &halves {
        axpy(1.0, &half.0, &mut sums);
        axpy(1.0, &half.1, &mut squares);
    }
    mirror(&mut squares, d);
    Ok((sums, squares))
}

pub struct Moments<'a> {
    portfolio: Portfolio<'a>,
    means: Vec<f64>,
    spreads: Vec<f64>,
    /// Twice the aversion times the covariance.
    hessian: Vec<f64>,
}

impl<'a> Moments<'a> {
    pub fn new(portfolio: Portfolio<'a>, workers: &Workers) -> Result<Self> {
        let (rows, d) = (portfolio.returns, portfolio.returns.width());
        // Measuring from a rough mean avoids cancellation, and leaves a constant column exactly zero.
        let (count, mut means, mut offset) = (rows.count(), vec![0.0; d], vec![0.0; d]);
        rows.axpy(0, 1.0, &mut means);
        for probe in 0..32 {
            rows.axpy(probe * count / 32, 1.0, &mut offset);
            axpy(-1.0, &means, &mut offset);
        }
        axpy(1.0 / 32.0, &offset, &mut means);

        let (mut offset, mut hessian) = centred_sums(rows, &means, (count, |i| i), workers)?;
        scale(1.0 / count as f64, &mut offset);
        scale(1.0 / count as f64, &mut hessian);
        axpy(1.0, &offset, &mut means);
        add_outer(-1.0, &offset, &mut hessian);
        let spreads = hessian.iter().step_by(d + 1).map(|square| square.abs().sqrt()).collect();
        scale(2.0 * portfolio.aversion, &mut hessian);
        Ok(Self { portfolio, means, spreads, hessian })
    }
}

impl Form for Moments<'_> {
    const MAY_FALL: bool = true;

    fn hessian(&mut self, _: &Workers) -> Result<&[f64]> {
        Ok(&self.hessian)
    }

    fn measure(
        &self,
        regularizer: &Regularizer,
        x: &[f64],
        gradient: &mut [f64],
    ) -> (f64, Measure) {
        multiply(&self.hessian, x, gradient);
        let value = 0.5 * dot(gradient, x) - dot(&self.means, x);
        axpy(-1.0, &self.means, gradient);
        let noise = self.portfolio.noise(&self.means, &self.spreads, x);
        (value, tangent_bound(regularizer, x, value, gradient, &noise))
    }
}
