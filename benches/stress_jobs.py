"""A call of every solver, on data of any shape, for the stress tests and their benchmark."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.optimize
import scipy.sparse as sp

import statopt
from statopt import cubic, linear_model, optim, problems, regularizers, stats

Job = Callable[..., Any]
"""``job(X, passes=None, threads=1)`` returns the numbers that it found."""


def dense(rows: int, columns: int) -> Any:
    return np.random.default_rng(0).normal(0.05, columns**-0.5, (rows, columns))


def sparse(rows: int, columns: int, each: int = 20) -> Any:
    rng, gap = np.random.default_rng(0), columns // each
    indices = rng.integers(gap, size=(rows, each)) + gap * np.arange(each)
    values = rng.normal(0.05, each**-0.5, rows * each)
    return sp.csr_array((values, indices.ravel(), each * np.arange(rows + 1)), (rows, columns))


def targets(X: Any) -> Any:
    rng = np.random.default_rng(1)
    return X @ rng.normal(size=X.shape[1]) + rng.normal(size=X.shape[0])


def labels(X: Any, classes: int = 2) -> Any:
    return targets(X).argsort().argsort() * classes // X.shape[0]


def erm(X: Any, classes: int = 2, shards: int = 0, **penalty: Any) -> Any:
    y, loss = labels(X, classes), "logistic" if classes == 2 else "multinomial"
    if shards:
        size = -(-X.shape[0] // shards)
        X = [X[start : start + size] for start in range(0, X.shape[0], size)]
    return problems.ERM(X, y, loss=loss, fit_intercept=True, **penalty or {"l2": 1e-3})


@np.errstate(over="ignore")  # pilot runs try rates that diverge
def _squares(X: Any, y: Any, x: Any, batch: Any) -> Any:
    rows = X[batch]
    errors = rows @ x - y[batch]
    return (errors @ errors / len(batch) + 0.1 * x @ x) / 2, errors @ rows / len(batch) + 0.1 * x


def finite_sum(X: Any) -> Any:
    def hessp(x: Any, v: Any, batch: Any) -> Any:
        return X[batch] @ v @ X[batch] / len(batch) + 0.1 * v

    fun = partial(_squares, X, targets(X))
    return problems.FiniteSum(fun, n=X.shape[0], dimension=X.shape[1], hessp=hessp)


def composition(X: Any, outer: str | None = None) -> Any:
    """The losses on two sets of targets, and their product or ``outer`` of them."""
    y = targets(X)
    both = partial(_squares, X, y), partial(_squares, X, 1 - y / 2)

    def losses(x: Any, batch: Any) -> Any:
        return tuple(map(np.array, zip(*(loss(x, batch) for loss in both), strict=True)))

    product = [] if outer else [problems.Level(lambda u: (u.prod(), u[::-1]))]
    levels = [problems.Level(losses, n=X.shape[0]), *product]
    return problems.Composition(levels, outer=outer, dimension=X.shape[1])


def residuals(X: Any, outer: str) -> Any:
    """An output for each row, of at most 20 unknowns."""
    A, y = sp.csr_array(X[:, :20]).toarray(), targets(X)
    level = problems.Level(lambda x: ((t := np.tanh(A @ x)) - y, A * (1 - t * t)[:, None]))
    return problems.Composition(level, outer=outer, dimension=A.shape[1])


def policy(X: Any) -> Any:
    penalty = regularizers.L2(1e-3)
    return problems.PolicyEvaluation(
        X[:-1], X[1:], targets(X)[1:], discount=0.9, regularizer=penalty
    )


def group_dro(X: Any, groups: int = 4) -> Any:
    return problems.GroupDRO(X, labels(X), np.arange(X.shape[0]) % groups, loss="logistic", l2=1e-2)


PROBLEMS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "ridge": (erm, "auto newton sgd svrg sarah spider saga sdca rda arc svrc"),
    "lasso": (partial(erm, l1=1e-3, l2=1e-5), "auto saga sdca"),
    "box": (partial(erm, l2=1e-3, regularizer=regularizers.Box(-0.1, 0.1)), "auto"),
    "simplex": (partial(erm, l2=1e-3, regularizer=regularizers.Simplex()), "auto svrg"),
    "nonconvex": (partial(erm, regularizer=regularizers.GemanMcClure(1e-3)), "auto"),
    "classes": (partial(erm, classes=5), "auto saga sdca arc"),
    "classes lasso": (partial(erm, classes=5, l1=1e-3), "auto"),
    "shards": (partial(erm, shards=3), "auto lbfgs gd agd dane dane_hb spag"),
    "shards lasso": (partial(erm, shards=3, l1=1e-3, l2=1e-4), "auto spag"),
    "sum": (finite_sum, "auto sgd svrg sarah spider truncated rda proxboost arc svrc"),
    "composition": (composition, "auto civr nested_spider"),
    "worst": (partial(composition, outer="max"), "auto prox_linear"),
    "curve": (partial(residuals, outer="l1"), "auto"),
    "least squares": (partial(residuals, outer="l2"), "auto"),
    "variance": (partial(problems.MeanVariance, risk_aversion=2), "auto civr"),
    "semideviation": (partial(problems.MeanSemideviation, risk_aversion=0.5), "auto nested_spider"),
    "policy": (policy, "auto civr"),
    "groups": (group_dro, "auto prox_linear"),
    "many groups": (partial(group_dro, groups=50), "auto"),
}


def solve(build: Any, method: str, X: Any, passes: float | None = None, threads: int = 1) -> Any:
    options = {"mu": 0.1, "L": 3.0} if method == "proxboost" else None
    with warnings.catch_warnings(action="ignore", category=statopt.ConvergenceWarning):
        return statopt.minimize(
            build(X), method=method, max_passes=passes, n_threads=threads, options=options
        ).fun


def _estimators(X: Any, *_: Any) -> Any:
    classifier = linear_model.LogisticRegression().fit(X, labels(X, 3))
    ridge = linear_model.Ridge().fit(X, np.c_[targets(X), labels(X)])
    path = linear_model.regularization_path(
        linear_model.Lasso(), X, targets(X), n_values=3, eps=0.1
    )
    return classifier.predict_proba(X[:1])[0, 0] + ridge.intercept_.sum() + path.values.sum()


def _subproblem(X: Any, *_: Any) -> Any:
    """With a Hessian of the data's width, which is formed if they are dense."""
    width, few = X.shape[1], X[:8]
    H = sp.diags_array(np.arange(width) % 5 - 1.0)
    H = H if sp.issparse(X) else few.T @ few + H.toarray()
    return cubic.solve_subproblem(np.ones(width), H, 1.0).fun


def _scipy_arc(X: Any, *_: Any) -> Any:
    terms, batch = finite_sum(X), np.arange(X.shape[0])
    fun, start = partial(terms.fun, batch=batch), np.zeros(X.shape[1])
    hessp = partial(terms.hessp, batch=batch)
    return scipy.optimize.minimize(fun, start, method=cubic.arc, jac=True, hessp=hessp).fun


def _statistics(X: Any, *_: Any) -> Any:
    series = np.sin(np.arange(max(X.shape)) ** 1.5)
    streams = stats.StreamingOLBM(), stats.StreamingOLBM(9), stats.StationarityTest(min_samples=2)
    for stream in streams:
        stream.update(series)
    return (
        sum(stream.interval().high for stream in streams)
        + stats.mean_interval(1e-200 * series).high * 1e200
        + stats.slope_test(series, batch_size=1).high
        + stats.robust_center(series[: len(series) // 9 * 9].reshape(9, -1)).sum()
    )


def _optimizers(X: Any, *_: Any) -> Any:
    total = 0.0
    for kind in optim.SALSA, optim.RDA, optim.TruncatedSGD:
        x = np.ones(max(X.shape))
        optimizer = kind(x)
        for _ in range(5):
            optimizer.step(x, loss=x @ x / 2, evaluate=lambda x=x: x @ x / 2)
        total += x.mean()
    return total


JOBS: dict[str, Job] = {
    f"{name}, {method}": partial(solve, build, method)
    for name, (build, methods) in PROBLEMS.items()
    for method in methods.split()
} | {
    "estimators": _estimators,
    "subproblem": _subproblem,
    "arc for SciPy": _scipy_arc,
    "statistics": _statistics,
    "optimisers": _optimizers,
}
