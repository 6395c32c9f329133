//! One line-searched Newton loop, around whichever solver of the quadratic model suits the problem.

mod centred;
mod columns;
mod conjugate;
mod descent;
mod factored;
mod intercepts;
mod kernel;
mod opening;
mod plan;
pub(super) mod price;
mod projected;
mod sample;
mod search;
mod tighten;

pub use self::plan::Plan;
pub use self::tighten::Tightener;
use super::certificate::{Repair, Rounding, SETTLED, may_separate, partial_separation};
use super::state::State;
use crate::error::Result;
use crate::linalg::vector;
use crate::model::risk::Evaluation;
use crate::run::{Generator, Halt, Limits, Method, Report};

/// What the loop asks of a model.
#[derive(Clone, Copy)]
struct Demand {
    /// The gap that would end the run: no step needs to be more accurate.
    target: f64,
    /// Whether the step must come from the exact Hessian at this point.
    exact: bool,
    /// The passes left.
    allowance: f64,
    /// The steps that the run would still take at its present rate.
    steps_left: f64,
}

/// What came of a step; empty if it failed.
#[derive(Clone, Copy, Default)]
struct Lesson<'a> {
    /// The part of the step that was taken, the move that made, and the change of the risk's gradient.
    length: f64,
    moved: &'a [f64],
    change: &'a [f64],
    /// The fall of the objective.
    gain: f64,
}

/// A solver of the quadratic model of the risk, plus the penalty.
trait Model {
    /// The move to the model's minimum, or towards it.
    fn step(&mut self, state: &mut State, demand: Demand) -> Result<Vec<f64>>;

    /// The passes that an exact step would cost now, if the model can give one.
    fn exact_cost(&self) -> Option<f64> {
        None
    }

    fn learn(&mut self, state: &State, lesson: &Lesson);

    /// A gap that may be tighter than the plain one, for a few passes at most.
    fn cheap_repair(&mut self, _state: &mut State) -> Result<Option<Repair>> {
        Ok(None)
    }
}

/// A tolerance this tight asks for the coefficients' digits, of which a gap proves only half.
const PRECISE: f64 = 1e-10;

/// Steps without measurable progress after which the run has stalled.
const PATIENCE: usize = 8;

pub struct Newton<'a> {
    state: State<'a>,
    model: Box<dyn Model>,
    spare: Evaluation,
    /// The free estimate of the gap.
    estimate: f64,
    /// The fall that the last step's model predicted, the one before, and the least so far.
    decrements: [f64; 2],
    least_decrement: f64,
    least_fun: f64,
    idle: usize,
    /// Whether a cold start may come from a smaller problem.
    opens: bool,
    /// Steps to go before a repair may be tried again, and how many have failed.
    wait: usize,
    failures: usize,
    /// Until the first step: what seeds the opening, and whether the plan forms Hessians.
    unopened: Option<(Generator, bool)>,
}

impl<'a> Newton<'a> {
    pub fn new(state: State<'a>, plan: Plan) -> Result<Self> {
        let unopened = Some((plan.generator(), plan.hessian_cost().is_some()));
        let (model, spare) = (plan.model(), state.problem.risk.blank()?);
        let unknown = [f64::INFINITY; 2];
        Ok(Self {
            state,
            model,
            spare,
            estimate: f64::INFINITY,
            decrements: unknown,
            least_decrement: f64::INFINITY,
            least_fun: f64::INFINITY,
            idle: 0,
            opens: true,
            wait: 0,
            failures: 0,
            unopened,
        })
    }

    /// Evaluates the start. One that is worse than no coefficients at all is dropped: far out,
    /// most losses have no curvature to go by.
    fn begin(&mut self, mut generator: Generator, formed: bool, limits: Limits) -> Result<()> {
        if !self.state.warm && self.opens {
            opening::open(&mut self.state, &mut generator, formed, limits)?;
        }
        if self.state.fun.is_nan() {
            self.state.evaluate()?;
        }
        if self.state.warm {
            let cold = self.state.problem.start(None)?;
            self.state.problem.risk.evaluate_value(&cold, &mut self.spare, &self.state.workers)?;
            if self.state.fun.is_nan()
                || self.state.problem.objective(&cold, &self.spare) < self.state.fun
            {
                self.state.x = cold;
                self.state.evaluate()?;
            }
        }
        Ok(())
    }

    /// One more exact step, which doubles the digits of the coefficients. Returns the gap after it.
    fn polish(&mut self, gap: f64, target: f64) -> Result<f64> {
        let before = self.state.fun;
        if self.model.exact_cost().is_some_and(|cost| cost <= self.state.passes + 10.0) {
            let mut step = self.model.step(
                &mut self.state,
                Demand { target, exact: true, allowance: 1.0, steps_left: 0.0 },
            )?;
            search::center(self.state.problem, &self.state.x, &mut step);
            search::advance(&mut self.state, &mut self.spare, &mut step, false)?;
        }
        Ok((gap - (before - self.state.fun).max(0.0)).max(0.0))
    }

    /// The factor by which the last step shrank the decrement; 1 if that is not known.
    fn rate(&self) -> f64 {
        let [last, earlier] = self.decrements;
        if earlier.is_finite() { (last / earlier).min(1.0) } else { 1.0 }
    }

    /// About how many more steps the plain gap needs. Under an L1 term it falls only as the root
    /// of the error.
    fn steps_left(&self, target: f64) -> f64 {
        let order = if self.state.problem.penalty.l2 == 0.0 { 0.5 } else { 1.0 };
        let gap = if self.estimate.is_finite() { self.estimate } else { self.decrements[0] };
        (target / gap).ln().min(0.0) / (order * self.rate().min(0.99).ln())
    }

    /// Whether the objective has about arrived while the plain gap is too loose to say so soon.
    fn wants_repair(&self, target: f64) -> bool {
        let cost = self.model.exact_cost();
        let arrived = self.decrements[0] * self.rate().max(1e-4) <= target
            || self.idle > 0
            || cost == Some(0.0);
        let slow = !self.estimate.is_finite()
            || self.idle > 0
            || self.steps_left(target) > cost.unwrap_or(0.0) + 2.0;
        self.wait == 0 && arrived && slow
    }

    /// Takes one step, unless a repair first proves that none is needed. Returns the repair's gap.
    fn advance(&mut self, limits: Limits) -> Result<(f64, Option<Halt>)> {
        let (target, problem) = (self.state.target(limits), self.state.problem);
        let repair = self.wants_repair(target);
        let exact = repair && self.model.exact_cost().is_some();
        self.wait = self.wait.saturating_sub(1);
        if repair && !exact {
            let gap =
                tighten::without_hessian(&mut self.state, self.model.as_mut(), self.idle > 0)?;
            if gap <= target {
                return Ok((gap, None));
            }
            self.failures += 1;
            self.wait = (self.failures / 3).min(3);
        }
        let demand = Demand {
            target,
            exact,
            allowance: limits.max_passes - self.state.passes,
            steps_left: self.steps_left(target),
        };
        let spent = self.state.passes;
        let mut step = self.model.step(&mut self.state, demand)?;
        search::center(problem, &self.state.x, &mut step);
        let decrement =
            -0.5 * search::slope(problem, &self.state.x, &step, 0.0, &self.state.at.gradient);
        if exact && decrement <= target.max(SETTLED * self.state.fun) {
            let (gap, halt) = tighten::with_step(&mut self.state, &step, decrement, self.idle > 0)?;
            if gap <= target || halt.is_some() {
                return Ok((gap, halt));
            }
            self.failures += 1;
            self.wait =
                if self.estimate.is_finite() { (self.failures / 2).min(3) } else { self.idle % 2 };
        }

        let (before, rounding) = (self.state.fun, self.state.rounding());
        let thorough = self.state.passes - spent >= 2.0;
        let length = search::advance(&mut self.state, &mut self.spare, &mut step, thorough)?;
        if length > 0.0 {
            let mut change = self.state.at.gradient.clone();
            vector::axpy(-1.0, &self.spare.gradient, &mut change);
            // A fall that rounding hides is as the model predicted.
            let gain = (before - self.state.fun).max(decrement.min(100.0 * rounding));
            self.model.learn(&self.state, &Lesson { length, moved: &step, change: &change, gain });
        } else {
            self.model.learn(&self.state, &Lesson::default());
        }
        let closer = decrement > 0.0 && decrement < 0.5 * self.least_decrement;
        self.least_fun = self.least_fun.min(before);
        self.idle =
            if closer || self.state.fun < self.least_fun - rounding { 0 } else { self.idle + 1 };
        if self.idle > 1 {
            self.state.accept_exact_fit();
        }
        if closer {
            self.least_decrement = decrement;
        }
        self.decrements = [decrement.max(f64::MIN_POSITIVE), self.decrements[0]];
        Ok((f64::INFINITY, (self.idle >= PATIENCE).then(|| stalled(&self.state))))
    }
}

impl Method for Newton<'_> {
    fn name(&self) -> String {
        "newton".into()
    }

    fn step(&mut self, limits: Limits) -> Result<Report> {
        let (mut gap, mut halt) = (f64::INFINITY, None);
        match self.unopened.take() {
            Some((generator, formed)) => self.begin(generator, formed, limits)?,
            None => (gap, halt) = self.advance(limits)?,
        }
        let (estimate, target) = (self.state.estimate_gap(), self.state.target(limits));
        self.estimate = estimate;
        halt = halt.or_else(|| self.state.separation());
        let ending = halt.is_some() || self.state.passes >= limits.max_passes;
        if !self.state.problem.risk.design.intercept {
            gap = gap.min(estimate);
        } else if gap > target && (estimate <= target || ending) {
            gap = gap.min(self.state.plain_gap()?);
        }
        if (gap <= target || matches!(halt, Some(Halt::Stalled(_))))
            && may_separate(self.state.problem)
            && tighten::hides_separation(&mut self.state, self.model.as_mut())?
        {
            halt = Some(partial_separation());
        }
        if let Some(Halt::Unbounded(_)) = halt {
            gap = f64::INFINITY;
        } else if gap <= target && limits.tol <= PRECISE && !ending {
            gap = self.polish(gap, target)?;
        }
        Ok(self.state.report(gap, halt))
    }

    fn point(&self) -> &[f64] {
        &self.state.x
    }
}

fn stalled(state: &State) -> Halt {
    let penalty = &state.problem.penalty;
    let cause = match state.problem.risk.loss.has_tail() && penalty.l1 == 0.0 && penalty.l2 == 0.0 {
        true => "without a penalty, the usual cause is separation of some rows from the rest",
        false => {
            "the columns are too nearly dependent, or their sizes too far apart, for this penalty"
        }
    };
    Halt::Stalled(format!("Rounding stops any further progress before the gap meets tol: {cause}."))
}

/// How strictly a repair treats rounding: it is forgiven only where nothing else can succeed.
fn rounding_for(state: &State, stuck: bool) -> Rounding {
    let penalty = &state.problem.penalty;
    if stuck || (penalty.l1 == 0.0 && penalty.l2 == 0.0) {
        Rounding::Forgiven
    } else {
        Rounding::Strict
    }
}
