//! The cubic methods on a `FiniteSum`, with its `hess` or `hessp`.

use std::rc::Rc;

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::cubic::{Hessian, Point, Samples, SmoothPenalty, Terms, minimize};
use crate::error::{Error, Result, admit, filled};
use crate::linalg::vector;
use crate::model::objective::{Batch, Objective, Population};
use crate::python::composite::callback::{accumulate, argument};
use crate::python::composite::finite_sum::PyFiniteSum;
use crate::python::regularizer::PyRegularizer;
use crate::python::run::PyRun;

/// Above this dimension `hessp` is preferred to `hess`, and a sparse matrix stays sparse.
const DENSE_UP_TO: usize = 200;

#[pyfunction]
pub fn cubic_finite_sum<'py>(
    py: Python<'py>,
    sum: &PyFiniteSum,
    hess: Option<Py<PyAny>>,
    hessp: Option<Py<PyAny>>,
    regularizer: &PyRegularizer,
    x0: PyReadonlyArray1<f64>,
    run: &PyRun,
) -> PyResult<Bound<'py, PyDict>> {
    let _reserve = admit(x0.as_array().len())?;
    let x0 = x0.as_array().to_vec();
    let penalty = SmoothPenalty::new(0.0, &regularizer.0, x0.len())?;
    let hess = hess.filter(|_| hessp.is_none() || x0.len() <= DENSE_UP_TO);
    let (hess, hessp) = (hess.as_ref(), hessp.as_ref());
    run.execute(py, |run| {
        minimize(&Callbacks { sum, hess, hessp, samples: Samples::default() }, penalty, x0, run)
    })
}

struct Callbacks<'a> {
    sum: &'a PyFiniteSum,
    hess: Option<&'a Py<PyAny>>,
    hessp: Option<&'a Py<PyAny>>,
    samples: Samples,
}

impl Callbacks<'_> {
    fn gradient(&self, x: &[f64], batch: &Batch) -> Result<(f64, Vec<f64>)> {
        self.samples.gradients.update(|used| used + self.sum.size(batch));
        let mut gradient = filled(0.0, x.len())?;
        Ok((self.sum.evaluate(x, batch, &mut gradient)?, gradient))
    }

    fn products<'s>(&'s self, hessp: &'s Py<PyAny>, x: &[f64], batch: &Rc<Batch>) -> Hessian<'s> {
        let (x, batch) = (x.to_vec(), Rc::clone(batch));
        Hessian::Operator(Box::new(move |v, image| {
            self.samples.products.update(|used| used + self.sum.size(&batch));
            image.fill(0.0);
            Python::attach(|py| {
                py.check_signals()?;
                self.sum.source.visit(py, &batch, |part, weight| {
                    let returned =
                        hessp.bind(py).call1((argument(py, &x), argument(py, v), part))?;
                    accumulate("the result of hessp", &returned, &[v.len()], weight, image)
                })
            })
        }))
    }

    /// Adds up what `hess` returns. Operators and large sparse matrices are kept as they are.
    fn matrices(&self, hess: &Py<PyAny>, x: &[f64], batch: &Batch) -> Result<Hessian<'_>> {
        let (dimension, size) = (x.len(), self.sum.size(batch));
        self.samples.hessians.update(|used| used + size);
        let (mut dense, mut operators) = (Vec::new(), Vec::new());
        Python::attach(|py| {
            self.sum.source.visit(py, batch, |part, weight| {
                let returned = hess.bind(py).call1((argument(py, x), part))?;
                let sparse = dimension > DENSE_UP_TO && returned.hasattr("tocsr")?;
                if sparse || returned.hasattr("matvec")? {
                    // The user's function may go on to write to the same matrix.
                    let copy = || returned.call_method1("tocsr", (true,));
                    operators.push((weight, if sparse { copy()? } else { returned }.unbind()));
                    return Ok(());
                }
                if dense.is_empty() {
                    dense = filled(0.0, dimension.saturating_mul(dimension))?;
                }
                accumulate("the result of hess", &returned, &[dimension; 2], weight, &mut dense)
            })
        })?;
        let dense = Hessian::Matrix(dense);
        if operators.is_empty() {
            return Ok(dense);
        }
        Ok(Hessian::Operator(Box::new(move |v, image| {
            self.samples.products.update(|used| used + size);
            image.fill(0.0);
            dense.multiply(v, image)?;
            Python::attach(|py| {
                py.check_signals()?;
                operators.iter().try_for_each(|(weight, operator)| {
                    let returned = operator.bind(py).matmul(argument(py, v))?;
                    accumulate(
                        "a product with the result of hess",
                        &returned,
                        &[v.len()],
                        *weight,
                        image,
                    )
                })
            })
        })))
    }
}

impl Terms for Callbacks<'_> {
    type Cache = ();

    fn count(&self) -> usize {
        self.sum.pass()
    }

    fn samples(&self) -> &Samples {
        &self.samples
    }

    fn evaluate(&self, x: Vec<f64>) -> Result<Point<()>> {
        let (value, gradient) = self.gradient(&x, &Batch::All)?;
        Ok(Point { x, value, gradient, cache: () })
    }

    fn hessian(&self, at: &Point<()>) -> Result<Hessian<'_>> {
        self.sampled_hessian(&at.x, &Rc::new(Batch::All))
    }

    fn sampled_hessian(&self, x: &[f64], batch: &Rc<Batch>) -> Result<Hessian<'_>> {
        match (self.hess, self.hessp) {
            (Some(hess), _) => self.matrices(hess, x, batch),
            (None, Some(hessp)) => Ok(self.products(hessp, x, batch)),
            (None, None) => Err(Error::invalid("hess or hessp", "be given", "neither")),
        }
    }

    fn gradient_change(
        &self,
        from: &Point<()>,
        x: &[f64],
        batch: &Rc<Batch>,
        corrected: bool,
    ) -> Result<Vec<f64>> {
        let mut change = self.gradient(x, batch)?.1;
        match **batch {
            Batch::All => vector::axpy(-1.0, &from.gradient, &mut change),
            _ => vector::axpy(-1.0, &self.gradient(&from.x, batch)?.1, &mut change),
        }
        if corrected {
            let hessian = match self.hessp {
                Some(hessp) => self.products(hessp, &from.x, batch),
                None => self.sampled_hessian(&from.x, batch)?,
            };
            let (mut moved, mut image) = (x.to_vec(), filled(0.0, x.len())?);
            vector::axpy(-1.0, &from.x, &mut moved);
            hessian.multiply(&moved, &mut image)?;
            vector::axpy(-1.0, &image, &mut change);
        }
        Ok(change)
    }
}
