//! A start from a much smaller problem, so that the first, wandering steps cost little.

use rand::{RngExt, SeedableRng};

use super::price::{LARGEST_FACTOR, pass_cost};
use super::{Newton, Plan};
use crate::erm::problem::Problem;
use crate::erm::state::State;
use crate::erm::subset::Subset;
use crate::error::Result;
use crate::linalg::cholesky::Cholesky;
use crate::linalg::vector;
use crate::model::extract::Extract;
use crate::model::kernel;
use crate::model::loss::Loss;
use crate::model::risk::Risk;
use crate::model::sweep::{Design, Entries, Sweep};
use crate::run::{Generator, Limits, Measure, Method};

/// A problem of fewer entries is solved before a smaller one could be made.
const SMALLEST: usize = 100_000;

/// Moves a cold `state` to the solution on a sample of the rows, or on the few columns that an L1
/// term lets move, where those are a small part of the data. A `state.fun` that is not NaN afterwards
/// belongs to the point. `formed` tells whether the whole problem's Hessian is affordable.
pub fn open(
    state: &mut State,
    generator: &mut Generator,
    formed: bool,
    limits: Limits,
) -> Result<()> {
    let (problem, rows) = (state.problem, &state.problem.risk.design.rows);
    if limits.max_passes < 10.0
        || solve_in_row_space(state, generator, limits)?
        || ease_in(state, generator)?
        || rows.stored() < SMALLEST
    {
        return Ok(());
    }
    let lasso = problem.penalty.l1 > 0.0 && problem.penalty.other.is_none();
    let selects = lasso && !formed;
    if lasso
        && rows.is_dense()
        && !selects
        && solve_on_columns(state, rows.width() / 8, generator, limits)?
    {
        return Ok(());
    }
    // A quadratic is solved in one step from anywhere, once its columns are known. Finding those
    // among many takes far fewer rows than there are columns.
    let size = (rows.count() / 10).max(if selects { 8000 } else { 12 * rows.width() }).max(500);
    if (problem.risk.loss == Loss::Squared && !selects) || 5 * size > rows.count() {
        return Ok(());
    }
    let (ids, weights) = draw(problem, size as f64, generator);
    let subset = Subset::new(problem, &ids, weights, &state.workers)?;
    let mut smaller = subset.problem(problem);
    // Fewer rows need a firmer ridge, or rare columns run away.
    smaller.penalty.l2 = (2.0 * problem.penalty.l2 * rows.count() as f64 + 0.5) / size as f64;
    state.x = solve(state, &smaller, None, generator, 0.0)?;
    if selects {
        // As many as can be factored in the time of a few passes.
        let most = (400.0 * pass_cost(&problem.risk.design)).cbrt().min(2400.0) as usize;
        solve_on_columns(state, most / problem.risk.design.classes, generator, limits)?;
    }
    Ok(())
}

/// Under a ridge the coefficients lie in the span of the rows. With `X X' = L L'`, the square `L`
/// then gives the same margins and norms as a wide `X`. Returns whether it was used.
fn solve_in_row_space(
    state: &mut State,
    generator: &mut Generator,
    limits: Limits,
) -> Result<bool> {
    let (problem, design) = (state.problem, &state.problem.risk.design);
    let (rows, count, classes) = (&design.rows, design.rows.count(), design.classes);
    let price = kernel::cost(rows) / pass_cost(design);
    let suited = problem.penalty.is_ridge() && problem.penalty.l2 > 0.0 && rows.is_dense();
    if !suited
        || rows.width() < 3 * count
        || price > 50.0
        || count > LARGEST_FACTOR
        || rows.stored() < SMALLEST
    {
        return Ok(false);
    }
    let products = kernel::products(rows, &state.workers)?;
    let factor = Cholesky::new(count, |i, j| products[(i, j)]);
    let square = Extract::dense(count, count, &state.workers, |i, line| {
        line.iter_mut().enumerate().for_each(|(j, entry)| *entry = factor.entry(i, j));
    })?;
    let risk = Risk { design: Design { rows: square.rows(), ..*design }, ..problem.risk };
    let smaller = Problem { risk, penalty: problem.penalty.clone() };
    let mut x = solve(state, &smaller, None, generator, (0.5 * limits.tol).max(1e-12))?;
    for k in 0..classes {
        let mut mix: Vec<f64> = x[k..].iter().step_by(classes).take(count).copied().collect();
        factor.solve_upper(&mut mix);
        x[k..].iter_mut().step_by(classes).zip(mix).for_each(|(x, mix)| *x = mix);
    }
    let sweep = Sweep { output: Some((&mut state.x, Entries::Plain)), ..Sweep::default() };
    design.sweep(sweep, &state.workers, &|at, values, _| {
        values.copy_from_slice(&x[at.start * classes..at.end * classes]);
        0.0
    })?;
    state.x[design.penalized()..].copy_from_slice(&x[count * classes..]);
    state.passes += price + 0.5;
    Ok(true)
}

/// With about as many columns as rows and a very weak penalty, Newton changes which columns or rows
/// are active only a few at a time. A path from stronger penalties gets there far sooner. Returns
/// whether one was followed.
fn ease_in(state: &mut State, generator: &mut Generator) -> Result<bool> {
    let (problem, rows) = (state.problem, &state.problem.risk.design.rows);
    let (mut stronger, l1, l2) = (problem.clone(), problem.penalty.l1, problem.penalty.l2);
    let kinked = matches!(problem.risk.loss, Loss::SquaredHinge | Loss::Huber { .. });
    let (mut factor, pace) = if l1 > 0.0 && rows.count() <= 2 * rows.width() {
        state.evaluate()?;
        (vector::max_abs(problem.coefficients(&state.at.gradient)) / l1, 3.0)
    } else if l2 > 0.0 && kinked && rows.count() <= 10 * rows.width() {
        (0.1 * rows.typical_squared_norm() / (l2 * rows.count() as f64), 10.0)
    } else {
        return Ok(false);
    };
    if !(300.0..1e20).contains(&factor) {
        return Ok(false);
    }
    while factor > 1.5 * pace {
        factor /= pace;
        (stronger.penalty.l1, stronger.penalty.l2) = (factor * l1, factor * l2);
        let start = state.x.clone();
        state.x = solve(state, &stronger, Some(&start), generator, 0.0)?;
    }
    Ok(true)
}

/// Solves the problem on the columns that are in use or want to be, the `most` with the best claim,
/// as long as new ones keep coming and not far more. Returns whether it did so at all.
fn solve_on_columns(
    state: &mut State,
    most: usize,
    generator: &mut Generator,
    limits: Limits,
) -> Result<bool> {
    let (problem, design) = (state.problem, &state.problem.risk.design);
    let mut columns: Vec<usize> = Vec::new();
    for round in 0..4 {
        if state.fun.is_nan() {
            state.evaluate()?;
        }
        let urge = |j: usize| {
            vector::max_abs(&state.at.gradient[j * design.classes..][..design.classes])
                / problem.penalty.l1
        };
        let used =
            |j: usize| state.x[j * design.classes..][..design.classes].iter().any(|&w| w != 0.0);
        let claim = |j: usize| urge(j) + if used(j) { 0.3 } else { 0.0 };
        let mut wanted: Vec<usize> = (0..design.rows.width()).filter(|&j| claim(j) > 0.9).collect();
        let settled = wanted.iter().all(|j| urge(*j) <= 1.0 || columns.binary_search(j).is_ok());
        if settled || wanted.len() > 2 * most {
            return Ok(round > 0 || settled);
        }
        wanted.sort_by(|&a, &b| claim(b).total_cmp(&claim(a)));
        wanted.truncate(most);
        wanted.sort_unstable();
        columns = wanted;
        let (extract, places) =
            (Extract::new(&design.rows, &columns, &state.workers)?, problem.places_of(&columns));
        let start: Vec<f64> = places.iter().map(|&at| state.x[at]).collect();
        let smaller = problem.on_columns(&columns, extract.rows());
        // A sample's choice of columns is seldom final, so the first solve on them is rough.
        let rough = round == 0 && state.warm;
        let tol = if rough { 0.05 } else { (0.5 * limits.tol).max(1e-12) };
        let x = solve(state, &smaller, state.warm.then_some(&start), generator, tol)?;
        if rough {
            columns.clear();
        }
        state.x.fill(0.0);
        places.iter().zip(x).for_each(|(&at, x)| state.x[at] = x);
    }
    Ok(true)
}

/// About `size` rows with their weights. Half are drawn by weight and half evenly among the
/// classes, so that a rare class is not missed.
fn draw(problem: &Problem, size: f64, generator: &mut Generator) -> (Vec<usize>, Vec<f64>) {
    let risk = &problem.risk;
    let class = |y: f64| match risk.loss {
        Loss::Multinomial { .. } => y as usize,
        Loss::Logistic | Loss::SquaredHinge => usize::from(y > 0.0),
        Loss::Squared | Loss::Huber { .. } => 0,
    };
    let mut masses = vec![0.0; risk.design.classes.max(2)];
    risk.targets.iter().zip(risk.weights).for_each(|(&y, weight)| masses[class(y)] += weight);
    let classes = masses.iter().filter(|&&mass| mass > 0.0).count() as f64;
    let rates: Vec<f64> =
        masses.iter().map(|mass| 0.5 * size * (1.0 + (classes * mass).recip())).collect();
    let rows = risk.targets.iter().zip(risk.weights).enumerate();
    rows.filter_map(|(i, (&y, &weight))| {
        let chance = weight * rates[class(y)];
        (generator.random::<f64>() < chance).then(|| (i, weight / chance.min(1.0)))
    })
    .unzip()
}

/// Solves `smaller` to `tol`; or, if that is zero, until a step gains under 2%.
fn solve(
    state: &mut State,
    smaller: &Problem,
    x0: Option<&[f64]>,
    generator: &mut Generator,
    tol: f64,
) -> Result<Vec<f64>> {
    let plan = Plan::new(smaller, Generator::from_rng(generator));
    let mut newton = Newton::new(State::new(smaller, x0, &state.workers)?, plan)?;
    newton.opens = tol > 0.0;
    let (limits, mut before) = (Limits { tol: tol.max(1e-12), max_passes: 1000.0 }, f64::INFINITY);
    loop {
        let report = newton.step(limits)?;
        // A repair that proves the point does not move it, and would be made again and again.
        let proven = matches!(report.measure, Measure::Bound { lower, .. }
            if report.fun - lower <= newton.state.target(limits) + newton.state.rounding());
        let enough = if tol > 0.0 {
            proven || newton.estimate <= limits.tol * report.fun
        } else {
            report.fun > 0.98 * before
        };
        if enough || report.halt.is_some() || report.passes >= limits.max_passes {
            break;
        }
        before = report.fun;
    }
    let share =
        smaller.risk.design.rows.stored() as f64 / state.problem.risk.design.rows.stored() as f64;
    state.passes += share * (newton.state.passes + 1.0);
    (state.warm, state.fun) = (true, f64::NAN);
    Ok(newton.state.x)
}
