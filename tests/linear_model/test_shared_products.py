"""Least squares from one product of the matrix with itself, and other shortcuts of wide data."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import linear_model as sk

import corpora
import statopt
from reference import LOSSES, Case, awkward_case, plain_case
from statopt import _core
from statopt.linear_model import ElasticNet, Lasso, Ridge, regularization_path
from statopt.problems import ERM
from statopt.regularizers import Box


def exact_objective(case, w, b):
    """In rationals, because the gaps are near the rounding of floats."""
    exact = np.vectorize(Fraction, otypes=[object])
    w, weights = (
        exact(w),
        exact(np.ones(len(case.y)) if case.sample_weight is None else case.sample_weight),
    )
    risk = weights @ (exact(case.X) @ w + Fraction(b) - exact(case.y)) ** 2 / weights.sum() / 2
    return risk + Fraction(case.l2) / 2 * (w @ w) + Fraction(case.l1) * np.abs(w).sum()


@pytest.mark.filterwarnings("ignore::statopt.ConvergenceWarning")
def test_the_gap_covers_the_error_on_awkward_data():
    proven = 0
    for seed in range(300):
        case = awkward_case(seed, [(30, 5), (6, 20)][seed % 2])
        case = case.but(loss="squared", y=case.y * 1.0, bounds=case.bounds and (0, np.inf))
        case = case.but(X=case.X + 1e5 * (seed % 7 == 0), l2=case.l2 or 1e-9 * (case.l1 == 0))
        jobs = [(0, case.l2, case.l1)]
        ((w, (b, fun, gap)),) = _core.least_squares(case.problem(), case.y[None], jobs, 1)
        best = statopt.minimize(case.problem(), tol=0)
        own = exact_objective(case, w, b)
        assert own - exact_objective(case, best.x, best.intercept) <= gap, seed
        assert abs(fun - own) <= gap
        proven += gap <= 1e-6 * fun
    assert proven > 180


@pytest.mark.parametrize("shape", [(300, 20), (40, 400)])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array, lambda X: X.astype(np.float32)])
@pytest.mark.parametrize("intercept", [False, True])
def test_many_ridges_match_scikit_learn(shape, layout, intercept):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(3, 1, shape).astype(np.float32).astype(float), rng.normal(5, 1, (shape[0], 7))
    weights, alphas = rng.choice([0.0, 1.0, 4.0], len(X)), [1, 1, 1, 0.1, 10, 10, 1]
    ours = Ridge(alphas, fit_intercept=intercept).fit(layout(X), Y, weights)
    theirs = sk.Ridge(np.array(alphas), fit_intercept=intercept).fit(X, Y, weights)
    assert (ours.solver_, ours.gap_ <= 1e-6) == ("cholesky", True)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-9)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-8)


@pytest.mark.parametrize("positive", [False, True])
def test_many_targets_along_a_path_match_scikit_learn(positive):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 15)) + rng.normal(size=(200, 1))
    Y, alphas = X[:, :3] - X[:, 3:6] + rng.normal(size=(200, 3)), [0.01, 1.0, 0.1]
    path = regularization_path(ElasticNet(positive=positive), X, Y, alphas)
    for alpha, coef in zip(alphas, path.coefs, strict=True):
        theirs = sk.ElasticNet(alpha, positive=positive, tol=1e-14).fit(X, Y).coef_
        np.testing.assert_allclose(coef, theirs, atol=1e-8)
        np.testing.assert_array_equal(coef == 0, theirs == 0)


@pytest.mark.parametrize("model", [Ridge(1e-6), Lasso(1e-4)])
def test_newton_takes_over_where_the_product_has_lost_the_digits(model):
    case = plain_case("squared", 200, 5)
    near = type(model)(model.alpha).fit(case.X, case.y)
    far = model.fit(case.X + 1e5, case.y)
    assert far.gap_ <= 1e-6
    np.testing.assert_allclose(far.coef_, near.coef_, atol=2e-3)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("intercept", [False, True])
def test_wide_dense_rows_are_solved_in_their_span(loss, intercept):
    case = plain_case(loss, 80, 1500, l2=1e-2, fit_intercept=intercept)
    X = case.X + 0.5
    X[1], X[2] = X[0], 0  # The rows' products are singular.
    case = case.but(X=X)
    result = statopt.minimize(case.problem(), method="newton")
    assert result.fun - case.optimum(result) <= result.gap + 1e-13 <= 1.01e-6 * result.fun
    assert len(result.history) <= 3


@pytest.mark.parametrize(("loss", "l1"), [("logistic", 0), ("multinomial", 0), ("squared", 0.01)])
def test_empty_columns_change_nothing(loss, l1):
    case = plain_case(loss, l2=1e-2, l1=l1, fit_intercept=True)
    places, stored = np.arange(10) * 997 + 5, sp.csr_array(case.X)
    X = sp.csr_array((stored.data, places[stored.indices], stored.indptr), (120, 10_000))
    narrow, seen = statopt.minimize(case.problem(), tol=1e-12), []
    start = np.ones((10_000, *narrow.x.shape[1:]))
    wide = statopt.minimize(
        ERM(X, case.y, **case.keywords()), start, tol=1e-12, callback=seen.append
    )
    np.testing.assert_allclose(wide.x[places], narrow.x, atol=1e-6)
    assert not np.delete(wide.x, places, axis=0).any()
    assert seen[0].x.shape == start.shape
    boxed = ERM(X, case.y, **case.keywords() | {"regularizer": Box(1, 2)})
    assert statopt.minimize(boxed).x.min() == 1


def test_nearly_orthogonal_rows_need_no_acceleration():
    X, y = corpora.rcv1_shaped(300, 20_000)
    case = Case(X.toarray(), y, "logistic", l2=1e-5, sparse=True)
    assert statopt.minimize(case.problem()).passes < 25
