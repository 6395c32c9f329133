//! The choice between dual ascent and Newton's method.
//!
//! Ascent is the faster where the ridge is strong beside the rows' norms and a Hessian is dear.
//! It can still crawl, on near-duplicate rows for one, so Newton takes over as soon as it slows.

use super::newton::{Newton, Plan};
use super::sdca::{Sdca, natural_ridge};
use super::state::State;
use crate::error::Result;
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
            None => 3.0,
            Some(cost) if cost > 4.0 && rows.stored() > 100_000 => 0.5,
            Some(_) => 0.0,
        } * problem.penalty.l2;

        // A few rows tell whether the norms are worth a pass.
        let (count, probes) = (rows.count(), rows.count().min(64));
        let probed =
            (0..probes).map(|probe| rows.squared_norm(probe * count / probes)).sum::<f64>()
                / probes as f64;
        if weakest > 0.0 && problem.risk.loss.smoothness() * probed <= 2.0 * weakest * count as f64
        {
            let norms = rows.map(&state.workers, |i| rows.squared_norm(i))?;
            state.passes += 0.5;
            if natural_ridge(problem, &norms) <= weakest {
                let mut sdca = Sdca::with_defaults(state, run.generator());
                (sdca.norms, sdca.impatience) = (norms, Some(10.0));
                return Ok(Self {
                    stage: Stage::Ascent(Box::new(sdca), Some(plan)),
                    switched: false,
                });
            }
        }
        Ok(Self { stage: Stage::Newton(Box::new(Newton::new(state, plan)?)), switched: false })
    }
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
            state.warm = true;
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
