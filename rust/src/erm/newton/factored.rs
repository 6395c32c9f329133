//! The model for few unknowns: a Hessian from some or all rows, kept while it serves and
//! corrected by BFGS in between.

use faer::Mat;

use super::intercepts::stiffen_shift;
use super::price::Price;
use super::sample::{self, Damping};
use super::{Demand, Lesson, Model};
use crate::descent::lbfgs::Lbfgs;
use crate::erm::quadratic::dense;
use crate::erm::state::State;
use crate::error::Result;
use crate::linalg::cholesky::Cholesky;
use crate::linalg::vector;
use crate::model::curvature::{Curvature, outlier_curvature, trace};
use crate::model::loss::Loss;
use crate::run::Generator;

enum Hessian {
    /// With a ridge: factors of the whole, or of a block for each class.
    Factors(Vec<Cholesky>, Lbfgs),
    /// With an L1 term or a box: the risk's own.
    Matrix(Mat<f64>),
}

pub struct Factored {
    price: Price,
    whole: Option<Price>,
    by_class: bool,
    count: f64,
    generator: Generator,
    hessian: Option<Hessian>,
    /// Whether the Hessian is exact at every point, as a whole one of the squared loss is.
    constant: bool,
    /// The inverse of a sampled Hessian is too large, by about the share of unknowns among its rows.
    shrink: f64,
    /// A row's squared norm with every column scaled alike, which is large for rare columns.
    leverage: Vec<f64>,
    damping: Damping,
    /// Steps in all and since the Hessian was formed, and the last gain.
    steps: usize,
    age: f64,
    gain: f64,
}

impl Factored {
    pub fn new(
        price: Price,
        whole: Option<Price>,
        by_class: bool,
        count: f64,
        generator: Generator,
    ) -> Self {
        let (hessian, leverage, damping) = (None, Vec::new(), Damping::default());
        Self {
            price,
            whole,
            by_class,
            count,
            generator,
            hessian,
            constant: false,
            shrink: 1.0,
            leverage,
            damping,
            steps: 0,
            age: 0.0,
            gain: f64::INFINITY,
        }
    }

    /// About `size` rows, drawn by their share of the Hessian.
    fn sample(&mut self, state: &mut State, size: f64) -> Result<Curvature> {
        let (risk, penalty) = (&state.problem.risk, &state.problem.penalty);
        let rows = &risk.design.rows;
        if self.leverage.is_empty() {
            let floor = (penalty.l2 / risk.loss.smoothness()).max(1e-290);
            let scales: Vec<f64> =
                risk.column_squares(&state.workers)?.iter().map(|s| (s + floor).recip()).collect();
            self.leverage =
                rows.map(&state.workers, |i| 1.0 + rows.sum(i, &scales, |x, scale| x * x * scale))?;
            state.passes += 1.0;
        }
        let slopes = state.at.slopes.chunks_exact(risk.design.classes);
        let scores: Vec<f64> = (slopes.zip(risk.weights).zip(&self.leverage).enumerate())
            .map(|(i, ((slopes, weight), leverage))| {
                weight
                    * leverage
                    * (trace(risk.loss, slopes)
                        + self.damping.0 * outlier_curvature(risk, &state.at, i))
            })
            .collect();
        // Chances stop at 1, so what the heaviest rows cannot use goes to the others.
        let mut rate = size / vector::sum(&scores);
        for _ in 0..3 {
            rate *= size / vector::sum_pairs(&scores, &scores, |score, _| (rate * score).min(1.0));
        }
        Ok(sample::draw(state, self.damping.0, &mut self.generator, |i, own| {
            own * self.leverage[i] * rate
        }))
    }

    /// Whether a new Hessian would repay itself. While the objective still falls by much, the old one
    /// is out of date; later, slow progress means too small a sample, so that is doubled.
    fn is_stale(&mut self, state: &State, demand: Demand) -> bool {
        let cost = self.price.of(self.price.sample);
        let moving = self.gain > 3e-3 * state.fun && state.problem.risk.loss != Loss::Squared;
        // Blocks stay slow however many rows they have.
        let patience = if self.by_class { 1.5 } else { 0.7 };
        let slow = demand.steps_left > 1.5 * cost + 3.0
            && if moving { self.steps > 12 && !self.by_class } else { self.age >= patience * cost };
        if (slow || self.gain == 0.0) && !self.by_class {
            self.steps = self.steps.min(10);
            self.price.sample = self.count.min(2.0 * self.price.sample);
        }
        slow || self.gain == 0.0 || cost <= 1.0 || (moving && self.age >= 0.2 * cost)
    }

    fn form(&mut self, state: &mut State, exact: bool) -> Result<Hessian> {
        let (problem, design) = (state.problem, &state.problem.risk.design);
        let (price, by_class) = match self.whole {
            Some(whole) if exact => (whole, false),
            _ => (self.price, self.by_class),
        };
        let complete = exact || price.sample >= self.count;
        let curvature = match complete {
            true => sample::all(state, self.damping.unless(exact)),
            false => self.sample(state, price.sample)?,
        };
        state.passes += price.of(curvature.rows.len() as f64);
        (self.constant, self.age) = (complete && problem.risk.loss == Loss::Squared, 0.0);
        self.shrink = if complete {
            1.0
        } else {
            1.0 - (0.7 * design.rows.width() as f64 / price.sample).min(0.5)
        };
        let factor = |matrix: &Mat<f64>, penalized: usize| {
            let ridge =
                |i: usize, j: usize| if i == j && j < penalized { problem.penalty.l2 } else { 0.0 };
            Cholesky::new(matrix.nrows(), |i, j| matrix[(i, j)] + ridge(i, j))
        };
        if by_class {
            let block = |k| {
                Ok(factor(&curvature.block(design, k, k, &state.workers)?, design.rows.width()))
            };
            return Ok(Hessian::Factors(
                (0..design.classes).map(block).collect::<Result<_>>()?,
                Lbfgs::new(40),
            ));
        }
        let mut matrix = curvature.matrix(design, &state.workers)?;
        if design.classes > 1 {
            let first = if problem.penalty.is_ridge() { 0 } else { design.penalized() };
            (first..design.dimension())
                .step_by(design.classes)
                .for_each(|at| stiffen_shift(&mut matrix, at, design.classes));
        }
        Ok(match problem.penalty.is_ridge() {
            true => Hessian::Factors(vec![factor(&matrix, design.penalized())], Lbfgs::new(20)),
            false => Hessian::Matrix(matrix),
        })
    }
}

impl Model for Factored {
    fn step(&mut self, state: &mut State, demand: Demand) -> Result<Vec<f64>> {
        let hessian = match self.hessian.take() {
            Some(hessian) if self.constant || !(demand.exact || self.is_stale(state, demand)) => {
                hessian
            }
            _ => self.form(state, demand.exact)?,
        };
        match self.hessian.insert(hessian) {
            Hessian::Matrix(matrix) => {
                dense::solve_all(matrix, state, (&state.at.gradient, state.at.slopes.len()))
            }
            Hessian::Factors(factors, memory) => {
                let shrink = self.shrink;
                let mut step = state.smooth_gradient();
                vector::scale(-1.0, &mut step);
                memory.solve(&mut step, |v| {
                    for (k, factor) in factors.iter().enumerate() {
                        let mut part: Vec<f64> =
                            v[k..].iter().step_by(factors.len()).copied().collect();
                        factor.solve(&mut part);
                        v[k..]
                            .iter_mut()
                            .step_by(factors.len())
                            .zip(part)
                            .for_each(|(v, solved)| *v = solved);
                    }
                    vector::scale(shrink, v);
                    if factors.len() > 1 {
                        super::search::center(state.problem, &vec![0.0; v.len()], v);
                    }
                });
                Ok(step)
            }
        }
    }

    fn exact_cost(&self) -> Option<f64> {
        self.whole.map(|price| if self.constant { 0.0 } else { price.of(self.count) })
    }

    fn learn(&mut self, state: &State, lesson: &Lesson) {
        let Lesson { moved, change, gain, .. } = *lesson;
        self.damping.learn(lesson.length);
        (self.age, self.gain) = (self.age + 1.0, gain);
        self.steps += 1;
        if self.constant || gain == 0.0 {
            return;
        }
        match &mut self.hessian {
            Some(Hessian::Factors(_, memory)) => {
                let mut change = change.to_vec();
                vector::axpy(
                    state.problem.penalty.l2,
                    state.problem.coefficients(moved),
                    &mut change,
                );
                memory.push(moved, &change);
            }
            Some(Hessian::Matrix(matrix)) => correct(matrix, moved, change),
            None => {}
        }
    }
}

/// The BFGS update, after which `matrix * moved = change`.
fn correct(matrix: &mut Mat<f64>, moved: &[f64], change: &[f64]) {
    let image: Vec<f64> =
        (0..moved.len()).map(|j| vector::dot(matrix.col_as_slice(j), moved)).collect();
    let (believed, seen) = (vector::dot(&image, moved), vector::dot(change, moved));
    if believed.is_normal() && seen > 0.01 * believed && believed > 0.01 * seen {
        for j in 0..moved.len() {
            vector::axpy(change[j] / seen, change, matrix.col_as_slice_mut(j));
            vector::axpy(-image[j] / believed, &image, matrix.col_as_slice_mut(j));
        }
    }
}
