use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::SeedableRng;

use super::ascent::Ascent;
use crate::erm::fixtures::{WIDTH, fixtures};
use crate::linalg::vector::{axpy, distance};
use crate::model::regularizer::soft;
use crate::run::{Generator, Workers};

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), cases: 64, ..ProptestConfig::default() })]

    /// The optimum is the fixed point of a proximal gradient step, computed densely.
    #[test]
    fn ascent_takes_a_linear_term_a_ridge_for_each_column_and_warm_duals(fixture in fixtures()) {
        let (problem, workers, linear) = (fixture.problem(), Workers::new(1), &fixture.start);
        let (risk, classes) = (&problem.risk, problem.risk.design.classes);
        let ridges: Vec<f64> = (0..linear.len() / classes).map(|j| 2.0 / (1 + j) as f64).collect();
        let begin = || {
            let mut ascent = Ascent::new(risk, &ridges, None, Generator::seed_from_u64(0), &workers).unwrap();
            ascent.l1 = fixture.penalty.l1;
            ascent.set_linear(risk, linear);
            ascent
        };
        let mut ascent = begin();
        (0..1500).for_each(|_| drop(ascent.epoch(risk, &workers)));
        let [mut x, mut again, mut unused] = std::array::from_fn(|_| linear.clone());
        ascent.read(risk, &mut x, &mut unused);

        let mut pull = linear.clone();
        fixture.weights.iter().enumerate().for_each(|(i, weight)| axpy(-weight, &fixture.gradient(i, &x), &mut pull));
        let l1 = |j: usize| if j < WIDTH { fixture.penalty.l1 } else { 0.0 };
        let fixed: Vec<f64> = (0..x.len()).map(|at| soft(pull[at], l1(at / classes)) / ridges[at / classes]).collect();
        prop_assert!(distance(&fixed, &x) < 1e-8);

        let mut warm = begin();
        warm.set_duals(risk, &ascent.duals(), &workers).unwrap();
        prop_assert!(warm.epoch(risk, &workers).unwrap() < 1e-15);
        warm.read(risk, &mut again, &mut unused);
        prop_assert!(distance(&again, &x) < 1e-8);
    }
}
