//! Policy evaluation with linear values: minimise `|Ax - b|^2`, where
//! `A = mean_i f_i (f_i - discount f'_i)'` and `b = mean_i reward_i f_i`.

mod equations;
mod formed;
mod levels;
mod scales;
mod system;

use self::formed::Formed;
use self::levels::{Residual, Square};
use self::scales::Scales;
use self::system::System;
use super::{Outer, Task, solve};
use crate::error::Result;
use crate::model::regularizer::Regularizer;
use crate::model::rows::Rows;
use crate::run::{Outcome, Run};

pub struct Transitions<'a> {
    pub features: Rows<'a>,
    pub next_features: Rows<'a>,
    pub rewards: &'a [f64],
    pub discount: f64,
}

impl Transitions<'_> {
    fn entries(&self) -> f64 {
        (self.features.stored() + self.next_features.stored() + self.rewards.len()) as f64
    }
}

pub fn minimize(
    data: &Transitions,
    regularizer: &Regularizer,
    x: &[f64],
    run: &mut Run,
) -> Result<Outcome> {
    regularizer.check(x.len())?;
    let workers = run.workers.clone();
    if run.method == "auto"
        && regularizer.is_convex()
        && let Some(system) = System::new(data, &workers)?
    {
        return run.drive(&mut Formed::new(system, regularizer, x, &workers), f64::INFINITY);
    }
    let (scales, square) = (Scales::new(data, &workers)?, Square(x.len()));
    let residual = Residual { data, workers: &workers };
    let mut task = Task::new(vec![&residual, &square], Outer::Identity, regularizer, &workers)?;
    task.other_passes = 1.0;
    if regularizer.is_convex() {
        task.certificate = Some(Box::new(|at, _| {
            Ok((scales.rough_bound(regularizer, at.point(), at.output()[0], at.jacobian()), 0.0))
        }));
    }
    solve::solve(task, x, run)
}
