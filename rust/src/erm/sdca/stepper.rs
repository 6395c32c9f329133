//! One thread's steps of dual ascent.

use std::sync::atomic::{AtomicU64, Ordering};

use super::coordinate::{self, Softmax};
use crate::erm::schedule::{RECORD_AHEAD, check_period, look_ahead};
use crate::error::Result;
use crate::linalg::simd::prefetch;
use crate::model::regularizer::soft;
use crate::model::risk::Risk;
use crate::run::Workers;
use crate::vectorized;

/// The cells of a row's record that come before its duals.
pub const HEADER: usize = 3;

/// A number that threads may write through a shared reference. No two ever meet at one.
#[derive(Default)]
pub struct Cell(AtomicU64);

impl Cell {
    #[inline(always)]
    pub fn get(&self) -> f64 {
        f64::from_bits(self.0.load(Ordering::Relaxed))
    }

    #[inline(always)]
    pub fn set(&self, value: f64) {
        self.0.store(value.to_bits(), Ordering::Relaxed);
    }
}

impl Clone for Cell {
    fn clone(&self) -> Self {
        Self(AtomicU64::new(self.get().to_bits()))
    }
}

/// The fields are [`super::ascent::Ascent`]'s.
pub struct Stepper<'a> {
    pub risk: &'a Risk<'a>,
    pub records: &'a [Cell],
    pub inverse: &'a [f64],
    pub uniform: bool,
    pub l1: f64,
    pub caution: f64,
    pub threads: f64,
}

impl Stepper<'_> {
    /// Steps through the rows `order`, and returns about the gap that they had.
    pub fn run(&self, order: &[u32], raw: &mut [f64], workers: &Workers) -> Result<f64> {
        match self.risk.design.classes {
            1 => self.steps(order, raw, &mut [0.0], &mut [0.0], workers),
            classes => vectorized!(self.steps(
                order,
                raw,
                &mut vec![0.0; classes],
                &mut vec![0.0; classes],
                workers
            )),
        }
    }

    #[inline(always)]
    fn steps(
        &self,
        order: &[u32],
        raw: &mut [f64],
        z: &mut [f64],
        old: &mut [f64],
        workers: &Workers,
    ) -> Result<f64> {
        let (design, classes) = (&self.risk.design, z.len());
        let (rows, stride) = (&design.rows, HEADER + classes);
        let (w, b) = raw.split_at_mut(design.penalized());
        let constant = self.inverse.get(rows.width()).copied().unwrap_or(0.0);
        let common = if self.uniform { self.inverse[0] } else { 1.0 };
        let (mut softmax, mut gap) = (Softmax::new(classes), 0.0);
        let (period, mut due) = (check_period(design, 0), 0);
        for (step, i) in order.iter().map(|&i| i as usize).enumerate() {
            if step == due {
                workers.check()?;
                due += period;
            }
            if let Some(&ahead) = order.get(step + RECORD_AHEAD) {
                let record = self.records.as_ptr().wrapping_add(ahead as usize * stride);
                (0..stride + 7)
                    .step_by(8)
                    .for_each(|offset| prefetch(record.wrapping_add(offset.min(stride - 1))));
            }
            look_ahead(rows, step, |step| order.get(step).map(|&i| i as usize));
            let (header, duals) = self.records[i * stride..][..stride].split_at(HEADER);
            let (y, weight, q) = (header[0].get(), header[1].get(), self.caution * header[2].get());

            (0..classes)
                .for_each(|k| (z[k], old[k]) = (b.get(k).copied().unwrap_or(0.0), duals[k].get()));
            self.add_margins(i, w, z);
            gap += weight
                * match z {
                    [z] => {
                        let (dual, gap) = coordinate::scalar(self.risk.loss, *z, y, q, old[0]);
                        *z = dual;
                        gap
                    }
                    _ => softmax.solve(z, y as usize, q, old),
                };
            for k in 0..classes {
                let change = self.threads * weight * (old[k] - z[k]);
                duals[k].set(z[k]);
                z[k] = common * change;
                b.get_mut(k).into_iter().for_each(|b| *b += constant * change);
            }
            match (&*z, self.uniform) {
                ([0.0], _) => {}
                (_, true) => rows.add_outer(i, z, w),
                (_, false) => rows.add_scaled_outer(i, self.inverse, z, w),
            }
        }
        Ok(gap)
    }

    #[inline(always)]
    fn add_margins(&self, i: usize, raw: &[f64], z: &mut [f64]) {
        let (rows, classes) = (&self.risk.design.rows, z.len());
        match z {
            _ if self.l1 == 0.0 => rows.add_products(i, raw, z),
            [z] if self.uniform => {
                let threshold = self.l1 * self.inverse[0];
                *z += rows.sum(i, raw, |x, raw| x * soft(raw, threshold));
            }
            _ => rows.for_each(i, |j, x| {
                let (raw, threshold) = (&raw[j * classes..][..classes], self.l1 * self.inverse[j]);
                z.iter_mut().zip(raw).for_each(|(z, &raw)| *z += x * soft(raw, threshold));
            }),
        }
    }
}
