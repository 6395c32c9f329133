"""Every estimator through every way in, beside scikit-learn: ``bench_linear_doors.py [SET ...]``.

scikit-learn gets the fastest of its solvers, at the loosest power of ten of ``tol`` that comes
within 1e-6 of the optimum. Both sides get the same object, and one thread unless the door says two.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import logsumexp
from sklearn import linear_model as sk
from sklearn import svm
from threadpoolctl import threadpool_limits

import corpora
from statopt import linear_model as ours
from timing import best_times, geometric_mean, print_header, print_row

MANY = 100_000


def factors(rows, columns):
    """Columns that share eight factors, about a mean of 1."""
    rng = np.random.default_rng(7)
    shared = rng.normal(size=(rows, 8)) @ rng.normal(size=(8, columns)) / 4
    return 1 + shared + rng.normal(size=(rows, columns))


SETS = {
    "200 x 12": partial(factors, 200, 12),
    "30,000 x 150": partial(factors, 30_000, 150),
    "400 x 3,000": partial(factors, 400, 3000),
    "text 300 x 5,000": lambda: corpora.rcv1_shaped(300, 5000)[0],
    "text 30,000 x 20,000": lambda: corpora.rcv1_shaped(30_000, 20_000)[0],
}


def doors(X):
    if sp.issparse(X):
        return {"native": X, "by columns": X.tocsc(), "float32": X.astype(np.float32)}
    by_columns, frame = np.asfortranarray(X), pd.DataFrame(X).add_prefix("x")
    return {"native": X, "by columns": by_columns, "float32": X.astype(np.float32), "pandas": frame}


def tasks(X):
    """Each task's name, targets, estimator, parameters, and scikit-learn's choices of solver."""
    rng, (n, d) = np.random.default_rng(1), X.shape
    scores = X @ (rng.normal(size=(d, 20)) * (rng.random((d, 20)) < max(0.1, 5 / d)))
    scores = 2 * (scores - scores.mean(0)) / scores.std(0) + rng.logistic(size=(n, 20))
    y, two, five = scores[:, 0], scores[:, 0] > 0, scores[:, :5].argmax(1)
    alpha = np.abs(X.T @ (y - y.mean())).max() / n / 30
    dense, narrow = not sp.issparse(X), d <= 200
    smooth = [{"solver": s} for s in ["newton-cholesky"] * narrow + ["lbfgs", "newton-cg"]]
    ridge = [{"solver": s} for s in ["cholesky"] * dense + ["sparse_cg", "lsqr"]]
    grams = [{"precompute": True}] * (dense and narrow) + [{}]
    duals = [{"dual": False}] + [{"dual": True}] * (n < 20 * d)
    yield "LogisticRegression", two, "LogisticRegression", {}, smooth
    yield "the same, 5 classes", five, "LogisticRegression", {}, smooth
    yield "LinearSVC", two, "LinearSVC", {}, duals
    yield "the same, 5 classes", five, "LinearSVC", {}, duals
    yield "Ridge", y, "Ridge", {}, ridge
    yield "the same, 20 targets", scores, "Ridge", {}, ridge
    yield "Lasso", y, "Lasso", {"alpha": alpha}, grams
    yield "the same, 20 targets", scores, "Lasso", {"alpha": alpha}, grams
    yield "ElasticNet", y, "ElasticNet", {"alpha": alpha}, grams


def objective(model, X, y):
    kind, w = type(model).__name__, model.coef_
    z = X @ w.T + model.intercept_
    if kind == "LogisticRegression":
        z = np.hstack([0 * z, z]) if len(w) == 1 else z
        return (logsumexp(z, axis=1) - z[np.arange(len(z)), y.astype(int)]).sum() + (w**2).sum() / 2
    if kind == "LinearSVC":
        signs = np.where(y[:, None] == model.classes_[-len(w) :], 1, -1)
        return (np.maximum(1 - signs * z, 0) ** 2).sum() + (
            (w**2).sum() + model.intercept_ @ model.intercept_
        ) / 2
    if kind == "Ridge":
        return ((y - z) ** 2).sum() + (w**2).sum()
    penalty = model.l1_ratio * np.abs(w).sum() + (1 - model.l1_ratio) / 2 * (w**2).sum()
    return ((y - z) ** 2).sum() / 2 / len(y) + model.alpha * penalty


def fastest(make, choices, X, y, optimum, limit):
    """The quickest settings that are accurate, or else the closest within ``limit`` seconds."""
    found = []
    for choice in choices:
        for tol in 10.0 ** -np.arange(2, 11):
            start = time.perf_counter()
            model = make(tol=tol, **choice).fit(X, y)
            seconds, error = time.perf_counter() - start, objective(model, X, y) / optimum - 1
            found.append((max(error, 1e-6), seconds, choice | {"tol": tol}))
            if error <= 1e-6 or seconds > limit:
                break
        limit = min([limit, *(seconds for error, seconds, _ in found if error <= 1e-6)])
    error, _, settings = min(found, key=lambda entry: entry[:2])
    return settings, error <= 1e-6


def ratio(mine, theirs, threads=1):
    with threadpool_limits(threads):
        times = best_times({"ours": mine, "theirs": theirs}, repeats=15, patience=0.25)
    return times["theirs"] / times["ours"]


def race(name, X, ratios):
    ways = doors(X)
    for task, y, kind, parameters, choices in tasks(X):
        mine = partial(getattr(ours, kind), **parameters)
        start = time.perf_counter()
        fitted = mine(n_jobs=1).fit(X, y)
        seconds, optimum = time.perf_counter() - start, objective(fitted, X, y)
        make = partial(getattr(svm if kind == "LinearSVC" else sk, kind), **parameters)
        make = (
            make
            if kind == "Ridge"
            else partial(make, max_iter=300 if kind == "LinearSVC" else MANY)
        )
        settings, arrived = fastest(make, choices, X, y, optimum, max(0.2, 4 * seconds))
        peer, row = make(**settings), {}
        for door, data in ways.items():
            # In single precision the peer would chase a tighter tolerance for ever.
            loose = {"tol": max(settings["tol"], 1e-4)} if door == "float32" else {}
            theirs = make(**settings | loose)
            row[door] = ratio(partial(mine(n_jobs=1).fit, data, y), partial(theirs.fit, data, y))
        row["two threads"] = ratio(partial(mine(n_jobs=2).fit, X, y), partial(peer.fit, X, y), 2)
        predict = "predict_proba" if kind == "LogisticRegression" else "predict"
        row["predict"] = ratio(*(partial(getattr(model, predict), X) for model in (fitted, peer)))
        ratios += [row]
        print_row(name, task + " *" * (not arrived), *(row.get(door, "") for door in DOORS))
    alphas = ours.regularization_path(ours.Lasso(), X, y, n_values=30, eps=0.03).values
    row = {}
    for door, data in ways.items():  # scikit-learn's path has no intercept.
        mine = partial(ours.regularization_path, ours.Lasso(fit_intercept=False, n_jobs=1))
        theirs = partial(sk.lasso_path, data, y, alphas=alphas, tol=1e-4, max_iter=MANY)
        row[door] = ratio(partial(mine, data, y, alphas), theirs)
    ratios += [row]
    print_row(name, "path of 30 lassos", *(row.get(door, "") for door in DOORS))


DOORS = "native", "by columns", "float32", "pandas", "two threads", "predict"

if __name__ == "__main__":
    warnings.simplefilter("ignore")  # The peer warns at the loose tolerances that suit it best.
    threadpool_limits(1)
    print_header(["data", "task", *DOORS])
    rows = []
    for name in sys.argv[1:] or SETS:
        race(name, SETS[name](), rows)
    means = (geometric_mean([row[door] for row in rows if door in row] or [1]) for door in DOORS)
    print_row("**geometric mean**", "", *means)
