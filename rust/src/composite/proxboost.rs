//! proxBoost: high confidence from an optimiser that is only usually right.
//!
//! Each stage solves `F + (weight / 2) |x - centre|^2` several times on new samples and keeps the
//! most central answer. The weight doubles from `mu` up to `L`, so that the last problem is well
//! conditioned and a bound on distance becomes a bound on the gap.

use super::Task;
use super::chain::Estimate;
use super::gauge::Gauge;
use crate::error::{self, Error, Result};
use crate::linalg::vector::{axpy, scale};
use crate::model::objective::{Objective, check_finite, trial};
use crate::model::regularizer::Regularizer;
use crate::run::{Generator, Limits, Method, Report, Run, Workers};
use crate::stats::robust_center;

/// The proximal weight of each stage: 0, then `mu 2^j` until it reaches `smoothness`.
fn weights(mu: f64, smoothness: f64) -> Vec<f64> {
    let doublings = (smoothness / mu).log2().ceil() as i32;
    std::iter::once(0.0).chain((0..=doublings).map(|j| mu * 2f64.powi(j))).collect()
}

/// The trials a stage for which the theory bounds the chance of failure by `probability`.
fn trials_for(stages: usize, probability: f64) -> usize {
    (18.0 * (stages as f64 / probability).ln()).ceil() as usize
}

/// Runs the stages from `centre`. The inner error of `oracle(weight, centre)` says that it diverged.
fn boost(
    weights: &[f64],
    trials: usize,
    centre: &mut Vec<f64>,
    workers: &Workers,
    mut oracle: impl FnMut(f64, &[f64]) -> Result<Result<Vec<f64>>>,
) -> Result<()> {
    for &weight in weights {
        let (mut answers, mut failure) = (Vec::new(), None);
        for _ in 0..trials {
            match oracle(weight, centre)? {
                Ok(answer) => answers.push(answer),
                Err(error) => failure = Some(error),
            }
        }
        if let Some(error) = failure.filter(|_| 2 * answers.len() <= trials) {
            return Err(error);
        }
        let best = robust_center(&answers.concat(), centre.len(), workers)?;
        *centre = answers.swap_remove(best);
    }
    Ok(())
}

pub struct ProxBoost<'a> {
    task: Task<'a>,
    objective: &'a dyn Objective,
    generator: Generator,
    mu: f64,
    smoothness: f64,
    l2: f64,
    weights: Vec<f64>,
    trials: usize,
    gauge: Gauge,
    current: Estimate,
    /// The samples of the latest round; `None` before the start is measured.
    round: Option<f64>,
}

impl<'a> ProxBoost<'a> {
    pub fn new(
        task: Task<'a>,
        objective: &'a dyn Objective,
        x: &[f64],
        run: &mut Run,
    ) -> Result<Self> {
        let Regularizer::ElasticNet { l1: 0.0, l2 } = task.penalty.whole else {
            let requirement = "be None or L2 for proxboost, which needs a smooth convex objective";
            return Err(Error::invalid("regularizer", requirement, "another"));
        };
        let options = &mut run.options;
        let (mu, smoothness) = (options.positive("mu")?, options.positive("L")?);
        let (trials, probability) =
            (options.count("trials")?, options.positive("failure_probability")?);
        options.finish("proxboost")?;
        let (Some(mu), Some(smoothness)) = (mu, smoothness) else {
            let requirement = "hold 'mu' (strong convexity) and 'L' (smoothness) for proxboost";
            return Err(Error::invalid(
                "options",
                requirement,
                if mu.is_none() { "no 'mu'" } else { "no 'L'" },
            ));
        };
        let sound = (1.0..=1e12).contains(&(smoothness / mu));
        error::require(sound, "options['L']", "be from 1 to 1e12 times mu", smoothness)?;
        let weights = weights(mu, smoothness);
        let trials = match (trials, probability) {
            (trials, None) => trials.unwrap_or(5),
            (None, Some(p)) => {
                error::require(p < 1.0, "options['failure_probability']", "be below 1", p)?;
                trials_for(weights.len(), p)
            }
            _ => {
                return Err(Error::invalid(
                    "options",
                    "hold trials or failure_probability",
                    "both",
                ));
            }
        };
        error::require(trials <= 10_000, "the trials of a stage", "be at most 10000", trials)?;
        let (current, gauge, generator) = (task.start(x)?, Gauge::new(usize::MAX), run.generator());
        Ok(Self {
            task,
            objective,
            generator,
            mu,
            smoothness,
            l2,
            weights,
            trials,
            gauge,
            current,
            round: None,
        })
    }

    /// Averaged SGD on `samples` samples, in as few steps as the conditioning allows.
    fn oracle(&mut self, weight: f64, centre: &[f64], samples: f64) -> Result<Vec<f64>> {
        let (low, high) = (self.mu + weight, self.smoothness + weight);
        let steps = (32.0 * high / low).min(samples / 4.0).ceil();
        let size = (samples / steps).clamp(1.0, 65536.0);
        let (mut x, mut average, mut gradient) =
            (centre.to_vec(), centre.to_vec(), centre.to_vec());
        for count in 0..(samples / size).ceil() as usize {
            self.task.chain.workers.check()?;
            let batch = self.objective.draw(size as usize, &mut self.generator)?;
            self.task.other_passes += self.objective.size(&batch) as f64 / self.task.chain.pass();
            self.objective.evaluate(&x, &batch, &mut gradient)?;
            axpy(weight + self.l2, &x, &mut gradient);
            axpy(-weight, centre, &mut gradient);
            axpy(-1.0 / (2.0 * high + 0.125 * low * count as f64), &gradient, &mut x);
            check_finite("every iterate (is options['L'] too small?)", &x)?;
            let share = 3.0 / (count + 3) as f64;
            scale(1.0 - share, &mut average);
            axpy(share, &x, &mut average);
        }
        Ok(average)
    }

    /// One whole proxBoost. A stage's error falls as `1 / ((mu + weight) samples)`, and the split
    /// of the samples minimises the sum of those.
    fn run_round(&mut self, samples: f64) -> Result<()> {
        let (weights, mu, trials) = (self.weights.clone(), self.mu, self.trials);
        let total: f64 = weights.iter().map(|weight| (mu + weight).sqrt().recip()).sum();
        let mut centre = self.current.point().to_vec();
        boost(
            &weights,
            trials,
            &mut centre,
            &self.task.chain.workers.clone(),
            |weight, centre| {
                let share = samples / (trials as f64 * total * (mu + weight).sqrt());
                trial(self.oracle(weight, centre, share.max(1.0)))
            },
        )?;
        self.current.point_mut().copy_from_slice(&centre);
        Ok(())
    }
}

impl Method for ProxBoost<'_> {
    fn name(&self) -> String {
        "proxboost".to_owned()
    }

    fn step(&mut self, limits: Limits) -> Result<Report> {
        let pass = self.task.chain.pass();
        let mut samples = 0.0;
        if let Some(previous) = self.round {
            // Rounds grow eightfold and end with the budget, so the last has most of it.
            let least =
                16.0 * (self.trials * self.weights.len()) as f64 * self.smoothness / self.mu;
            samples = (limits.max_passes - self.task.passes()) * pass;
            while samples / 9.0 >= least.max(4.0 * previous) {
                samples /= 9.0;
            }
            self.run_round(samples)?;
        }
        self.round = Some(samples);
        let size = (samples as usize / 16).max(256);
        let noise = self.task.measure(size, &[1.0], &mut self.generator, &mut self.current)?;
        self.gauge.report(&mut self.task, (&self.current, &[1.0], noise), limits, false)
    }

    fn descends(&self) -> bool {
        true
    }

    fn point(&self) -> &[f64] {
        self.current.point()
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// The oracle attains exactly the gap that it is allowed two times in three, and is otherwise
    /// a thousand times farther. `F = (x^2 + 100 y^2) / 2`.
    #[test]
    fn failures_are_rarer_than_promised() {
        let (bends, accuracy, probability) = ([1.0, 100.0], 1e-3, 0.05);
        let weights = weights(1.0, 100.0);
        let trials = trials_for(weights.len(), probability);
        assert_eq!(trials * weights.len(), 846);
        let allowed = accuracy / (9.0 * (2 * weights.len() - 2) as f64);
        let mut generator = Generator::seed_from_u64(0);
        let mut failures = |trials: usize| {
            let fails = |_: &usize| {
                let mut point = vec![1.0, 1.0];
                let oracle = |weight: f64, centre: &[f64]| {
                    let last = weight == weights[weights.len() - 1];
                    let gap = allowed * if last { (1.0 + weight) / (100.0 + weight) } else { 1.0 };
                    let far = if generator.random_bool(2.0 / 3.0) { 1.0 } else { 1000.0 };
                    let (sine, cosine) =
                        generator.random_range(0.0..std::f64::consts::TAU).sin_cos();
                    let coordinate = |(j, along): (usize, f64)| {
                        let bend = bends[j] + weight;
                        weight * centre[j] / bend + far * along * (2.0 * gap / bend).sqrt()
                    };
                    Ok(Ok([cosine, sine].into_iter().enumerate().map(coordinate).collect()))
                };
                boost(&weights, trials, &mut point, &Workers::new(1), oracle).unwrap();
                0.5 * (point[0].powi(2) + 100.0 * point[1].powi(2)) > accuracy
            };
            (0..200).filter(fails).count() as f64 / 200.0
        };
        assert!(failures(trials) < probability);
        assert!(failures(1) > 0.5);
    }
}
