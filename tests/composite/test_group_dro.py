import _thread
import threading
import time

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

import composite_problems
import corpora
import statopt
from statopt import minimize
from statopt.problems import ERM, GroupDRO

X, Y, GROUPS = composite_problems.synthetic_groups(600, 5, hard=False)
LOSSES = ["squared", "huber", "logistic", "squared_hinge", "multinomial"]
SOLVERS = [("auto", None), *(("prox_linear", {"estimator": e}) for e in ("full", "svrg", "sarah"))]


def targets(loss):
    noise = np.random.default_rng(0).standard_t(3, len(Y))
    if loss == "multinomial":
        return np.digitize(X[:, 0] + 0.5 * Y + noise, [-0.7, 0.7])
    return X[:, 1] * (1 + GROUPS / 5) + 3 + noise if loss in LOSSES[:2] else Y


def losses(loss, z, y):
    if loss == "multinomial":
        return logsumexp(z, axis=1) - z[np.arange(len(y)), y]
    return {
        "squared": lambda: (z - y) ** 2 / 2,
        "huber": lambda: np.where(abs(z - y) < 1, (z - y) ** 2 / 2, abs(z - y) - 0.5),
        "logistic": lambda: np.logaddexp(0, -y * z),
        "squared_hinge": lambda: np.maximum(1 - y * z, 0) ** 2,
    }[loss]()


def assert_saddle_point(result, X, y, members, loss, l2, intercept):
    """The weights prove the optimum: an ERM with them can do no better."""
    each = losses(loss, X @ result.x + result.intercept, y)
    means, weights = np.array([each[rows].mean() for rows in members]), result.details["weights"]
    np.testing.assert_allclose(result.details["losses"], means, rtol=1e-8, atol=1e-13)
    assert result.fun == pytest.approx(means.max() + l2 / 2 * np.sum(result.x**2), rel=1e-8)
    assert result.status == "certified" and weights.min() >= 0 and weights.sum() == pytest.approx(1)
    of_rows = sum(
        u * np.bincount(rows, minlength=len(y)) / len(rows)
        for u, rows in zip(weights, members, strict=True)
    )
    weighted = minimize(
        ERM(X, y, loss=loss, l2=l2, fit_intercept=intercept, sample_weight=of_rows), tol=1e-9
    )
    assert weighted.fun == pytest.approx(result.fun, rel=3e-6, abs=1e-12)


def by_label(groups):
    return [np.flatnonzero(groups == label) for label in np.unique(groups)]


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("l2", [0, 1e-3])
def test_every_loss_and_method(loss, intercept, l2):
    y = targets(loss)
    problem = GroupDRO(X, y, GROUPS, loss=loss, l2=l2, fit_intercept=intercept)
    for method, options in SOLVERS:
        result = minimize(problem, method=method, options=options)
        assert_saddle_point(result, X, y, by_label(GROUPS), loss, l2, intercept)


@pytest.mark.parametrize("intercept", [False, True])
def test_the_gap_is_a_bound_at_every_step(intercept):
    optimum, weights = composite_problems.cvxpy_group_dro(X, Y, GROUPS, 0.01, intercept=intercept)
    problem = GroupDRO(X, Y, GROUPS, loss="logistic", l2=0.01, fit_intercept=intercept)
    for method, options in SOLVERS:
        seen = []
        result = minimize(problem, method=method, options=options, callback=seen.append)
        for at in seen:
            worst = composite_problems.worst_group(
                X, Y, GROUPS, 0.01, np.append(at.x, at.intercept)
            )
            assert (
                at.fun == pytest.approx(worst)
                and at.fun - at.gap - 1e-7 <= optimum <= at.fun + 1e-7
            )
        np.testing.assert_allclose(result.details["weights"], weights, atol=2e-3)


def test_adult_by_sex_and_race_against_cvxpy():
    """cvxpy gets up to 300 rows of each group, since all of them would take it minutes."""
    features, y, groups = composite_problems.adult_groups(raw=True)
    rows = np.concatenate([members[:300] for members in by_label(groups)])
    features, y, groups = sp.csr_array(features[rows] / features.max(0)), y[rows], groups[rows]
    optimum, weights = composite_problems.cvxpy_group_dro(features, y, groups, 1e-3, intercept=True)
    result = minimize(GroupDRO(features, y, groups, loss="logistic", l2=1e-3, fit_intercept=True))
    assert result.fun == pytest.approx(optimum, rel=2e-6)
    np.testing.assert_allclose(result.details["weights"], weights, atol=1e-3)
    assert result.details["groups"][0] == "Female Amer-Indian-Eskimo"


@pytest.mark.parametrize("form", ["raw", "standardised", "a9a"])
@pytest.mark.parametrize("method", ["auto", "prox_linear"])
def test_all_of_adult(form, method):
    features, y, groups = composite_problems.adult_groups(raw=form == "raw")
    features = corpora.libsvm("a9a.libsvm.gz")[0] if form == "a9a" else features
    result = minimize(
        GroupDRO(features, y, groups, loss="logistic", l2=1e-4, fit_intercept=True), method=method
    )
    assert_saddle_point(result, features, y, by_label(groups), "logistic", 1e-4, True)


@pytest.mark.parametrize("method", ["auto", "prox_linear"])
@pytest.mark.parametrize("count", [1, 12, 200])
def test_bootstrap_groups(method, count):
    samples = np.random.default_rng(0).integers(600, size=(count, 600))
    for groups in samples, list(samples):
        result = minimize(
            GroupDRO(X, Y, groups, loss="logistic", l2=1e-3, fit_intercept=True), method=method
        )
        assert_saddle_point(result, X, Y, samples, "logistic", 1e-3, True)


def test_a_group_for_each_row_is_chebyshev_regression():
    y, x = targets("squared"), cp.Variable(5)
    largest = cp.Problem(cp.Minimize(cp.norm_inf(X @ x - y))).solve(cp.CLARABEL)
    result = minimize(GroupDRO(X, y, np.arange(600), loss="squared", l2=0))
    assert result.fun == pytest.approx(largest**2 / 2, rel=2e-6)


@given(
    seed=st.integers(0, 10**6),
    loss=st.sampled_from(LOSSES[:4]),
    rows=st.sampled_from([12, 100, 4000]),
    l2=st.sampled_from([1e-5, 1e-2, 10]),
    intercept=st.booleans(),
)
def test_raw_columns_and_uneven_groups(seed, loss, rows, l2, intercept):
    rng = np.random.default_rng(seed)
    clean = rng.normal(size=(rows, 6)) * (rng.random((rows, 6)) < [1, 1, 1, 0.5, 0.02, 0])
    features, groups = (
        clean * [1e4, 1, 1e-3, 1, 1, 1] + [0, 1000, 0, 0, 0, 0],
        rng.geometric(0.5, rows),
    )
    y = clean.sum(1) + rng.normal(size=rows)
    y = y + 100 if loss in LOSSES[:2] else np.where(y > np.median(y), 1, -1)
    result = minimize(GroupDRO(features, y, groups, loss=loss, l2=l2, fit_intercept=intercept))
    each = losses(loss, features @ result.x + result.intercept, y)
    worst = np.array([each[members].mean() for members in by_label(groups)])
    assert result.fun == pytest.approx(worst.max() + l2 / 2 * result.x @ result.x, rel=1e-7)
    assert (
        result.status == "certified"
        and result.details["weights"] @ (worst.max() - worst) <= 1e-4 * result.fun
    )


def test_wide_sparse_data():
    features, y = corpora.rcv1_shaped(2000, 5000)
    groups = np.arange(2000) % 7 + 7 * (y > 0)
    result = minimize(GroupDRO(features, y, groups, loss="logistic", l2=1e-4, fit_intercept=True))
    assert_saddle_point(result, features, y, by_label(groups), "logistic", 1e-4, True)


@pytest.mark.parametrize(
    "convert", [sp.csr_array, sp.csc_matrix, pd.DataFrame, np.float32, np.asfortranarray]
)
def test_any_matrix(convert):
    features = np.where(X > -0.5, X, 0).astype(np.float32).astype(float)
    results = [
        minimize(GroupDRO(data, Y, GROUPS, loss="logistic", l2=0.01), tol=1e-12)
        for data in (features, convert(features))
    ]
    np.testing.assert_allclose(results[1].x, results[0].x, atol=1e-6)


NAMES = np.array(list("abcdefghij"))


@pytest.mark.parametrize(
    ("groups", "first"),
    [
        (NAMES[GROUPS], "a"),
        (NAMES[GROUPS].tolist(), "a"),
        (pd.Series(NAMES[GROUPS], index=np.arange(600)[::-1]), "a"),
        (pd.Categorical(NAMES[GROUPS]), "a"),
        (GROUPS.astype(np.uint64), 0),
        (GROUPS * 10**12 - 5, -5),
        (GROUPS / 4, 0),
        (GROUPS[:, None], 0),
        (np.datetime64("2020-01") + GROUPS, np.datetime64("2020-01")),
        (pd.DataFrame({"one": NAMES[GROUPS // 2], "two": GROUPS % 2}), ("a", 0)),
        (list(zip(GROUPS // 2, NAMES[GROUPS % 2], strict=True)), (0, "a")),
        (np.c_[GROUPS // 2, GROUPS % 2], (0, 0)),
        (np.c_[NAMES[GROUPS // 2], NAMES[GROUPS % 2]], ("a", "a")),
        (by_label(GROUPS), 0),
        ([rows[::-1].tolist() for rows in by_label(GROUPS)], 0),
        ([label == GROUPS for label in range(10)], 0),
    ],
)
def test_any_groups(groups, first):
    expected = minimize(GroupDRO(X, Y, GROUPS, loss="logistic", l2=0.01))
    result = minimize(GroupDRO(X, Y, groups, loss="logistic", l2=0.01))
    np.testing.assert_array_equal(result.x, expected.x)
    np.testing.assert_array_equal(result.details["weights"], expected.details["weights"])
    assert result.details["groups"][0] == first


def test_threads_and_a_warm_start():
    problem = GroupDRO(
        *composite_problems.synthetic_groups(60_000, 80, hard=True), loss="logistic", l2=1e-4
    )
    alone = minimize(problem, n_threads=1)
    assert minimize(problem, n_threads=3).fun == pytest.approx(alone.fun, rel=2e-6)
    assert minimize(problem, alone, tol=1e-4).passes <= 3


@pytest.mark.parametrize("method", ["auto", "prox_linear"])
def test_separation_and_an_exact_fit(method):
    with pytest.warns(statopt.ConvergenceWarning, match="separation"):
        problem = GroupDRO(X, X[:, 0] > 0, GROUPS, loss="logistic", l2=0)
        assert minimize(problem, method=method).status == "unbounded"
    result = minimize(
        GroupDRO(X, X[:, 0] + 2, GROUPS, loss="squared", l2=0, fit_intercept=True), method=method
    )
    np.testing.assert_allclose([*result.x, result.intercept], [1, 0, 0, 0, 0, 2], atol=1e-10)


@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
@pytest.mark.parametrize("method", ["auto", "prox_linear"])
def test_a_rare_feature_that_separates_its_rows(loss, method):
    """With no penalty those rows come to cost nothing, as if they weighed nothing."""
    y = targets(loss)
    rare = (np.arange(600) % 20 == 0) & (y == 1)
    problem = GroupDRO(np.c_[X, rare], y, GROUPS, loss=loss, l2=0, fit_intercept=True)
    result = minimize(problem, method=method)
    weights = (result.details["weights"] / np.bincount(GROUPS))[GROUPS] * ~rare
    rest = minimize(ERM(X, y, loss=loss, fit_intercept=True, sample_weight=weights), tol=1e-9)
    assert result.success and result.fun == pytest.approx(weights.sum() * rest.fun, rel=3e-6)


@pytest.mark.parametrize("form", ["raw", "standardised"])
def test_adult_with_no_penalty(form):
    features, y, groups = composite_problems.adult_groups(raw=form == "raw")
    free, faint = (
        minimize(GroupDRO(features, y, groups, loss="logistic", l2=l2, fit_intercept=True))
        for l2 in (0, 1e-11)
    )
    assert free.success and free.fun == pytest.approx(faint.fun, rel=1e-5)


def test_the_huber_loss_on_targets_far_above_delta():
    """That is all but the absolute error."""
    y, x = targets("huber"), cp.Variable(5)
    errors = [cp.mean(cp.abs(X[rows] @ x - y[rows])) for rows in by_label(GROUPS)]
    optimum = cp.Problem(cp.Minimize(cp.maximum(*errors))).solve(cp.CLARABEL)
    result = minimize(GroupDRO(X, 1e5 * y, GROUPS, loss="huber", l2=0))
    assert result.fun == pytest.approx(1e5 * optimum, rel=1e-5)


def test_a_faint_penalty_on_separable_rows_gives_the_widest_margin():
    features, w = np.random.default_rng(0).normal(size=(60, 60)), cp.Variable(60)
    widest = cp.Problem(cp.Minimize(cp.sum_squares(w)), [cp.multiply(Y[:60], features @ w) >= 1])
    result = minimize(GroupDRO(features, Y[:60], GROUPS[:60], loss="squared_hinge", l2=1e-8))
    assert result.fun == pytest.approx(0.5e-8 * widest.solve(cp.CLARABEL), rel=1e-5)


def test_ctrl_c():
    problem = GroupDRO(X, Y, GROUPS, loss="logistic", l2=1e-3)
    start = time.process_time()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()
        minimize(problem, method="prox_linear", max_passes=1e12, options={"epoch_length": 1e12})
    assert time.process_time() - start < 1


@pytest.mark.parametrize(
    ("groups", "error", "message"),
    [
        (GROUPS[1:], ValueError, r"groups must have shape \(600,\)"),
        ([], ValueError, "groups must have shape"),
        (None, ValueError, "groups must be 1-dimensional"),
        (np.where(GROUPS, GROUPS, np.nan), ValueError, "no missing label"),
        ([None, *NAMES[GROUPS[1:]]], TypeError, "none missing"),
        ([[0, 1], []], ValueError, r"groups\[1\] must hold at least one row"),
        ([[0, 600]], ValueError, "indices from 0 to 599; got 600"),
        ([[-1, 3]], ValueError, "got -1"),
        ([[0.5, 3]], TypeError, "row indices"),
        ([[True, False]], ValueError, r"groups\[0\] must have shape \(600,\)"),
    ],
)
def test_bad_groups(groups, error, message):
    with pytest.raises(error, match=message):
        GroupDRO(X, Y, groups, loss="logistic", l2=0.1)
