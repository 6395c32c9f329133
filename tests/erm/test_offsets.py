"""Columns and targets far from zero. With an intercept, the optimum is that of centred data."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.linear_model

from statopt import linear_model, minimize
from statopt.problems import ERM
from statopt.regularizers import Ball, Simplex


def dated(rows, columns, targets=1):
    """Data near zero, and the same with a timestamp and far targets. The shifts are exact."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    y = X @ rng.normal(size=(columns, targets)) + rng.normal(size=(rows, targets))
    levels = 1.7e9 * (np.arange(columns) == 0)
    far, high = X + levels, y + 1e11
    return far - levels, high - 1e11, far, high


def shards(X):
    return np.split(X, [1, 20])


def sparse_shards(X):
    return [sp.csr_array(part) for part in shards(X)]


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array, shards, sparse_shards])
@pytest.mark.parametrize("shape", [(200, 20), (50, 200)])
@pytest.mark.parametrize("loss", ["squared", "huber", "logistic", "multinomial"])
@pytest.mark.parametrize("penalty", [{"l2": 1e-2}, {"l1": 1e-2}])
def test_a_timestamp_and_far_targets(loss, penalty, shape, container):
    X, y, far, high = dated(*shape)
    if loss in ("logistic", "multinomial"):
        y = high = np.digitize(y, [0] if loss == "logistic" else [-1, 1])
    settings, seen = {"loss": loss, "fit_intercept": True, **penalty}, []
    near = minimize(ERM(X, y, **settings), tol=1e-12)
    problem = ERM(container(far), high, **settings)
    result = minimize(problem, tol=1e-12, callback=seen.append)
    assert result.success and result.fun == pytest.approx(near.fun, rel=1e-9)
    np.testing.assert_allclose(result.x, near.x, atol=1e-4)
    errors = far @ result.x + result.intercept - (high - y).max() - X @ near.x - near.intercept
    # A shift that all classes share does not count.
    np.testing.assert_allclose(np.diff(errors) if loss == "multinomial" else errors, 0, atol=1e-3)
    np.testing.assert_allclose(seen[-1].intercept, result.intercept, rtol=1e-4)
    assert minimize(problem, result).history.fun[0] == pytest.approx(near.fun, rel=1e-6)


@pytest.mark.parametrize("shape", [(400, 20), (50, 200)])
def test_many_targets_still_share_a_product(shape):
    X, y, far, _ = dated(*shape, targets=6)
    alphas = np.tile([1.0, 10.0], 3)
    model = linear_model.Ridge(alphas).fit(far, y)
    expected = sklearn.linear_model.Ridge(alphas).fit(X, y)
    assert model.solver_ == "cholesky" and model.gap_ <= 1e-6
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-8)
    np.testing.assert_allclose(model.predict(far), expected.predict(X), atol=1e-5)


@pytest.mark.filterwarnings("ignore::statopt.ConvergenceWarning")
@pytest.mark.parametrize("container", [np.asarray, shards])
def test_far_targets_do_not_pass_for_an_exact_fit(container):
    """Nothing is shifted where a constant column stands in for the intercept."""
    X, y, far, high = dated(200, 20)
    optimum = minimize(ERM(X, y, loss="squared", fit_intercept=True)).fun
    rows = container(np.column_stack([far, np.ones(200)]))
    result = minimize(ERM(rows, high, loss="squared"), max_passes=500)
    assert not result.success or result.fun <= 1.01 * optimum


@pytest.mark.parametrize("regularizer", [Ball(0.1), Simplex(3.0)])
def test_a_constrained_fit_on_prices(regularizer):
    rng = np.random.default_rng(0)
    moves = rng.normal(0, 0.01, (300, 600)) + rng.normal(0, 0.01, (300, 1))
    X = 100 * np.exp(moves.cumsum(0))
    index = X.mean(1)
    y = index + 0.1 * index.std() * rng.normal(size=300) > np.median(index)
    assert minimize(ERM(X, y, loss="logistic", fit_intercept=True, regularizer=regularizer)).success
