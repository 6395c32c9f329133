//! Catalyst (Lin, Mairal and Harchaoui, 2015) around dual ascent, with one epoch for each outer step.
//!
//! Where the ridge is too weak for ascent to be fast, a proximal term `kappa |x - centre|^2 / 2` is
//! added, and its centre extrapolated. The intercept always has such a term, its only ridge: that is
//! the method of multipliers.

use rand::SeedableRng;

use super::ascent::Ascent;
use crate::erm::problem::Problem;
use crate::error::Result;
use crate::linalg::vector;
use crate::run::{Generator, Workers};

pub struct Catalyst {
    pub ascent: Ascent,
    pub x: Vec<f64>,
    /// `X'r`.
    gradient: Vec<f64>,
    previous: Vec<f64>,
    centre: Vec<f64>,
    kappa: f64,
    intercept_ridge: f64,
    /// The largest momentum, and the steps since it was last reset.
    momentum: f64,
    age: f64,
    last_gap: f64,
}

#[derive(Clone, Copy)]
pub struct Pace {
    pub accelerated: bool,
    /// Multiplies the proximal terms. One epoch solves a stiffer subproblem more nearly.
    pub restraint: f64,
}

/// The mean of the loss's curvature times a row's squared norm, over the number of rows. Ascent is
/// fast if the ridge is not far below this.
pub fn natural_ridge(problem: &Problem, norms: &[f64]) -> f64 {
    let risk = &problem.risk;
    risk.loss.smoothness() * vector::sum_pairs(norms, risk.weights, |norm, weight| norm * weight)
        / risk.count() as f64
}

impl Catalyst {
    /// Starts from `x` and, if given, from `duals`. `norms` are the rows' squared norms.
    pub fn new(
        problem: &Problem,
        norms: &[f64],
        (x, duals): (&[f64], Option<&[f64]>),
        pace: Pace,
        generator: &mut Generator,
        workers: &Workers,
    ) -> Result<Self> {
        let (risk, l2) = (&problem.risk, problem.penalty.l2);
        let (rows, natural) = (&risk.design.rows, natural_ridge(problem, norms));
        let wanted = 1.0 * pace.restraint * if natural > 0.0 { natural } else { 1.0 };
        let kappa =
            if l2 == 0.0 || (pace.accelerated && wanted > 4.0 * l2) { wanted - l2 } else { 0.0 };
        // As if the constant column were a tenth of a row's squared norm, or cost a tenth of a step.
        let by_rows = (l2 + kappa) / (0.1 * vector::dot(norms, risk.weights));
        let intercept_ridge =
            pace.restraint * by_rows.min(10.0 * risk.loss.smoothness() / risk.count() as f64);
        let mut ridges = vec![l2 + kappa; rows.width()];
        ridges.extend(risk.design.intercept.then_some(intercept_ridge));
        let mut ascent =
            Ascent::new(risk, &ridges, Some(norms), Generator::from_rng(generator), workers)?;
        ascent.l1 = problem.penalty.l1;
        ascent.caution = 1.0;
        if let Some(duals) = duals {
            ascent.set_duals(risk, duals, workers)?;
        }
        let root = (l2 / (l2 + kappa)).sqrt();
        let momentum = if pace.accelerated { (1.0 - root) / (1.0 + root) } else { 0.0 };
        let [x, gradient, previous, centre] = std::array::from_fn(|_| x.to_vec());
        Ok(Self {
            ascent,
            x,
            gradient,
            previous,
            centre,
            kappa,
            intercept_ridge,
            momentum,
            age: 0.0,
            last_gap: f64::INFINITY,
        })
    }

    /// One outer step. Returns an estimate of the gap, at no cost.
    pub fn epoch(&mut self, problem: &Problem, workers: &Workers) -> Result<f64> {
        let (risk, penalty, penalized) =
            (&problem.risk, &problem.penalty, problem.risk.design.penalized());
        let mut linear = std::mem::take(&mut self.gradient);
        linear.copy_from_slice(&self.centre);
        vector::scale(self.kappa, &mut linear[..penalized]);
        vector::scale(self.intercept_ridge, &mut linear[penalized..]);
        self.ascent.set_linear(risk, &linear);
        self.gradient = linear;

        let of_rows = self.ascent.epoch(risk, workers)?;
        std::mem::swap(&mut self.x, &mut self.previous);
        self.ascent.read(risk, &mut self.x, &mut self.gradient);
        // Threads that overshoot together show as a gap that grows.
        if of_rows > 1.5 * self.last_gap && self.kappa == 0.0 {
            self.ascent.caution = (1.5 * self.ascent.caution).min(self.ascent.threads() as f64);
        }
        self.last_gap = of_rows;

        let against =
            (0..penalized).map(|j| (self.centre[j] - self.x[j]) * (self.x[j] - self.previous[j]));
        self.age =
            if self.kappa > 0.0 && against.sum::<f64>() < 0.0 { self.age + 1.0 } else { 0.0 };
        let momentum = self.momentum.min(self.age / (self.age + 3.0));
        for ((centre, x), previous) in self.centre.iter_mut().zip(&self.x).zip(&self.previous) {
            *centre = x + momentum * (x - previous);
        }

        let (w, gradient) = (&self.x[..penalized], &self.gradient[..penalized]);
        let scaled = if penalty.l1 > 0.0 {
            penalty.gap(w, gradient, penalty.lasso_scale(gradient))
        } else {
            f64::INFINITY
        };
        Ok(of_rows + penalty.gap(w, gradient, 1.0).min(scaled))
    }

    /// About the objective, at no cost: the duals' minorant at the point, plus the penalty.
    pub fn estimate_objective(&self, problem: &Problem) -> Result<f64> {
        let duals = self.ascent.duals();
        let at_zero = problem.risk.minorant(&vec![0.0; duals.len()], &duals, 1.0);
        Ok(at_zero
            + vector::dot(&self.gradient, &self.x)
            + problem.penalty.value(problem.coefficients(&self.x)))
    }
}
