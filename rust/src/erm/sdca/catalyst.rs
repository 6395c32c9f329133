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

#[derive(Clone, Copy)]
pub struct Pace {
    pub accelerated: bool,
    /// Multiplies the proximal terms. One epoch solves a stiffer subproblem more nearly.
    pub restraint: f64,
}

pub struct Catalyst {
    pub ascent: Ascent,
    pub x: Vec<f64>,
    /// `X'r`.
    gradient: Vec<f64>,
    previous: Vec<f64>,
    centre: Vec<f64>,
    pace: Pace,
    kappa: f64,
    intercept_ridge: f64,
    /// Steps since the momentum was last reset.
    age: f64,
    last_gap: f64,
}

/// The ridge at which a typical row's step costs as much as it gains: the loss's curvature times the
/// row's squared norm and weight. Ascent is fast if the ridge is not far below this.
pub fn natural_ridge(problem: &Problem, norms: &[f64]) -> f64 {
    let risk = &problem.risk;
    risk.loss.smoothness()
        * vector::sum_pairs(norms, risk.weights, |norm, weight| norm * weight * weight)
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
        let kappa = proximal_weight(problem, natural_ridge(problem, norms), pace);
        // As if the constant column were a tenth of a row's squared norm, or cost a tenth of a step.
        let by_rows = (l2 + kappa) / (0.1 * vector::dot(norms, risk.weights));
        let intercept_ridge =
            pace.restraint * by_rows.min(10.0 * risk.loss.smoothness() / risk.count() as f64);
        let mut ridges = vec![l2 + kappa; risk.design.rows.width()];
        ridges.extend(risk.design.intercept.then_some(intercept_ridge));
        let mut ascent =
            Ascent::new(risk, &ridges, Some(norms), Generator::from_rng(generator), workers)?;
        ascent.l1 = problem.penalty.l1;

        if let Some(duals) = duals {
            ascent.set_duals(risk, duals, workers)?;
        }
        let [x, gradient, previous, centre] = std::array::from_fn(|_| x.to_vec());
        Ok(Self {
            ascent,
            x,
            gradient,
            previous,
            centre,
            pace,
            kappa,
            intercept_ridge,
            age: 0.0,
            last_gap: f64::INFINITY,
        })
    }

    /// Goes on from the same point and duals with acceleration. Returns whether that adds anything.
    pub fn accelerate(
        &mut self,
        problem: &Problem,
        norms: &[f64],
        generator: &mut Generator,
        workers: &Workers,
    ) -> Result<bool> {
        let pace = Pace { accelerated: true, ..self.pace };
        let helps = proximal_weight(problem, natural_ridge(problem, norms), pace) > 0.0;
        if helps {
            *self = Self::new(
                problem,
                norms,
                (&self.x, Some(&self.ascent.duals())),
                pace,
                generator,
                workers,
            )?;
        }
        Ok(helps)
    }

    /// The epochs in which the gap should fall severalfold.
    pub fn window(&self, l2: f64) -> usize {
        (2.0 + 3.0 * (1.0 + self.kappa / l2).sqrt()) as usize
    }

    /// One outer step. Returns an estimate of the gap, at no cost.
    pub fn epoch(&mut self, problem: &Problem, workers: &Workers) -> Result<f64> {
        let (risk, penalty, penalized) =
            (&problem.risk, &problem.penalty, problem.risk.design.penalized());
        let linear = &mut self.gradient;
        linear[..penalized]
            .iter_mut()
            .zip(&self.centre)
            .for_each(|(linear, centre)| *linear = self.kappa * centre);
        (penalized..linear.len())
            .for_each(|at| linear[at] = self.intercept_ridge * self.centre[at]);
        self.ascent.set_linear(risk, linear);

        let of_rows = self.ascent.epoch(risk, workers)?;
        std::mem::swap(&mut self.x, &mut self.previous);
        self.ascent.read(risk, &mut self.x, &mut self.gradient);
        // Threads that overshoot together show as a gap that grows.
        if of_rows > 1.5 * self.last_gap && self.kappa == 0.0 {
            self.ascent.caution = (1.5 * self.ascent.caution).min(self.ascent.threads() as f64);
        }
        self.last_gap = of_rows;
        self.extrapolate(problem);

        let (w, gradient) = (&self.x[..penalized], &self.gradient[..penalized]);
        let scaled = if penalty.l1 > 0.0 {
            penalty.gap(w, gradient, penalty.lasso_scale(gradient))
        } else {
            f64::INFINITY
        };
        Ok(of_rows + if self.kappa > 0.0 { penalty.gap(w, gradient, 1.0).min(scaled) } else { 0.0 })
    }

    /// Moves the centre on past the point, or back to it if the last step undid the momentum.
    fn extrapolate(&mut self, problem: &Problem) {
        let (l2, penalized) = (problem.penalty.l2, problem.risk.design.penalized());
        if self.kappa == 0.0 {
            self.centre[penalized..].copy_from_slice(&self.x[penalized..]);
            return;
        }
        let moves = self.centre[..penalized].iter_mut().zip(self.x.iter().zip(&mut self.previous));
        moves.for_each(|(centre, (x, previous))| {
            (*centre, *previous) = (*centre - x, x - *previous)
        });
        (penalized..self.x.len()).for_each(|at| self.previous[at] = self.x[at] - self.previous[at]);
        let against = vector::dot(&self.centre[..penalized], &self.previous);
        self.age = if self.pace.accelerated && against < 0.0 { self.age + 1.0 } else { 0.0 };
        // Momentum magnifies what an epoch leaves unsolved, which is most where no row's curvature fades.
        let reserve = if problem.risk.loss.has_tail() { 1.0 } else { 3.0 };
        let root = (reserve * l2 / (l2 + self.kappa)).sqrt().min(1.0);
        let momentum = ((1.0 - root) / (1.0 + root)).min(self.age / (self.age + 3.0));
        self.centre.copy_from_slice(&self.x);
        vector::axpy(momentum, &self.previous, &mut self.centre);
    }

    /// About the objective, at no cost: the duals' minorant at the point, plus the penalty.
    pub fn estimate_objective(&self, problem: &Problem) -> f64 {
        let duals = self.ascent.duals();
        let at_zero = problem.risk.minorant(&vec![0.0; duals.len()], &duals, 1.0);
        at_zero
            + vector::dot(&self.gradient, &self.x)
            + problem.penalty.value(problem.coefficients(&self.x))
    }
}

fn proximal_weight(problem: &Problem, natural: f64, pace: Pace) -> f64 {
    let l2 = problem.penalty.l2;
    // The gap of an outer step grows with `kappa / l2`, so a very weak ridge is better off with less.
    let share = if l2 > 0.0 { (50.0 * l2 / natural).min(1.0).powf(0.3) } else { 1.0 };
    let wanted = 0.6 * share * pace.restraint * if natural > 0.0 { natural } else { 1.0 };
    if l2 == 0.0 || (pace.accelerated && natural > 0.0 && wanted > 2.0 * l2) {
        wanted - l2
    } else {
        0.0
    }
}
