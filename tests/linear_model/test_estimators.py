import os
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.linear_model
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import check_estimator

from statopt import linear_model
from statopt.linear_model import (
    ElasticNet,
    Lasso,
    LinearSVC,
    LogisticRegression,
    Ridge,
    regularization_path,
)

ALL = [LogisticRegression, LinearSVC, Ridge, Lasso, ElasticNet]


def theirs(name, **parameters):
    make = getattr(sklearn.svm if name == "LinearSVC" else sklearn.linear_model, name)
    return make(tol=1e-12, max_iter=100_000, **parameters)


def iris(classes):
    X, y = load_iris(return_X_y=True)
    keep = np.arange(150)[15 if classes == 3 else 60 :]
    return scale(X[keep]), np.array(["a", "b", "c"])[y[keep]]


def weights_for(y):
    return np.random.default_rng(0).uniform(0.2, 3, len(y))


@pytest.mark.parametrize("make", ALL)
def test_check_estimator(make):
    results = check_estimator(make(tol=1e-12), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("LogisticRegression", {"solver": "newton-cg"}),
        ("LogisticRegression", {"solver": "newton-cg", "C": 0.1, "class_weight": "balanced"}),
        (
            "LogisticRegression",
            {"solver": "saga", "C": 0.3, "l1_ratio": 0.5, "fit_intercept": False},
        ),
        ("LinearSVC", {}),
        ("LinearSVC", {"C": 0.1, "intercept_scaling": 3, "class_weight": {"b": 4}}),
        ("LinearSVC", {"fit_intercept": False, "class_weight": "balanced"}),
        ("LinearSVC", {"penalty": "l1", "C": 0.1, "random_state": 0}),
    ],
)
@pytest.mark.filterwarnings("ignore:Liblinear failed")
def test_classifiers_fit_the_model_of_scikit_learn(name, parameters, classes):
    X, y = iris(classes)
    ours = getattr(linear_model, name)(tol=1e-13, **parameters).fit(X, y, weights_for(y))
    other = theirs(name, **parameters).fit(X, y, weights_for(y))
    assert_allclose(ours.coef_, other.coef_, atol=2e-5, strict=True)
    assert_allclose(ours.intercept_, other.intercept_, atol=2e-5, strict=True)
    assert_array_equal(ours.predict(X), other.predict(X))
    assert np.shape(ours.n_iter_) == np.shape(other.n_iter_)
    if name == "LogisticRegression":
        assert_allclose(ours.predict_proba(X), other.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("targets", [None, 1, 3])
@pytest.mark.parametrize("name", ["Ridge", "Lasso", "ElasticNet"])
@pytest.mark.parametrize("parameters", [{}, {"fit_intercept": False}, {"positive": True}])
def test_regressors_fit_the_model_of_scikit_learn(name, parameters, targets):
    X, y = load_diabetes(return_X_y=True)
    X, y = scale(X), y if targets is None else np.outer(y, [1, -2, 0.5][:targets]) + 3
    ours = getattr(linear_model, name)(2.0, tol=1e-14, **parameters).fit(X, y, weights_for(y))
    other = theirs(name, alpha=2.0, **parameters).fit(X, y, weights_for(y))
    assert_allclose(ours.coef_, other.coef_, atol=1e-4, strict=True)
    assert_allclose(ours.intercept_, other.intercept_, atol=1e-4, strict=True)
    assert_allclose(ours.predict(X), other.predict(X), atol=1e-3, strict=True)


def test_ridge_takes_an_alpha_for_each_target():
    X, y = load_diabetes(return_X_y=True)
    Y, alpha = np.stack([y, -y], axis=1), np.array([0.1, 10])
    assert_allclose(Ridge(alpha).fit(X, Y).coef_, theirs("Ridge", alpha=alpha).fit(X, Y).coef_)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"penalty": "l1", "solver": "liblinear"}, {"l1_ratio": 1}),
        (
            {"penalty": "elasticnet", "l1_ratio": 0.3, "solver": "saga", "max_iter": 100},
            {"l1_ratio": 0.3},
        ),
        ({"penalty": None, "n_jobs": -1, "random_state": np.random.RandomState(1)}, {"C": np.inf}),
    ],
)
def test_older_calls_mean_the_same(old, new):
    X, y = iris(2)
    assert_allclose(
        LogisticRegression(**old).fit(X, y).coef_, LogisticRegression(**new).fit(X, y).coef_
    )


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (LinearSVC(loss="hinge"), "loss"),
        (LinearSVC(multi_class="crammer_singer"), "multi_class"),
        (LogisticRegression(solver="liblinear", intercept_scaling=5), "intercept_scaling"),
        (LogisticRegression(solver="lbgfs"), "solver"),
        (LogisticRegression(C=0), "C"),
        (LogisticRegression(l1_ratio=2), "l1_ratio"),
        (LogisticRegression(class_weight={0: -1}), "class_weight"),
        (Ridge(alpha=-1), "alpha"),
        (Ridge(alpha=[1, 2]), "alpha"),
        (Lasso(tol=-1), "tol"),
        (Lasso(n_jobs=0), "n_jobs"),
        (ElasticNet(max_iter=1.5), "max_iter"),
    ],
)
def test_bad_parameters_are_refused_by_name(model, name):
    with pytest.raises((ValueError, TypeError), match=f"^{name} must"):
        model.fit(*load_iris(return_X_y=True))
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize("make", ALL)
def test_sparse_and_dense_give_one_model(make):
    X, y = load_iris(return_X_y=True)
    X = np.where(X > 2, X, 0)
    dense, sparse = (make(tol=1e-13).fit(data, y) for data in (X, sp.coo_array(X)))
    assert_allclose(dense.coef_, sparse.coef_, atol=1e-5)
    assert_allclose(dense.intercept_, sparse.intercept_, atol=1e-4)


def test_positive_spares_the_intercept_of_the_svm():
    X, y = load_iris(return_X_y=True)
    model = LinearSVC(positive=True).fit(X, y == 2)
    assert model.coef_.min() == 0 and model.intercept_[0] < 0


def test_feature_names_are_kept_and_checked():
    frame, y = load_iris(return_X_y=True, as_frame=True)
    model = LogisticRegression().fit(frame, pd.Categorical(y.map(str)))
    assert list(model.feature_names_in_) == list(frame.columns)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[frame.columns[::-1]])


@pytest.mark.parametrize("make", [LogisticRegression, LinearSVC])
def test_max_iter_warns_and_a_warm_start_resumes(make):
    X, y = load_breast_cancer(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = make(max_iter=2, warm_start=True).fit(X, y)
    assert model.gap_ > 1e-6 and np.all(model.n_iter_ == 2)
    assert model.set_params(max_iter=None).fit(X, y).gap_ <= 1e-6
    assert np.all(model.fit(X, y).n_iter_ == 1)
    assert model.fit(X[:, :5], y).coef_.shape == (1, 5)


def test_separation_is_named():
    with pytest.warns(ConvergenceWarning, match="separation"):
        LogisticRegression(C=np.inf).fit([[0.0], [1.0], [2.0]], [0, 0, 1])


def test_a_failed_fit_leaves_the_last_one():
    X, y = iris(3)
    model = LogisticRegression().fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(X[:, :2], y == "a", -np.ones(len(y)))
    assert_array_equal(model.predict(X), before)


def test_grid_search_in_processes_does_not_oversubscribe(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    X, y = load_breast_cancer(return_X_y=True)
    scoring = {"accuracy": "accuracy", "threads": lambda model, X, y: model[-1]._threads()}
    grid = {"logisticregression__C": [1e-4, 1]}
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, scoring=scoring, refit="accuracy").fit(
        X, y
    )
    assert search.best_params_ == {"logisticregression__C": 1} and search.best_score_ > 0.95
    assert search.cv_results_["mean_test_threads"].max() <= max(os.cpu_count() // 2, 1)


def test_a_pickle_of_a_later_format_is_refused():
    state = Ridge().__getstate__() | {"_format_version": 2}
    with pytest.raises(ValueError, match="format"):
        Ridge().__setstate__(state)
    assert b"statopt.linear_model._" not in pickle.dumps(Ridge())


def test_lasso_path_matches_scikit_learn():
    X, y = load_diabetes(return_X_y=True)
    grid = np.abs(X.T @ (y - y.mean())).max() / len(y) * np.geomspace(1, 1e-3, 12)
    alphas, coefs, _ = sklearn.linear_model.lasso_path(
        X, y - y.mean(), alphas=grid, tol=1e-13, max_iter=10**5
    )
    path = regularization_path(Lasso(), X, y, n_values=12)
    assert_allclose(path.values, alphas)
    assert_allclose(path.coefs, coefs.T, atol=1e-5)


@pytest.mark.parametrize(
    "model", [LogisticRegression(l1_ratio=1), LinearSVC("l1"), LogisticRegression()]
)
def test_a_path_equals_separate_fits(model):
    X, y = iris(3)
    model = clone(model).set_params(tol=1e-12)
    with warnings.catch_warnings(action="error"):
        path = regularization_path(model, X, y, [1.0, 0.01, 10.0])
    assert not hasattr(model, "coef_") and path.gaps.max() <= 1e-12
    for C, coef in zip(path.values, path.coefs, strict=True):
        assert_allclose(coef, clone(model).set_params(C=C).fit(X, y).coef_, atol=1e-4)


def test_the_default_path_starts_at_zero_coefficients():
    path = regularization_path(LogisticRegression(l1_ratio=0.5), *iris(3), n_values=2, eps=0.98)
    assert np.abs(path.coefs[0]).max() < 1e-12 < np.abs(path.coefs[1]).max()


def test_an_exact_fit_has_no_gap():
    X = np.random.default_rng(0).normal(size=(30, 4))
    assert Lasso().fit(X, np.full(30, 7.0)).gap_ == Ridge(0).fit(X, X.sum(axis=1) + 3).gap_ == 0


def test_two_kinds_of_weight_must_leave_two_classes_together():
    X, y = iris(3)
    with pytest.raises(ValueError, match="class_weight must"):
        LogisticRegression(class_weight={"a": 0}).fit(X, y, y != "b")


def test_a_path_needs_a_penalty_but_may_end_without_one():
    X, y = iris(2)
    with pytest.raises(ValueError, match="penalty=None"):
        regularization_path(LogisticRegression(penalty=None), X, y)
    path = regularization_path(LogisticRegression(tol=1e-12), X, y, [1, np.inf])
    free = theirs("LogisticRegression", C=np.inf, solver="newton-cholesky").fit(X, y)
    assert_allclose(path.coefs[1], free.coef_, rtol=1e-6)
    with pytest.raises(TypeError, match="y must be dense"):
        Ridge().fit(X, sp.csr_array(X))


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_matrix])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("column", [0, 1])
def test_predictions_refuse_a_bad_value_even_in_an_unused_column(layout, bad, column):
    X = np.array([[-1.0, 0.0], [0.0, 0.0], [1.0, 0.0]])
    models = [Lasso(0.1).fit(X, X[:, 0]), Ridge().fit(X + np.eye(3, 2), X[:, 0])]
    X[1, column] = bad
    for model in models:
        with pytest.raises(ValueError, match=r"NaN|infinity"):
            model.predict(layout(X))
