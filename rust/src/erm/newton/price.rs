//! What passes, Hessians and their factors cost.

use crate::model::sweep::Design;

/// The most unknowns in one factor: it must not hold up Ctrl-C.
pub const LARGEST_FACTOR: usize = 2500;

/// Roughly the nanoseconds of one pass.
pub fn pass_cost(design: &Design) -> f64 {
    let (rows, classes) = (&design.rows, design.classes as f64);
    let entry =
        if rows.is_dense() { 0.25 + 0.04 * (classes - 1.0) } else { 0.9 + 0.2 * (classes - 1.0) };
    entry * rows.stored() as f64
        + (4.0 + 3.0 * classes) * rows.count() as f64
        + design.dimension() as f64
        + 2e3
}

/// Roughly the nanoseconds of a Cholesky factor.
pub fn factor_cost(size: usize) -> f64 {
    (size as f64).powi(2) * (0.006 * size as f64 + 4.0)
}

/// The price of one way to form and factor the Hessian, in passes.
#[derive(Clone, Copy)]
pub(super) struct Price {
    pub row: f64,
    pub factor: f64,
    /// How many rows a sampled Hessian takes.
    pub sample: f64,
}

impl Price {
    /// For `grams` Gram matrices, at `row` nanoseconds a row, that make `factors` factors of `size` unknowns.
    pub fn new(
        design: &Design,
        row: f64,
        grams: usize,
        factors: usize,
        size: usize,
    ) -> Option<Self> {
        let (pass, count) = (pass_cost(design), design.rows.count() as f64);
        let row = grams as f64 * (row + 2.0) / pass;
        let order = size as f64;
        let factor = factors as f64 * factor_cost(size) / pass;
        let wanted = (10.0 * order / (grams as f64 / factors as f64).powf(0.25)).max(1.0 / row);
        let sample = if wanted > 0.5 * count { count } else { wanted };
        (size <= LARGEST_FACTOR && factors * size * size <= 1 << 26).then_some(Self {
            row,
            factor,
            sample,
        })
    }

    pub fn of(&self, rows: f64) -> f64 {
        rows * self.row + self.factor
    }
}
