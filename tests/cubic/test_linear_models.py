"""arc and svrc on ERM, against the same objectives written in NumPy."""

from functools import partial

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
from scipy.special import expit, logsumexp, softmax

import corpora
from bench_cubic_logistic import Logistic, synthetic
from statopt import ConvergenceWarning, minimize
from statopt.problems import ERM, FiniteSum
from statopt.regularizers import L2, Box, GemanMcClure

METHODS = pytest.mark.parametrize(
    ("method", "options"), [("arc", {}), ("svrc", {}), ("svrc", {"variant": "adaptive"})]
)

# Each row's loss and its slopes, from a column of margins for each class.
LOSSES = {
    "squared": lambda z, y: ((z - y) ** 2 / 2, z - y),
    "huber": lambda z, y: ((r := (z - y).clip(-1, 1)) * (z - y - r / 2), r),
    "logistic": lambda z, y: (np.logaddexp(0, -y * z), -y * expit(-y * z)),
    "squared_hinge": lambda z, y: ((r := (1 - y * z).clip(0)) ** 2, -2 * y * r),
    "multinomial": lambda z, y: (
        logsumexp(z, 1, keepdims=True) - np.take_along_axis(z, y, 1),
        softmax(z, 1) - (y == range(3)),
    ),
}


def data(loss, n=3000, d=6):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d)) * (rng.random((n, d)) < 0.7)
    z = X @ rng.standard_normal(d) + rng.standard_normal(n) + 0.5
    labels = {"multinomial": np.digitize(z, [-1, 1]), "squared": z, "huber": z}
    return X, labels.get(loss, np.sign(z)), rng.integers(0, 4, n)


def objective(loss, X, y, weights, l2, strength, point):
    """The value and the gradient at the coefficients, followed by the intercepts."""
    point = point.reshape(X.shape[1] + 1, -1)
    w, shares = point[:-1], weights[:, None] / weights.sum()
    values, slopes = LOSSES[loss](X @ w + point[-1], y[:, None])
    penalty = (l2 / 2 * w**2 + strength * w**2 / (1 + w**2)).sum()
    gradient = X.T @ (shares * slopes) + l2 * w + 2 * strength * w / (1 + w**2) ** 2
    return (shares * values).sum() + penalty, np.append(gradient, (shares * slopes).sum(0))


@METHODS
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_what_is_reported_is_true(method, options, loss, form):
    X, y, weights = data(loss)
    penalty = {"l2": 1e-3, "regularizer": GemanMcClure(0.02)}
    problem = ERM(form(X), y, loss=loss, fit_intercept=True, sample_weight=weights, **penalty)
    result = minimize(problem, method=method, tol=1e-9, options=options)
    assert (result.status, result.gap) == ("stationary", None)

    point = np.append(result.x, result.intercept)
    value, gradient = objective(loss, X, y, weights, 1e-3, 0.02, point)
    assert result.fun == pytest.approx(value, rel=1e-13)
    assert np.linalg.norm(gradient) == pytest.approx(result.stationarity, abs=1e-13)
    hessian = scipy.optimize.approx_fprime(
        point, lambda p: objective(loss, X, y, weights, 1e-3, 0.02, p)[1]
    )
    lowest = np.linalg.eigvalsh(hessian)[0]
    assert result.details["lowest_eigenvalue"] == pytest.approx(lowest, abs=1e-6)
    assert result.stationarity <= 1e-9
    assert lowest >= -(1e-9**0.5)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("variant", ["corrected", "adaptive"])
def test_epochs_take_the_same_steps_as_on_callbacks(loss, variant):
    X, y, _ = data(loss, 400)
    d = 7 * (3 if loss == "multinomial" else 1)

    def fun(x, batch):
        return objective(loss, X[batch], y[batch], np.ones(len(batch)), 0, 0, x)

    def hess(x, batch):
        return (
            np.array([fun(x + h, batch)[1] - fun(x - h, batch)[1] for h in 1e-7 * np.eye(d)]) / 2e-7
        )

    start = np.random.default_rng(1).standard_normal(d) / 10
    options = {"variant": variant, "sigma": 10.0, "safeguards": False, "epoch_length": 3}
    solve = {"method": "svrc", "options": options, "callback": lambda point: point.passes > 2}
    ours = minimize(
        ERM(np.c_[X, np.ones(400)], y, loss=loss, regularizer=GemanMcClure(0.01)),
        start.reshape(7, -1).squeeze(),
        **solve,
    )
    theirs = minimize(
        FiniteSum(fun, n=400, hess=hess, regularizer=GemanMcClure(0.01)), start, **solve
    )
    np.testing.assert_allclose(ours.x.ravel(), theirs.x, atol=1e-6)
    assert np.abs(theirs.x - start).max() > 0.1


@METHODS
def test_a_saddle_of_the_penalty_is_left(method, options):
    """(x - 4)^2/2 + 6 x^2/(1 + x^2) is flat and concave at 1."""
    problem = ERM([[1.0]], [4.0], loss="squared", regularizer=GemanMcClure(6.0))
    result = minimize(problem, [1.0], method=method, options=options)
    assert result.history.stationarity[0] == 0
    assert result.history.lowest_eigenvalue[0] == pytest.approx(-2)
    assert result.details["lowest_eigenvalue"] > 0
    assert result.fun < result.history.fun[0] - 0.5


@METHODS
def test_a_tolerance_of_zero_ends_at_the_rounding_floor(method, options):
    problem = ERM(*synthetic(2000, 10), loss="logistic", regularizer=GemanMcClure(1e-3))
    with pytest.warns(ConvergenceWarning, match="rounding"):
        result = minimize(problem, method=method, tol=0, options=options)
    assert result.status == "stalled"
    assert result.stationarity < 1e-14
    assert len(result.history) < 100


@METHODS
@pytest.mark.parametrize("unit", [1e6, 1e9, 1e12, 1e20, 1e30])
def test_huge_columns_do_not_hide_the_intercept(method, options, unit):
    X, y, _ = data("squared", d=12)
    result = minimize(
        ERM(unit * X, y, loss="squared", fit_intercept=True), method=method, options=options
    )
    A = np.c_[np.ones(len(y)), X]
    assert result.intercept == pytest.approx(np.linalg.lstsq(A, y)[0][0], abs=1e-3)
    assert result.details["lowest_eigenvalue"] == pytest.approx(
        len(y) ** -1 / np.linalg.inv(A.T @ A)[0, 0]
    )


def test_svrc_is_the_default_and_saves_hessians():
    problem = ERM(*synthetic(40_000, 20), loss="logistic", regularizer=GemanMcClure(1e-5))
    arc = minimize(problem, method="arc", tol=1e-8)
    for options in ({}, {"variant": "adaptive"}, {"sampled_start": False}):
        svrc = minimize(problem, tol=1e-8, options=options)
        assert (svrc.method, svrc.fun) == ("svrc", pytest.approx(arc.fun, rel=1e-9))
        assert svrc.details["hessian_samples"] < 0.8 * arc.details["hessian_samples"]


@METHODS
def test_wide_sparse_data_go_through_products(method, options):
    X, y = corpora.rcv1_shaped(1000, 5000)
    problem = ERM(X, y, loss="logistic", l2=1e-5, regularizer=GemanMcClure(1e-5))
    result = minimize(problem, method=method, tol=1e-8, options=options)
    gradient = Logistic(X, y, 1e-5).fun(result.x)[1] + 1e-5 * result.x
    assert np.linalg.norm(gradient) <= 1e-8
    assert result.details["hessian_samples"] == 0
    assert result.details["lowest_eigenvalue"] >= -1e-4


@pytest.mark.parametrize("load", [corpora.adult, lambda: corpora.libsvm("a9a.libsvm.gz")])
def test_real_data_with_raw_and_dependent_columns(load):
    X, y = load()
    result = minimize(ERM(X, y, loss="logistic", regularizer=GemanMcClure(1e-3)), tol=1e-8)
    peer = Logistic(X, y, 1e-3)
    assert np.linalg.norm(peer.fun(result.x)[1]) <= 1e-8
    assert np.linalg.eigvalsh(peer.hess(result.x))[0] >= -1e-4


@METHODS
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("l2", [0, 1e-3])
def test_a_convex_model_is_certified_too(method, options, loss, l2):
    X, y, weights = data(loss)
    problem = ERM(X, y, loss=loss, regularizer=L2(l2), fit_intercept=True, sample_weight=weights)
    result = minimize(problem, method=method, options=options)
    assert result.status == "certified"
    assert result.stationarity <= 1e-6
    assert result.details["lowest_eigenvalue"] >= -1e-12
    fun = partial(objective, loss, X, y, weights, l2, 0)
    zero = np.zeros(result.x.size // 6 * 7)
    optimum = scipy.optimize.minimize(fun, zero, jac=True, method="BFGS", tol=1e-10).fun
    assert result.fun - optimum <= result.gap <= 1e-6 * result.fun


@METHODS
def test_a_small_gradient_alone_does_not_certify(method, options):
    X, y, _ = data("squared")
    result = minimize(ERM(1e-9 * X, y, loss="squared"), method=method, options=options)
    np.testing.assert_allclose(1e-9 * result.x, np.linalg.lstsq(X, y)[0], atol=2e-3)


@METHODS
def test_separable_classes_are_named(method, options):
    X = data("logistic")[0][:200] + 0.01
    with pytest.warns(ConvergenceWarning, match="separation"):
        result = minimize(ERM(X, X[:, 0] > 0, loss="logistic"), method=method, options=options)
    assert result.status == "unbounded"


@pytest.mark.parametrize("penalty", [{"l1": 0.1}, {"regularizer": Box(0, 1)}])
def test_a_penalty_with_corners_is_refused(penalty):
    with pytest.raises(ValueError, match="method must be one that fits this ERM"):
        minimize(ERM(np.eye(2), [1, 2], loss="squared", **penalty), method="arc")
