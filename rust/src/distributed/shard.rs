//! What a shard is asked in a round, and how it answers.
//!
//! A request and its reply are flat vectors. Shards keep nothing between rounds and every entry of
//! a reply is a sum over rows, so any shard can be asked again, anywhere, and replies just add up.

use std::f64::consts::LN_2;

use crate::erm::certificate;
use crate::error::{Error, Result};
use crate::linalg::vector;
use crate::model::curvature::{Curvature, outlier_curvature, trace};
use crate::model::loss::Loss;
use crate::model::risk::{Evaluation, Risk};
use crate::model::sweep::{Design, Entries};
use crate::run::Workers;

/// Besides 1, the scale of the duals at which the minorant is measured.
pub(super) const SHRUNK: f64 = 0.999;

const SCALARS: usize = 7;

/// What to measure at a point, besides the risk.
#[derive(Clone, Copy)]
pub(super) enum Want<'a> {
    Value,
    Gradient,
    /// The gradient and the [`Moments`].
    Curvature,
    /// The minorant and gradient of the slopes after these balancing factors, if any. With a
    /// positive `sum_error`, the gradient's rounding errors too.
    Proof {
        factors: &'a [f64],
        sum_error: f64,
    },
    /// Whether some row's slope differs widely from its slope at this earlier point.
    Drift(&'a [f64]),
}

impl Want<'_> {
    pub fn passes(self) -> f64 {
        match self {
            Self::Value => 0.5,
            Self::Gradient | Self::Drift(_) => 1.0,
            Self::Curvature => 2.0,
            Self::Proof { sum_error, .. } => 1.0 + f64::from(sum_error > 0.0),
        }
    }

    /// The lengths of the parts of a reply, in the order of [`Sums`].
    pub fn lengths(self, design: &Design) -> [usize; 6] {
        let (size, classes) = (design.dimension(), design.classes);
        let flows = usize::from(design.intercept) * classes.saturating_mul(classes).max(2);
        let moments = design.penalized() + classes;
        match self {
            Self::Value | Self::Drift(_) => [SCALARS, 0, 0, 0, 0, 0],
            Self::Gradient => [SCALARS, flows, size, 0, 0, 0],
            Self::Curvature => [SCALARS, flows, size, moments, moments, 0],
            Self::Proof { sum_error, .. } => {
                [SCALARS, 0, size, 0, 0, usize::from(sum_error > 0.0) * size]
            }
        }
    }

    /// Appends the question at `x` to a request.
    pub fn write(self, x: &[f64], request: &mut Vec<f64>) {
        let (code, factors, sum_error) = match self {
            Self::Value => (0.0, &[][..], 0.0),
            Self::Gradient => (1.0, &[][..], 0.0),
            Self::Curvature => (2.0, &[][..], 0.0),
            Self::Proof { factors, sum_error } => (3.0, factors, sum_error),
            Self::Drift(earlier) => (4.0, earlier, 0.0),
        };
        request.extend([code, sum_error, factors.len() as f64]);
        request.extend(factors);
        request.extend(x);
    }
}

/// Takes the first question off a request.
fn read<'a>(request: &mut &'a [f64], design: &Design) -> Option<(&'a [f64], Want<'a>)> {
    let &[code, sum_error, count] = request.split_off(..3)? else { return None };
    let factors = request.split_off(..count as usize)?;
    let want = match code as u8 {
        0 => Want::Value,
        1 => Want::Gradient,
        2 => Want::Curvature,
        4 if factors.len() == design.dimension() => Want::Drift(factors),
        3 if [0, design.classes.max(2)].contains(&factors.len()) => {
            Want::Proof { factors, sum_error }
        }
        _ => return None,
    };
    Some((request.split_off(..design.dimension())?, want))
}

/// For each unknown, and an intercept whether or not there is one: the sums of its column's
/// entries and of their squares, weighted by curvature.
#[derive(Clone, Default)]
pub(super) struct Moments {
    pub first: Vec<f64>,
    pub second: Vec<f64>,
}

/// The answer to one question. What was not wanted is empty.
#[derive(Clone, Default)]
pub(super) struct Sums {
    pub value: f64,
    /// The minorant of the duals, and of [`SHRUNK`] times them.
    pub minorants: [f64; 2],
    /// The root mean squares of the margins and of the slopes.
    pub sizes: [f64; 2],
    pub all_right: bool,
    pub drifts: bool,
    pub flows: Vec<f64>,
    pub gradient: Vec<f64>,
    pub moments: Moments,
    pub errors: Vec<f64>,
}

impl Sums {
    /// Takes the answer to `want` off a reply.
    pub fn read(reply: &mut &[f64], want: Want, design: &Design) -> Self {
        let [scalars, flows, gradient, first, second, errors] =
            want.lengths(design).map(|length| reply.split_off(..length).unwrap_or(&[]).to_vec());
        Self {
            value: scalars[0],
            minorants: [scalars[1], scalars[2]],
            sizes: [scalars[3].sqrt(), scalars[4].sqrt()],
            all_right: scalars[5] == 0.0,
            drifts: scalars[6] > 0.0,
            flows,
            gradient,
            moments: Moments { first, second },
            errors,
        }
    }
}

/// Adds these rows' answer to `reply`.
pub fn answer(
    risk: &Risk,
    mut request: &[f64],
    mut reply: &mut [f64],
    workers: &Workers,
) -> Result<()> {
    let garbled = || Error::invalid("request", "come from the same version of statopt", "another");
    let mut at = risk.blank()?;
    while !request.is_empty() {
        let (x, want) = read(&mut request, &risk.design).ok_or_else(garbled)?;
        let parts = want.lengths(&risk.design).map(|length| reply.split_off_mut(..length));
        let [Some(scalars), Some(flows), Some(gradient), Some(first), Some(second), Some(errors)] =
            parts
        else {
            return Err(garbled());
        };
        let mut balanced = None;
        if let Want::Gradient | Want::Curvature = want {
            risk.evaluate(x, &mut at, workers)?;
        } else {
            risk.evaluate_value(x, &mut at, workers)?;
        }
        if let Want::Proof { factors, sum_error } = want {
            let duals = balanced.insert(at.slopes.clone());
            if !factors.is_empty() {
                certificate::rescale(risk, factors, duals);
            }
            risk.combine(duals, Entries::Plain, &mut at.gradient, workers)?;
            if sum_error > 0.0 {
                let own = certificate::gradient_errors(risk, x, &at, duals, sum_error, workers)?;
                vector::axpy(1.0, &own, errors);
            }
        }
        vector::axpy(1.0, &measure(risk, &at, want, balanced.as_deref()), scalars);
        if let Want::Drift(earlier) = want {
            let mut before = risk.blank()?;
            risk.evaluate_value(earlier, &mut before, workers)?;
            scalars[6] += f64::from(drifts(risk, &before.slopes, &at.slopes));
        }
        vector::axpy(1.0, &at.gradient, gradient);
        if !flows.is_empty() {
            vector::axpy(1.0, &certificate::flows(risk, &at.slopes)?, flows);
        }
        if let Want::Curvature = want {
            let (curvature, design) =
                (curvature(risk, &at), Design { intercept: true, ..risk.design });
            for (entries, sums) in [(Entries::Plain, first), (Entries::Squared, second)] {
                vector::axpy(1.0, &curvature.column_sums(&design, entries, workers)?, sums);
            }
        }
    }
    Ok(())
}

fn measure(risk: &Risk, at: &Evaluation, want: Want, balanced: Option<&[f64]>) -> [f64; SCALARS] {
    let minorant = |scale| risk.minorant(&at.margins, balanced.unwrap_or(&at.slopes), scale);
    let whole = if balanced.is_some() { minorant(1.0) } else { at.value };
    let shrunk = if let Want::Value = want { 0.0 } else { minorant(SHRUNK) };
    let square = |values: &[f64]| match risk.loss {
        Loss::Squared | Loss::Huber { .. } => {
            vector::sum_pairs(values, risk.weights, |value, weight| weight * value * value)
        }
        _ => 0.0,
    };
    let wrong = f64::from(!certificate::classifies_all(risk, &at.slopes));
    [at.value, whole, shrunk, square(&at.margins), square(&at.slopes), wrong, 0.0]
}

/// Whether a slope has halved or doubled. A far outlier's must change by more, since its margin
/// is known only to a share of its size.
fn drifts(risk: &Risk, before: &[f64], after: &[f64]) -> bool {
    let depth = |slope: f64| -slope.abs().max(f64::MIN_POSITIVE).ln();
    before.iter().zip(after).enumerate().any(|(at, (&before, &after))| {
        risk.weights[at / risk.design.classes] > 0.0
            && (depth(before) - depth(after)).abs() > LN_2 + 0.01 * depth(after)
    })
}

/// The curvature that a preconditioner assumes. Where a loss has none, rows keep a little, which
/// fades with their distance from the bend: a step may well take them across it.
pub(super) fn curvature(risk: &Risk, at: &Evaluation) -> Curvature {
    let mut curvature = Curvature::default();
    for (i, slopes) in at.slopes.chunks_exact(risk.design.classes).enumerate() {
        let least = match risk.loss {
            Loss::Huber { .. } => 0.1 * outlier_curvature(risk, at, i),
            Loss::SquaredHinge => 0.1 / (risk.targets[i] * at.margins[i]).max(1.0).powi(8),
            _ => outlier_curvature(risk, at, i),
        };
        match least > trace(risk.loss, slopes) && risk.weights[i] > 0.0 {
            true => curvature.push_outlier(risk, i, slopes, risk.weights[i] * least),
            false => curvature.push(risk, i, slopes, risk.weights[i]),
        }
    }
    curvature
}
