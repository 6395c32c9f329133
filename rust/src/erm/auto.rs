//! The choice between dual ascent and Newton's method.
//!
//! Ascent is the faster where a Hessian is dear, unless the ridge is very weak beside the rows' norms.
//! It can still crawl, on near-duplicate rows for one, so Newton takes over as soon as it slows.

use super::newton::{Newton, Plan};
use super::sdca::{Sdca, natural_ridge};
use super::state::State;
use crate::error::Result;
use crate::linalg::vector;
use crate::run::{Limits, Method, Report, Run};

enum Stage<'a> {
    Ascent(Box<Sdca<'a>>, Option<Plan>),
    Newton(Box<Newton<'a>>),
}

pub struct Auto<'a> {
    stage: Stage<'a>,
    switched: bool,
}

impl<'a> Auto<'a> {
    pub fn new(mut state: State<'a>, run: &mut Run) -> Result<Self> {
        run.options.finish("auto")?;
        let problem = state.problem;
        let (plan, rows) = (Plan::new(problem, run.generator()), &problem.risk.design.rows);
        // How far below its natural size the ridge may be for ascent to be tried.
        let weakest = match plan.hessian_cost() {
            _ if !problem.penalty.is_ridge() || problem.penalty.l2 == 0.0 => 0.0,
            // Dense columns tend to be correlated, which conjugate gradients gain from.
            None if rows.is_dense() => 10.0,
            None => 1e5,
            Some(cost) if cost > 4.0 && rows.stored() > 100_000 => 0.5,
            Some(_) => 0.0,
        } * problem.penalty.l2;

        // A few rows tell whether the norms are worth a pass.
        let (count, probed) = (rows.count(), rows.typical_squared_norm());
        if weakest > 0.0 && problem.risk.loss.smoothness() * probed <= 2.0 * weakest * count as f64
        {
            let norms = rows.map(&state.workers, |i| rows.squared_norm(i))?;
            state.passes += 0.5;
            let natural = natural_ridge(problem, &norms);
            if natural <= weakest && !has_stiff_columns(&mut state, natural)? {
                let mut sdca = Sdca::with_defaults(state, run.generator());
                (sdca.norms, sdca.impatient) = (norms, true);
                if 3 * count < rows.width() {
                    sdca.try_plain();
                }
                return Ok(Self {
                    stage: Stage::Ascent(Box::new(sdca), Some(plan)),
                    switched: false,
                });
            }
        }
        Ok(Self { stage: Stage::Newton(Box::new(Newton::new(state, plan)?)), switched: false })
    }
}

/// Whether the ridge is weak only because of a few large columns, which cost Newton nothing.
fn has_stiff_columns(state: &mut State, natural: f64) -> Result<bool> {
    if natural <= 30.0 * state.problem.penalty.l2 {
        return Ok(false);
    }
    let mut squares = state.problem.risk.column_squares(&state.workers)?;
    state.passes += 0.5;
    let few = 16.min(squares.len() - 1);
    squares.select_nth_unstable_by(few, |a, b| b.total_cmp(a));
    Ok(vector::sum(&squares[..few]) > 3.0 * vector::sum(&squares[few..]))
}

impl Method for Auto<'_> {
    fn name(&self) -> String {
        match &self.stage {
            Stage::Ascent(sdca, _) => sdca.name(),
            Stage::Newton(newton) if self.switched => format!("sdca+{}", newton.name()),
            Stage::Newton(newton) => newton.name(),
        }
    }

    fn step(&mut self, limits: Limits) -> Result<Report> {
        if let Stage::Ascent(sdca, plan) = &mut self.stage {
            // An estimate far below what the measurements prove is as bad as a slow one.
            let stuck = sdca
                .estimates
                .last()
                .is_some_and(|&estimate| estimate < 0.01 * sdca.state.target(limits));
            let Some(plan) = plan.take_if(|_| stuck || sdca.is_slow()) else {
                return sdca.step(limits);
            };
            let mut state = sdca.state.clone();
            (state.warm, state.fun) = (true, f64::NAN);
            (self.stage, self.switched) =
                (Stage::Newton(Box::new(Newton::new(state, plan)?)), true);
        }
        match &mut self.stage {
            Stage::Ascent(sdca, _) => sdca.step(limits),
            Stage::Newton(newton) => newton.step(limits),
        }
    }

    fn point(&self) -> &[f64] {
        match &self.stage {
            Stage::Ascent(sdca, _) => sdca.point(),
            Stage::Newton(newton) => newton.point(),
        }
    }
}
