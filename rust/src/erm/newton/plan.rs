//! Which solver of the quadratic model suits a problem, from the cost of its Hessian.

use super::Model;
use super::columns::Columns;
use super::conjugate::Conjugate;
use super::factored::Factored;
use super::projected::Projected;
use crate::erm::problem::Problem;
use crate::error::{Error, Result};
use crate::model::gram;
use crate::model::loss::Loss;
use crate::model::sweep::Design;
use crate::run::{Generator, Run};

/// The most unknowns in one factor: it must not hold up Ctrl-C.
pub const LARGEST_FACTOR: usize = 2500;

/// A Hessian is formed if that and its factor cost at most this many passes.
const AFFORDABLE: f64 = 60.0;

/// Roughly the nanoseconds of one pass.
pub fn pass_cost(design: &Design) -> f64 {
    let (rows, classes) = (&design.rows, design.classes as f64);
    let entry =
        if rows.is_dense() { 0.25 + 0.04 * (classes - 1.0) } else { 0.9 + 0.2 * (classes - 1.0) };
    entry * rows.stored() as f64
        + (4.0 + 3.0 * classes) * rows.count() as f64
        + design.dimension() as f64
        + 2e3
}

/// Roughly the nanoseconds of a Cholesky factor.
pub fn factor_cost(size: usize) -> f64 {
    (size as f64).powi(2) * (0.006 * size as f64 + 4.0)
}

/// The price of one way to form and factor the Hessian, in passes.
#[derive(Clone, Copy)]
pub(super) struct Price {
    pub row: f64,
    pub factor: f64,
    /// How many rows a sampled Hessian takes.
    pub sample: f64,
}

impl Price {
    /// For `grams` Gram matrices, at `row` nanoseconds a row, that make `factors` factors of `size` unknowns.
    pub fn new(
        design: &Design,
        row: f64,
        grams: usize,
        factors: usize,
        size: usize,
    ) -> Option<Self> {
        let (pass, count) = (pass_cost(design), design.rows.count() as f64);
        let row = grams as f64 * (row + 2.0) / pass;
        let order = size as f64;
        let factor = factors as f64 * factor_cost(size) / pass;
        let wanted = (10.0 * order / (grams as f64 / factors as f64).powf(0.25)).max(1.0 / row);
        let sample = if wanted > 0.5 * count { count } else { wanted };
        (size <= LARGEST_FACTOR && factors * size * size <= 1 << 26).then_some(Self {
            row,
            factor,
            sample,
        })
    }

    pub fn of(&self, rows: f64) -> f64 {
        rows * self.row + self.factor
    }
}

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
