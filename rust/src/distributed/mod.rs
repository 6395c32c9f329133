//! Linear models on sharded data, in few rounds of communication.
//!
//! The [`Problem`] that the server holds is an outline: rows without entries whose targets have
//! the moments, or the class weights, of the data. The data are reached only through [`Shards`].

mod audit;
mod cluster;
mod dane;
mod mirror;
mod preconditioner;
mod proximal;
mod quasi_newton;
mod sampled;
pub mod shard;
mod spag;

use self::cluster::Cluster;
pub use self::cluster::{Sample, Shards, Traffic};
use self::dane::Dane;
use self::mirror::Mirror;
use self::preconditioner::Preconditioner;
use self::quasi_newton::QuasiNewton;
use self::shard::Want;
use self::spag::Spag;
use crate::erm::problem::Problem;
use crate::error::{Error, Result};
use crate::linalg::vector;
use crate::run::{Outcome, Run, Workers};

/// The default budget, in passes.
const PASSES: f64 = 10_000.0;

/// Runs the method that `run` names.
pub fn minimize(
    problem: &Problem,
    shards: &dyn Shards,
    x0: Option<&[f64]>,
    run: &mut Run,
) -> Result<Outcome> {
    let (name, workers) = (run.method.clone(), run.workers.clone());
    let cluster = Cluster::new(problem, shards, x0, &workers)?;
    if name == "lbfgs" {
        let memory = run.options.count("memory")?.unwrap_or(10);
        let scaled = run.options.flag("scaled")?.unwrap_or(false);
        let preconditioner = Preconditioner::diagonal(problem, scaled)?;
        return run.drive(&mut QuasiNewton::new(cluster, preconditioner, memory), PASSES);
    }
    let size = run.options.count("sample_size")?.unwrap_or_else(|| sample_size(problem, shards));
    let draw = |run: &Run| {
        run.options.finish(&name)?;
        shards.sample(size.min(shards.rows()), run.seed)
    };
    match name.as_str() {
        "auto" | "preconditioned_lbfgs" => {
            // As many pairs as fit in 64 MiB.
            let room = ((1 << 22) / problem.risk.design.dimension()).clamp(5, 50);
            let memory = run.options.count("memory")?.unwrap_or(room);
            let sample = draw(run)?;
            let (mut cluster, risk) = (cluster, sample.risk(problem)?);
            if x0.is_none() && problem.penalty.other.is_none() {
                let mut mirror = Mirror::sampled(problem, risk, None, run)?;
                cluster.propose(mirror.minimum(&cluster.state.x)?);
            }
            let preconditioner = Preconditioner::sampled(problem, risk, shards.rows(), &workers)?;
            run.drive(&mut QuasiNewton::new(cluster, preconditioner, memory), PASSES)
        }
        "gd" | "agd" | "dane" | "dane_hb" | "spag" => {
            let (mut cluster, plain) = (cluster, name.ends_with("gd"));
            let mu = if plain { None } else { run.options.positive("mu")? };
            let guards = mirror::Guards::from_options(run, !matches!(&*name, "gd" | "dane"))?;
            let sample = draw(run)?;
            let mut mirror = match plain {
                true => Mirror::euclidean(problem, sample.risk(problem)?, run)?,
                false => Mirror::sampled(problem, sample.risk(problem)?, mu, run)?,
            };
            if x0.is_none() && !plain {
                cluster.propose(mirror.minimum(&cluster.state.x)?);
            }
            match name.as_str() {
                "agd" | "spag" => run.drive(&mut Spag::new(cluster, mirror, guards), PASSES),
                _ => run.drive(&mut Dane::new(cluster, mirror, guards, name == "dane_hb"), PASSES),
            }
        }
        other => Err(Error::invalid("method", "be one for sharded data", other)),
    }
}

/// A tenth of the rows. Past 10,000, more than one for each column costs the server more than it
/// saves, and the sample never holds more than 2^25 entries.
fn sample_size(problem: &Problem, shards: &dyn Shards) -> usize {
    let (rows, width) = (shards.rows(), problem.risk.design.rows.width());
    let room = (1 << 25) / (1 + shards.stored() / rows);
    (rows / 10).max(1000).min(width.clamp(10_000, 100_000)).min(room).max(1)
}

/// The least L1 strength at which every coefficient is zero. It costs a round.
pub fn zeroing_l1(problem: &Problem, shards: &dyn Shards, workers: &Workers) -> Result<f64> {
    let start = problem.start(None)?;
    let [at] = Cluster::new(problem, shards, None, workers)?.ask([(&start, Want::Gradient)])?;
    Ok(vector::max_abs(problem.coefficients(&at.gradient)))
}
