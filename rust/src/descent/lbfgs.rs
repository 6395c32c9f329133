//! The limited-memory BFGS matrix, from the latest steps and changes of gradient.

use std::collections::VecDeque;

use crate::linalg::vector::{axpy, dot, norm, scale};

struct Pair {
    step: Vec<f64>,
    change: Vec<f64>,
    /// `step' change`, which is positive.
    product: f64,
}

pub struct Lbfgs {
    capacity: usize,
    pairs: VecDeque<Pair>,
}

impl Lbfgs {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, pairs: VecDeque::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    pub fn clear(&mut self) {
        self.pairs.clear();
    }

    /// Remembers a step and the change of gradient along it, if they show positive curvature.
    pub fn push(&mut self, step: &[f64], change: &[f64]) -> bool {
        let product = dot(step, change);
        let usable = product > 1e-14 * norm(step) * norm(change) && product.is_normal();
        if usable {
            if self.pairs.len() >= self.capacity {
                self.pairs.pop_front();
            }
            self.pairs.push_back(Pair { step: step.to_vec(), change: change.to_vec(), product });
        }
        usable
    }

    /// `y'y / s'y` of the latest pair: the usual multiple of the identity to start from.
    pub fn curvature(&self) -> Option<f64> {
        self.pairs.back().map(|pair| dot(&pair.change, &pair.change) / pair.product)
    }

    /// Replaces `v` by `B^-1 v`. `initial` does the same for the matrix that `B` starts from.
    pub fn solve(&self, v: &mut [f64], initial: impl FnOnce(&mut [f64])) {
        let mut shares = Vec::with_capacity(self.pairs.len());
        for pair in self.pairs.iter().rev() {
            let share = dot(&pair.step, v) / pair.product;
            axpy(-share, &pair.change, v);
            shares.push(share);
        }
        initial(v);
        for (pair, share) in self.pairs.iter().zip(shares.iter().rev()) {
            axpy(share - dot(&pair.change, v) / pair.product, &pair.step, v);
        }
    }

    /// `B` itself, started from `curvature` times the identity.
    pub fn unroll(&self, curvature: f64) -> LowRank {
        let mut matrix = LowRank { diagonal: curvature, terms: Vec::new() };
        for pair in &self.pairs {
            let mut image = vec![0.0; pair.step.len()];
            matrix.multiply(&pair.step, &mut image);
            let along = dot(&pair.step, &image);
            if along > 0.0 {
                matrix.terms.push((-1.0 / along, image));
                matrix.terms.push((1.0 / pair.product, pair.change.clone()));
            }
        }
        matrix
    }
}

/// `diagonal I + sum weight v v'`.
pub struct LowRank {
    pub diagonal: f64,
    pub terms: Vec<(f64, Vec<f64>)>,
}

impl LowRank {
    pub fn multiply(&self, x: &[f64], product: &mut [f64]) {
        product.copy_from_slice(x);
        scale(self.diagonal, product);
        for (weight, v) in &self.terms {
            axpy(weight * dot(v, x), v, product);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::vector::distance;

    #[test]
    fn both_forms_satisfy_the_secant_equation_and_invert_each_other() {
        let mut memory = Lbfgs::new(2);
        for step in [[1.0, 0.0, 1.0], [0.5, 1.0, 0.0], [1.0, -1.0, 2.0]] {
            assert!(memory.push(&step, &[step[0], 4.0 * step[1], 9.0 * step[2]]));
        }
        assert!(!memory.push(&[1.0, 0.0, 0.0], &[-1.0, 0.0, 0.0]));
        let (matrix, mut image) = (memory.unroll(3.0), [0.0; 3]);
        matrix.multiply(&[1.0, -1.0, 2.0], &mut image);
        assert!(distance(&image, &[1.0, -4.0, 18.0]) < 1e-12);
        matrix.multiply(&[0.3, 0.1, -0.7], &mut image);
        memory.solve(&mut image, |v| scale(1.0 / 3.0, v));
        assert!(distance(&image, &[0.3, 0.1, -0.7]) < 1e-12);
    }
}
