//! The kernels that the solvers spend their time in.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use rand::{RngExt, SeedableRng};
use statopt::erm::penalty::Penalty;
use statopt::erm::problem::Problem;
use statopt::model::curvature::Curvature;
use statopt::model::loss::Loss;
use statopt::model::risk::Risk;
use statopt::model::rows::{Pattern, Rows, Values};
use statopt::run::{Generator, Run, Workers};
use statopt::stats::{Estimator, StreamingOlbm, mean_interval};
use statopt::step::{Dtype, Qhm, Span, Table, gather};

const COUNT: usize = 20_000;
const EACH: usize = 80;
const SPREAD: u32 = 500;

fn linear_models(criterion: &mut Criterion) {
    let mut generator = Generator::seed_from_u64(0);
    let values: Vec<f64> = (0..COUNT * EACH).map(|_| generator.random_range(-0.2..0.2)).collect();
    let column = |at: usize| (at % EACH) as u32 * SPREAD + generator.random_range(0..SPREAD);
    let columns: Vec<u32> = (0..values.len()).map(column).collect();
    let starts: Vec<u32> = (0..=COUNT).map(|i| (i * EACH) as u32).collect();
    let targets: Vec<f64> = values.chunks(EACH).map(|row| row[0].signum()).collect();
    let (weights, workers) = (vec![1.0 / COUNT as f64; COUNT], Workers::new(1));
    let pattern = Pattern::Narrow { starts: &starts, columns: &columns };
    let sparse =
        Rows::new("X", (COUNT, EACH * SPREAD as usize), Values::F64(&values), pattern).unwrap();

    for (name, rows) in [("sparse", sparse), ("dense", Rows::dense(&values, EACH))] {
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Elements(values.len() as u64));
        let risk = Risk::new(rows, Loss::Logistic, &targets, &weights, true);
        let (x, mut at) = (vec![0.1; risk.design.dimension()], risk.blank().unwrap());
        risk.evaluate(&x, &mut at, &workers).unwrap();
        let curvature = Curvature::exact(&risk, &at.slopes);
        group.bench_function("value and gradient", |b| {
            b.iter(|| risk.evaluate(&x, &mut at, &workers))
        });
        group.bench_function("Hessian product", |b| {
            b.iter(|| curvature.product(&risk.design, &x, &mut at.gradient, &workers));
        });
        if rows.is_dense() {
            group
                .bench_function("Hessian", |b| b.iter(|| curvature.matrix(&risk.design, &workers)));
        }
        let problem = Problem { risk, penalty: Penalty { l1: 0.0, l2: weights[0], other: None } };
        for method in ["saga", "svrg", "sarah", "sdca"] {
            group.bench_function(format!("ten passes of {method}"), |b| {
                b.iter(|| {
                    let mut run =
                        Run { max_passes: Some(10.0), ..Run::new(method, 0.0, workers.clone()) };
                    black_box(statopt::erm::minimize(&problem, None, &mut run).unwrap())
                });
            });
        }
    }
}

fn qhm_step(criterion: &mut Criterion) {
    let mut generator = Generator::seed_from_u64(0);
    // One size stays in the cache; the other is ResNet-18's.
    for length in [50_000, 11_700_000] {
        let mut group = criterion.benchmark_group(format!("QHM step of {length} float32"));
        group.throughput(Throughput::Elements(length as u64));
        let mut arrays: [Vec<f32>; 3] = std::array::from_fn(|_| {
            (0..length).map(|_| generator.random_range(-1.0..1.0)).collect()
        });
        let spans = arrays.each_mut().map(|array| Span {
            address: array.as_mut_ptr() as usize,
            length,
            dtype: Dtype::F32,
        });
        // SAFETY: the weights, the momentum and the gradient are separate vectors of one length
        // and type, which outlive the table and are reached only through it.
        let mut table = unsafe { Table::new(spans.to_vec(), 2, 3) };
        // A constant gradient with decay would drive the momentum to slow subnormal values.
        let kernel = Qhm::<{ gather::DRIFT }> { rate: 1e-3, momentum: 0.9, nu: 1.0, decay: 0.0 };
        group.bench_function("gathering the drift", |b| {
            b.iter(|| table.run::<2, 1, 1>(black_box(&kernel), 1).unwrap());
        });
    }
}

fn overlapping_batch_means(criterion: &mut Criterion) {
    let mut generator = Generator::seed_from_u64(0);
    let samples: Vec<f64> = (0..4_000_000).map(|_| generator.random_range(-1.0..1.0)).collect();
    let mut group = criterion.benchmark_group("OLBM");
    group.throughput(Throughput::Elements(samples.len() as u64));
    group.bench_function("whole series", |b| {
        b.iter(|| mean_interval(black_box(&samples), Estimator::Olbm, 0.95, None).unwrap());
    });
    group.bench_function("stream", |b| {
        b.iter(|| {
            let mut stream = StreamingOlbm::new(Some(samples.len().isqrt())).unwrap();
            stream.extend(black_box(&samples)).unwrap();
            stream.interval(0.95).unwrap()
        });
    });
}

criterion_group!(kernels, linear_models, qhm_step, overlapping_batch_means);
criterion_main!(kernels);
