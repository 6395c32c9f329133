"""Fits a linear model by SVRG, to scikit-learn's digits or to a LIBSVM file, and proves the fit.

Needs the sklearn extra, for the data: python fit_svrg.py [FILE]
"""

import sys
import time

import numpy as np
from sklearn.datasets import load_digits, load_svmlight_file
from sklearn.preprocessing import normalize

import statopt


def fit(X, y):
    X, labels = normalize(X), np.unique(y)
    if len(labels) == 2:
        loss = "logistic"
    else:
        loss = "multinomial" if len(labels) <= 200 and not np.any(labels % 1) else "squared"
    print(f"{X.shape[0]} unit rows, {X.shape[1]} columns, {len(labels)} labels: the {loss} loss")

    start = time.perf_counter()
    problem = statopt.problems.ERM(X, y, loss=loss, l2=1 / len(y), fit_intercept=True)
    result = statopt.minimize(problem, method="svrg")
    seconds = time.perf_counter() - start
    print(f"SVRG: {result.status} after {result.passes:.0f} passes and {seconds:.3f} s")
    print(f"  objective {result.fun:.8f}, certified gap {result.gap:.1e}")
    if loss != "squared":
        margins = X @ result.x + result.intercept
        chosen = margins.argmax(axis=1) if margins.ndim == 2 else (margins > 0).astype(int)
        print(f"  training accuracy {np.mean(labels[chosen] == y):.1%}")


if len(sys.argv) < 2:
    fit(*load_digits(return_X_y=True))
else:
    try:
        fit(*load_svmlight_file(sys.argv[1]))
    except (OSError, EOFError, OverflowError, ValueError) as error:
        sys.exit(f"Cannot fit {sys.argv[1]} as a LIBSVM file: {error}")
