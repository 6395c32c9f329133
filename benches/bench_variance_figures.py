"""Draws SGD against SVRG, SAGA and SARAH, on a convex problem and on one that is not."""

import warnings
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import corpora
import statopt
from drawing import save
from statopt.problems import ERM, FiniteSum

ROWS, PASSES = 50_000, 40


def histories(problem: Any, *methods: str) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore", category=statopt.ConvergenceWarning):
        limits = {"tol": 1e-13, "max_passes": PASSES, "n_threads": 1}
        return {m: statopt.minimize(problem, method=m, **limits).history for m in methods}


def sigmoid_least_squares() -> FiniteSum:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 50)) * np.geomspace(0.2, 1, 50)
    y = X @ rng.normal(0, 0.5, 50) > rng.logistic(size=ROWS)

    def fun(x: Any, batch: Any) -> tuple[float, Any]:
        rows = X[batch]
        chances = (1 + np.tanh(rows @ x / 2)) / 2
        errors = chances - y[batch]
        return np.mean(errors**2), 2 * (errors * chances * (1 - chances)) @ rows / len(batch)

    return FiniteSum(fun, n=ROWS, dimension=50)


def main() -> None:
    figure = Figure((9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    convex = ERM(*corpora.rcv1_shaped(ROWS), loss="logistic", l2=1 / ROWS)
    best = statopt.minimize(convex, tol=1e-13).fun
    for method, history in histories(convex, "sgd", "svrg", "sarah", "saga").items():
        left.semilogy(history.passes, (history.fun / best - 1).clip(1e-16), ".-", label=method)
    left.set(title="logistic regression", ylabel="relative suboptimality", ylim=(1e-12, 10))
    for method, history in histories(sigmoid_least_squares(), "sgd", "svrg", "sarah").items():
        right.semilogy(history.passes, history.stationarity, ".-", label=method)
    right.set(title="sigmoid least squares (nonconvex)", ylabel="norm of the gradient")
    for axes in left, right:
        axes.set(xlabel="passes over the data", xlim=(0, PASSES))
        axes.legend(loc="lower left")
    save(figure, "variance-reduction")


if __name__ == "__main__":
    main()
