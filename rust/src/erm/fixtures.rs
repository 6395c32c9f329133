//! Small random sparse problems for tests, with their gradients written out densely.

use proptest::prelude::*;
use rand::{RngExt, SeedableRng};

use super::penalty::Penalty;
use super::problem::Problem;

use crate::model::loss::Loss;
use crate::model::risk::Risk;
use crate::model::rows::{Pattern, Rows, Values};
use crate::run::Generator;

pub const WIDTH: usize = 6;
const COUNT: usize = 20;

pub struct Fixture {
    dense: Vec<f64>,
    sparse: (Vec<u32>, Vec<u32>, Vec<f64>),
    loss: Loss,
    targets: Vec<f64>,
    intercept: bool,
    pub weights: Vec<f64>,
    pub penalty: Penalty,
    pub start: Vec<f64>,
}

impl std::fmt::Debug for Fixture {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{:?}, {:?}, intercept {}, {:?}",
            self.loss, self.penalty, self.intercept, self.dense
        )
    }
}

/// Every loss, with uneven and zero weights, and sometimes one column far larger than the rest.
pub fn fixtures() -> impl Strategy<Value = Fixture> {
    any::<u64>().prop_map(|seed| {
        let mut generator = Generator::seed_from_u64(seed);
        let mut draw = || generator.random::<f64>();
        let losses = [
            Loss::Squared,
            Loss::Huber { delta: 0.7 },
            Loss::Logistic,
            Loss::SquaredHinge,
            Loss::Multinomial { classes: 3 },
        ];
        let (loss, intercept, large) =
            (losses[(5.0 * draw()) as usize], draw() < 0.5, draw() < 0.5);
        let entry = |at: usize| {
            let size = if large && at.is_multiple_of(WIDTH) { 20.0 } else { 1.0 };
            if draw() < 0.4 { size * (2.0 * draw() - 1.0) } else { 0.0 }
        };
        let dense: Vec<f64> = (0..COUNT * WIDTH).map(entry).collect();
        let (mut starts, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
        for row in dense.chunks(WIDTH) {
            columns.extend((0..WIDTH as u32).filter(|&j| row[j as usize] != 0.0));
            values.extend(row.iter().filter(|&&x| x != 0.0));
            starts.push(columns.len() as u32);
        }
        let sparse = (starts, columns, values);
        let label =
            |_| if loss.classes() > 1 { (3.0 * draw()).floor() } else { (draw() - 0.5).signum() };
        let targets = (0..COUNT).map(label).collect();
        let mut weights: Vec<f64> =
            (0..COUNT).map(|i| if i == 3 { 0.0 } else { 0.1 + draw().powi(4) }).collect();
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        let penalty = Penalty { l1: (0.1 * draw() - 0.05).max(0.0), l2: 0.3 * draw(), other: None };
        let start =
            (0..(WIDTH + usize::from(intercept)) * loss.classes()).map(|_| draw() - 0.5).collect();
        Fixture { dense, sparse, loss, targets, intercept, weights, penalty, start }
    })
}

impl Fixture {
    pub fn problem(&self) -> Problem<'_> {
        let (starts, columns, values) = &self.sparse;
        let rows = Rows::new(
            "X",
            (COUNT, WIDTH),
            Values::F64(values),
            Pattern::Narrow { starts, columns },
        )
        .unwrap();
        let risk = Risk::new(rows, self.loss, &self.targets, &self.weights, self.intercept);
        Problem { risk, penalty: self.penalty.clone() }
    }

    /// Column `WIDTH` is the intercept's.
    pub fn entry(&self, i: usize, j: usize) -> f64 {
        if j == WIDTH { 1.0 } else { self.dense[i * WIDTH + j] }
    }

    /// The gradient of row `i`'s loss.
    pub fn gradient(&self, i: usize, x: &[f64]) -> Vec<f64> {
        let classes = self.loss.classes();
        let mut slopes = vec![0.0; classes];
        (0..x.len()).for_each(|at| slopes[at % classes] += self.entry(i, at / classes) * x[at]);
        self.loss.to_slopes(&mut slopes, self.targets[i]);
        (0..x.len()).map(|at| self.entry(i, at / classes) * slopes[at % classes]).collect()
    }
}
