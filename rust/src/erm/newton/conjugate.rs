//! The model for many unknowns and a ridge: conjugate gradients on products with the Hessian.

use faer::Mat;

use super::centred::Centred;
use super::kernel::{self, Inverse};
use super::sample::{self, Damping};
use super::{Demand, Lesson, Model};
use crate::erm::certificate::{Repair, Rounding};
use crate::erm::state::State;
use crate::error::{Result, filled};
use crate::linalg::cholesky::Cholesky;
use crate::linalg::vector;
use crate::model::curvature::Curvature;
use crate::model::extract::Extract;
use crate::model::kernel::products;
use crate::model::loss::Loss;
use crate::model::sweep::Design;
use crate::run::Generator;

pub struct Conjugate {
    generator: Generator,
    /// Each row's squared norm, with its constant column.
    norms: Vec<f64>,
    damping: Damping,
    iteration: usize,
    /// The fall of the objective in the last step, relative to the objective.
    progress: f64,
    /// The columns far stiffer than the rest, which keep the plain gap loose.
    stiff: Option<(Vec<usize>, Extract)>,
    /// The products of the rows, once the diagonal has cost as much as they do.
    products: Option<Mat<f64>>,
    spent: f64,
}

impl Conjugate {
    pub fn new(generator: Generator) -> Self {
        Self {
            generator,
            norms: Vec::new(),
            damping: Damping::default(),
            iteration: 0,
            progress: 1.0,
            stiff: None,
            products: None,
            spent: 0.0,
        }
    }

    /// Leaves out most of the rows whose curvature is small beside the ridge.
    fn curvature(&mut self, state: &mut State) -> Result<Curvature> {
        let (risk, l2) = (&state.problem.risk, state.problem.penalty.l2);
        let rows = &risk.design.rows;
        if l2 == 0.0
            || !risk.loss.has_tail()
            || rows.count() < 1000
            || self.progress == 0.0
            || self.products.is_some()
        {
            return Ok(sample::all(state, self.damping.0));
        }
        if self.norms.is_empty() {
            self.norms = rows.map(&state.workers, |i| rows.squared_norm(i))?;
            state.passes += 0.5;
        }
        // The intercept has no ridge, so a row must be negligible beside the mean row too.
        let mean = state.at.value / risk.count() as f64;

        let chance = |i: usize, own: f64| (10.0 * own * self.norms[i] / l2).max(0.3 * own / mean);
        Ok(sample::draw(state, self.damping.0, &mut self.generator, chance))
    }
}

enum Preconditioner {
    Diagonal(Diagonal),
    Rows(Inverse),
}

/// The inverse of the ridge and a share of the centred diagonal.
struct Diagonal(Centred);

impl Diagonal {
    fn new(state: &mut State, curvature: &Curvature) -> Result<Self> {
        let (penalized, l2) = (state.coefficients().len(), state.problem.penalty.l2);
        let mut centred = Centred::new(state, curvature)?;
        // With fewer rows than columns most eigenvalues equal the ridge, and the whole diagonal
        // would scatter them.
        for (at, entry) in centred.diagonal.iter_mut().enumerate() {
            *entry = vector::reciprocal(0.01 * *entry + if at < penalized { l2 } else { 0.0 });
        }
        Ok(Self(centred))
    }

    fn apply(&self, residual: &[f64], out: &mut [f64]) {
        out.copy_from_slice(residual);
        self.0.center_gradient(out);
        out.iter_mut().zip(&self.0.diagonal).for_each(|(out, inverse)| *out *= inverse);
        self.0.uncenter_step(out);
    }
}

impl Model for Conjugate {
    fn step(&mut self, state: &mut State, demand: Demand) -> Result<Vec<f64>> {
        let problem = state.problem;
        let (design, l2) = (&problem.risk.design, problem.penalty.l2);
        let (price, begun) = (kernel::price(design).unwrap_or(f64::INFINITY), state.passes);
        if self.products.is_none() && price <= self.spent + 25.0 {
            self.products = Some(products(&design.rows, &state.workers)?);
            state.passes += price;
        }
        let curvature = self.curvature(state)?;
        let preconditioner = match &self.products {
            Some(products) => Preconditioner::Rows(Inverse::new(state, products, &curvature)?),
            None => Preconditioner::Diagonal(Diagonal::new(state, &curvature)?),
        };
        let precondition =
            |state: &mut State, residual: &[f64], out: &mut [f64]| match &preconditioner {
                Preconditioner::Rows(inverse) => {
                    state.passes += 2.0 * curvature.share(design);
                    inverse.apply(state, &curvature.rows, residual, out)
                }
                Preconditioner::Diagonal(diagonal) => {
                    diagonal.apply(residual, out);
                    Ok(())
                }
            };
        let mut residual = state.smooth_gradient();
        vector::scale(-1.0, &mut residual);
        let size = residual.len();
        let (mut step, mut solved, mut image) =
            (filled(0.0, size)?, filled(0.0, size)?, filled(0.0, size)?);
        precondition(state, &residual, &mut solved)?;
        let (mut direction, mut energy) = (solved.clone(), vector::dot(&residual, &solved));
        let first_energy = energy;

        // A quadratic loss is its own model, and a restart would throw the Krylov space away.
        self.iteration += 1;
        let (forcing, most) = match problem.risk.loss {
            Loss::Squared => (1e-26, usize::MAX),
            _ => (
                self.progress.sqrt().clamp(1e-3, 0.03),
                5 + (2.0 * (self.iteration as f64).powf(1.5)) as usize,
            ),
        };
        let mut gain = 0.0;
        let deadline = state.passes
            + demand.allowance.min(if self.products.is_none() { price } else { 200.0 });
        for count in 1..=most {
            curvature.product(design, &direction, &mut image, &state.workers)?;
            vector::axpy(l2, problem.coefficients(&direction), &mut image);
            state.passes += curvature.share(design);
            let bend = vector::dot(&direction, &image);
            if !(bend > 0.0 && energy > 0.0) {
                break;
            }
            let length = energy / bend;
            vector::axpy(length, &direction, &mut step);
            vector::axpy(-length, &image, &mut residual);
            gain += 0.5 * length * energy;
            precondition(state, &residual, &mut solved)?;
            let next = vector::dot(&residual, &solved);

            let coefficients = problem.coefficients(&residual);
            let proven = vector::dot(coefficients, coefficients)
                <= l2 * demand.target * (1.0 - gain / state.fun).max(1e-6);
            // Once the objective has arrived, a repair may prove it sooner than more steps would.
            let arrived = self.stiff.as_ref().is_none_or(|(kept, _)| !kept.is_empty())
                && gain > demand.target
                && 0.5 * length * energy * count as f64
                    <= 1e-4 * demand.target * (1.0 - gain / state.fun).max(1e-6);
            if proven || arrived || next <= forcing * first_energy || state.passes >= deadline {
                break;
            }
            let keep = next / energy;
            direction
                .iter_mut()
                .zip(&solved)
                .for_each(|(direction, solved)| *direction = solved + keep * *direction);
            energy = next;
        }
        self.spent += state.passes - begun;
        Ok(step)
    }

    fn learn(&mut self, state: &State, lesson: &Lesson) {
        self.damping.learn(lesson.length);
        self.progress = lesson.gain / state.fun;
    }

    /// An exact Newton step in the intercept and the stiff columns alone.
    fn cheap_repair(&mut self, state: &mut State) -> Result<Option<Repair>> {
        let (risk, l2) = (&state.problem.risk, state.problem.penalty.l2);
        let (classes, width) = (risk.design.classes, risk.design.rows.width());
        if l2 == 0.0 {
            return Ok(None);
        }
        if self.stiff.is_none() {
            let squares = risk.column_squares(&state.workers)?;
            let mut order: Vec<usize> = (0..width).collect();
            let most = (256 / classes).min(16).min(width - 1);
            order.select_nth_unstable_by(most, |&a, &b| squares[b].total_cmp(&squares[a]));
            let (ordinary, mut kept) = (squares[order[most]], order[..most].to_vec());
            kept.retain(|&j| squares[j] > 30.0 * ordinary);
            let extract = Extract::new(&risk.design.rows, &kept, &state.workers)?;
            self.stiff = Some((kept, extract));
            state.passes += 1.0;
        }
        let Some((kept, extract)) = self.stiff.as_ref().filter(|(kept, _)| !kept.is_empty()) else {
            return Ok(None);
        };
        let design = Design { rows: extract.rows(), ..risk.design };
        let hessian = Curvature::exact(risk, &state.at.slopes).matrix(&design, &state.workers)?;
        let ridge = |i: usize, j: usize| if i == j && j < design.penalized() { l2 } else { 0.0 };
        let gradient = state.smooth_gradient();
        let mut step: Vec<f64> =
            state.problem.places_of(kept).iter().map(|&at| -gradient[at]).collect();
        Cholesky::new(step.len(), |i, j| hessian[(i, j)] + ridge(i, j)).solve(&mut step);
        state.newton_gap(&design, &step, Rounding::Strict).map(Some)
    }
}
