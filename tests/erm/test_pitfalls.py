"""Data on which other libraries go wrong."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression

import corpora
import statopt
from reference import LOSSES, Case, labelled, plain_case
from statopt import minimize
from statopt.problems import ERM

PENALTIES = [{"l2": 1e-3}, {"l1": 1e-3}, {}]


@pytest.mark.parametrize("method", ["auto", "svrg", "saga", "sarah", "sdca"])
def test_heavy_weights_equal_repeated_rows(method):
    weights = np.ones(200, int)
    weights[:3], weights[3:6] = 1000, 0
    case = plain_case("logistic", rows=200, l2=0.01, fit_intercept=True, sample_weight=weights)
    repeated = case.but(X=case.X.repeat(weights, 0), y=case.y.repeat(weights), sample_weight=None)
    result = minimize(case.problem(), method=method, tol=1e-12)
    case.check(result)
    assert_allclose(result.x, minimize(repeated.problem(), tol=1e-12).x, atol=1e-5)


def test_a_class_of_zero_weight_is_as_good_as_dropped():
    case = plain_case("multinomial", l2=0.01, fit_intercept=True)
    kept = case.y != 1
    dropped = minimize(case.but(X=case.X[kept], y=case.y[kept] // 2).problem())
    assert minimize(case.but(sample_weight=kept).problem()).fun == pytest.approx(
        dropped.fun, rel=1e-6
    )


@pytest.mark.parametrize("method", ["auto", "svrg", "saga", "sarah", "spider", "sdca"])
def test_a_small_step_is_not_convergence(method):
    X = np.array([[-1.0], [0.0], [1.0]])
    for seed in range(20):
        result = minimize(
            ERM(X, X[:, 0], loss="squared", l2=0.25, l1=0.25), method=method, seed=seed
        )
        assert result.x[0] == pytest.approx((2 / 3 - 0.25) / (2 / 3 + 0.25), abs=1e-3)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("sparse", [False, True])
def test_scaled_and_offset_columns(loss, penalty, sparse):
    case = plain_case(loss, fit_intercept=True, sparse=sparse, **penalty)
    for options in (None, {"solver": "iterative"}):
        scaled = case.but(X=case.X * np.r_[1e4, np.ones(9)])
        scaled.check(minimize(scaled.problem(), method="newton", options=options))
    offset = minimize(case.but(X=case.X + 1000).problem())
    assert offset.success and offset.fun == pytest.approx(case.optimum(), rel=1e-6)


@pytest.mark.parametrize("method", ["svrg", "saga", "sarah", "spider"])
def test_stochastic_methods_take_one_large_column(method):
    case = plain_case("logistic", l2=1e-3, fit_intercept=True, sparse=True)
    case.X[:, 0] *= 1e4
    case.check(minimize(case.problem(), method=method, max_passes=600))


def test_targets_far_from_zero():
    case = plain_case("squared", l2=1e-3, fit_intercept=True)
    result = minimize(case.but(y=case.y + 1e9).problem())
    assert result.success and result.fun == pytest.approx(case.optimum(), rel=2e-6)


@pytest.mark.parametrize("penalty", [{"l2": 1 / 32561}, {"l1": 1e-4}])
def test_raw_adult(penalty):
    X, y = corpora.adult()
    case = Case(X, y, "logistic", fit_intercept=True, **penalty)
    dense, sparse = (minimize(case.but(sparse=on).problem()) for on in (False, True))
    assert dense.success and dense.fun == pytest.approx(sparse.fun, rel=1e-6)
    assert dense.fun == pytest.approx(case.objective(dense.x, dense.intercept), rel=1e-12)
    if "l2" in penalty:
        other = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y)
        assert dense.fun == pytest.approx(
            case.objective(other.coef_[0], other.intercept_), rel=1e-6
        )


@pytest.mark.parametrize("method", ["auto", "svrg", "saga", "sarah", "spider", "sdca"])
@pytest.mark.parametrize("sparse", [False, True])
def test_zero_and_tiny_rows_and_columns(method, sparse):
    case = plain_case("logistic", l2=0.01, l1=0.001, fit_intercept=True, sparse=sparse)
    case.X[:, 2], case.X[5], case.X[6] = 0, 0, 3.7e-208
    for X in (case.X, 0 * case.X, 1e-200 * case.X):
        for intercept in (False, True):
            changed = case.but(X=X, fit_intercept=intercept)
            changed.check(minimize(changed.problem(), method=method))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("size", [1e10, 1e30])
def test_a_huge_value_gives_the_optimum_or_a_warning(loss, size):
    case = plain_case(loss, l2=0.01, fit_intercept=True)
    case.X[7, 0] = size
    with warnings.catch_warnings(action="ignore"):
        result = minimize(case.problem())
    # At this size the row is fitted at no cost, or the column is of no use to the others.
    rest = case.but(X=np.delete(case.X, 7, 0), y=np.delete(case.y, 7), l2=0.01 * 120 / 119)
    assert result.passes < 3000
    if result.success and loss in ("logistic", "squared_hinge"):
        sign = (0, np.inf) if case.y[7] > 0 else (-np.inf, 0)
        free = minimize(rest.problem(), tol=1e-10)
        best = free.fun if sign[0] <= free.x[0] <= sign[1] else rest.but(X=rest.X[:, 1:]).optimum()
        assert result.fun == pytest.approx(best * 119 / 120, rel=2e-6)


def test_a_value_beyond_the_limit_is_refused():
    with pytest.raises(ValueError, match=r"X must .* 1e50 .* 1e100 at row 1, column 0"):
        ERM([[1.0], [1e100]], [0, 1], loss="logistic")


@pytest.mark.parametrize("method", ["auto", "svrg", "sdca"])
@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
def test_separable_classes_are_named(method, loss):
    X = np.random.default_rng(0).normal(size=(40, 3))
    X[:, 0] += np.sign(X[:, 0])
    with pytest.warns(statopt.ConvergenceWarning, match="separation"):
        result = minimize(ERM(X, X[:, 0] > 0, loss=loss, fit_intercept=True), method=method)
    assert result.status == "unbounded" and not result.success


def test_partly_separable_classes_are_named():
    case = plain_case("logistic", fit_intercept=True)
    case.X[:, 0] = (case.y > 0) & (np.arange(120) < 9)
    with pytest.warns(statopt.ConvergenceWarning, match="separation"):
        result = minimize(case.problem())
    assert result.fun == pytest.approx(case.optimum(), rel=1e-6)


@pytest.mark.parametrize("name", ["breast cancer", "a9a"])
def test_real_data_without_a_penalty_are_separable(name):
    X, y = corpora.libsvm("a9a.libsvm.gz") if name == "a9a" else load_breast_cancer(return_X_y=True)
    with pytest.warns(statopt.ConvergenceWarning, match="separation"):
        minimize(ERM(X, y, loss="logistic", fit_intercept=True))


@pytest.mark.parametrize("method", ["auto", "svrg", "saga", "sarah", "sdca"])
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_tolerance_below_rounding_stops_at_the_floor(method, penalty, dtype):
    case = plain_case("logistic", fit_intercept=True, **penalty)
    result = minimize(case.but(X=case.X.astype(dtype)).problem(), method=method, tol=1e-30)
    assert result.success and "rounding floor" in result.message
    assert 0 < result.gap < 1e-13 and result.passes < 1000


def test_an_exact_fit_is_certified():
    X = np.random.default_rng(0).normal(size=(30, 50))
    result = minimize(ERM(X, X[:, 0], loss="squared"))
    assert result.success and np.abs(X @ result.x - X[:, 0]).max() < 1e-10


@pytest.mark.parametrize("penalty", [{"l2": 1e-3}, {"l2": 1e-7}, {"l1": 2e-4}])
def test_wide_sparse_data_with_raw_columns(penalty):
    X, y = corpora.rcv1_shaped(2000, 6000)
    raw = np.random.default_rng(0).lognormal([10, 3], 1, (2000, 2))
    X = sp.hstack([X, raw], "csr")
    result = minimize(ERM(X, y, loss="logistic", fit_intercept=True, **penalty))
    assert result.success and result.passes < 1500
    case = Case(X, y, "logistic", **penalty)
    assert result.fun == pytest.approx(case.objective(result.x, result.intercept), rel=1e-12)


@pytest.mark.parametrize("method", ["auto", "svrg", "saga", "sarah", "spider", "sdca"])
def test_news20_matches_liblinear(method):
    X, y = corpora.news20()
    other = LogisticRegression(solver="liblinear", dual=True, fit_intercept=False, tol=1e-5).fit(
        X, y
    )
    optimum = Case(X, y, "logistic", l2=1 / len(y)).objective(other.coef_[0])
    result = minimize(ERM(X, y, loss="logistic", l2=1 / len(y)), method=method)
    assert result.success and -1e-11 <= result.fun - optimum <= result.gap and result.passes < 50


def test_auto_leaves_ascent_when_it_slows():
    X, y = corpora.rcv1_shaped(3000, 6000)
    X = sp.vstack([X, 8 * X[:20], 8 * X[:20]], "csr")  # Long rows, twice with opposite targets.
    y = np.r_[y, y[:20], -y[:20]]
    result = minimize(ERM(X, y, loss="squared", l2=1 / len(y)))
    assert result.success and result.method == "sdca+newton" and result.passes < 100


def test_an_l1_term_that_zeroes_everything():
    X, y = corpora.rcv1_shaped(40_000, 3000)
    for intercept in (False, True):
        result = minimize(ERM(X, y, loss="squared", l1=0.1, fit_intercept=intercept))
        assert result.success and not result.x.any()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("sparse", [False, True])
def test_few_rows_of_many_unscaled_columns(loss, intercept, sparse):
    rng = np.random.default_rng(0)
    X = rng.lognormal(rng.normal(3, 2, 3000), 0.5, (60, 3000))
    case = Case(X, labelled(X, loss, rng), loss, l2=1 / 60, fit_intercept=intercept, sparse=sparse)
    result = minimize(case.problem())
    assert result.success and result.passes < 3000
    # The optimum lies in the span of the rows, where the problem is small.
    small = minimize(case.but(X=X @ np.linalg.qr(X.T)[0], sparse=False).problem(), tol=1e-9)
    assert result.fun == pytest.approx(small.fun, rel=1e-6)


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_a_weak_l1_term_on_wide_data(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 500))
    y = 2e5 + 3e4 * (X[:, :10].sum(1) + rng.normal(size=50))
    result = minimize(ERM(X, y, loss=loss, l1=0.01, fit_intercept=True))
    assert result.success and np.count_nonzero(result.x) <= 50


@pytest.mark.parametrize("penalty", [{"l2": 1e-6}, {"l1": 1.0}, {}])
def test_many_rows_of_few_distinct_values(penalty):
    """Sums of equal terms round the same way every time."""
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((1_000_000, 3)) < 0.1)
    y = 1.0 * (rng.random(len(X)) < 0.1 * (1 + X[:, 0]))
    assert minimize(ERM(X, y, loss="squared", fit_intercept=True, **penalty)).success


def test_non_negative_least_squares_with_dependent_columns():
    X, y = corpora.libsvm("a9a.libsvm.gz")
    box = statopt.regularizers.Box(lower=0)
    problem = ERM(X, y, loss="squared", regularizer=box, fit_intercept=True)
    assert all(minimize(problem, n_threads=threads).success for threads in (1, 2, 3))


@pytest.mark.parametrize("seed", range(16))
def test_several_classes_with_an_l1_term_and_a_timestamp(seed):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(3000, 5))
    X = np.c_[Z, 1.7e9 + rng.uniform(0, 1e6, 3000)]
    y = np.digitize(Z.sum(1) + rng.logistic(size=3000), [-1, 2])
    raw, centred = (
        minimize(ERM(data, y, loss="multinomial", l1=1e-5, fit_intercept=True))
        for data in (X, X - X.mean(0))
    )
    assert raw.success and raw.fun == pytest.approx(centred.fun, rel=1e-6)


@pytest.mark.filterwarnings("ignore::statopt.ConvergenceWarning")
def test_a_column_that_rounding_sets_apart_is_not_taken_for_a_copy():
    """In a close fit the slope along their difference is below the margins' rounding."""
    for seed in range(200):
        rng = np.random.default_rng(seed)
        first = 1e6 * rng.normal(size=6)
        X = np.column_stack([first, first.astype(np.float32)])
        y = 1e-6 * first + 10.0 ** -rng.integers(3, 8) * rng.normal(size=6)
        result = minimize(ERM(X, y, loss="squared", fit_intercept=True))
        apart = np.column_stack([1e-6 * first, 30 * (X[:, 1] - first), np.ones(6)])
        least = np.linalg.lstsq(apart, y)[1][0] / 12
        assert result.fun - least <= result.gap + 1e-6 * least, seed


def test_a_lasso_that_uses_up_the_rows_is_certified():
    """Coordinate descent crawls here, though no one solve of it costs as much as a factor."""
    X, y = corpora.rcv1_shaped(2000, 6000)
    weights = np.random.default_rng(0).exponential(size=2000)
    result = minimize(ERM(X, y, loss="squared", l1=1e-7, sample_weight=weights))
    slopes = X.T @ (weights * (X @ result.x - y)) / weights.sum()
    assert np.abs(slopes).max() <= 1.001e-7
    np.testing.assert_allclose(
        slopes[result.x != 0], -1e-7 * np.sign(result.x[result.x != 0]), 1e-3
    )


def test_an_opening_ends_once_it_is_proven():
    """On such columns only a Newton step gives a tight gap, and that leaves the point alone."""
    rng = np.random.default_rng(3)
    X = rng.normal(size=(2000, 80))
    y = X[:, :3].sum(1) + rng.logistic(size=2000) > 0
    X[:, :3] *= [1e3, 1e5, 1e4]
    X[:, 1] += 10 * X[:, 0]
    result = minimize(ERM(X, y, loss="logistic", l1=0.05))
    assert result.success and result.passes < 20
