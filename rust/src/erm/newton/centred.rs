//! The Hessian's diagonal in coordinates where each column has zero mean under the curvature.

use crate::erm::state::State;
use crate::error::Result;
use crate::linalg::vector;
use crate::model::curvature::Curvature;
use crate::model::sweep::Entries;

pub struct Centred {
    pub diagonal: Vec<f64>,
    /// For each coefficient. Empty without an intercept.
    means: Vec<f64>,
}

impl Centred {
    pub fn new(state: &mut State, curvature: &Curvature) -> Result<Self> {
        let design = &state.problem.risk.design;
        let penalized = design.penalized();
        let mut diagonal = curvature.column_sums(design, Entries::Squared, &state.workers)?;
        let mut means = Vec::new();
        if design.intercept {
            means = curvature.column_sums(design, Entries::Plain, &state.workers)?;
            let totals = means.split_off(penalized);
            for ((mean, diagonal), &total) in
                means.iter_mut().zip(&mut diagonal).zip(totals.iter().cycle())
            {
                *mean = if total > 0.0 { *mean / total } else { 0.0 };
                *diagonal = (*diagonal - total * *mean * *mean).max(1e-12 * *diagonal);
            }
        }
        state.passes += (0.5 + 0.5 * f64::from(design.intercept)) * curvature.share(design);
        Ok(Self { diagonal, means })
    }

    /// Turns a gradient into that of the centred columns.
    pub fn center_gradient(&self, v: &mut [f64]) {
        match v.split_at_mut(self.means.len()) {
            ([], _) => {}
            (w, [b]) => vector::axpy(-*b, &self.means, w),
            (w, b) => {
                for (w, means) in w.chunks_exact_mut(b.len()).zip(self.means.chunks_exact(b.len()))
                {
                    w.iter_mut().zip(means.iter().zip(&*b)).for_each(|(w, (m, b))| *w -= m * b);
                }
            }
        }
    }

    /// Turns a step of the centred columns into one of the true ones.
    pub fn uncenter_step(&self, v: &mut [f64]) {
        match v.split_at_mut(self.means.len()) {
            ([], _) => {}
            (w, [b]) => *b -= vector::dot(w, &self.means),
            (w, b) => {
                for (w, means) in w.chunks_exact(b.len()).zip(self.means.chunks_exact(b.len())) {
                    b.iter_mut().zip(means.iter().zip(w)).for_each(|(b, (m, w))| *b -= m * w);
                }
            }
        }
    }
}
