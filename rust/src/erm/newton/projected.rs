//! The model under a simplex or a ball.

use std::cell::Cell;

use faer::Mat;

use super::centred::Centred;
use super::price::{Price, pass_cost};
use super::sample::{self, Damping};
use super::{Demand, Lesson, Model};
use crate::erm::quadratic::{Hessian, dense, implicit};
use crate::erm::state::State;
use crate::error::Result;
use crate::linalg::vector;
use crate::model::curvature::Curvature;

pub struct Projected {
    /// The price of the Hessian as a matrix, if it is to be formed.
    price: Option<Price>,
    damping: Damping,
    /// Whether iterations have proved slower than factors.
    direct: bool,
}

impl Projected {
    pub fn new(price: Option<Price>) -> Self {
        Self { price, damping: Damping::default(), direct: false }
    }
}

impl Model for Projected {
    fn step(&mut self, state: &mut State, demand: Demand) -> Result<Vec<f64>> {
        let design = &state.problem.risk.design;
        let curvature = sample::all(state, self.damping.unless(demand.exact));
        // The passes of an exact step within a ball: a factor for each trial of its multiplier.
        let factors = (self.price.filter(|_| !state.problem.penalty.is_simplex()))
            .map_or(f64::INFINITY, |price| 10.0 * price.factor);
        let matrix = self.price.map(|_| curvature.matrix(design, &state.workers)).transpose()?;
        state.passes += self.price.map_or(0.0, |price| price.of(curvature.rows.len() as f64));
        if let Some(matrix) = matrix.as_ref().filter(|_| self.direct) {
            state.passes += factors;
            return dense::solve_all(matrix, state, (&state.at.gradient, state.at.slopes.len()));
        }
        let cost = match matrix {
            Some(_) => 0.1 * design.dimension().pow(2) as f64 / pass_cost(design),
            None => curvature.share(design),
        };
        // A model far from the optimum is not worth the budget.
        let worth = factors.min(1000.0 * cost + 0.3 * state.passes);
        let (allowance, spent) = (demand.allowance.min(worth).max(1.0), Cell::new(0.0));
        let centred = Centred::new(state, &curvature)?;
        let products = Products { state, curvature, centred, matrix, cost, allowance, spent };
        let thorough = products.matrix.is_some() && (demand.exact || cost < 0.05);
        let step =
            implicit::solve(state.problem, &products, (&state.x, &state.at.gradient), thorough)?;
        self.direct = factors.is_finite() && products.is_spent();
        state.passes += products.spent.get();
        Ok(step)
    }

    fn exact_cost(&self) -> Option<f64> {
        self.price.map(|_| 0.0)
    }

    fn learn(&mut self, _state: &State, lesson: &Lesson) {
        self.damping.learn(lesson.length);
    }
}

struct Products<'a> {
    state: &'a State<'a>,
    curvature: Curvature,
    centred: Centred,
    matrix: Option<Mat<f64>>,
    /// In passes: one product, the most for all, and all so far.
    cost: f64,
    allowance: f64,
    spent: Cell<f64>,
}

impl Hessian for Products<'_> {
    fn multiply(&self, v: &mut [f64]) -> Result<()> {
        let (design, workers) = (&self.state.problem.risk.design, &self.state.workers);
        self.spent.set(self.spent.get() + self.cost);
        match &self.matrix {
            Some(matrix) => vector::transform(matrix, v),
            None => self.curvature.product(design, &Vec::from(&*v), v, workers)?,
        }
        workers.check()
    }

    fn diagonal(&self) -> &[f64] {
        &self.centred.diagonal
    }

    fn center_gradient(&self, v: &mut [f64]) {
        self.centred.center_gradient(v);
    }

    fn uncenter_step(&self, v: &mut [f64]) {
        self.centred.uncenter_step(v);
    }

    fn is_spent(&self) -> bool {
        self.spent.get() >= self.allowance
    }
}
