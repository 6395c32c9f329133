//! What the stochastic methods learn from the data: column scales, row visits and smoothness.

use crate::erm::problem::Problem;
use crate::error::{Result, filled};
use crate::linalg::vector;
use crate::model::rows::Rows;
use crate::model::sweep::{Design, Entries, Sweep};
use crate::run::Workers;

/// A row to visit. Its loss times `weight` is an unbiased sample of the risk.
#[derive(Clone, Copy)]
pub struct Visit {
    pub row: usize,
    pub target: f64,
    pub weight: f64,
}

pub struct Geometry {
    /// A row that is far less smooth than the mean comes several times, each with part of its
    /// weight: importance sampling that still lets an epoch be a permutation.
    pub visits: Vec<Visit>,
    /// The factor of each column's step, then the intercept's. It is below 1 only for columns
    /// far larger than the rest, which would otherwise set the step for all.
    pub scales: Vec<f64>,
    pub uniform: bool,
    /// The visits of an epoch, divided by those that touch each column; 0 if none does.
    pub reach: Vec<f64>,
    /// The largest smoothness of a visit, under `scales`.
    pub smoothness: f64,
}

impl Geometry {
    pub fn new(problem: &Problem, workers: &Workers) -> Result<Self> {
        let (risk, rows) = (&problem.risk, &problem.risk.design.rows);
        // For each column: its weighted squares, the weight of its non-zeros, and its entries.
        let mut columns = filled([0.0; 3], rows.width())?;
        let mut norms = filled(0.0, rows.count())?;
        for stretch in rows.stretches(0..rows.count()) {
            workers.check()?;
            for i in stretch.filter(|&i| risk.weights[i] > 0.0) {
                let weight = risk.weights[i];
                rows.update(i, &mut columns, |x, [squares, mass, entries]| {
                    *squares += weight * x * x;
                    *mass += if x == 0.0 { 0.0 } else { weight };
                    *entries += 1.0;
                });
                norms[i] = rows.squared_norm(i);
            }
        }
        let mut typical: Vec<f64> =
            columns.iter().filter(|c| c[0] > 0.0).map(|c| c[0] / c[1]).collect();
        let middle = typical.len() / 2;
        let limit = match typical.is_empty() || !problem.penalty.is_separable() {
            true => f64::INFINITY,
            false => 8.0 * *typical.select_nth_unstable_by(middle, f64::total_cmp).1,
        };
        let mut scales: Vec<f64> = columns.iter().map(|c| (limit / c[0]).min(1.0)).collect();
        let uniform = scales.iter().all(|&scale| scale == 1.0);
        if !uniform {
            norms = rows.map(workers, |i| rows.sum(i, &scales, |x, scale| scale * x * x))?;
        }
        let mean_norm = vector::dot(&norms, risk.weights);
        let constant = if mean_norm > 0.0 { 0.1 * mean_norm } else { 1.0 };
        scales.push(constant);

        let constant = if risk.design.intercept { constant } else { 0.0 };
        let allowed = 1.5 * (mean_norm + constant) / rows.count() as f64;
        let (mut visits, mut largest) = (Vec::with_capacity(rows.count()), 0.0f64);
        for (row, (&weight, &target)) in risk.weights.iter().zip(risk.targets).enumerate() {
            let load = weight * (norms[row] + constant);
            if weight > 0.0 {
                let copies = (load / allowed).ceil().max(1.0).min(rows.count() as f64);
                visits.extend(std::iter::repeat_n(
                    Visit { row, target, weight: weight / copies },
                    copies as usize,
                ));
                largest = largest.max(load / copies);
                if copies > 1.0 {
                    rows.update(row, &mut columns, |_, column| column[2] += copies - 1.0);
                }
            }
        }
        let count = visits.len() as f64;
        visits.iter_mut().for_each(|visit| visit.weight *= count);
        let reach = columns.iter().map(|c| if c[2] > 0.0 { count / c[2] } else { 0.0 }).collect();
        let smoothness = risk.loss.smoothness() * largest * count;
        Ok(Self {
            visits,
            scales,
            uniform,
            reach,
            smoothness: if smoothness > 0.0 { smoothness } else { 1.0 },
        })
    }

    /// An estimate of the whole risk's smoothness, by power iteration on the first visits.
    pub fn mean_smoothness(&self, problem: &Problem, workers: &Workers) -> Result<f64> {
        let design = Design { classes: 1, ..problem.risk.design };
        let sample = &self.visits[..self.visits.len().min(1000)];
        let batch: Vec<usize> = sample.iter().map(|visit| visit.row).collect();
        let mut direction = filled(0.0, design.dimension())?;
        batch.iter().take(16).for_each(|&i| design.add_row(i, &[1.0], &mut direction));
        let (mut image, mut largest) = (direction.clone(), self.smoothness);
        for _ in 0..6 {
            let size = vector::sum_pairs(&direction, &self.scales, |v, scale| scale * v * v).sqrt();
            if !size.is_normal() {
                return Ok(self.smoothness);
            }
            direction.iter_mut().zip(&self.scales).for_each(|(v, scale)| *v *= scale / size);
            let output = Some((&mut image[..], Entries::Plain));
            let sweep =
                Sweep { batch: Some(&batch), input: Some(&direction), output, ..Sweep::default() };
            largest = design.sweep(sweep, workers, &|positions, z, _| {
                let before = z.to_vec();
                z.iter_mut()
                    .zip(&sample[positions])
                    .for_each(|(z, v)| *z *= v.weight / sample.len() as f64);
                vector::dot(&before, z)
            })?;
            std::mem::swap(&mut direction, &mut image);
        }
        Ok((problem.risk.loss.smoothness() * largest).min(self.smoothness))
    }

    /// Adds row `i` and its constant column, times `coefficients` and the columns' scales.
    #[inline(always)]
    pub fn add_scaled_row(&self, rows: &Rows, i: usize, coefficients: &[f64], x: &mut [f64]) {
        let classes = coefficients.len();
        let (w, b) = x.split_at_mut(rows.width() * classes);
        if self.uniform {
            rows.add_outer(i, coefficients, w);
        } else {
            rows.add_scaled_outer(i, &self.scales, coefficients, w);
        }
        b.iter_mut().zip(coefficients).for_each(|(b, c)| *b += self.scales[rows.width()] * c);
    }
}
