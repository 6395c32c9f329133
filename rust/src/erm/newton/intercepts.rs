//! The Hessian's block for the intercepts, and the shift that all classes share.

use faer::Mat;

use crate::linalg::cholesky::Cholesky;
use crate::model::curvature::Curvature;
use crate::model::sweep::Design;

/// The factor of the Hessian's block for the intercepts; of nothing if there are none.
pub fn intercept_factor(design: &Design, curvature: &Curvature) -> Cholesky {
    let size = design.dimension() - design.penalized();
    let entry = |k, l| (0..curvature.rows.len()).map(|at| curvature.entry(at, size, k, l)).sum();
    let mut block = Mat::from_fn(size, size, entry);
    if size > 1 {
        stiffen_shift(&mut block, 0, size);
    }
    Cholesky::new(size, |k, l| block[(k, l)])
}

/// Gives curvature to the shift shared by the `classes` unknowns from `first`. The gradient has no
/// part along it, so the step stays as it was, and the matrix is no longer singular.
pub fn stiffen_shift(matrix: &mut Mat<f64>, first: usize, classes: usize) {
    let cells = first..first + classes;
    let level = cells.clone().map(|k| matrix[(k, k)]).sum::<f64>() / (classes * classes) as f64;
    cells.clone().for_each(|k| cells.clone().for_each(|l| matrix[(k, l)] += level));
}
