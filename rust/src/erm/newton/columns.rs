//! The model for many unknowns and an L1 term or a box: coordinate descent on a working set,
//! whose columns are copied out of the rows as they are first needed. Where correlation makes
//! descent cost more than the working set's Hessian would, that is formed and solved instead.

use super::descent::Descent;
use super::intercepts::stiffen_shift;
use super::price::Price;
use super::sample::{self, Damping};
use super::{Demand, Lesson, Model};
use crate::erm::quadratic::dense;
use crate::erm::state::State;
use crate::error::{Result, filled};
use crate::linalg::vector;
use crate::model::extract::Extract;
use crate::model::gram;
use crate::model::loss::Loss;
use crate::model::sweep::Design;

#[derive(Default)]
pub struct Columns {
    /// Transposed copies, each of the columns that one step added.
    copies: Vec<Extract>,
    /// For each column, which copy holds it and where.
    places: Vec<Option<(u32, u32)>>,
    damping: Damping,
    progress: Option<f64>,
    /// The passes that the last working set's Hessian would cost, if it is small enough.
    direct_cost: Option<f64>,
    /// Whether descent has proved the slower.
    direct: bool,
    /// The passes of all descents so far.
    spent: f64,
}

impl Columns {
    /// The unknowns that are free or most want to be, and whether none that wants to was left out.
    fn choose(&self, state: &State) -> (Vec<usize>, bool) {
        let (penalty, gradient) = (&state.problem.penalty, &state.at.gradient);

        let (mut chosen, mut waiting) = (Vec::new(), Vec::new());
        for (j, (&w, &g)) in state.coefficients().iter().zip(gradient).enumerate() {
            let (left, right) = penalty.subdifferential(j, w);
            // Positive if it wants to move; those that nearly do are likely to soon.
            let urge = (-g - right).max(left + g);
            if left == right {
                chosen.push(j);
            } else if urge > -0.1 * penalty.l1 {
                waiting.push((urge, j));
            }
        }
        // An optimum seldom has more free unknowns than there are margins.
        let room = (2 * chosen.len()).max(500).min(10 + state.at.slopes.len() / 2);
        let mut complete = true;
        if waiting.len() > room {
            complete = waiting.select_nth_unstable_by(room, |a, b| b.0.total_cmp(&a.0)).1.0 <= 0.0;
            waiting.truncate(room);
        }
        chosen.extend(waiting.iter().map(|&(_, j)| j));
        chosen.sort_unstable();
        (chosen, complete)
    }

    /// The passes that [`solve_directly`] would take. A column not yet copied counts as an average one.
    fn price(&self, design: &Design, columns: &[usize]) -> Option<f64> {
        let (rows, classes) = (&design.rows, design.classes);
        let length = |&j: &usize| match self.places.get(j) {
            Some(Some((copy, at))) => self.copies[*copy as usize].rows().span(*at as usize).len(),
            _ => rows.stored() / rows.width(),
        };
        let row = gram::sparse_row_cost(
            columns.len(),
            columns.iter().map(length).sum::<usize>() as f64 / rows.count() as f64,
        );
        let price =
            Price::new(design, row, classes * (classes + 1) / 2, 1, (columns.len() + 1) * classes)?;
        Some(1.0 + price.of(rows.count() as f64) + 2.0 * price.factor)
    }

    /// Copies the columns that `chosen` lacks. That takes a pass, so unknowns that do not yet want
    /// to move are dropped instead if no other needs it.
    fn fetch(&mut self, state: &mut State, chosen: &mut Vec<usize>) -> Result<()> {
        let design = &state.problem.risk.design;
        if self.places.is_empty() {
            self.places = filled(None, design.rows.width())?;
        }
        let lacks = |j: usize| self.places[j / design.classes].is_none();
        let restless =
            |j: usize| state.problem.penalty.violation(j, state.x[j], state.at.gradient[j]) != 0.0;
        if !chosen.iter().any(|&j| lacks(j) && restless(j)) {
            chosen.retain(|&j| !lacks(j));
            return Ok(());
        }
        let mut missing: Vec<usize> =
            chosen.iter().filter(|&&j| lacks(j)).map(|j| j / design.classes).collect();
        missing.dedup();
        missing
            .iter()
            .zip(0..)
            .for_each(|(&j, at)| self.places[j] = Some((self.copies.len() as u32, at)));
        self.copies
            .push(Extract::new(&design.rows, &missing, &state.workers)?.transpose(&state.workers)?);
        state.passes += 1.0;
        Ok(())
    }
}

fn solve_directly(state: &State, columns: &[usize], damping: f64) -> Result<Vec<f64>> {
    let whole = &state.problem.risk.design;
    let extract = Extract::new(&whole.rows, columns, &state.workers)?;
    let design = Design { rows: extract.rows(), ..*whole };
    let mut hessian = sample::all(state, damping).matrix(&design, &state.workers)?;
    if design.intercept && design.classes > 1 {
        stiffen_shift(&mut hessian, design.penalized(), design.classes);
    }
    let unknowns = &state.problem.places_of(columns)[..design.penalized()];
    dense::solve(&hessian, unknowns, state, (&state.at.gradient, state.at.slopes.len()))
}

impl Model for Columns {
    fn step(&mut self, state: &mut State, demand: Demand) -> Result<Vec<f64>> {
        let (problem, classes) = (state.problem, state.problem.risk.design.classes);
        let (mut chosen, complete) = self.choose(state);
        let mut columns: Vec<usize> = chosen.iter().map(|j| j / classes).collect();
        columns.dedup();
        if (self.direct || demand.exact)
            && !columns.is_empty()
            && let Some(cost) = self.price(&problem.risk.design, &columns)
        {
            state.passes += cost;
            return solve_directly(state, &columns, self.damping.unless(demand.exact));
        }
        self.fetch(state, &mut chosen)?;
        self.direct_cost = self.price(&problem.risk.design, &columns);
        let patience = self.direct_cost.unwrap_or(f64::INFINITY);
        let copies: Vec<_> = self.copies.iter().map(Extract::rows).collect();
        let located = chosen.iter().filter_map(|&j| {
            self.places[j / classes].map(|(copy, at)| (j, &copies[copy as usize], at as usize))
        });
        let mut descent = Descent::new(state, &sample::all(state, self.damping.0), located)?;

        // The violation at which the gap would meet the target.
        let (l1, l2) = (problem.penalty.l1, problem.penalty.l2);
        let by_ridge = (l2 * demand.target / chosen.len().max(1) as f64).sqrt();
        let by_lasso = if l1 > 0.0 {
            0.5 * demand.target / (vector::sum_abs(state.coefficients()) + demand.target / l1)
        } else {
            0.0
        };
        let progress = self.progress.unwrap_or(1.0);
        let forcing = match (complete, problem.risk.loss) {
            (false, _) => 0.05,
            (true, Loss::Squared) => (1e-2 * progress).clamp(1e-9, 1e-3),
            (true, _) => progress.clamp(1e-6, 1e-2),
        };
        let passes =
            descent.run(forcing, by_ridge.max(by_lasso), demand.allowance.min(patience))?;
        let step = descent.into_step();
        state.passes += passes;
        self.spent += passes;
        self.direct = passes > patience || self.spent > 3.0 * patience;
        Ok(step)
    }

    fn exact_cost(&self) -> Option<f64> {
        self.direct_cost
    }

    fn learn(&mut self, state: &State, lesson: &Lesson) {
        self.damping.learn(lesson.length);
        self.progress = Some(lesson.gain / state.fun);
    }
}
