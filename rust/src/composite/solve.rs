//! From a method's name to its run.

use super::batches::{Estimator, Settings};
use super::chain::Single;
use super::gauge::default_passes;
use super::nested::Nested;
use super::prox_linear::ProxLinear;
use super::proxboost::ProxBoost;
use super::quasi_newton::QuasiNewton;
use super::relay::Relay;
use super::stochastic::{Rule, Stochastic};
use super::{Outer, Task};
use crate::error::{Error, Result};
use crate::model::objective::{Level, Objective};
use crate::model::regularizer::Regularizer;
use crate::run::{Generator, Method, Outcome, Run};

/// From this many terms on, sampling is faster than exact steps.
const MANY_TERMS: usize = 100_000;

pub fn solve_finite_sum(
    objective: &dyn Objective,
    regularizer: &Regularizer,
    lower_bound: f64,
    x: &[f64],
    run: &mut Run,
) -> Result<Outcome> {
    let level = Single(objective);
    let task = Task::new(vec![&level], Outer::Identity, regularizer, &run.workers)?;
    let rule = match run.method.as_str() {
        "sgd" => Rule::Sgd,
        "truncated" => Rule::Truncated { lower_bound },
        "rda" => Rule::Rda { rho: run.options.non_negative("rho")?.unwrap_or(0.0) },
        "proxboost" => {
            let mut method = ProxBoost::new(task, objective, x, run)?;
            return run.drive(&mut method, 100.0);
        }
        "auto" => return auto("sarah", task, x, run),
        _ => return solve(task, x, run),
    };
    let mut method = Stochastic::new(task, objective, x, rule, run)?;
    let passes = method.default_passes();
    run.drive(&mut method, passes)
}

pub fn solve_composition(
    levels: Vec<&dyn Level>,
    outer: Outer,
    regularizer: &Regularizer,
    x: &[f64],
    run: &mut Run,
) -> Result<Outcome> {
    let task = Task::new(levels, outer, regularizer, &run.workers)?;
    if outer == Outer::Identity && task.chain.outputs() != 1 {
        let received = format!("{} values", task.chain.outputs());
        return Err(Error::invalid(
            "the last level",
            "return one number, or outer be given",
            received,
        ));
    }
    solve(task, x, run)
}

/// The methods that need nothing but the task.
pub(super) fn solve(task: Task, x: &[f64], run: &mut Run) -> Result<Outcome> {
    let name = run.method.clone();
    match (name.as_str(), task.outer) {
        ("svrg", Outer::Identity) => nested(&name, Estimator::Svrg, task, x, run),
        ("sarah" | "civr", Outer::Identity) => nested(&name, Estimator::Sarah, task, x, run),
        ("spider" | "nested_spider", Outer::Identity) => {
            nested(&name, Estimator::Spider, task, x, run)
        }
        ("auto", Outer::Identity) => auto("civr", task, x, run),
        ("auto" | "prox_linear", _) => {
            let (plan, passes) = (ProxLinearPlan::take(run, &task)?, default_passes(&task));
            let mut method = plan.start(task, x, run.generator())?;
            run.drive(&mut *method, passes)
        }
        _ => Err(Error::invalid("method", "fit the problem", name)),
    }
}

/// For a smooth problem, on which SARAH goes by `name`.
fn auto(name: &str, task: Task, x: &[f64], run: &mut Run) -> Result<Outcome> {
    if task.chain.is_stream() {
        return nested(name, Estimator::Sarah, task, x, run);
    }
    let (passes, generator) = (default_passes(&task), run.generator());
    if task.chain.largest() >= MANY_TERMS {
        return run.drive(&mut Relay::new(name, task, x, generator)?, passes);
    }
    run.drive(&mut QuasiNewton::new(task, x, generator)?, passes)
}

fn nested(
    name: &str,
    estimator: Estimator,
    task: Task,
    x: &[f64],
    run: &mut Run,
) -> Result<Outcome> {
    let (settings, passes) = (Settings::take(run, &task)?, default_passes(&task));
    let mut method = Nested::new(name, task, x, (estimator, settings), run.generator())?;
    run.drive(&mut method, passes)
}

/// The user's choices for `prox_linear`.
#[derive(Clone, Copy)]
pub(super) struct ProxLinearPlan {
    /// `None` for exact values and Jacobians.
    estimator: Option<Estimator>,
    settings: Settings,
    auto: bool,
    relay: bool,
}

impl ProxLinearPlan {
    pub fn take(run: &mut Run, task: &Task) -> Result<Self> {
        let choices =
            [("full", None), ("svrg", Some(Estimator::Svrg)), ("sarah", Some(Estimator::Sarah))];
        let chosen = run.options.choice("estimator", &choices)?;
        let settings = Settings::take(run, task)?;
        let (auto, sampled) = (run.method == "auto", task.chain.is_stream() || settings.sample());
        let estimator = match chosen {
            Some(None) if sampled => {
                let requirement = "be svrg or sarah for a stream, a batch_size or an epoch_length";
                return Err(Error::invalid("options['estimator']", requirement, "'full'"));
            }
            Some(estimator) => estimator,
            None => (sampled || (!auto && task.chain.largest() >= MANY_TERMS))
                .then_some(Estimator::Sarah),
        };
        let relay = auto
            && chosen.is_none()
            && settings == Settings::ADAPTIVE
            && !sampled
            && task.chain.largest() >= MANY_TERMS;
        Ok(Self { estimator, settings, auto, relay })
    }

    pub fn start<'a>(
        self,
        task: Task<'a>,
        x: &[f64],
        generator: Generator,
    ) -> Result<Box<dyn Method + 'a>> {
        let Self { estimator, settings, auto, relay } = self;
        Ok(match estimator {
            None if relay => Box::new(Relay::new("prox_linear", task, x, generator)?),
            None => {
                Box::new(ProxLinear::new(task, x, settings.step_size, settings.safeguards, auto)?)
            }
            Some(estimator) => {
                Box::new(Nested::new("prox_linear", task, x, (estimator, settings), generator)?)
            }
        })
    }
}
