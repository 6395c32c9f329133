//! Duality gaps: proven bounds on the objective minus the optimum.
//!
//! For any duals `r` in the domain of the losses' conjugates, `sum_i s_i (r_i z_i - loss*(r_i))` is
//! an affine minorant of the risk. Its least value with the penalty is a lower bound. With an
//! intercept that is finite only if `sum_i s_i r_i = 0`, so the duals are balanced first.
//!
//! The free functions are the steps of the proof. Those that read rows give sums, which shards add up.

use super::penalty::Penalty;
use super::problem::Problem;
use super::state::State;
use crate::error::{Result, filled};
use crate::linalg::vector::{self, error_of_sum};
use crate::model::curvature::{Curvature, trace};
use crate::model::risk::{Evaluation, Risk};
use crate::model::sweep::{Design, Entries, Sweep};
use crate::run::{Halt, Workers};

/// A fall this small, relative to the objective, leaves any optimum near at hand.
pub const SETTLED: f64 = 1e-10;

/// Whether a gradient within its own rounding error of the penalty's slope counts as equal to it.
/// An unpenalised unknown has no finite gap otherwise. It costs a pass.
#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    Strict,
    Forgiven,
}

impl State<'_> {
    /// The gap of the slopes, at no cost. It is a proof only if there is no intercept.
    pub fn estimate_gap(&self) -> f64 {
        self.best_scaling(None, &self.at.gradient)
    }

    /// The gap of the slopes. It costs half a pass if there is an intercept.
    pub fn plain_gap(&mut self) -> Result<f64> {
        match self.problem.risk.design.intercept {
            true => self.gap_of(self.at.slopes.clone(), Rounding::Strict),
            false => Ok(self.estimate_gap()),
        }
    }

    /// The gap of any duals, which are repaired as needed.
    pub fn gap_of(&mut self, duals: Vec<f64>, rounding: Rounding) -> Result<f64> {
        Ok(self.gap_and_gradient(duals, rounding, None)?.0)
    }

    /// As [`Self::gap_of`], with the gradient of the minorant. `step` is given if the duals are
    /// those at its end.
    pub fn gap_and_gradient(
        &mut self,
        mut duals: Vec<f64>,
        rounding: Rounding,
        step: Option<&[f64]>,
    ) -> Result<(f64, Vec<f64>)> {
        let risk = &self.problem.risk;
        for (row, &y) in duals.chunks_exact_mut(risk.design.classes).zip(risk.targets) {
            risk.loss.make_feasible(row, y);
        }
        let mut mass = 0.0;
        if risk.design.intercept {
            let flows = flows(risk, &duals)?;
            mass = vector::sum_abs(&flows);
            rescale(risk, &balancing_factors(risk, flows), &mut duals);
        }
        let mut gradient = filled(0.0, risk.design.dimension())?;
        risk.combine(&duals, Entries::Plain, &mut gradient, &self.workers)?;
        self.passes += 0.5;
        let imbalance = vector::max_abs(&gradient[risk.design.penalized()..]);
        if imbalance > sum_error(risk) * mass {
            return Ok((f64::INFINITY, gradient));
        }
        let mut gap = self.best_scaling(Some(&duals), &gradient);
        if rounding == Rounding::Forgiven && self.problem.penalty.is_separable() {
            // A step corrects the rounding of the point's margins too, which leaves only its own.
            let source = step.unwrap_or(&self.x);
            let errors =
                gradient_errors(risk, source, &self.at, &duals, sum_error(risk), &self.workers)?;
            self.passes += 1.0;
            forgive(&self.problem.penalty, self.coefficients(), &errors, &mut gradient);
            // What is forgiven tilts the minorant all the way to the optimum.
            let tilt =
                step.map_or(0.0, |step| vector::sum_pairs(step, &errors, |s, e| s.abs() * e));
            gap = gap.min(self.best_scaling(Some(&duals), &gradient) + tilt);
        }
        Ok((gap, gradient))
    }

    /// The gap of the slopes that a quadratic model predicts after `step`, which moves the unknowns
    /// of `design`. For an exact Newton step it is as small as the true error.
    pub fn newton_gap(
        &mut self,
        design: &Design,
        step: &[f64],
        rounding: Rounding,
    ) -> Result<Repair> {
        let (risk, classes) = (&self.problem.risk, design.classes);
        let curvature = Curvature::exact(risk, &self.at.slopes);
        let mut changes = filled(0.0, curvature.rows.len() * classes)?;
        let stores = [&mut changes[..], &mut []];
        let sweep =
            Sweep { batch: curvature.batch(design), input: Some(step), output: None, stores };
        design.sweep(sweep, &self.workers, &|positions, margins, [changes, _]| {
            changes.copy_from_slice(margins);
            curvature.apply(positions, changes);
            0.0
        })?;
        self.passes += 0.5;
        let (mut duals, mut vanishing) = (self.at.slopes.clone(), false);
        for (&i, changes) in curvature.rows.iter().zip(changes.chunks_exact(classes)) {
            for (dual, change) in duals[i * classes..].iter_mut().zip(changes) {
                let next = *dual + change / risk.weights[i];
                vanishing |= next * dual.signum() < 0.5 * dual.abs();
                *dual = next;
            }
        }
        Ok(Repair { gap: self.gap_and_gradient(duals, rounding, Some(step))?.0, vanishing })
    }

    /// Proof that there is no optimum.
    pub fn separation(&self) -> Option<Halt> {
        separation(self.problem, &self.x, || classifies_all(&self.problem.risk, &self.at.slopes))
    }

    /// `None` stands for the slopes.
    fn best_scaling(&self, duals: Option<&[f64]>, gradient: &[f64]) -> f64 {
        least_gap(&self.problem.penalty, self.coefficients(), gradient, |scale| {
            if duals.is_none() && scale == 1.0 {
                return 0.0;
            }
            let duals = duals.unwrap_or(&self.at.slopes);
            self.at.value - self.problem.risk.minorant(&self.at.margins, duals, scale)
        })
    }
}

pub struct Repair {
    pub gap: f64,
    /// Whether the step halves some row's slope. Where that goes on while the objective has
    /// settled, the row is being separated from the rest.
    pub vanishing: bool,
}

/// Whether every row that has weight is on the right side, by its logistic or multinomial slopes.
pub fn classifies_all(risk: &Risk, slopes: &[f64]) -> bool {
    (slopes.chunks_exact(risk.design.classes).zip(risk.weights))
        .all(|(slopes, &weight)| weight == 0.0 || slopes.iter().all(|slope| slope.abs() < 0.499))
}

/// Proof that there is no optimum: every row is classified rightly at `x`, and nothing stops the
/// coefficients from growing.
pub fn separation(problem: &Problem, x: &[f64], all_right: impl FnOnce() -> bool) -> Option<Halt> {
    let (loss, penalty) = (problem.risk.loss, &problem.penalty);
    if !loss.has_tail() || penalty.l1 > 0.0 || penalty.l2 > 0.0 || !penalty.is_separable() {
        return None;
    }
    let free = |(j, &w): (usize, &f64)| {
        let (lower, upper) = penalty.bounds(j);
        w == 0.0 || (if w > 0.0 { upper } else { lower }).is_infinite()
    };
    (all_right() && problem.coefficients(x).iter().enumerate().all(free)).then(|| {
        let why = "Perfect separation: the classes are separable, so the loss has no minimum.";
        Halt::Unbounded(format!("{why} Add an L2 or L1 penalty."))
    })
}

/// Whether rows that are separable from the rest would leave the problem without an optimum.
pub fn may_separate(problem: &Problem) -> bool {
    problem.risk.loss.has_tail() && problem.penalty.is_none()
}

/// The verdict on a run whose objective has [`SETTLED`] while some rows' slopes go on falling.
pub fn partial_separation() -> Halt {
    let why = "Quasi-complete separation: some rows are separable from the rest, so the loss has no \
        minimum and some coefficients grow without bound. Add an L2 or L1 penalty.";
    Halt::Unbounded(why.into())
}

/// The lesser gap at `w` of balanced duals as they are, and shrunk until the L1 term can hold
/// their `gradient`. `loss_gap(scale)` bounds the risk less the minorant of `scale` times the duals.
pub fn least_gap(
    penalty: &Penalty,
    w: &[f64],
    gradient: &[f64],
    loss_gap: impl Fn(f64) -> f64,
) -> f64 {
    let gradient = &gradient[..w.len()];
    let gap_at = |scale: f64, to_beat: f64| {
        let gap = penalty.gap(w, gradient, scale);
        if gap.is_nan() || gap >= to_beat {
            return to_beat;
        }
        let loss = loss_gap(scale);
        if loss.is_nan() { to_beat } else { (gap + loss).max(0.0).min(to_beat) }
    };
    let whole = gap_at(1.0, f64::INFINITY);
    let scale = if penalty.l1 > 0.0 { penalty.lasso_scale(gradient) } else { 1.0 };
    if scale < 1.0 { gap_at(scale, whole) } else { whole }
}

/// The rounding error of each entry of the gradient of `duals`, which come from the slopes `at`
/// a point and from the margins of `x`, and are summed with this relative error.
pub fn gradient_errors(
    risk: &Risk,
    x: &[f64],
    at: &Evaluation,
    duals: &[f64],
    sum_error: f64,
    workers: &Workers,
) -> Result<Vec<f64>> {
    let classes = risk.design.classes;
    let intercept = vector::max_abs(&x[risk.design.penalized()..]);
    let mut errors = filled(0.0, duals.len())?;
    // A dual that should be zero gets there only to within the rounding of the others.
    let weighted = at.slopes.chunks_exact(classes).zip(risk.weights);
    let typical: f64 = weighted.map(|(slopes, weight)| weight * slopes[0].abs()).sum();
    let sizes: Vec<f64> = x.chunks_exact(classes).map(vector::max_abs).collect();
    let rows = duals.chunks_exact(classes).zip(at.slopes.chunks_exact(classes));
    for (i, (errors, (duals, slopes))) in errors.chunks_exact_mut(classes).zip(rows).enumerate() {
        // A margin rounds relative to its terms, which may cancel.
        let terms = intercept + risk.design.rows.sum(i, &sizes, |x, size| x.abs() * size);
        let inherited = 4.0 * f64::EPSILON * trace(risk.loss, slopes) * terms;
        let own = |dual: &f64| sum_error * dual.abs().max(typical) + inherited;
        errors.iter_mut().zip(duals).for_each(|(error, dual)| *error = own(dual));
    }
    let mut sums = filled(0.0, x.len())?;
    risk.combine(&errors, Entries::Absolute, &mut sums, workers)?;
    Ok(sums)
}

/// Moves each entry of `gradient` towards optimality at `w` by at most its rounding error, which
/// makes it exact for data perturbed at that level.
pub fn forgive(penalty: &Penalty, w: &[f64], errors: &[f64], gradient: &mut [f64]) {
    for (j, ((g, &w), &allowed)) in gradient.iter_mut().zip(w).zip(errors).enumerate() {
        let (left, right) = penalty.subdifferential(j, w);
        let optimal = (*g).clamp(-right, -left);
        *g = if (optimal - *g).abs() <= allowed {
            optimal
        } else {
            *g + allowed.copysign(optimal - *g)
        };
    }
}

/// The relative error of a sum over the rows.
pub fn sum_error(risk: &Risk) -> f64 {
    error_of_sum(risk.count())
}

/// The weighted sums of feasible duals that tell how to balance them: of the positive and the
/// negative ones or, with several classes, the probability that rows of each give to each.
pub fn flows(risk: &Risk, duals: &[f64]) -> Result<Vec<f64>> {
    let classes = risk.design.classes;
    if classes == 1 {
        let up = vector::sum_pairs(duals, risk.weights, |r, weight| weight * r.max(0.0));
        let down = vector::sum_pairs(duals, risk.weights, |r, weight| weight * (-r).max(0.0));
        return Ok(vec![up, down]);
    }
    let mut flows = filled(0.0, classes.saturating_mul(classes))?;
    for ((row, &y), &weight) in duals.chunks_exact(classes).zip(risk.targets).zip(risk.weights) {
        vector::inline::axpy(weight, row, &mut flows[y as usize * classes..][..classes]);
    }
    Ok(flows)
}

/// The factors by which [`rescale`] brings the weighted sum of duals with these [`flows`] to
/// zero: one for each sign, or for each class. A class without weight gets a negative one.
pub fn balancing_factors(risk: &Risk, mut flows: Vec<f64>) -> Vec<f64> {
    if let [up, down] = flows[..] {
        return match up > down {
            true => vec![down / up, 1.0],
            false => vec![1.0, if down > 0.0 { up / down } else { 1.0 }],
        };
    }
    let mut present = vec![false; risk.design.classes];
    (risk.targets.iter().zip(risk.weights)).for_each(|(&y, &w)| present[y as usize] |= w > 0.0);
    let factors = stationary_scales(&mut flows, &present).into_iter().zip(present);
    factors.map(|(factor, present)| if present { factor } else { -1.0 }).collect()
}

/// Shrinks feasible duals by their [`balancing_factors`].
pub fn rescale(risk: &Risk, factors: &[f64], duals: &mut [f64]) {
    let classes = risk.design.classes;
    if classes == 1 {
        let (of_up, of_down) = (factors[0], factors[1]);
        duals.iter_mut().for_each(|r| *r *= if *r > 0.0 { of_up } else { of_down });
        return;
    }
    for (row, &y) in duals.chunks_exact_mut(classes).zip(risk.targets) {
        let own = factors[y as usize].max(0.0);
        row.iter_mut().zip(factors).for_each(|(r, &to)| *r *= if to < 0.0 { 0.0 } else { own });
        risk.loss.make_feasible(row, y);
    }
}

/// Factors, the largest being 1, by which as much flows into each present class as out of it:
/// a Markov chain's stationary law, by the subtraction-free elimination of Grassmann, Taksar and Heyman.
pub fn stationary_scales(flows: &mut [f64], present: &[bool]) -> Vec<f64> {
    let (size, live) =
        (present.len(), (0..present.len()).filter(|&k| present[k]).collect::<Vec<_>>());
    let mut outflows = vec![0.0; size];
    for (rank, &k) in live.iter().enumerate().rev() {
        outflows[k] = live[..rank].iter().map(|&l| flows[k * size + l]).sum();
        for &c in live[..rank].iter().filter(|_| outflows[k] > 0.0) {
            let share = flows[c * size + k] / outflows[k];
            live[..rank].iter().for_each(|&l| flows[c * size + l] += share * flows[k * size + l]);
        }
    }
    let mut factors = vec![0.0; size];
    for (rank, &k) in live.iter().enumerate() {
        let inflow: f64 = live[..rank].iter().map(|&c| factors[c] * flows[c * size + k]).sum();
        factors[k] = if outflows[k] > 0.0 { inflow / outflows[k] } else { 1.0 };
    }
    let largest = vector::max_abs(&factors);
    factors.iter().map(|factor| factor / largest).collect()
}
