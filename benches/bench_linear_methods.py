"""The named methods of ``minimize`` and the regularisers' ``prox``, beside their nearest peers.

Stochastic methods are timed for ten epochs' worth of passes, checks and certificates included.
"""

import warnings
from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression, SGDClassifier

import statopt
from bench_linear_doors import SETS
from statopt.regularizers import L1, Ball, Box, ElasticNet, Simplex
from timing import best_times, print_header, print_row

EPOCHS = 10
METHODS = "sgd", "rda", "saga", "svrg", "sarah", "spider", "sdca"


def passes(name, X):
    X = X if sp.issparse(X) else X / np.linalg.norm(X, axis=1, keepdims=True).astype(X.dtype)
    scores = X @ np.random.default_rng(0).normal(size=X.shape[1])
    y, l2, spent = scores > np.median(scores), 1 / X.shape[0], {}

    def solve(method):
        problem = statopt.problems.ERM(X, y, loss="logistic", l2=l2)
        result = statopt.minimize(problem, method=method, tol=0, max_passes=EPOCHS, n_threads=1)
        spent[method] = result.passes / EPOCHS

    common = {"fit_intercept": False, "max_iter": EPOCHS}
    peers = {
        "plain": SGDClassifier("log_loss", alpha=l2, tol=None, **common),
        "reduced": LogisticRegression(solver="saga", tol=0, **common),
    }
    calls = {method: partial(solve, method) for method in METHODS}
    calls |= {kind: partial(peer.fit, X, y) for kind, peer in peers.items()}
    times = best_times(calls, patience=0.3)
    theirs = {
        method: times["plain" if method in ("sgd", "rda") else "reduced"] for method in METHODS
    }
    print_row(name, X.dtype, *(theirs[m] * spent[m] / times[m] for m in METHODS))


def by_sorting(x):
    descending = np.sort(x)[::-1]
    return np.maximum(x - ((np.cumsum(descending) - 1) / np.arange(1, len(x) + 1)).max(), 0)


def proxes(size):
    x = np.random.default_rng(0).normal(size=size)
    pairs = [
        (L1(0.5), lambda: x - x.clip(-0.5, 0.5)),
        (ElasticNet(0.5, 1.0), lambda: (x - x.clip(-0.5, 0.5)) / 2),
        (Box(-1, 1), lambda: x.clip(-1, 1)),
        (Ball(), lambda: x / max(np.linalg.norm(x), 1)),
        (Simplex(), lambda: by_sorting(x)),
    ]
    calls = ({"ours": partial(ours.prox, x), "theirs": theirs} for ours, theirs in pairs)
    print_row(size, *(t["theirs"] / t["ours"] for t in map(partial(best_times, repeats=50), calls)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # Every run is cut short.
    print_header(["data", "type", *METHODS])
    for name, load in SETS.items():
        X = load()
        for kind in np.float64, np.float32:
            passes(name, X.astype(kind))
    print_header(["entries", "L1", "ElasticNet", "Box", "Ball", "Simplex"])
    for size in 100, 1_000_000:
        proxes(size)
