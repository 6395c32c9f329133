//! Every lazy update against its dense definition, on the same visits.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::averaged::Sums;
use super::recursive::Recursion;
use super::tabled::Memory;
use super::*;
use crate::erm::fixtures::{Fixture, WIDTH, fixtures};
use crate::linalg::vector::{axpy, distance};
use crate::model::regularizer::soft;

const STEP: f64 = 0.05;

/// Runs `check` on an epoch of the fixture, with the start and its evaluation.
fn with_epoch(fixture: &Fixture, check: impl FnOnce(&Epoch, Vec<f64>, Evaluation)) {
    let (problem, workers) = (fixture.problem(), Workers::new(1));
    let geometry = Geometry::new(&problem, &workers).unwrap();
    let mut state = State::new(&problem, Some(&fixture.start), &workers).unwrap();
    state.evaluate().unwrap();
    let (visits, step) = (&geometry.visits, STEP / geometry.smoothness);
    check(
        &Epoch {
            problem: &problem,
            geometry: &geometry,
            visits,
            step,
            workers: &workers,
            period: 9,
        },
        state.x,
        state.at,
    );
}

/// Unknown `at`'s column, its step, and its share of the penalty.
fn describe(epoch: &Epoch, at: usize) -> (usize, f64, f64) {
    let j = at / epoch.problem.risk.design.classes;
    (j, epoch.step * epoch.geometry.scales[j], f64::from(j < WIDTH))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() })]

    #[test]
    fn sgd_svrg_and_saga_match_a_dense_version(fixture in fixtures(), kind in 0..3) {
        with_epoch(&fixture, |epoch, start, mut at| {
            let (mut lazy, mut x, penalty) = (start.clone(), start.clone(), &fixture.penalty);
            let mut table: Vec<Vec<f64>> = (0..fixture.weights.len()).map(|i| fixture.gradient(i, &start)).collect();
            if kind == 0 {
                table.iter_mut().for_each(|gradient| gradient.fill(0.0));
            }
            for visit in epoch.visits {
                let (now, mut mean) = (fixture.gradient(visit.row, &x), vec![0.0; x.len()]);
                table.iter().zip(&fixture.weights).for_each(|(old, &weight)| axpy(weight, old, &mut mean));
                for at in 0..x.len() {
                    let (j, step, share) = describe(epoch, at);
                    let holds = |row: usize| fixture.entry(row, j) != 0.0;
                    let holders = epoch.visits.iter().filter(|visit| holds(visit.row)).count();
                    let dense = if holds(visit.row) { step * epoch.visits.len() as f64 / holders as f64 } else { 0.0 };
                    let moved = x[at] - step * visit.weight * (now[at] - table[visit.row][at]) - dense * mean[at];
                    x[at] = soft(moved, share * dense * penalty.l1) / (1.0 + share * dense * penalty.l2);
                }
                if kind == 2 {
                    table[visit.row] = now;
                }
            }
            let memory = match kind {
                0 => Memory::None,
                1 => Memory::Snapshot(&mut at),
                _ => Memory::Table(&mut at),
            };
            tabled::run(epoch, memory, &mut lazy).unwrap();
            assert!(distance(&lazy, &x) < 1e-11 && distance(&x, &start) > 1e-6);
        });
    }

    #[test]
    fn sarah_matches_a_dense_version(mut fixture in fixtures()) {
        fixture.penalty.l1 = 0.0;
        with_epoch(&fixture, |epoch, start, at| {
            let (l2, mut x, mut previous) = (fixture.penalty.l2, start.clone(), start.clone());
            let mut estimate = at.gradient.clone();
            let mut advance = |x: &mut Vec<f64>, estimate: &[f64]| {
                previous.clone_from(x);
                for at in 0..x.len() {
                    let (j, step, share) = describe(epoch, at);
                    let ridge = l2 * (share * start[at] + (x[at] - start[at]) / epoch.geometry.scales[j]);
                    x[at] -= step * (estimate[at] + ridge);
                }
                previous.clone()
            };
            let mut before = advance(&mut x, &estimate);
            for visit in epoch.visits {
                axpy(visit.weight, &fixture.gradient(visit.row, &x), &mut estimate);
                axpy(-visit.weight, &fixture.gradient(visit.row, &before), &mut estimate);
                before = advance(&mut x, &estimate);
            }
            // In two runs, as an epoch longer than the data is.
            let (mut lazy, mut recursion) = (start.clone(), Recursion::new(&start, &at.gradient));
            for visits in epoch.visits.chunks(7) {
                recursion.run(&Epoch { visits, ..*epoch }, &mut lazy).unwrap();
            }
            assert!(distance(&lazy, &x) < 1e-11 && distance(&x, &start) > 1e-6);
        });
    }

    #[test]
    fn rda_matches_a_dense_version(fixture in fixtures()) {
        with_epoch(&fixture, |epoch, start, _| {
            let (mut x, mut sum, penalty) = (start.clone(), vec![0.0; start.len()], &fixture.penalty);
            for (visit, count) in epoch.visits.iter().zip((1..).map(f64::from)) {
                axpy(visit.weight, &fixture.gradient(visit.row, &x), &mut sum);
                for at in 0..x.len() {
                    let (_, step, share) = describe(epoch, at);
                    let stiffness = (1.0 + count / epoch.visits.len() as f64).sqrt() / step;
                    x[at] = soft(stiffness * start[at] - sum[at], share * count * penalty.l1)
                        / (stiffness + share * count * penalty.l2);
                }
            }
            let mut lazy = start.clone();
            Sums::new(&start).run(epoch, &mut lazy).unwrap();
            assert!(distance(&lazy, &x) < 1e-11 && distance(&x, &start) > 1e-6);
        });
    }

    /// Sampling is unbiased: the visits of each row add up to its weight.
    #[test]
    fn visits_keep_the_weights(fixture in fixtures()) {
        with_epoch(&fixture, |epoch, _, _| {
            let mut weights = vec![0.0; fixture.weights.len()];
            epoch.visits.iter().for_each(|visit| weights[visit.row] += visit.weight / epoch.visits.len() as f64);
            assert!(distance(&weights, &fixture.weights) < 1e-14);
        });
    }
}
