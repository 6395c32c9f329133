//! Bindings of the solvers for linear models.

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::matrix::PyMatrix;
use super::regularizer::PyRegularizer;
use super::run::{PyRun, admit_risk, catch_refusal, workers};
use crate::erm;
use crate::erm::penalty::Penalty;
use crate::erm::problem::Problem;
use crate::erm::squares::{Answer, Job, Squares};
use crate::erm::state::State;
use crate::error::{Error, admit, require};
use crate::linalg::vector;
use crate::model::loss::Loss;
use crate::model::risk::Risk;

/// An argument of Python type `statopt._risk.Risk`.
#[derive(FromPyObject)]
pub struct PyRisk<'py> {
    matrix: PyMatrix<'py>,
    loss: String,
    delta: f64,
    n_outputs: usize,
    targets: PyReadonlyArray1<'py, f64>,
    weights: PyReadonlyArray1<'py, f64>,
    fit_intercept: bool,
}

impl PyRisk<'_> {
    pub fn risk(&self) -> PyResult<Risk<'_>> {
        let loss = match self.loss.as_str() {
            "squared" => Loss::Squared,
            "huber" => Loss::Huber { delta: self.delta },
            "logistic" => Loss::Logistic,
            "squared_hinge" => Loss::SquaredHinge,
            "multinomial" => Loss::Multinomial { classes: self.n_outputs },
            other => return Err(Error::invalid("loss", "be known", other).into()),
        };
        let (targets, weights) = (self.targets.as_slice()?, self.weights.as_slice()?);
        Ok(Risk::new(self.matrix.rows()?, loss, targets, weights, self.fit_intercept))
    }
}

/// An argument of Python type `statopt.problems.ERM`.
#[derive(FromPyObject)]
pub struct PyErm<'py> {
    #[pyo3(attribute("_risk"))]
    risk: PyRisk<'py>,
    l1: f64,
    l2: f64,
    #[pyo3(attribute("_native_regularizer"))]
    regularizer: Bound<'py, PyRegularizer>,
}

impl PyErm<'_> {
    pub fn problem(&self) -> PyResult<Problem<'_>> {
        let penalty = Penalty::new(self.l1, self.l2, &self.regularizer.get().0);
        Ok(Problem { risk: self.risk.risk()?, penalty })
    }
}

#[pyfunction]
fn minimize_erm<'py>(
    py: Python<'py>,
    problem: PyErm<'py>,
    x0: Option<PyReadonlyArray1<'py, f64>>,
    run: &PyRun,
) -> PyResult<Bound<'py, PyDict>> {
    let (problem, x0) = (problem.problem()?, x0.as_ref().map(|x0| x0.as_slice()).transpose()?);
    let _reserve = admit_risk(&problem.risk)?;
    run.execute(py, |run| erm::minimize(&problem, x0, run))
}

type PyAnswer<'py> = (Bound<'py, PyArray1<f64>>, [f64; 3]);

/// The coefficients, and the intercept, objective and gap, of each job: a row of `targets`, `l2`
/// and `l1`. `problem` gives the matrix, the weights and the constraint.
#[pyfunction]
fn least_squares<'py>(
    py: Python<'py>,
    problem: PyErm<'py>,
    targets: PyReadonlyArray2<'py, f64>,
    jobs: Vec<(usize, f64, f64)>,
    threads: usize,
) -> PyResult<Option<Vec<PyAnswer<'py>>>> {
    let Problem { risk, penalty } = problem.problem()?;
    let (count, length) = targets.as_array().dim();
    let known = length == risk.count() && jobs.iter().all(|job| job.0 < count);
    require(known, "targets", "have a row for each job", count)?;
    let squares =
        Squares { design: risk.design, weights: risk.weights, targets: targets.as_slice()? };
    let job = |(target, l2, l1)| Job { target, penalty: Penalty { l1, l2, ..penalty.clone() } };
    let (jobs, workers): (Vec<Job>, _) = (jobs.into_iter().map(job).collect(), workers(threads));
    let convert = |Answer { coefficients, intercept, fun, gap }| {
        (PyArray1::from_vec(py, coefficients), [intercept, fun, gap])
    };
    // Each job keeps its coefficients and, if the rows are the fewer, a number for each of them.
    let each = 2 * risk.design.dimension() + risk.count().min(risk.design.dimension());
    let _reserve = admit(each.saturating_mul(jobs.len()) / 8 + each + risk.count() / 4)?;
    let answers = py.detach(|| catch_refusal(|| squares.solve(&jobs, &workers)))?;
    Ok(answers.map(|answers| answers.into_iter().map(convert).collect()))
}

/// The least L1 strength at which every coefficient is zero.
#[pyfunction]
fn zeroing_l1(py: Python<'_>, problem: PyErm<'_>) -> PyResult<f64> {
    let (problem, workers) = (problem.problem()?, workers(1));
    let _reserve = admit_risk(&problem.risk)?;
    py.detach(|| {
        let mut state = State::new(&problem, None, &workers)?;
        state.evaluate()?;
        Ok(vector::max_abs(problem.coefficients(&state.at.gradient)))
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("LARGEST", crate::model::inspect::LARGEST)?;
    module.add_function(wrap_pyfunction!(least_squares, module)?)?;
    module.add_function(wrap_pyfunction!(zeroing_l1, module)?)?;
    module.add_function(wrap_pyfunction!(minimize_erm, module)?)
}
