//! The inverse Hessian of a problem with few rows, through the products of those rows (Woodbury).
//!
//! With centred rows `A` and curvatures `S^2`, `(l2 I + A'S^2 A)^-1` is
//! `(I - A'S (l2 I + S A A'S)^-1 S A) / l2`. Several classes get one such block each.

use faer::Mat;

use super::price::{LARGEST_FACTOR, factor_cost, pass_cost};
use crate::erm::state::State;
use crate::error::{Result, filled};
use crate::linalg::vector;
use crate::model::curvature::Curvature;
use crate::model::kernel::{self, Centred};
use crate::model::sweep::{Design, Entries, Sweep};

/// The passes that the products and a few factors cost, if the rows are few enough.
pub fn price(design: &Design) -> Option<f64> {
    let (rows, products) = (&design.rows, kernel::cost(&design.rows));
    let factors = 3.0 * design.classes as f64 * factor_cost(rows.count());
    let fits = rows.count() <= LARGEST_FACTOR && design.classes * rows.count().pow(2) <= 1 << 26;
    fits.then(|| (products + factors) / pass_cost(design))
}

pub struct Inverse {
    blocks: Vec<Centred>,
    ridge: f64,
}

impl Inverse {
    /// `curvature` must hold each row at most once.
    pub fn new(state: &State, products: &Mat<f64>, curvature: &Curvature) -> Result<Self> {
        let (design, rows) = (&state.problem.risk.design, &curvature.rows);
        let own = |k: usize| {
            (0..rows.len()).map(move |at| curvature.entry(at, design.classes, k, k).max(0.0))
        };
        // The formula subtracts numbers that agree to as many digits as the ridge lies below the Hessian.
        let trace: f64 = own(0).zip(rows).map(|(h, &i)| h * products[(i, i)]).sum();
        let ridge = state.problem.penalty.l2.max(1e-12 * trace).max(1e-290);
        let block = |k: usize| {
            state.workers.check()?;
            let h: Vec<f64> = own(k).collect();
            Ok(Centred::new(products, rows, &h, design.intercept, ridge))
        };
        Ok(Self { blocks: (0..design.classes).map(block).collect::<Result<_>>()?, ridge })
    }

    /// `out = inverse * residual`, for two passes.
    pub fn apply(
        &self,
        state: &State,
        rows: &[usize],
        residual: &[f64],
        out: &mut [f64],
    ) -> Result<()> {
        let design = Design { intercept: false, ..state.problem.risk.design };
        let (classes, (pull, intercept_pull)) =
            (design.classes, residual.split_at(design.penalized()));
        let (w, b) = out.split_at_mut(pull.len());
        let mut cells = filled(0.0, rows.len() * classes)?;
        // `w = pull - X'cells`, then `cells = X w`.
        let mut project = |cells: &mut [f64]| {
            let sweep =
                Sweep { batch: Some(rows), output: Some((w, Entries::Plain)), ..Sweep::default() };
            design.sweep(sweep, &state.workers, &|at, values, _| {
                values.copy_from_slice(&cells[at.start * classes..at.end * classes]);
                0.0
            })?;
            w.iter_mut().zip(pull).for_each(|(w, pull)| *w = (pull - *w) / self.ridge);
            let sweep =
                Sweep { batch: Some(rows), input: Some(w), output: None, stores: [cells, &mut []] };
            design.sweep(sweep, &state.workers, &|_, values, [cells, _]| {
                cells.copy_from_slice(values);
                0.0
            })
        };
        let share =
            |k: usize| intercept_pull.get(k).map_or(0.0, |pull| pull / self.blocks[k].total);
        let mean = |k: usize, cells: &[f64]| {
            let Centred { roots, total, .. } = &self.blocks[k];
            roots
                .iter()
                .zip(cells.iter().skip(k).step_by(classes))
                .map(|(root, z)| root * root * z)
                .sum::<f64>()
                / total
        };
        for (k, block) in self.blocks.iter().enumerate() {
            cells
                .iter_mut()
                .skip(k)
                .step_by(classes)
                .zip(&block.roots)
                .for_each(|(cell, root)| *cell = root * root * share(k));
        }
        project(&mut cells)?;
        for (k, Centred { roots, total, factor }) in self.blocks.iter().enumerate() {
            let centre = mean(k, &cells);
            let mut solved: Vec<f64> = roots
                .iter()
                .zip(cells.iter().skip(k).step_by(classes))
                .map(|(root, z)| self.ridge * root * (z - centre))
                .collect();
            factor.solve(&mut solved);
            let shift = share(k) - vector::dot(roots, &solved) / total;
            for ((cell, root), solved) in
                cells.iter_mut().skip(k).step_by(classes).zip(roots).zip(solved)
            {
                *cell = root * (solved + root * shift);
            }
        }
        project(&mut cells)?;
        b.iter_mut().enumerate().for_each(|(k, b)| *b = share(k) - mean(k, &cells));
        if classes > 1 {
            super::search::center(state.problem, &vec![0.0; out.len()], out);
        }
        Ok(())
    }
}
