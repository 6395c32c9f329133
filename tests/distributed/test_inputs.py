"""Shards as users hold them, in this process."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone

from reference import plain_case
from sharding import assert_same_answer, problem_of, split
from statopt import linear_model as lm
from statopt import minimize
from statopt._shards import block
from statopt.problems import ERM

CUTS = [0, 1, 1, 100, 119]


def mixed_frame(X):
    return pd.DataFrame(X).astype({0: "int64", 1: "float32", 2: "Int64"})


@pytest.mark.parametrize(
    "form",
    [
        sp.csr_array,
        sp.csr_matrix,
        sp.coo_array,
        np.asfortranarray,
        np.int8,
        np.float32,
        mixed_frame,
    ],
)
def test_any_form_of_shard_in_any_runs(form, monkeypatch):
    monkeypatch.setattr(block, "RUN_ROWS", 16)
    case = plain_case("logistic", l2=1e-2, fit_intercept=True)
    case = case.but(X=np.round(3 * case.X))
    shards = [form(part) if k != 4 else part for k, part in enumerate(split(case.X, CUTS))]
    assert_same_answer(minimize(problem_of(case, shards), tol=1e-12), case)


def test_rows_sorted_by_label_with_labels_and_weights_split_otherwise():
    case = plain_case("multinomial", l2=1e-2, fit_intercept=True)
    order, weights = np.argsort(case.y), np.arange(120.0) % 4 * 1e307
    weights[:30] = 0
    case = case.but(X=case.X[order], y=case.y[order], sample_weight=weights)
    names = np.array(["a", "bb", "ccc"])[case.y]
    problem = problem_of(
        case,
        split(case.X, [20, 20, 90]),
        [part.tolist() for part in split(names, [5, 50, 60])],
        sample_weight=split(weights, [1, 2, 3]),
    )
    assert problem.classes.tolist() == ["a", "bb", "ccc"]
    assert_same_answer(minimize(problem, tol=1e-12), case)


def spoilt(values, value):
    values = values.astype(float)
    values[70] = value
    return values


CASE = plain_case("logistic", l2=1e-2)
SHARDS = split(CASE.X, [30, 60])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": split(spoilt(CASE.X, np.nan), [30, 60])}, "shard 2 of X must be finite.* row 10"),
        ({"X": split(sp.csr_array(spoilt(CASE.X, np.inf)), [99])}, "shard 0 of X must be finite"),
        ({"X": split(pd.DataFrame(spoilt(CASE.X, np.nan)), [9])}, "shard 1 of X must be finite"),
        ({"y": spoilt(CASE.y, np.nan)}, "y in shard 2 must be finite"),
        ({"y": spoilt(CASE.y, np.nan), "loss": "huber"}, "y in shard 2 must be finite"),
        ({"sample_weight": spoilt(CASE.y**2, -1)}, "sample_weight in shard 2 must be non-neg"),
        ({"sample_weight": 0 * CASE.y}, "all zero"),
        ({"sample_weight": CASE.y > 0}, "two classes or more"),
        ({"y": CASE.y[1:]}, "y must have 120 rows, as X has; got 119"),
        ({"y": 1.0}, "y must have an entry for each row"),
        ({"y": spoilt(CASE.y, 2)}, "two classes for the logistic loss; got 3"),
        ({"y": np.linspace(0, 1, 120), "loss": "multinomial"}, "continuous"),
        ({"y": CASE.X, "loss": "squared"}, "y must have one column"),
        ({"X": [SHARDS[0], SHARDS[1], SHARDS[2][:, 1:]]}, "shard 2 of X must have 10 columns"),
        ({"X": [SHARDS[0], CASE.y]}, "shard 1 of X must be 2-dimensional"),
        ({"X": [CASE.X[:0]], "y": []}, "X must not be empty"),
    ],
)
def test_bad_data_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        problem_of(CASE, **{"X": SHARDS} | changes)


@pytest.mark.parametrize("form", [np.ascontiguousarray, np.asfortranarray, np.int8, sp.csr_array])
def test_shards_are_not_copied(form):
    rng = np.random.default_rng(0)
    shards = [form(rng.integers(1, 9, (10_000, 40)).astype(float)) for _ in range(24)]
    y = rng.random(240_000) < 0.5
    tracemalloc.start()
    try:
        problem = ERM(shards, y, loss="logistic", l2=1.0)
        minimize(problem, tol=1e-2, options={"sample_size": 100})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.5 * sum((s.data if sp.issparse(s) else s).nbytes for s in shards)


@pytest.mark.parametrize(
    ("estimator", "loss"),
    [
        (lm.LogisticRegression(), "logistic"),
        (lm.LogisticRegression(class_weight="balanced"), "multinomial"),
        (lm.LogisticRegression(l1_ratio=0.5, positive=True, class_weight={1: 3}), "logistic"),
        (lm.LinearSVC(class_weight={0: 2}, intercept_scaling=3), "multinomial"),
        (lm.LinearSVC("l1", positive=True), "logistic"),
        (lm.Ridge(), "squared"),
        (lm.Ridge([1, 30]), "several"),
        (lm.Lasso(0.05), "squared"),
        (lm.ElasticNet(0.05, fit_intercept=False), "several"),
    ],
)
@pytest.mark.parametrize("weights", [None, 2.0, np.arange(120.0) % 3])
def test_estimators_fit_and_predict_as_on_one_machine(estimator, loss, weights):
    case = plain_case("squared" if loss == "several" else loss)
    y = np.column_stack([case.y, case.X[:, 0]]) if loss == "several" else case.y
    alone, shards = clone(estimator).set_params(tol=1e-12), split(case.X, CUTS)
    model = clone(alone).fit(shards, split(y, CUTS), weights)
    alone.fit(case.X, y, weights)
    np.testing.assert_allclose(model.coef_, alone.coef_, atol=1e-5, strict=True)
    np.testing.assert_allclose(model.intercept_, alone.intercept_, atol=1e-5, strict=True)
    np.testing.assert_allclose(model.predict(shards), alone.predict(case.X), atol=1e-4, strict=True)
    assert model.score(shards, split(y, CUTS)) == pytest.approx(alone.score(case.X, y), abs=1e-5)
    assert model.n_rounds_ > 2 and not hasattr(model.fit(case.X, y), "n_rounds_")


def test_a_path_on_shards():
    case, model = plain_case("squared"), lm.Lasso(tol=1e-12)
    alone = lm.regularization_path(model, case.X, case.y, n_values=4)
    path = lm.regularization_path(model, split(case.X, CUTS), case.y, n_values=4)
    np.testing.assert_allclose(path.values, alone.values)
    np.testing.assert_allclose(path.coefs, alone.coefs, atol=1e-6)
