//! Dual coordinate ascent on `risk(x) + sum_j ridge_j x_j^2 / 2 + l1 |w|_1 - linear'x`.
//!
//! The point is a function of the duals: `x = soft(linear - X'r, l1) / ridge`.
//!
//! Threads take disjoint rows and work on copies of the point, which are averaged after every
//! round. Each applies its changes to its own copy times the number of threads, standing in for
//! the others. No value is shared within a round, so the result does not depend on timing. Rows are
//! dealt anew in every epoch: fixed shares would settle their differences only very slowly.

use super::stepper::{Cell, HEADER, Stepper};
use crate::erm::schedule::shuffle;
use crate::error::{Result, filled};
use crate::linalg::vector;
use crate::model::regularizer::soft;
use crate::model::risk::Risk;
use crate::model::sweep::Entries;
use crate::run::{Generator, Workers, share};

/// More threads than this would need steps too short to gain anything.
const MOST_THREADS: usize = 4;

pub struct Ascent {
    /// For each row: its target, weight and step cost, then its duals.
    records: Vec<Cell>,
    /// The rows that have weight.
    order: Vec<u32>,
    generator: Generator,
    /// Each thread's copy of the point before its threshold.
    copies: Vec<Vec<f64>>,
    /// The reciprocal ridge of each column, then the intercept's.
    inverse: Vec<f64>,
    uniform: bool,
    pub l1: f64,
    linear: Vec<f64>,
    /// Scales the curvature that a step assumes. At the number of threads, rounds are sure to ascend.
    pub caution: f64,
}

impl Ascent {
    /// `ridges` holds a positive value for each column, then one for the intercept if there is any.
    /// `norms` holds the rows' squared norms, if they are known. Duals and `linear` start at zero.
    pub fn new(
        risk: &Risk,
        ridges: &[f64],
        norms: Option<&[f64]>,
        generator: Generator,
        workers: &Workers,
    ) -> Result<Self> {
        let (design, rows) = (&risk.design, &risk.design.rows);
        let inverse: Vec<f64> = ridges.iter().map(|ridge| ridge.recip()).collect();
        let uniform = inverse[..rows.width()].iter().all(|&value| value == inverse[0]);
        let costs = match norms {
            Some(norms) if uniform => norms.iter().map(|norm| norm * inverse[0]).collect(),
            _ => rows.map(workers, |i| rows.sum(i, &inverse, |x, inverse| x * x * inverse))?,
        };
        let constant = inverse.get(rows.width()).copied().unwrap_or(0.0);
        // Averaging the copies must stay cheap beside the steps of a round.
        let threads = workers
            .parts(rows.stored() * design.classes / 8)
            .min(1 + rows.stored() / (16 * rows.width()))
            .min(MOST_THREADS);

        let stride = HEADER + design.classes;
        let mut records = filled(Cell::default(), rows.count().saturating_mul(stride))?;
        for (i, record) in records.chunks_exact_mut(stride).enumerate() {
            let cost = risk.weights[i] * (costs[i] + constant);
            // A thread's magnified change must not overshoot the row's own margin by much.
            let shared = cost * threads as f64 / 1.2 - risk.loss.smoothness().recip();
            record
                .iter()
                .zip([risk.targets[i], risk.weights[i], cost.max(shared)])
                .for_each(|(cell, value)| cell.set(value));
        }
        let order = (0..rows.count() as u32).filter(|&i| risk.weights[i as usize] > 0.0).collect();
        let linear = filled(0.0, design.dimension())?;
        let copies = vec![linear.clone(); threads];
        Ok(Self {
            records,
            order,
            generator,
            copies,
            inverse,
            uniform,
            l1: 0.0,
            linear,
            caution: 1.0,
        })
    }

    pub fn threads(&self) -> usize {
        self.copies.len()
    }

    fn classes(&self) -> usize {
        self.linear.len() / self.inverse.len()
    }

    /// Calls `visit(column, unknowns)` on runs of unknowns that share a ridge and a threshold.
    fn each_run(&self, width: usize, mut visit: impl FnMut(usize, std::ops::Range<usize>)) {
        let (classes, merged) = (self.classes(), if self.uniform { width } else { 1 });
        visit(0, 0..merged * classes);
        (merged..self.inverse.len()).for_each(|j| visit(j, j * classes..(j + 1) * classes));
    }

    /// Replaces the linear term and keeps the duals.
    pub fn set_linear(&mut self, risk: &Risk, linear: &[f64]) {
        let mut copies = std::mem::take(&mut self.copies);
        for raw in &mut copies {
            self.each_run(risk.design.rows.width(), |j, run| {
                let (inverse, changes) =
                    (self.inverse[j], linear[run.clone()].iter().zip(&self.linear[run.clone()]));
                raw[run]
                    .iter_mut()
                    .zip(changes)
                    .for_each(|(raw, (new, old))| *raw += inverse * (new - old));
            });
        }
        self.copies = copies;
        self.linear.copy_from_slice(linear);
    }

    /// Replaces the duals by feasible ones, given row by row. Costs half a pass.
    pub fn set_duals(&mut self, risk: &Risk, duals: &[f64], workers: &Workers) -> Result<()> {
        let (classes, mut raw) = (self.classes(), filled(0.0, self.linear.len())?);
        risk.combine(duals, Entries::Plain, &mut raw, workers)?;
        self.each_run(risk.design.rows.width(), |j, run| {
            run.for_each(|at| raw[at] = self.inverse[j] * (self.linear[at] - raw[at]))
        });
        self.copies.fill(raw);
        for (record, duals) in
            self.records.chunks_exact(HEADER + classes).zip(duals.chunks_exact(classes))
        {
            record[HEADER..].iter().zip(duals).for_each(|(cell, &dual)| cell.set(dual));
        }
        Ok(())
    }

    /// The duals, row by row.
    pub fn duals(&self) -> Vec<f64> {
        let stride = HEADER + self.classes();
        let mut duals = Vec::with_capacity(self.records.len() / stride * self.classes());
        self.records
            .chunks_exact(stride)
            .for_each(|record| duals.extend(record[HEADER..].iter().map(Cell::get)));
        duals
    }

    /// Writes the point, and the gradient `X'r` of the duals.
    pub fn read(&self, risk: &Risk, x: &mut [f64], gradient: &mut [f64]) {
        let (width, raw) = (risk.design.rows.width(), &self.copies[0]);
        self.each_run(width, |j, run| {
            let (threshold, ridge) =
                (if j < width { self.l1 * self.inverse[j] } else { 0.0 }, self.inverse[j].recip());
            let given = raw[run.clone()].iter().zip(&self.linear[run.clone()]);
            for ((x, gradient), (&raw, linear)) in
                x[run.clone()].iter_mut().zip(&mut gradient[run]).zip(given)
            {
                (*x, *gradient) = (soft(raw, threshold), linear - ridge * raw);
            }
        });
    }

    /// Visits every row once. Returns about the gap that the rows had when they were visited.
    pub fn epoch(&mut self, risk: &Risk, workers: &Workers) -> Result<f64> {
        let (rows, threads) = (&risk.design.rows, self.threads());
        let rounds = match threads {
            1 => 1,
            _ => (rows.stored() / (threads * (8 * rows.width()).max(200_000)))
                .clamp(2 * threads, 256),
        };
        shuffle(&mut self.order, &mut self.generator);
        let Self { records, order, inverse, uniform, l1, caution, .. } = self;
        let stepper = Stepper {
            risk,
            records,
            inverse,
            uniform: *uniform,
            l1: *l1,
            caution: *caution,
            threads: threads as f64,
        };
        let mut gap = 0.0;
        for round in 0..rounds {
            let gaps = workers.map(self.copies.iter_mut().enumerate(), |(thread, raw)| {
                stepper.run(
                    &order[share(order.len(), round * threads + thread, rounds * threads)],
                    raw,
                    workers,
                )
            })?;
            gap += gaps.iter().sum::<f64>();
            if threads > 1 {
                average(&mut self.copies, workers)?;
            }
        }
        Ok(gap)
    }
}

/// Sets every copy to their mean, each thread taking a slice.
fn average(copies: &mut [Vec<f64>], workers: &Workers) -> Result<()> {
    let (threads, length) = (copies.len(), copies[0].len().div_ceil(copies.len()));
    let mut slices: Vec<_> = copies.iter_mut().map(|raw| raw.chunks_mut(length)).collect();
    let groups =
        (0..threads).map(|_| slices.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>());
    workers.map(groups, |mut copies| {
        if let [mean, others @ ..] = copies.as_mut_slice() {
            others.iter().for_each(|other| vector::axpy(1.0, other, mean));
            vector::scale((threads as f64).recip(), mean);
            others.iter_mut().for_each(|other| other.copy_from_slice(mean));
        }
        Ok(())
    })?;
    Ok(())
}
