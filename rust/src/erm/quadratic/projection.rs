//! The best step of a quadratic with a diagonal Hessian, under any penalty.

use crate::descent::line_search::root;
use crate::erm::penalty::Penalty;
use crate::error::Result;
use crate::linalg::vector;
use crate::model::regularizer::Regularizer;

/// The least ridge that holds a minimum within `radius`, given its `norm` under any ridge.
/// `pull` is the size of the gradient at zero.
pub fn holding_ridge(radius: f64, pull: f64, norm: impl Fn(f64) -> Result<f64>) -> Result<f64> {
    // Without any curvature a coefficient would rest at zero, whatever pulls it.
    let ridge = |share: f64| share.max(1e-100) * pull / radius;
    let room = |share: f64| norm(ridge(share)).map(|norm| radius / norm.max(1e-3 * radius) - 1.0);
    let first = room(0.0)?;
    if first >= 0.0 {
        return Ok(ridge(0.0));
    }
    let (last, mut failure) = (room(1.0)?.max(f64::EPSILON), Ok(()));
    let share = root(first, last, 2.0 * f64::EPSILON / -first, |share| {
        room(share).unwrap_or_else(|error| {
            failure = Err(error);
            0.0
        })
    });
    failure.map(|()| ridge(share))
}

/// A quadratic in the step from `origin`, known by its `slopes` after the step `from`.
pub struct Diagonal<'a> {
    pub origin: &'a [f64],
    pub from: &'a [f64],
    pub slopes: &'a [f64],
    pub curvatures: &'a [f64],
}

impl Diagonal<'_> {
    /// Writes the best step for each coefficient. A simplex or a ball ties them together through
    /// one multiplier, which is searched for.
    pub fn minimize(&self, penalty: &Penalty, step: &mut [f64]) -> Result<()> {
        let step = &mut step[..self.origin.len()];
        let stiffness = match penalty.other {
            Some(Regularizer::Simplex { total }) => {
                self.on_simplex(penalty.l2, total, step);
                return Ok(());
            }
            Some(Regularizer::Ball { radius }) => self.stiffness(penalty, radius)?,
            _ => 0.0,
        };
        step.iter_mut().enumerate().for_each(|(j, by)| *by = self.best(penalty, j, stiffness));
        Ok(())
    }

    /// The step of coefficient `j` under a further ridge.
    #[inline(always)]
    fn best(&self, penalty: &Penalty, j: usize, ridge: f64) -> f64 {
        let (w, from) = (self.origin[j], self.from[j]);
        let slope = self.slopes[j] + ridge * (w + from);
        penalty.coordinate_step(j, (w, from), slope, self.curvatures[j] + ridge)
    }

    fn stiffness(&self, penalty: &Penalty, radius: f64) -> Result<f64> {
        let norm = |of: &dyn Fn(usize) -> f64| {
            (0..self.origin.len()).map(|j| of(j).powi(2)).sum::<f64>().sqrt()
        };
        let pull = norm(&|j| self.curvatures[j] * (self.origin[j] + self.from[j]) - self.slopes[j]);
        holding_ridge(radius, pull, |ridge| {
            Ok(norm(&|j| self.origin[j] + self.best(penalty, j, ridge)))
        })
    }

    /// Michelot's method in the metric: the multiplier rises, and coefficients only ever drop out.
    fn on_simplex(&self, l2: f64, total: f64, step: &mut [f64]) {
        let w = self.origin;
        // An empty column has no curvature, and takes up whatever the others leave.
        let floor = (1e-12 * vector::max_abs(&self.slopes[..w.len()]) / total).max(1e-200);
        let give = |j: usize| (self.curvatures[j] + l2).max(floor).recip();
        let slope = |j: usize| self.slopes[j] + l2 * (w[j] + self.from[j]);
        step.iter_mut().zip(w).for_each(|(step, w)| *step = -w);
        let (mut active, mut dropped): (Vec<usize>, f64) = ((0..w.len()).collect(), 0.0);
        // Slopes are measured from that of the softest coefficient, which magnifies their rounding most.
        while let Some(&softest) = active.iter().max_by(|&&a, &&b| give(a).total_cmp(&give(b))) {
            let free = |j: usize| self.from[j] - (slope(j) - slope(softest)) * give(j);
            let (sum, gives) =
                active.iter().fold((-dropped, 0.0), |(s, g), &j| (s + free(j), g + give(j)));
            let place = |j: usize| free(j) - sum * (give(j) / gives);
            let (kept, gone): (Vec<usize>, Vec<usize>) =
                active.iter().partition(|&&j| place(j) > -w[j]);
            if gone.is_empty() || kept.is_empty() {
                return active.iter().for_each(|&j| step[j] = place(j).max(-w[j]));
            }
            (active, dropped) = (kept, dropped + gone.iter().map(|&j| w[j]).sum::<f64>());
        }
    }
}
