//! The matrix that quasi-Newton methods start from: the identity, the Hessian's diagonal, or that
//! diagonal with a sample's correlations among the columns that the sample has.

use faer::Mat;

use super::sampled::{Sampled, drop_shifts};
use super::shard::Moments;
use crate::erm::problem::Problem;
use crate::error::{Result, filled};
use crate::linalg::cholesky::Cholesky;
use crate::linalg::conjugate::conjugate_gradients;
use crate::linalg::vector::{self, center, error_of_sum, reciprocal};
use crate::model::extract::Extract;
use crate::model::gram::row_cost;
use crate::model::risk::Risk;
use crate::model::sweep::Design;
use crate::run::Workers;

pub struct Preconditioner<'a> {
    problem: &'a Problem<'a>,
    /// Whether it follows the data's curvature.
    pub scaled: bool,
    /// The risk's, for each unknown. It is centred if there is a sample and an intercept.
    pub diagonal: Vec<f64>,
    sample: Option<Correlations<'a>>,
}

struct Correlations<'a> {
    drawn: Risk<'a>,
    /// The columns in use, and a copy of them if the sample is sparse.
    kept: Vec<usize>,
    compact: Option<Extract>,
    shrinkage: Vec<f64>,
    constant: f64,
    model: Sampled,
    /// For narrow data, a factor of each class's block; with one class, the matrix too.
    factors: Vec<Cholesky>,
    matrix: Option<Mat<f64>>,
    workers: Workers,
}

impl<'a> Preconditioner<'a> {
    pub fn diagonal(problem: &'a Problem<'a>, scaled: bool) -> Result<Self> {
        let diagonal = filled(1.0, problem.risk.design.dimension())?;
        Ok(Self { problem, scaled, diagonal, sample: None })
    }

    /// The sample is `drawn` from `count` rows.
    pub fn sampled(
        problem: &'a Problem<'a>,
        drawn: Risk<'a>,
        count: usize,
        workers: &Workers,
    ) -> Result<Self> {
        let rows = &drawn.design.rows;
        let mut counts = filled(0u32, rows.width())?;
        let live = (0..rows.count()).filter(|&i| drawn.weights[i] > 0.0);
        live.clone().for_each(|i| rows.update(i, &mut counts, |x, n| *n += u32::from(x != 0.0)));
        let kept: Vec<usize> =
            (0..rows.width()).filter(|&j| rows.is_dense() || counts[j] > 0).collect();
        if kept.is_empty() {
            return Self::diagonal(problem, true);
        }
        // A column is trusted once it is in more rows than a row has entries.
        let (live, unseen) = (live.count().max(1) as f64, 1.0 - rows.count() as f64 / count as f64);
        // Beside an intercept, and with no penalty, only rounding would move a constant column.
        let adrift = drawn.design.intercept && problem.penalty.is_none();
        let counts = kept.iter().map(|&j| f64::from(counts[j]));
        let prior = (0.45 * unseen).max(1e-12) * (1.0 + counts.clone().sum::<f64>() / live);
        // Without a ridge, less would let rounding drive steps along dependent columns.
        let least = if problem.penalty.l2 == 0.0 { 1e-9 } else { 0.0 };
        let sample = Correlations {
            drawn,
            compact: (!rows.is_dense()).then(|| Extract::new(rows, &kept, workers)).transpose()?,
            shrinkage: counts
                .chain([live])
                .map(|count| (prior / (prior + count)).max(least))
                .collect(),
            constant: if adrift { 1e-12 + 4.0 * error_of_sum(count) } else { 0.0 },
            kept,
            model: Sampled::default(),
            factors: Vec::new(),
            matrix: None,
            workers: workers.clone(),
        };
        Ok(Self { sample: Some(sample), ..Self::diagonal(problem, true)? })
    }

    pub fn has_sample(&self) -> bool {
        self.sample.is_some()
    }

    /// Takes up the whole data's moments at `x`.
    pub fn refresh(&mut self, x: &[f64], moments: Moments) -> Result<()> {
        let (problem, design) = (self.problem, &self.problem.risk.design);
        self.diagonal.copy_from_slice(&moments.second[..x.len()]);
        let Some(sample) = &mut self.sample else { return Ok(()) };
        let whole = Moments {
            first: sample.gather(&moments.first),
            second: sample.gather(&moments.second),
        };
        let (point, workers) = (sample.gather(x), &sample.workers);
        sample.model = Sampled::new(
            &sample.risk(),
            &sample.shrinkage,
            &point,
            (&whole, sample.constant),
            workers,
        )?;
        if design.intercept {
            sample.scatter(&sample.model.diagonal, &mut self.diagonal);
        }
        (sample.factors, sample.matrix) = (Vec::new(), None);
        let (width, smooth) = (sample.kept.len(), problem.penalty.is_ridge());
        if sample.is_narrow() && (smooth || design.classes == 1) {
            for class in 0..design.classes {
                let block = sample.model.block(&sample.risk(), class, &sample.workers)?;
                let ridge = |i, j| if i == j && j < width { problem.penalty.l2 } else { 0.0 };
                let size = width + usize::from(design.intercept);
                if smooth {
                    sample.factors.push(Cholesky::new(size, |i, j| block[(i, j)] + ridge(i, j)));
                }
                sample.matrix = (design.classes == 1).then_some(block);
            }
        }
        Ok(())
    }

    /// The ridge on unknown `at`, where the matrix knows of one.
    fn ridge(&self, at: usize) -> f64 {
        let known = self.scaled && at < self.problem.risk.design.penalized();
        if known { self.problem.penalty.l2 } else { 0.0 }
    }

    /// Replaces `v` by the model of the risk's Hessian times `v`.
    pub fn multiply(&self, v: &mut [f64]) -> Result<()> {
        let part = self.sample.as_ref().map(|sample| (sample, sample.gather(v)));
        if self.scaled {
            drop_shifts(&self.diagonal, self.problem.risk.design.classes, v);
        }
        v.iter_mut().zip(&self.diagonal).for_each(|(v, d)| *v *= d);
        if let Some((sample, mut part)) = part {
            sample.multiply(&mut part)?;
            sample.scatter(&part, v);
        }
        Ok(())
    }

    /// Replaces `v` by about `(model + ridge)^-1 v`.
    pub fn solve(&self, v: &mut [f64]) -> Result<()> {
        let part = self.sample.as_ref().map(|sample| (sample, sample.gather(v)));
        for (at, (v, d)) in v.iter_mut().zip(&self.diagonal).enumerate() {
            *v *= reciprocal(d + self.ridge(at));
        }
        if let Some((sample, part)) = part {
            sample.scatter(&sample.solve(part, self.problem.penalty.l2)?, v);
        }
        Ok(())
    }

    /// Turns a gradient into that of the centred columns, to which [`Self::diagonal`] belongs.
    pub fn center_gradient(&self, v: &mut [f64]) {
        self.change_unknowns(v, Sampled::spread);
    }

    /// Turns a step of the centred columns into one of the true ones.
    pub fn uncenter_step(&self, v: &mut [f64]) {
        self.change_unknowns(v, Sampled::lift);
    }

    fn change_unknowns(&self, v: &mut [f64], change: fn(&Sampled, f64, &mut [f64])) {
        if let Some(sample) = self.sample.as_ref().filter(|sample| sample.drawn.design.intercept) {
            let mut part = sample.gather(v);
            change(&sample.model, -1.0, &mut part);
            sample.scatter(&part, v);
        }
    }
}

impl Correlations<'_> {
    fn risk(&self) -> Risk<'_> {
        let rows = self.compact.as_ref().map_or(self.drawn.design.rows, Extract::rows);
        Risk { design: Design { rows, intercept: true, ..self.drawn.design }, ..self.drawn }
    }

    /// Whether blocks take about the sample's memory at most, and the time of one iterative solve.
    fn is_narrow(&self) -> bool {
        let design = self.risk().design;
        let (width, stored) = (self.kept.len() as f64, design.rows.stored() as f64);
        let cost = design.rows.count() as f64 * row_cost(&design) + 0.02 * width.powi(3);
        design.classes as f64 * width * width <= (2.0 * stored).max(2e6)
            && cost <= (100.0 * stored).max(2e6)
    }

    /// The sample's part of `v`, with its intercepts or zeros.
    fn gather(&self, v: &[f64]) -> Vec<f64> {
        let design = &self.drawn.design;
        let mut part = Vec::with_capacity((self.kept.len() + 1) * design.classes);
        match design.classes {
            1 => part.extend(self.kept.iter().map(|&j| v[j])),
            classes => self.kept.iter().for_each(|j| part.extend(&v[j * classes..][..classes])),
        }
        part.extend(&v[design.penalized()..]);
        part.resize((self.kept.len() + 1) * design.classes, 0.0);
        part
    }

    fn scatter(&self, part: &[f64], v: &mut [f64]) {
        let (design, classes) = (&self.drawn.design, self.drawn.design.classes);
        let columns =
            self.kept.iter().copied().chain(design.intercept.then(|| design.rows.width()));
        for (j, line) in columns.zip(part.chunks_exact(classes)) {
            v[j * classes..].iter_mut().zip(line).for_each(|(v, value)| *v = *value);
        }
    }

    fn multiply(&self, v: &mut [f64]) -> Result<()> {
        let Some(matrix) = &self.matrix else {
            return self.model.multiply(&self.risk(), v, &self.workers);
        };
        vector::transform(matrix, v);
        self.workers.check()
    }

    fn solve(&self, mut v: Vec<f64>, l2: f64) -> Result<Vec<f64>> {
        let (classes, intercept) = (self.model.classes, self.drawn.design.intercept);
        let penalized = self.kept.len() * classes;
        if let [factor] = &self.factors[..] {
            factor.solve(&mut v[..penalized + usize::from(intercept)]);
            return Ok(v);
        }
        let multiply = |v: &mut [f64]| {
            let w = v[..penalized].to_vec();
            self.multiply(v)?;
            vector::axpy(l2, &w, v);
            if !intercept {
                v[penalized..].fill(0.0);
            }
            Ok(())
        };
        let jacobi = self.jacobi(l2);
        let precondition = |v: &mut [f64]| {
            center(classes, v);
            if self.factors.is_empty() {
                self.model.spread(-1.0, v);
                jacobi(v);
            }
            for (class, factor) in self.factors.iter().enumerate() {
                let cells = (class..penalized + usize::from(intercept) * classes).step_by(classes);
                let mut line: Vec<f64> = cells.clone().map(|at| v[at]).collect();
                factor.solve(&mut line);
                cells.zip(line).for_each(|(at, solved)| v[at] = solved);
            }
            center(classes, v);
        };
        conjugate_gradients(v, (0.03, 200), multiply, precondition)
    }

    /// Solves with the centred diagonal and returns to the true unknowns. Without an intercept
    /// the mean row is a term of rank one beside the diagonal.
    fn jacobi(&self, l2: f64) -> impl Fn(&mut [f64]) {
        let (model, penalized) = (&self.model, self.kept.len() * self.model.classes);
        let ridged = |(at, d): (usize, &f64)| reciprocal(d + if at < penalized { l2 } else { 0.0 });
        let inverse: Vec<f64> = model.diagonal.iter().enumerate().map(ridged).collect();
        let mut compliances = inverse[penalized..].to_vec();
        for (line, mean) in inverse.chunks_exact(model.classes).zip(&model.means) {
            vector::inline::axpy(mean * mean, line, &mut compliances);
        }
        move |v| {
            v.iter_mut().zip(&inverse).for_each(|(v, inverse)| *v *= inverse);
            model.lift(-1.0, v);
            if !self.drawn.design.intercept {
                let mut back = vec![0.0; v.len()];
                for (k, compliance) in compliances.iter().enumerate() {
                    back[penalized + k] = v[penalized + k] * reciprocal(*compliance);
                }
                model.spread(1.0, &mut back);
                v.iter_mut().zip(back).zip(&inverse).for_each(|((v, b), i)| *v += b * i);
                v[penalized..].fill(0.0);
            }
        }
    }
}
