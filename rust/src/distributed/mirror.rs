//! The function `phi` whose Bregman divergence measures a step.
//!
//! For DANE and SPAG it is the sample's objective with a further ridge `mu`. With `L |x|^2 / 2`
//! instead, the same two loops are gradient descent and Nesterov's method.

use rand::RngExt;

use crate::erm::problem::Problem;
use crate::erm::sdca::ascent::Ascent;
use crate::error::{Result, filled, require};
use crate::linalg::vector::{self, dot};
use crate::model::curvature::Curvature;
use crate::model::regularizer::Regularizer;
use crate::model::risk::Risk;
use crate::model::sweep::Design;
use crate::run::{Run, Workers};

/// The most epochs of a solve.
const EPOCHS: usize = 200;

/// The user's constants of the objective relative to `phi`, and whether they are only a start.
#[derive(Clone, Copy)]
pub struct Guards {
    pub on: bool,
    pub smoothness: f64,
    sigma: Option<f64>,
}

impl Guards {
    pub fn from_options(run: &mut Run, momentum: bool) -> Result<Self> {
        let on = run.options.flag("safeguards")?.unwrap_or(true);
        let smoothness = run.options.positive("smoothness")?.unwrap_or(1.0);
        let sigma = if momentum { run.options.non_negative("sigma")? } else { None };
        let below = sigma.is_none_or(|sigma| sigma < smoothness);
        require(below, "options['sigma']", "be below the smoothness", sigma.unwrap_or(0.0))?;
        Ok(Self { on, smoothness, sigma })
    }

    /// The relative strong convexity.
    pub fn sigma(&self, mirror: &Mirror) -> f64 {
        self.sigma.unwrap_or(mirror.sigma.min(0.5 * self.smoothness))
    }
}

/// `phi` and its gradient at a point.
#[derive(Clone)]
pub struct Tangent {
    pub x: Vec<f64>,
    value: f64,
    pub gradient: Vec<f64>,
}

impl Tangent {
    /// The divergence of `to` from here, and a bound on its rounding error.
    pub fn divergence(&self, to: &Self) -> (f64, f64) {
        let moves = || to.x.iter().zip(&self.x).map(|(to, x)| to - x);
        let rounding = 64.0 * f64::EPSILON * (self.value + to.value);
        let whole =
            to.value - self.value - moves().zip(&self.gradient).map(|(d, g)| d * g).sum::<f64>();
        if whole > 1e4 * rounding {
            return (whole, rounding);
        }
        // So short a step sees a parabola, which the gradients measure without cancellation.
        let changes = to.gradient.iter().zip(&self.gradient).map(|(to, g)| to - g);
        (0.5 * moves().zip(changes).map(|(d, change)| d * change).sum::<f64>(), rounding)
    }
}

pub struct Mirror<'a> {
    problem: &'a Problem<'a>,
    /// One for each column, then the intercept's.
    ridges: Vec<f64>,
    sample: Option<(Risk<'a>, Ascent)>,
    sigma: f64,
    workers: Workers,
}

impl<'a> Mirror<'a> {
    /// `L` comes from power iterations on the sample.
    pub fn euclidean(problem: &'a Problem<'a>, sample: Risk, run: &Run) -> Result<Self> {
        let design = Design { classes: 1, ..sample.design };
        let (rows, weights) = ((0..sample.count()).collect(), sample.weights.to_vec());
        let gram = Curvature { rows, weights, probabilities: Vec::new() };
        let (mut generator, mut image) = (run.generator(), filled(0.0, design.dimension())?);
        let mut v: Vec<f64> = image.iter().map(|_| generator.random()).collect();
        for _ in 0..20 {
            vector::scale(vector::norm(&v).max(1e-290).recip(), &mut v);
            gram.product(&design, &v, &mut image, &run.workers)?;
            std::mem::swap(&mut v, &mut image);
        }
        let bound = sample.loss.smoothness() * vector::norm(&v) + problem.penalty.l2;
        let bound = if bound.is_normal() { bound } else { 1.0 };
        image.fill(bound);
        let (sigma, workers) = (problem.penalty.l2 / bound, run.workers.clone());
        Ok(Self { problem, ridges: image, sample: None, sigma, workers })
    }

    /// By default `mu` is 0.2 times a row's mean curvature bound over the number of rows. A column
    /// whose entries are far larger than most gets more, or it would set `mu` for all.
    pub fn sampled(
        problem: &'a Problem<'a>,
        sample: Risk<'a>,
        mu: Option<f64>,
        run: &Run,
    ) -> Result<Self> {
        let (rows, l2, workers) = (&sample.design.rows, problem.penalty.l2, run.workers.clone());
        let mut ridges = sample.column_squares(&workers)?;
        let mut shares = filled(0.0, rows.width())?;
        for (i, weight) in sample.weights.iter().enumerate() {
            rows.update(i, &mut shares, |x, share| *share += weight * f64::from(x != 0.0));
        }
        let present = ridges.iter().zip(&shares).filter(|&(&square, _)| square > 0.0);
        let mut sizes: Vec<f64> = present.map(|(square, share)| square / share).collect();
        let middle = sizes.len().saturating_sub(1) / 2;
        let usual = match sizes.is_empty() {
            true => 1.0,
            false => *sizes.select_nth_unstable_by(middle, f64::total_cmp).1,
        };
        let mut norm = 0.0;
        for (square, share) in ridges.iter_mut().zip(shares) {
            let size = *square / (share * usual);
            let excess = if size > 30.0 && mu.is_none() { size } else { 1.0 };
            (norm, *square) = (norm + *square / excess, excess);
        }
        let norm = if norm > 1e-200 { norm } else { 1.0 };
        let count = vector::dot(sample.weights, sample.weights).max(1e-9).recip();
        let mu = mu.unwrap_or(0.2 * sample.loss.smoothness() * norm / count);
        ridges.iter_mut().for_each(|excess| *excess = l2 + mu * *excess);
        // The intercept's column is taken to have a tenth of a row's squared norm.
        ridges.extend(sample.design.intercept.then_some((l2 + mu) * 10.0 / norm));
        let ascent = Ascent::new(&sample, &ridges, None, run.generator(), &workers)?;
        let sigma = l2 / (l2 + 2.0 * mu);
        Ok(Self { problem, ridges, sample: Some((sample, ascent)), sigma, workers })
    }

    pub fn is_sampled(&self) -> bool {
        self.sample.is_some()
    }

    pub fn tangent(&self, x: Vec<f64>) -> Result<Tangent> {
        let classes = self.problem.risk.design.classes;
        let mut gradient = x.clone();
        for (line, ridge) in gradient.chunks_exact_mut(classes).zip(&self.ridges) {
            line.iter_mut().for_each(|x| *x *= ridge);
        }
        let mut value = 0.5 * dot(&x, &gradient);
        if let Some((sample, _)) = &self.sample {
            let mut at = sample.blank()?;
            sample.evaluate(&x, &mut at, &self.workers)?;
            vector::axpy(1.0, &at.gradient, &mut gradient);
            value += at.value;
        }
        Ok(Tangent { x, value, gradient })
    }

    /// `argmin phi(x) - linear'x + step psi(x)`, where `psi` is the penalty without its ridge.
    pub fn solve(&mut self, linear: Vec<f64>, step: f64) -> Result<Vec<f64>> {
        self.ascend(linear, step, 1e-5, EPOCHS)
    }

    /// About the sample's own solution, as a start. Its intercepts are drawn to those of `null`.
    pub fn minimum(&mut self, null: &[f64]) -> Result<Vec<f64>> {
        let ridge = self.ridges[self.ridges.len() - 1];
        self.ascend(null.iter().map(|b| ridge * b).collect(), 1.0, 1e-3, 30)
    }

    fn ascend(
        &mut self,
        mut linear: Vec<f64>,
        step: f64,
        accuracy: f64,
        epochs: usize,
    ) -> Result<Vec<f64>> {
        let penalty = &self.problem.penalty;
        let Some((sample, ascent)) = &mut self.sample else {
            vector::scale(self.ridges[0].recip(), &mut linear);
            let w = &mut linear[..self.problem.risk.design.penalized()];
            let lasso = Regularizer::ElasticNet { l1: penalty.varying_l1(), l2: 0.0 };
            [&lasso]
                .into_iter()
                .chain(&penalty.other)
                .for_each(|r| r.prox(step / self.ridges[0], w));
            return Ok(linear);
        };
        ascent.l1 = step * penalty.l1;
        ascent.set_linear(sample, &linear);
        let first = ascent.epoch(sample, &self.workers)?;
        for _ in 1..epochs {
            let gap = ascent.epoch(sample, &self.workers)?;
            if gap.is_nan() || gap <= accuracy * first {
                break;
            }
        }
        let mut x = filled(0.0, linear.len())?;
        ascent.read(sample, &mut x, &mut linear);
        Ok(x)
    }
}

/// The value and gradient of the smooth part of the objective: the risk and the ridge.
pub fn smooth(problem: &Problem, x: &[f64], value: f64, gradient: &[f64]) -> (f64, Vec<f64>) {
    let (w, l2, mut gradient) = (problem.coefficients(x), problem.penalty.l2, gradient.to_vec());
    vector::axpy(l2, w, &mut gradient);
    (value + 0.5 * l2 * dot(w, w), gradient)
}

/// How far `value`, taken at `x`, lies above the smooth part's tangent at `y`.
pub fn excess(value: f64, x: &[f64], y: &[f64], (at_y, gradient): &(f64, Vec<f64>)) -> f64 {
    value - at_y - x.iter().zip(y).zip(gradient).map(|((x, y), g)| (x - y) * g).sum::<f64>()
}
