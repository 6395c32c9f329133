//! Policy evaluation with linear values: minimise `|Ax - b|^2`, where
//! `A = mean_i f_i (f_i - discount f'_i)'` and `b = mean_i reward_i f_i`.

use faer::linalg::matmul::matmul;
use faer::linalg::solvers::Solve;
use faer::{Accum, MatMut, MatRef, Par};

use super::bound::{mean_error, tangent_bound};
use super::dense::{add_transposed, gram, multiply, zeros};
use super::direct::{Direct, Form};
use super::quadratic::DENSE_LIMIT;
use super::{Outer, Task, solve};
use crate::error::{Result, filled};
use crate::linalg::cholesky::Cholesky;
use crate::linalg::vector::{axpy, dot, scale, sum_pairs};
use crate::model::objective::{Batch, Level, Population, check_finite};
use crate::model::regularizer::Regularizer;
use crate::model::rows::Rows;
use crate::model::sweep::{Design, Entries, Kernel, Sweep};
use crate::run::{Measure, Outcome, Run, Workers, share};

const BLOCK: usize = 256;

pub struct Transitions<'a> {
    pub features: Rows<'a>,
    pub next_features: Rows<'a>,
    pub rewards: &'a [f64],
    pub discount: f64,
}

pub fn minimize(
    data: &Transitions,
    regularizer: &Regularizer,
    x: &[f64],
    run: &mut Run,
) -> Result<Outcome> {
    regularizer.check(x.len())?;
    let workers = run.workers.clone();
    let residual = Residual { data, workers: &workers };
    let scales = Scales::new(&residual)?;
    if run.method == "auto" && regularizer.is_convex() && x.len() <= DENSE_LIMIT {
        let system = System::new(data, scales, &workers)?;
        let solved = regularizer.is_none().then(|| system.solve(&workers)).transpose()?;
        let mut method =
            Direct::new(system, regularizer, solved.as_deref().unwrap_or(x), 3.0, &workers);
        return run.drive(&mut method, f64::INFINITY);
    }
    let square = Square(x.len());
    let mut task = Task::new(vec![&residual, &square], Outer::Identity, regularizer, &workers)?;
    task.other_passes = 2.0;
    if regularizer.is_convex() {
        task.certificate = Some(Box::new(|at, _| {
            // Gradient steps can level off long before the residual vanishes.
            let tangent = (!regularizer.is_none()).then_some(at.jacobian());
            Ok((scales.bound(regularizer, at.point(), at.output()[0], tangent), 0.0))
        }));
    }
    solve::solve(task, x, run)
}

/// The inner level, `Ax - b`. Its Jacobian is never formed.
struct Residual<'a> {
    data: &'a Transitions<'a>,
    workers: &'a Workers,
}

impl Residual<'_> {
    /// The mean over `batch` of a row of `rows` times the coefficient that `kernel` leaves.
    fn mean(
        &self,
        rows: Rows,
        (batch, input): (&Batch, Option<&[f64]>),
        (output, entries): (&mut [f64], Entries),
        kernel: Kernel,
    ) -> Result<()> {
        let sweep = Sweep {
            batch: batch.indices(),
            input,
            output: Some((output, entries)),
            ..Sweep::default()
        };
        Design { rows, classes: 1, intercept: false }.sweep(sweep, self.workers, kernel)?;
        scale(1.0 / self.size(batch) as f64, output);
        check_finite("the Bellman residual", output)
    }
}

impl Population for Residual<'_> {
    fn terms(&self) -> Option<usize> {
        Some(self.data.rewards.len())
    }
}

impl Level for Residual<'_> {
    fn inputs(&self) -> usize {
        self.data.features.width()
    }

    fn outputs(&self) -> usize {
        self.inputs()
    }

    fn has_jacobian(&self) -> bool {
        false
    }

    fn evaluate(&self, x: &[f64], batch: &Batch, value: &mut [f64], _: &mut [f64]) -> Result<()> {
        let Transitions { features, next_features, rewards, discount } = *self.data;
        self.mean(features, (batch, Some(x)), (value, Entries::Plain), &|positions, values, _| {
            for (i, value) in positions.map(|at| batch.term(at)).zip(values) {
                *value -= discount * next_features.dot(i, x) + rewards[i];
            }
            0.0
        })
    }

    fn pull_back(
        &self,
        _: &[f64],
        batch: &Batch,
        weights: &[f64],
        product: &mut [f64],
    ) -> Result<()> {
        let Transitions { features, next_features, discount, .. } = *self.data;
        let mut next = product.to_vec();
        self.mean(features, (batch, Some(weights)), (product, Entries::Plain), &|_, _, _| 0.0)?;
        self.mean(
            next_features,
            (batch, None),
            (&mut next, Entries::Plain),
            &|positions, values, _| {
                positions
                    .zip(values)
                    .for_each(|(at, value)| *value = features.dot(batch.term(at), weights));
                0.0
            },
        )?;
        axpy(-discount, &next, product);
        Ok(())
    }
}

/// The outer level, `|y|^2` of this many numbers.
struct Square(usize);

impl Population for Square {
    fn terms(&self) -> Option<usize> {
        Some(1)
    }
}

impl Level for Square {
    fn inputs(&self) -> usize {
        self.0
    }

    fn outputs(&self) -> usize {
        1
    }

    fn evaluate(
        &self,
        y: &[f64],
        _: &Batch,
        value: &mut [f64],
        jacobian: &mut [f64],
    ) -> Result<()> {
        value[0] = dot(y, y);
        jacobian.iter_mut().zip(y).for_each(|(slope, y)| *slope = 2.0 * y);
        check_finite("the squared Bellman residual", value)
    }
}

/// The sizes that rounding errors are relative to.
struct Scales {
    /// The root mean square of each feature, and of the rewards.
    features: Vec<f64>,
    rewards: f64,
    b: Vec<f64>,
    error: f64,
}

impl Scales {
    fn new(residual: &Residual) -> Result<Self> {
        let Transitions { features: rows, rewards, .. } = *residual.data;
        let (mut features, mut b) = (filled(0.0, rows.width())?, filled(0.0, rows.width())?);
        residual.mean(
            rows,
            (&Batch::All, None),
            (&mut features, Entries::Squared),
            &|_, values, _| {
                values.fill(1.0);
                0.0
            },
        )?;
        residual.mean(
            rows,
            (&Batch::All, None),
            (&mut b, Entries::Plain),
            &|positions, values, _| {
                values.copy_from_slice(&rewards[positions]);
                0.0
            },
        )?;
        features.iter_mut().for_each(|square| *square = square.sqrt());
        let (error, count) = (mean_error(rewards.len()), rewards.len() as f64);
        Ok(Self { features, rewards: (dot(rewards, rewards) / count).sqrt(), b, error })
    }

    /// The better of zero and the bound of the tangent plane with this `gradient`.
    fn bound(
        &self,
        regularizer: &Regularizer,
        x: &[f64],
        value: f64,
        gradient: Option<&[f64]>,
    ) -> Measure {
        let terms = self.rewards + 2.0 * sum_pairs(&self.features, x, |size, x| size * x.abs());
        let squares = dot(&self.features, &self.features);
        let floor = (4.0 * f64::EPSILON * dot(&self.b, &self.b))
            .max((self.error * terms).powi(2) * squares);
        let tangent = gradient.filter(|_| value + regularizer.value(x) > floor).map(|gradient| {
            let noise: Vec<f64> =
                self.features.iter().map(|size| self.error * size * squares * terms).collect();
            tangent_bound(regularizer, x, value, gradient, &noise)
        });
        match tangent {
            Some(bound @ Measure::Bound { lower, rounding }) if lower > 2.0 * rounding => bound,
            _ => Measure::Bound { lower: 0.0, rounding: floor },
        }
    }
}

/// The matrix `A`, formed.
struct System {
    a: Vec<f64>,
    scales: Scales,
    hessian: Vec<f64>,
}

impl System {
    fn new(data: &Transitions, scales: Scales, workers: &Workers) -> Result<Self> {
        let (count, d) = (data.rewards.len(), data.features.width());
        let sparse = 8.0 * data.features.mean_non_zeros() < d as f64;
        let parts = workers.parts(data.features.stored() * d / 8).min(count.div_ceil(4 * d));
        let shares = workers.map(0..parts, |part| {
            let (own, mut a) = (share(count, part, parts), zeros(d, d)?);
            let copies = if sparse { 0 } else { BLOCK };
            let (mut left, mut right) = (zeros(copies, d)?, zeros(copies, d)?);
            for start in own.clone().step_by(BLOCK) {
                workers.check()?;
                let ids: Vec<usize> = (start..own.end.min(start + BLOCK)).collect();
                if sparse {
                    ids.iter().for_each(|&i| data.add_row(i, &mut a));
                    continue;
                }
                let (left, right) = (&mut left[..ids.len() * d], &mut right[..ids.len() * d]);
                let design = |rows| Design { rows, classes: 1, intercept: false };
                design(data.features).gather(&ids, |_| 1.0, left);
                design(data.next_features).gather(&ids, |_| -data.discount, right);
                axpy(1.0, left, right);
                let left = MatRef::from_column_major_slice(left, d, ids.len());
                let right = MatRef::from_row_major_slice(right, ids.len(), d);
                let a = MatMut::from_row_major_slice_mut(&mut a, d, d);
                matmul(a, Accum::Add, left, right, 1.0, Par::Seq);
            }
            Ok(a)
        })?;
        let mut a = zeros(d, d)?;
        shares.iter().for_each(|share| axpy(1.0 / count as f64, share, &mut a));
        Ok(Self { a, scales, hessian: Vec::new() })
    }

    /// A solution of `Ax = b` if there is one, found with every feature scaled to unit size.
    fn solve(&self, workers: &Workers) -> Result<Vec<f64>> {
        let Scales { features, b, .. } = &self.scales;
        let units: Vec<f64> =
            features.iter().map(|&size| if size > 0.0 { 1.0 / size } else { 0.0 }).collect();
        let (d, mut a) = (b.len(), self.a.clone());
        for (i, row) in a.chunks_exact_mut(d).enumerate() {
            row.iter_mut().zip(&units).for_each(|(entry, unit)| *entry *= units[i] * unit);
            row[i] += f64::from(units[i] == 0.0);
        }
        let b: Vec<f64> = b.iter().zip(&units).map(|(b, unit)| b * unit).collect();
        let (factors, mut x) = (MatRef::from_row_major_slice(&a, d, d).partial_piv_lu(), b.clone());
        if (0..d).all(|j| factors.U()[(j, j)].abs() > 1e-11) {
            factors.solve_in_place(MatMut::from_column_major_slice_mut(&mut x, d, 1));
        } else {
            // The features are dependent: the normal equations pick a short solution.
            let normal = gram(1.0, &a, d, workers)?;
            let (factor, mut residual) = (Cholesky::new(d, |i, j| normal[i * d + j]), b.clone());
            x.fill(0.0);
            for _ in 0..3 {
                let mut excess = vec![0.0; d];
                multiply(&a, &x, &mut residual);
                axpy(-1.0, &b, &mut residual);
                add_transposed(&a, &residual, &mut excess);
                factor.solve(&mut excess);
                axpy(-1.0, &excess, &mut x);
            }
        }
        Ok(x.iter().zip(&units).map(|(x, unit)| x * unit).collect())
    }
}

impl Transitions<'_> {
    fn add_row(&self, i: usize, a: &mut [f64]) {
        let d = self.features.width();
        self.features.for_each(i, |j, feature| {
            if feature != 0.0 {
                self.features.axpy(i, feature, &mut a[j * d..][..d]);
                self.next_features.axpy(i, -self.discount * feature, &mut a[j * d..][..d]);
            }
        });
    }
}

impl Form for System {
    const MAY_FALL: bool = false;

    fn hessian(&mut self, workers: &Workers) -> Result<&[f64]> {
        if self.hessian.is_empty() {
            self.hessian = gram(2.0, &self.a, self.scales.b.len(), workers)?;
        }
        Ok(&self.hessian)
    }

    fn measure(
        &self,
        regularizer: &Regularizer,
        x: &[f64],
        gradient: &mut [f64],
    ) -> (f64, Measure) {
        let mut residual = x.to_vec();
        multiply(&self.a, x, &mut residual);
        axpy(-1.0, &self.scales.b, &mut residual);
        gradient.fill(0.0);
        add_transposed(&self.a, &residual, gradient);
        scale(2.0, gradient);
        let value = dot(&residual, &residual);
        (value, self.scales.bound(regularizer, x, value, Some(gradient)))
    }
}
