//! The model under a simplex or a ball: accelerated projected gradient, with restarts.

use super::plan::{Price, pass_cost};
use super::sample::{self, Damping};
use super::{Demand, Lesson, Model};
use crate::erm::state::State;
use crate::error::Result;
use crate::linalg::cholesky::Cholesky;
use crate::linalg::vector;
use crate::model::curvature::Curvature;
use crate::model::sweep::Design;

pub struct Projected {
    /// The price of the Hessian as a matrix, if it is to be formed.
    price: Option<Price>,
    damping: Damping,
}

impl Projected {
    pub fn new(price: Option<Price>) -> Self {
        Self { price, damping: Damping::default() }
    }
}

impl Model for Projected {
    fn step(&mut self, state: &mut State, demand: Demand) -> Result<Vec<f64>> {
        let (problem, workers) = (state.problem, state.workers.clone());
        let (design, penalty) = (&problem.risk.design, &problem.penalty);
        let (size, penalized) = (design.dimension(), design.penalized());
        let curvature = sample::all(state, self.damping.unless(demand.exact));
        let matrix = self.price.map(|_| curvature.matrix(design, &workers)).transpose()?;
        state.passes += self.price.map_or(0.0, |price| price.of(curvature.rows.len() as f64));
        let cost =
            if matrix.is_some() { 0.1 * (size * size) as f64 / pass_cost(design) } else { 1.0 };
        let multiply = |v: &[f64], out: &mut [f64]| match &matrix {
            Some(matrix) => {
                out.iter_mut()
                    .enumerate()
                    .for_each(|(j, out)| *out = vector::dot(matrix.col_as_slice(j), v));
                workers.check()
            }
            None => curvature.product(design, v, out, &workers),
        };
        let intercepts = Intercepts::new(design, &curvature, multiply)?;
        // The model's gradient after a step, with the intercepts set to their best.
        let gradient_at = |step: &mut [f64], out: &mut [f64]| {
            step[penalized..].fill(0.0);
            multiply(step, out)?;
            vector::axpy(1.0, &state.at.gradient, out);
            intercepts.settle(step, out);
            Ok::<_, crate::error::Error>(())
        };

        let w = state.coefficients();
        let (mut step, mut gradient) = (vec![0.0; size], vec![0.0; size]);
        gradient_at(&mut step, &mut gradient)?;
        let first_gap = penalty.gap(w, &gradient[..penalized], 1.0);
        let goal = (0.1 * demand.target).max(if matrix.is_some() { 0.0 } else { 0.03 * first_gap });
        let (mut ahead, mut ahead_gradient) = (step.clone(), gradient.clone());
        let (mut next, mut next_gradient) = (step.clone(), gradient.clone());
        let (mut smoothness, mut age, mut products) =
            (1e-6 * vector::norm(&gradient) / (1.0 + vector::norm(w)), 0.0, 0.0);
        let mut point = w.to_vec();
        while products < 20_000.0 && products * cost < demand.allowance.max(1.0) && smoothness > 0.0
        {
            (0..penalized)
                .for_each(|j| point[j] = w[j] + ahead[j] - ahead_gradient[j] / smoothness);
            penalty.prox(smoothness.recip(), &mut point);
            (0..penalized).for_each(|j| next[j] = point[j] - w[j]);
            gradient_at(&mut next, &mut next_gradient)?;
            products += 1.0;
            let along = |of: &dyn Fn(usize) -> f64| {
                (0..penalized).map(|j| (next[j] - ahead[j]) * of(j)).sum::<f64>()
            };
            let (moved, bend) =
                (along(&|j| next[j] - ahead[j]), along(&|j| next_gradient[j] - ahead_gradient[j]));
            let negligible = moved.sqrt() <= 4.0 * f64::EPSILON * vector::norm(&point);
            if bend > smoothness * moved && !negligible {
                smoothness = 1.5 * bend / moved;
                continue;
            }
            age = if along(&|j| next[j] - step[j]) < 0.0 { 0.0 } else { age + 1.0 };
            let momentum = age / (age + 3.0);
            for j in 0..size {
                ahead[j] = next[j] + momentum * (next[j] - step[j]);
                ahead_gradient[j] = next_gradient[j] + momentum * (next_gradient[j] - gradient[j]);
            }
            std::mem::swap(&mut step, &mut next);
            std::mem::swap(&mut gradient, &mut next_gradient);
            if negligible || penalty.gap(&point, &gradient[..penalized], 1.0) <= goal {
                break;
            }
        }
        state.passes += products * cost;
        Ok(step)
    }

    fn exact_cost(&self) -> Option<f64> {
        self.price.map(|_| 0.0)
    }

    fn learn(&mut self, _state: &State, lesson: &Lesson) {
        self.damping.learn(lesson.length);
    }
}

/// The Hessian's columns for the intercepts.
struct Intercepts {
    columns: Vec<Vec<f64>>,
    factor: Cholesky,
}

impl Intercepts {
    fn new(
        design: &Design,
        curvature: &Curvature,
        multiply: impl Fn(&[f64], &mut [f64]) -> Result<()>,
    ) -> Result<Self> {
        let column = |b: usize| {
            let (mut unit, mut image) =
                (vec![0.0; design.dimension()], vec![0.0; design.dimension()]);
            unit[b] = 1.0;
            multiply(&unit, &mut image).map(|()| image)
        };
        let columns =
            (design.penalized()..design.dimension()).map(column).collect::<Result<_>>()?;
        Ok(Self { columns, factor: super::columns::intercept_factor(design, curvature) })
    }

    fn settle(&self, step: &mut [f64], gradient: &mut [f64]) {
        let first = step.len() - self.columns.len();
        step[first..].iter_mut().zip(&gradient[first..]).for_each(|(step, g)| *step = -g);
        self.factor.solve(&mut step[first..]);
        self.columns
            .iter()
            .zip(&step[first..])
            .for_each(|(column, &by)| vector::axpy(by, column, gradient));
    }
}
