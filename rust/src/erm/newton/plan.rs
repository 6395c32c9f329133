//! Which solver of the quadratic model suits a problem, from the cost of its Hessian.

use super::Model;
use super::columns::Columns;
use super::conjugate::Conjugate;
use super::factored::Factored;
use super::price::{LARGEST_FACTOR, Price, pass_cost};
use super::projected::Projected;
use crate::erm::problem::Problem;
use crate::error::{Error, Result};
use crate::model::gram;
use crate::model::loss::Loss;
use crate::run::{Generator, Run};

/// A Hessian is formed if that and its factor cost at most this many passes.
const AFFORDABLE: f64 = 60.0;

#[derive(Clone, Copy, PartialEq)]
enum Solver {
    /// The whole Hessian as a matrix.
    Whole,
    /// A matrix for each class, leaving out how classes interact.
    Blocks,
    /// Products with the Hessian, or its columns.
    Iterative,
}

pub struct Plan {
    solver: Solver,
    whole: Option<Price>,
    blocks: Option<Price>,
    count: f64,
    ridge: bool,
    separable: bool,
    /// Whether the minimum of a model with a matrix can be had exactly.
    exact: bool,
    generator: Generator,
}

impl Plan {
    pub fn new(problem: &Problem, generator: Generator) -> Self {
        let (design, penalty) = (&problem.risk.design, &problem.penalty);
        let (classes, size) = (design.classes, design.dimension());
        let row = gram::row_cost(design);
        let mut whole = Price::new(design, row, classes * (classes + 1) / 2, 1, size);
        let count = design.rows.count() as f64;
        // One exact Hessian solves a quadratic, where a sampled one needs some ten steps.
        if let Some(price) = whole.as_mut().filter(|price| {
            problem.risk.loss == Loss::Squared && (count - price.sample) * price.row < 12.0
        }) {
            price.sample = count;
        } else if let Some(price) = whole.as_mut().filter(|_| problem.risk.loss == Loss::Squared) {
            price.sample = count.min(1.7 * price.sample);
        }
        let blocks = Price::new(design, row, classes, classes, size / classes)
            .filter(|_| classes > 1 && penalty.is_ridge());
        // A millisecond is always affordable, and without a penalty little else is reliable.
        let hard = if penalty.l1 == 0.0 && penalty.l2 == 0.0 { 100.0 } else { 1.0 };
        let wide = if penalty.l1 > 0.0 && size > design.rows.count() { 0.3 } else { 1.0 };
        let once = if problem.risk.loss == Loss::Squared { 2.0 } else { 1.0 };
        let limit = (AFFORDABLE * hard * wide * once).max(1e6 / pass_cost(design));
        let fits =
            |price: Option<Price>| price.is_some_and(|price| price.of(price.sample) <= limit);
        let solver = match (fits(whole), fits(blocks)) {
            (true, _) => Solver::Whole,
            (_, true) => Solver::Blocks,
            _ => Solver::Iterative,
        };
        let (ridge, separable) = (penalty.is_ridge(), penalty.is_separable());
        // A ball takes a factor for every trial of its multiplier.
        let exact = separable || (!penalty.is_simplex() && size <= 200);
        Self { solver, whole, blocks, count, ridge, separable, exact, generator }
    }

    pub fn from_options(problem: &Problem, run: &mut Run) -> Result<Self> {
        let mut plan = Self::new(problem, run.generator());
        let choices = [("cholesky", Solver::Whole), ("iterative", Solver::Iterative)];
        plan.solver = run.options.choice("solver", &choices)?.unwrap_or(plan.solver);
        if plan.solver == Solver::Whole && plan.whole.is_none() {
            let requirement = format!("be 'iterative' beyond {LARGEST_FACTOR} unknowns");
            return Err(Error::invalid("options['solver']", requirement, "'cholesky'"));
        }
        if let Some(rows) = run.options.count("sample_size")? {
            let prices = [&mut plan.whole, &mut plan.blocks].into_iter().flatten();
            prices.for_each(|price| price.sample = plan.count.min(rows as f64));
        }
        Ok(plan)
    }

    pub(super) fn generator(&self) -> Generator {
        self.generator.clone()
    }

    /// The passes that one Hessian costs, if the plan forms any.
    pub fn hessian_cost(&self) -> Option<f64> {
        self.price().map(|price| price.of(price.sample))
    }

    fn price(&self) -> Option<Price> {
        match self.solver {
            Solver::Whole => self.whole,
            Solver::Blocks => self.blocks,
            Solver::Iterative => None,
        }
    }

    pub(super) fn model(self) -> Box<dyn Model> {
        match self.price() {
            Some(price) if self.exact => Box::new(Factored::new(
                price,
                self.whole,
                self.solver == Solver::Blocks,
                self.count,
                self.generator,
            )),
            _ if self.ridge => Box::new(Conjugate::new(self.generator)),
            _ if self.separable => Box::new(Columns::default()),
            price => Box::new(Projected::new(price)),
        }
    }
}
