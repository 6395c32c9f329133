//! Newton's direction in the unknowns that are at no kink, by conjugate gradients.

use std::borrow::Cow;

use super::Hessian;
use super::projection::Diagonal;
use crate::erm::penalty::Penalty;
use crate::error::{Result, filled};
use crate::linalg::conjugate::conjugate_gradients;
use crate::linalg::vector::{self, axpy, dot, reciprocal};
use crate::model::regularizer::Regularizer;

pub struct Face<'a> {
    hessian: &'a dyn Hessian,
    /// The part of the penalty that is separable.
    pub penalty: Cow<'a, Penalty>,
    /// The descent that each free unknown feels, and the reciprocal of its curvature.
    pulls: Vec<f64>,
    inverse: Vec<f64>,
    /// The normal of the simplex or the sphere that ties the coefficients, if one does.
    normal: Vec<f64>,
    penalized: usize,
    /// The accuracy of conjugate gradients, and their most steps.
    limits: (f64, usize),
}

impl<'a> Face<'a> {
    /// At the coefficients `w`, where the quadratic has these `slopes`. `pressure` is a ball's multiplier.
    pub fn new(
        hessian: &'a dyn Hessian,
        penalty: &'a Penalty,
        (w, slopes): (&[f64], &[f64]),
        pressure: f64,
        limits: (f64, usize),
    ) -> Self {
        let (mut penalty, mut normal, mut floor) = (Cow::Borrowed(penalty), Vec::new(), 0.0);
        if let Some(Regularizer::Simplex { total }) = penalty.other {
            let other = Some(Regularizer::Box { lower: vec![0.0], upper: vec![f64::INFINITY] });
            penalty = Cow::Owned(Penalty { l1: 0.0, l2: penalty.l2, other });
            // An empty column has no curvature, and takes up whatever the others leave.
            (normal, floor) = (vec![1.0; w.len()], 1e-12 * vector::max_abs(slopes) / total);
        } else if pressure > 0.0 {
            penalty.to_mut().l2 += pressure;
            normal = w.to_vec();
        }
        let (mut pulls, mut inverse) = (slopes.to_vec(), hessian.diagonal().to_vec());
        for (j, (pull, inverse)) in pulls.iter_mut().zip(&mut inverse).enumerate() {
            let (left, right) = w.get(j).map_or((0.0, 0.0), |&w| penalty.subdifferential(j, w));
            let curvature = if j < w.len() { (*inverse + penalty.l2).max(floor) } else { *inverse };
            (*pull, *inverse) =
                if left == right { (-(*pull + left), reciprocal(curvature)) } else { (0.0, 0.0) };
        }
        Self { hessian, penalty, pulls, inverse, normal, penalized: w.len(), limits }
    }

    /// The move to the minimum, along the surface if there is one.
    pub fn direction(&self) -> Result<Vec<f64>> {
        self.solve(self.pulls.clone(), &self.normal)
    }

    /// How the unknowns respond to a push along `w`: the cheapest way to change its norm.
    pub fn response(&self, w: &[f64]) -> Result<Vec<f64>> {
        let mut push = filled(0.0, self.pulls.len())?;
        push[..w.len()].copy_from_slice(w);
        self.solve(push, &[])
    }

    fn solve(&self, mut pulls: Vec<f64>, normal: &[f64]) -> Result<Vec<f64>> {
        let give: Vec<f64> =
            normal.iter().zip(&self.inverse).map(|(n, inverse)| n * inverse).collect();
        let firmness = reciprocal(dot(normal, &give));
        // What the surface bears is taken out of every residual, or its rounding would grow.
        let relieve = |v: &mut [f64]| {
            if !normal.is_empty() {
                let mut centred = v.to_vec();
                self.hessian.center_gradient(&mut centred);
                axpy(-firmness * dot(&give, &centred), normal, v);
            }
        };
        let multiply = |v: &mut [f64]| {
            let own = v.to_vec();
            self.hessian.multiply(v)?;
            axpy(self.penalty.l2, &own[..self.penalized], v);
            // A trace of ridge keeps the step finite along dependent columns.
            let cells = own.iter().zip(self.hessian.diagonal());
            v.iter_mut().zip(cells).for_each(|(v, (own, diagonal))| *v += 1e-12 * diagonal * own);
            relieve(v);
            Ok(())
        };
        let precondition = |v: &mut [f64]| {
            self.hessian.center_gradient(v);
            v.iter_mut().zip(&self.inverse).for_each(|(v, inverse)| *v *= inverse);
            axpy(-firmness * dot(normal, v), &give, v);
            self.hessian.uncenter_step(v);
        };
        relieve(&mut pulls);
        conjugate_gradients(pulls, self.limits, multiply, precondition)
    }

    /// Brings the `step` from `origin` back to `set`, moving each free coefficient as its
    /// curvature allows.
    pub fn project(&self, set: &Regularizer, origin: &[f64], step: &mut [f64]) -> Result<()> {
        let stiffest = self.inverse.iter().map(|&v| reciprocal(v)).fold(1e-100, f64::max);
        let curvature = |&v: &f64| if v > 0.0 { v.recip() } else { 1e30 * stiffest };
        let curvatures: Vec<f64> = self.inverse.iter().map(curvature).collect();
        let (from, slopes) = (&step.to_vec(), &filled(0.0, origin.len())?);
        Diagonal { origin, from, slopes, curvatures: &curvatures }
            .minimize(&Penalty::new(0.0, 0.0, set), step)
    }
}
