"""Draws the README's picture. Its left half holds times, so run it on an idle machine."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

import corpora
from drawing import save
from small_network import DECAY, STEPS_PER_EPOCH, cosine, train
from statopt.linear_model import LogisticRegression
from statopt.optim import QHM, AutoLR
from timing import best_times

ROWS, EPOCHS, SEEDS = 50_000, 10, range(3)
OURS = {"color": "tab:red", "linewidth": 2.2, "marker": "o", "markersize": 4, "zorder": 3}


def fits(axes: Any) -> None:
    """A point for each tolerance: a whole call of ``fit``, without an intercept, on one thread."""
    X, y = corpora.rcv1_shaped(ROWS)

    def objective(model: Any) -> float:
        return np.logaddexp(0, -y * model.decision_function(X)).sum() + np.sum(model.coef_**2) / 2

    best = objective(LogisticRegression(tol=1e-13, fit_intercept=False).fit(X, y))
    theirs = partial(linear_model.LogisticRegression, random_state=0, max_iter=1000)
    for label, make, powers in [
        ("statopt", partial(LogisticRegression, n_jobs=1), range(1, 10)),
        ("scikit-learn, lbfgs", partial(theirs, solver="lbfgs"), range(3, 10)),
        ("scikit-learn, newton-cg", partial(theirs, solver="newton-cg"), range(3, 10)),
        ("scikit-learn, liblinear", partial(theirs, solver="liblinear"), range(1, 7)),
        (
            "scikit-learn, liblinear dual",
            partial(theirs, solver="liblinear", dual=True),
            range(-1, 4),
        ),
        ("scikit-learn, saga", partial(theirs, solver="saga"), range(0, 6)),
    ]:
        models = {str(p): make(tol=10.0**-p, fit_intercept=False) for p in powers}
        times = best_times({p: partial(m.fit, X, y) for p, m in models.items()}, patience=0.7)
        errors = [max(objective(model) / best - 1, 1e-16) for model in models.values()]
        style = OURS if label == "statopt" else {"marker": ".", "linewidth": 1}
        axes.semilogy(list(times.values()), errors, label=label, **style)
    axes.set(title=f"Logistic regression, {ROWS:,} synthetic texts", xlabel="seconds")
    axes.set(ylabel="relative error of the objective", xlim=(0, None), ylim=(1e-9, 1))


def rates(axes: Any) -> None:
    def plain(lr: float, params: Any) -> Any:
        return QHM(params, lr, weight_decay=DECAY)

    def automatic(lr: float, params: Any) -> Any:
        AutoLR(optimizer := plain(lr, params), total_steps=EPOCHS * STEPS_PER_EPOCH)
        return optimizer

    def mean_loss(build: Any, schedule: Any = None) -> float:
        return min(np.mean([train(build, EPOCHS, schedule, s).test_loss for s in SEEDS]), 10)

    grid = np.logspace(-3, 2, 11)
    found = [mean_loss(partial(automatic, lr)) for lr in grid]
    axes.semilogx(grid, found, label="statopt's AutoLR", **OURS)
    given = [mean_loss(partial(plain, lr), cosine(lr)) for lr in grid]
    axes.semilogx(grid, given, ".-", linewidth=1, label="warm-up and cosine")
    axes.set(title="A small network on Fashion-MNIST", xlabel="learning rate given")
    axes.set(ylabel="test loss", ylim=(0.38, 0.8))


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    figure = Figure((9, 3.3), layout="constrained")
    for axes, draw in zip(figure.subplots(1, 2), (fits, rates), strict=True):
        axes.set_prop_cycle(color=["tab:blue", "tab:orange", "tab:green", "tab:purple", "tab:gray"])
        draw(axes)
        axes.legend(fontsize="small", loc="upper right" if draw is fits else "upper center")
    save(figure, "readme")
