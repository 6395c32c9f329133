//! Coordinate descent on the quadratic model, a column at a time, with Anderson's extrapolation.
//!
//! The intercepts are kept at their best after every move, which centres the columns without
//! filling in their zeros.

use super::intercepts::intercept_factor;
use crate::erm::state::State;
use crate::error::{Result, filled};
use crate::linalg::cholesky::Cholesky;
use crate::linalg::vector::{self, inline};
use crate::model::curvature::Curvature;
use crate::model::regularizer::clip;
use crate::model::rows::Rows;

/// Sweeps between two extrapolations.
const DEPTH: usize = 5;

struct Coordinate<'a> {
    unknown: usize,
    class: usize,
    /// The column is row `column` of `copy`.
    copy: &'a Rows<'a>,
    column: usize,
    curvature: f64,
    /// Its coupling with each intercept, then each one's response to a unit move.
    coupling: Vec<f64>,
}

/// What the steps so far have done to the rows and the intercepts.
#[derive(Clone)]
struct Effect {
    /// For each class and row: the change of margin, and the weight times (if there are several
    /// classes) the probability.
    cells: Vec<[f64; 2]>,
    /// With several classes, for each row: the change of margin averaged by the probabilities,
    /// and the reciprocal of the weight.
    means: Vec<[f64; 2]>,
    intercepts: Vec<f64>,
}

impl Effect {
    /// What the steps so far add to a coordinate's gradient.
    fn slope(&self, at: &Coordinate) -> f64 {
        let cells = &self.cells[at.class * at.copy.width()..];
        let mut slope = 0.0;
        if self.means.is_empty() {
            slope = at.copy.sum(at.column, cells, |x, [change, weight]| x * change * weight);
        } else {
            at.copy.for_each(at.column, |i, x| {
                slope += x * cells[i][1] * (cells[i][0] - self.means[i][0])
            });
        }
        slope + self.intercepts.iter().zip(&at.coupling).map(|(b, c)| b * c).sum::<f64>()
    }

    fn shift(&mut self, at: &Coordinate, by: f64) {
        let cells = &mut self.cells[at.class * at.copy.width()..];
        if self.means.is_empty() {
            at.copy.update(at.column, cells, |x, cell| cell[0] += by * x);
        } else {
            at.copy.for_each(at.column, |i, x| {
                cells[i][0] += by * x;
                self.means[i][0] += by * x * cells[i][1] * self.means[i][1];
            });
        }
        inline::axpy(-by, &at.coupling[self.intercepts.len()..], &mut self.intercepts);
    }
}

pub struct Descent<'a> {
    state: &'a State<'a>,
    coordinates: Vec<Coordinate<'a>>,
    steps: Vec<f64>,
    effect: Effect,
    /// Entries read so far.
    work: usize,
}

impl<'a> Descent<'a> {
    /// `located` gives each unknown of the working set, with the copy and the row that hold its column.
    pub fn new(
        state: &'a State<'a>,
        curvature: &Curvature,
        located: impl Iterator<Item = (usize, &'a Rows<'a>, usize)>,
    ) -> Result<Self> {
        let design = &state.problem.risk.design;
        let (count, classes) = (design.rows.count(), design.classes);
        let mut cells = filled([0.0; 2], count * classes)?;
        let mut means = filled([0.0; 2], if classes > 1 { count } else { 0 })?;
        let mut probabilities = filled(0.0, means.len() * classes)?;
        for (at, (&i, &weight)) in curvature.rows.iter().zip(&curvature.weights).enumerate() {
            cells[i][1] = weight;
            if classes > 1 {
                let p = &curvature.probabilities[at * classes..][..classes];
                (0..classes).for_each(|k| cells[k * count + i][1] = weight * p[k]);
                probabilities[i * classes..][..classes].copy_from_slice(p);
                means[i][1] = weight.recip();
            }
        }
        let factor = intercept_factor(design, curvature);
        let mut intercepts: Vec<f64> =
            state.at.gradient[design.penalized()..].iter().map(|g| -g).collect();
        factor.solve(&mut intercepts);

        let (mut coordinates, mut work) = (Vec::new(), 0);
        for (unknown, copy, column) in located {
            state.workers.check()?;
            let (class, size) = (unknown % classes, intercepts.len());
            let cells = &cells[class * count..][..count];
            let (mut own, mut total, mut coupling) = (0.0, 0.0, vec![0.0; 2 * size]);
            if classes == 1 {
                copy.for_each(column, |i, x| {
                    (own, total) = (own + cells[i][1] * x * x, total + cells[i][1] * x)
                });
            } else {
                copy.for_each(column, |i, x| {
                    let (p, weighted) = (&probabilities[i * classes..][..classes], cells[i][1] * x);
                    (own, total) = (own + weighted * x * (1.0 - p[class]), total + weighted);
                    inline::axpy(-weighted, p, &mut coupling[..size]);
                });
            }
            if size > 0 {
                coupling[class] += total;
                coupling.copy_within(..size, size);
                factor.solve(&mut coupling[size..]);
            }
            let curvature =
                (own - inline::dot(&coupling[..size], &coupling[size..])).max(1e-12 * own);
            work += copy.span(column).len();
            coordinates.push(Coordinate { unknown, class, copy, column, curvature, coupling });
        }
        let steps = vec![0.0; coordinates.len()];
        Ok(Self { state, coordinates, steps, effect: Effect { cells, means, intercepts }, work })
    }

    /// Sweeps until one gains less than `forcing` times all before it, or no coordinate's
    /// violation exceeds `allowed`. Returns the passes spent.
    pub fn run(&mut self, forcing: f64, allowed: f64, allowance: f64) -> Result<f64> {
        let (state, penalty) = (self.state, &self.state.problem.penalty);
        let pass = (2 * state.problem.risk.design.rows.stored() * state.problem.risk.design.classes)
            .max(1) as f64;
        let mut active: Vec<usize> = (0..self.coordinates.len()).collect();
        let (mut total, mut trail, mut checked) = (0.0, vec![self.steps.clone()], 0);
        for sweep in 0..2000 {
            let (mut gain, mut worst) = (0.0, 0.0f64);
            let mut resting = Vec::new();
            for &a in &active {
                if self.work > checked + (1 << 20) {
                    state.workers.check()?;
                    checked = self.work;
                }
                let (at, step) = (&self.coordinates[a], self.steps[a]);
                let (j, length) = (at.unknown, at.copy.span(at.column).len() + 4);
                let slope = state.at.gradient[j] + self.effect.slope(at);
                let to = penalty.coordinate_step(j, (state.x[j], step), slope, at.curvature);
                self.work += length;
                if to != step {
                    worst = worst.max(((at.curvature + penalty.l2) * (to - step)).abs());
                    gain += (at.curvature + penalty.l2) * (to - step).powi(2);
                    self.effect.shift(at, to - step);
                    self.steps[a] = to;
                    self.work += length;
                } else if sweep > 0 {
                    // Held firmly at a kink or a bound: the next full pass will look again.
                    let (left, right) = penalty.subdifferential(j, state.x[j] + step);
                    if (-slope - right).max(left + slope) < -0.1 * penalty.l1 {
                        resting.push(a);
                    }
                }
            }
            total += gain;
            if gain <= forcing * total || worst <= allowed || self.work as f64 > allowance * pass {
                break;
            }
            active.retain(|a| resting.binary_search(a).is_err());
            trail.push(self.steps.clone());
            if trail.len() > DEPTH {
                self.extrapolate(&trail);
                trail = vec![self.steps.clone()];
            }
        }
        Ok(self.work as f64 / pass)
    }

    /// Moves towards the mix of the last sweeps whose changes cancel best, as far as that helps.
    fn extrapolate(&mut self, trail: &[Vec<f64>]) {
        let (state, penalty) = (self.state, &self.state.problem.penalty);
        let sizes: Vec<f64> =
            self.coordinates.iter().map(|at| (at.curvature + penalty.l2).sqrt()).collect();
        let change = |pair: &[Vec<f64>]| {
            (0..sizes.len()).map(|a| sizes[a] * (pair[1][a] - pair[0][a])).collect()
        };
        let changes: Vec<Vec<f64>> = trail.windows(2).map(change).collect();
        let mut mix = vec![1.0; changes.len()];
        Cholesky::new(mix.len(), |k, l| vector::dot(&changes[k], &changes[l])).solve(&mut mix);
        vector::scale(vector::sum(&mix).recip(), &mut mix);

        // The model changes by `linear + bend / 2` over the whole move, which keeps to one orthant.
        let (before, mut moves) = (self.effect.clone(), Vec::new());
        let (mut linear, mut bend) = (0.0, 0.0);
        for (a, at) in self.coordinates.iter().enumerate() {
            let (j, step) = (at.unknown, self.steps[a]);
            let (w, (left, right)) =
                (state.x[j] + step, penalty.subdifferential(j, state.x[j] + step));
            let by: f64 =
                mix.iter().zip(&trail[1..]).map(|(share, steps)| share * (steps[a] - step)).sum();
            if left == right && by != 0.0 && by.is_finite() {
                let wall = penalty.next_kink(j, w, by) - state.x[j];
                let to = if by > 0.0 {
                    clip(step + by, step, wall)
                } else {
                    clip(step + by, wall, step)
                };
                self.effect.shift(at, to - step);
                self.work += at.copy.span(at.column).len();
                let coupled =
                    before.intercepts.iter().zip(&at.coupling).map(|(b, c)| b * c).sum::<f64>();
                linear += (to - step) * (state.at.gradient[j] + left + coupled);
                bend += penalty.l2 * (to - step).powi(2);
                moves.push((a, to));
            }
        }
        for &(a, to) in &moves {
            let responses =
                self.effect.intercepts.iter().zip(&before.intercepts).map(|(new, old)| new - old);
            bend += (to - self.steps[a])
                * responses.zip(&self.coordinates[a].coupling).map(|(b, c)| b * c).sum::<f64>();
        }
        for (new, old) in self.effect.cells.iter().zip(&before.cells) {
            linear += old[1] * old[0] * (new[0] - old[0]);
            bend += old[1] * (new[0] - old[0]).powi(2);
        }
        for (new, old) in
            self.effect.means.iter().zip(&before.means).filter(|(_, old)| old[1] > 0.0)
        {
            linear -= old[0] * (new[0] - old[0]) / old[1];
            bend -= (new[0] - old[0]).powi(2) / old[1];
        }

        let length = if linear < 0.0 && bend > 0.0 { (-linear / bend).min(1.0) } else { 0.0 };
        let length = if length > 0.7 { 1.0 } else { length };
        if length == 0.0 {
            self.effect = before;
            return;
        }
        let blend =
            |new: f64, old: f64| if length == 1.0 { new } else { old + length * (new - old) };
        moves.iter().for_each(|&(a, to)| self.steps[a] = blend(to, self.steps[a]));
        let Effect { cells, means, intercepts } = &mut self.effect;
        cells.iter_mut().zip(&before.cells).for_each(|(new, old)| new[0] = blend(new[0], old[0]));
        means.iter_mut().zip(&before.means).for_each(|(new, old)| new[0] = blend(new[0], old[0]));
        intercepts
            .iter_mut()
            .zip(&before.intercepts)
            .for_each(|(new, &old)| *new = blend(*new, old));
    }

    pub fn into_step(self) -> Vec<f64> {
        let mut step = vec![0.0; self.state.coefficients().len()];
        self.coordinates.iter().zip(&self.steps).for_each(|(at, &by)| step[at.unknown] = by);
        step.extend(self.effect.intercepts);
        step
    }
}
