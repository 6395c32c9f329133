//! Solves `Ax = b`, if it has a solution, with every feature scaled to unit size.

use faer::linalg::solvers::Solve;
use faer::{MatMut, MatRef};

use super::system::System;
use crate::composite::dense::{add_transposed, gram, multiply, zeros};
use crate::composite::quadratic::DENSE_LIMIT;
use crate::error::Result;
use crate::linalg::cholesky::Cholesky;
use crate::linalg::vector::{axpy, dot, norm};
use crate::model::rows::Rows;
use crate::run::Workers;

/// The relative residual that the iterations aim at.
const ACCURACY: f64 = 1e-10;

/// They end after this many steps without progress, or as many as came before if that is more.
const PATIENCE: usize = 1000;

/// The point, and whether it comes from iterations that reached their accuracy.
pub fn solve(system: &mut System, workers: &Workers) -> Result<(Vec<f64>, bool)> {
    let sizes = system.scales.rows.iter();
    let units: Vec<f64> = sizes.map(|&size| if size > 0.0 { 1.0 / size } else { 0.0 }).collect();
    let in_units = |v: &[f64]| v.iter().zip(&units).map(|(v, unit)| v * unit).collect::<Vec<_>>();
    let (b, rows) = (in_units(&system.scales.b), system.rows()?);
    let d = b.len();
    // Iterations get half the time that a factorisation would take.
    let limit =
        if d > DENSE_LIMIT { usize::MAX } else { d.pow(3) / (200 * (rows.stored() + 10 * d)) };
    if limit >= 20 {
        let (x, reached) = iterate(&rows, &units, &b, limit, workers)?;
        if reached || d > DENSE_LIMIT {
            return Ok((in_units(&x), reached));
        }
    }
    Ok((in_units(&factor(system.make_dense()?, &units, &b, workers)?), false))
}

fn factor(a: &[f64], units: &[f64], b: &[f64], workers: &Workers) -> Result<Vec<f64>> {
    let (d, given) = (b.len(), a);
    let mut a = zeros(d, d)?;
    a.copy_from_slice(given);
    for (i, row) in a.chunks_exact_mut(d).enumerate() {
        row.iter_mut().zip(units).for_each(|(entry, unit)| *entry *= units[i] * unit);
        row[i] += f64::from(units[i] == 0.0);
    }
    let (factors, mut x) = (MatRef::from_row_major_slice(&a, d, d).partial_piv_lu(), b.to_vec());
    if (0..d).all(|j| factors.U()[(j, j)].abs() > 1e-11) {
        factors.solve_in_place(MatMut::from_column_major_slice_mut(&mut x, d, 1));
        return Ok(x);
    }
    // The features are dependent: the normal equations pick a short solution.
    let normal = gram(1.0, &a, d, workers)?;
    let (factor, mut residual) = (Cholesky::new(d, |i, j| normal[i * d + j]), b.to_vec());
    x.fill(0.0);
    for _ in 0..3 {
        let mut excess = vec![0.0; d];
        multiply(&a, &x, &mut residual);
        axpy(-1.0, b, &mut residual);
        add_transposed(&a, &residual, &mut excess);
        factor.solve(&mut excess);
        axpy(-1.0, &excess, &mut x);
    }
    Ok(x)
}

/// Van der Vorst's BiCGSTAB, restarted where it breaks down. Returns the best point, and whether
/// that is accurate.
fn iterate(
    rows: &Rows,
    units: &[f64],
    b: &[f64],
    limit: usize,
    workers: &Workers,
) -> Result<(Vec<f64>, bool)> {
    let mut scaled = b.to_vec();
    let mut product = |v: &[f64], image: &mut [f64]| {
        scaled.iter_mut().zip(v).zip(units).for_each(|((to, v), unit)| *to = v * unit);
        rows.multiply(&scaled, image, workers)?;
        image.iter_mut().zip(units).for_each(|(entry, unit)| *entry *= unit);
        Result::Ok(())
    };
    let blank = || vec![0.0; b.len()];
    let (mut best, mut image, mut second) = (blank(), blank(), blank());
    let (target, mut steps, mut record) = (ACCURACY * norm(b), 0, 0);
    loop {
        // The recurrence drifts from the true residual, which decides.
        let (mut x, mut residual) = (best.clone(), b.to_vec());
        product(&x, &mut image)?;
        axpy(-1.0, &image, &mut residual);
        let mut least = norm(&residual);
        let ends = |steps: usize, record: usize| steps >= limit.min(record + record.max(PATIENCE));
        if least <= 2.0 * target || ends(steps, record) || !least.is_finite() {
            return Ok((best, least <= 2.0 * target));
        }
        // A shadow without the residual's own pattern, which on a chain of states would break down.
        let wobble = |(j, r): (usize, &f64)| {
            r + least * ((j * j + steps) as f64).sin() / (b.len() as f64).sqrt()
        };
        let shadow: Vec<f64> = residual.iter().enumerate().map(wobble).collect();
        let (mut direction, mut rho) = (residual.clone(), dot(&shadow, &residual));
        let mut mark = least;
        while least > target && !ends(steps, record) {
            steps += 1;
            product(&direction, &mut image)?;
            let alpha = rho / dot(&shadow, &image);
            axpy(alpha, &direction, &mut x);
            axpy(-alpha, &image, &mut residual);
            product(&residual, &mut second)?;
            let omega = dot(&second, &residual) / dot(&second, &second).max(f64::MIN_POSITIVE);
            axpy(omega, &residual, &mut x);
            axpy(-omega, &second, &mut residual);
            let (size, next) = (norm(&residual), dot(&shadow, &residual));
            if size < least {
                least = size;
                best.copy_from_slice(&x);
            }
            if size < 0.5 * mark {
                (mark, record) = (size, steps);
            }
            let beta = next / rho * alpha / omega;
            if !(beta.is_normal() && size < 1e8 * least) {
                break;
            }
            for ((direction, image), residual) in direction.iter_mut().zip(&image).zip(&residual) {
                *direction = residual + beta * (*direction - omega * image);
            }
            rho = next;
        }
    }
}
