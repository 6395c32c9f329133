//! A composite problem, and what can be measured from an estimate of it.

use super::chain::{Chain, Estimate};
use super::dense::add_transposed;
use super::outer::Outer;
use super::penalty::{Penalty, is_separable, prox_step};
use crate::error::Result;
use crate::linalg::vector::{dot, max_abs, norm, sum_pairs};
use crate::model::objective::Level;
use crate::model::regularizer::Regularizer;
use crate::run::{Details, Generator, Measure, Workers};

/// The independent parts of a stream's estimate, whose spread gives its error.
const PARTS: usize = 8;

/// From an exact estimate and the outer function's weights: a bound on the optimum of a convex
/// problem, and the passes that it took.
pub type Certificate<'a> = Box<dyn FnMut(&Estimate, &[f64]) -> Result<(Measure, f64)> + 'a>;

/// Minimise `outer(chain(x)) + penalty(x)`.
pub struct Task<'a> {
    pub chain: Chain<'a>,
    pub outer: Outer,
    pub penalty: Penalty,
    pub certificate: Option<Certificate<'a>>,
    /// Passes made outside the chain.
    pub other_passes: f64,
}

/// Standard errors of what was measured from a sample; zero on finite data.
#[derive(Clone, Copy, Default)]
pub struct Noise {
    pub value: f64,
    pub stationarity: f64,
}

impl<'a> Task<'a> {
    pub fn new(
        levels: Vec<&'a dyn Level>,
        outer: Outer,
        regularizer: &Regularizer,
        workers: &Workers,
    ) -> Result<Self> {
        let chain = Chain::new(levels, workers.clone());
        regularizer.check(chain.dimension())?;
        let penalty = Penalty::new(regularizer, false);
        Ok(Self { chain, outer, penalty, certificate: None, other_passes: 0.0 })
    }

    pub fn passes(&self) -> f64 {
        self.chain.passes() + self.other_passes
    }

    /// Room for an estimate at the feasible point nearest to `x`.
    pub fn start(&self, x: &[f64]) -> Result<Estimate> {
        let mut estimate = self.chain.estimate(x)?;
        self.penalty.convex.prox(0.0, estimate.point_mut());
        Ok(estimate)
    }

    pub fn objective(&self, at: &Estimate) -> f64 {
        self.outer.value(at.output()) + self.penalty.whole.value(at.point())
    }

    /// The gradient of `weights' chain(x)` and of the penalty's smooth part.
    pub fn gradient(&self, at: &Estimate, weights: &[f64], gradient: &mut [f64]) {
        gradient.fill(0.0);
        add_transposed(at.jacobian(), weights, gradient);
        self.penalty.add_gradient(at.point(), gradient);
    }

    /// How far the objective moves when its ingredients are rounded.
    pub fn rounding(&self, at: &Estimate, weights: &[f64]) -> f64 {
        let sizes = term_sizes(at, weights);
        let through: f64 = sizes.iter().zip(at.point()).map(|(size, x)| size * x.abs()).sum();
        let direct: f64 = weights.iter().zip(at.output()).map(|(u, c)| (u * c).abs()).sum();
        4.0 * f64::EPSILON * (self.objective(at).abs() + direct + through)
    }

    /// The proximal gradient step of unit length. With a nonsmooth outer function, gradients
    /// that are sums of terms above one count relative to those terms.
    fn residual(&self, at: &Estimate, weights: &[f64]) -> Vec<f64> {
        let (mut gradient, mut step) = (vec![0.0; at.point().len()], at.point().to_vec());
        // The same measure for every method, however it splits the penalty.
        let penalty = Penalty::new(&self.penalty.whole, false);
        add_transposed(at.jacobian(), weights, &mut gradient);
        penalty.add_gradient(at.point(), &mut gradient);
        let convex = &penalty.convex;
        if self.outer == Outer::Identity {
            prox_step(convex, at.point(), &gradient, |_| 1.0, &mut step);
        } else {
            let sizes = term_sizes(at, weights);
            let shared = (!is_separable(convex)).then(|| max_abs(&sizes));
            let length = |j: usize| 1.0 / shared.unwrap_or(sizes[j]).max(1.0);
            prox_step(convex, at.point(), &gradient, length, &mut step);
        }
        step
    }

    /// The error in the optimality conditions with these weights: the norm of the residual, plus
    /// the amount by which the weights fail to attain the outer function.
    pub fn stationarity(&self, at: &Estimate, weights: &[f64]) -> f64 {
        let residual = |weights: &[f64]| norm(&self.residual(at, weights));
        if self.outer == Outer::Identity {
            return residual(weights);
        }
        let (value, rounding) = (self.outer.value(at.output()), self.rounding(at, weights));
        let error = |weights: &[f64]| {
            let shortfall = match self.outer {
                // The usual difference would be of second order in the angle.
                Outer::Norm => {
                    sum_pairs(weights, at.output(), |u, c| (value * u - c).powi(2)).sqrt()
                }
                _ => value - dot(weights, at.output()),
            };
            residual(weights) + (shortfall - rounding).max(0.0) / value.abs().max(1.0)
        };
        match self.outer {
            // At an exact fit the outputs are rounding noise, and so is their direction.
            Outer::Norm | Outer::Sum { .. } => error(weights).min(error(&vec![0.0; weights.len()])),
            _ => error(weights),
        }
    }

    /// Measures finite data exactly, and a stream from `size` new samples.
    pub fn measure(
        &mut self,
        size: usize,
        weights: &[f64],
        generator: &mut Generator,
        at: &mut Estimate,
    ) -> Result<Noise> {
        if !self.chain.is_stream() {
            return self.chain.exact(at).map(|()| Noise::default());
        }
        self.sample(size, weights, generator, at)
    }

    /// Measures from `size` new samples.
    pub fn sample(
        &mut self,
        size: usize,
        weights: &[f64],
        generator: &mut Generator,
        at: &mut Estimate,
    ) -> Result<Noise> {
        let mut part = at.clone();
        let (mut values, mut residuals) = (Vec::new(), Vec::new());
        for count in 0..PARTS {
            self.chain.afresh(size.div_ceil(PARTS), generator, &mut part)?;
            values.push(vec![self.objective(&part)]);
            residuals.push(self.residual(&part, weights));
            at.include(count, &mut part);
        }
        Ok(Noise { value: standard_error(&values), stationarity: standard_error(&residuals) })
    }

    pub fn details(&self, at: &Estimate, weights: &[f64]) -> Details {
        match self.outer {
            Outer::Identity => Vec::new(),
            _ => vec![("values", at.output().to_vec()), ("weights", weights.to_vec())],
        }
    }
}

/// `sum_i |weights_i J_ij|` for each `j`.
fn term_sizes(at: &Estimate, weights: &[f64]) -> Vec<f64> {
    let mut sizes = vec![0.0; at.point().len()];
    for (weight, row) in weights.iter().zip(at.jacobian().chunks_exact(sizes.len())) {
        sizes.iter_mut().zip(row).for_each(|(size, entry)| *size += (weight * entry).abs());
    }
    sizes
}

/// Of the mean of some vectors, in norm.
fn standard_error(samples: &[Vec<f64>]) -> f64 {
    let count = samples.len() as f64;
    let squares = (0..samples[0].len()).map(|j| {
        let mean = samples.iter().map(|sample| sample[j]).sum::<f64>() / count;
        samples.iter().map(|sample| (sample[j] - mean).powi(2)).sum::<f64>()
    });
    (squares.sum::<f64>() / (count * (count - 1.0))).sqrt()
}
