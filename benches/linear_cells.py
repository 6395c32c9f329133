"""The benchmarks' linear problems, with an objective written apart from the library."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn.datasets import load_breast_cancer, load_digits

import corpora
import statopt

ACCURACY = 1e-6


def _correlated(rows: int, columns: int) -> corpora.Data:
    """Synthetic dense columns, each 0.8 correlated with the next, and labels from 20 of them."""
    from scipy.signal import lfilter

    rng = np.random.default_rng(0)
    X = lfilter([0.6], [1, -0.8], rng.standard_normal((rows, columns)))
    margins = X[:, rng.choice(columns, 20, replace=False)] @ rng.normal(0, 0.5, 20)
    return np.ascontiguousarray(X), np.sign(margins + rng.logistic(size=rows))


# Each gives the rows and their classes; a binary task sets the lower half against the upper.
DATA: dict[str, Callable[[], corpora.Data]] = {
    "breast cancer": lambda: load_breast_cancer(return_X_y=True),
    "a9a": lambda: corpora.libsvm("a9a.libsvm.gz"),
    "w8a": lambda: corpora.libsvm("w8a.libsvm.gz"),
    "raw Adult": corpora.adult,
    "news20 tf-idf": lambda: corpora.news20(binary=False),
    "news20 raw": lambda: corpora.news20(tfidf=False, binary=False),
    "RCV1-shaped": corpora.rcv1_shaped,
    "Fashion-MNIST": corpora.fashion_mnist,
}
HELD_OUT: dict[str, Callable[[], corpora.Data]] = {
    "digits": lambda: load_digits(return_X_y=True),
    "RCV1 1000 rows": lambda: corpora.libsvm("rcv1_1000.libsvm.gz"),
    "tall 100k x 100": lambda: _correlated(100_000, 100),
    "wide 500 x 5000": lambda: _correlated(500, 5000),
}


@dataclass(frozen=True)
class Cell:
    data: str
    task: str
    X: Any
    y: Any
    loss: str
    intercept: bool
    l2: float = 0.0
    l1: float = 0.0

    @property
    def name(self) -> str:
        return f"{self.data}, {self.task}{', intercept' * self.intercept}"

    def objective(self, w: Any, b: Any) -> float:
        z = self.X @ w + b
        if self.loss == "multinomial":
            losses = logsumexp(z, axis=1) - z[np.arange(len(z)), self.y]
        else:
            losses = (
                (z - self.y) ** 2 / 2 if self.loss == "squared" else np.logaddexp(0, -self.y * z)
            )
        return float(losses.mean() + self.l2 / 2 * np.sum(w * w) + self.l1 * np.abs(w).sum())

    def solve(self, **keywords: Any) -> statopt.Result:
        problem = statopt.problems.ERM(
            self.X, self.y, loss=self.loss, l2=self.l2, l1=self.l1, fit_intercept=self.intercept
        )
        return statopt.minimize(problem, **({"tol": ACCURACY, "n_threads": 1} | keywords))


def cells(data: str, loaded: corpora.Data | None = None) -> Iterator[Cell]:
    """L1 is a hundredth of what zeroes every weight; the ridge has scikit-learn's alpha of 1."""
    X, labels = loaded or (DATA | HELD_OUT)[data]()
    classes = np.unique(labels, return_inverse=True)[1]
    y, n = np.where(2 * classes > classes.max(), 1.0, -1.0), len(classes)
    for intercept in (False, True):
        l1 = np.abs(X.T @ (y - intercept * y.mean())).max() / n / 100
        yield Cell(data, "logistic C=1", X, y, "logistic", intercept, l2=1 / n)
        yield Cell(data, "logistic C=100", X, y, "logistic", intercept, l2=0.01 / n)
        yield Cell(data, "logistic L1", X, y, "logistic", intercept, l1=l1 / 2)
        yield Cell(data, "ridge", X, y, "squared", intercept, l2=1 / n)
        yield Cell(data, "lasso", X, y, "squared", intercept, l1=l1)
        if classes.max() > 1:
            yield Cell(data, "multinomial", X, classes, "multinomial", intercept, l2=1 / n)
