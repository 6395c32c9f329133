"""What the benchmarks of sharded data share."""

import logging
import warnings
from typing import Any

import numpy as np

import corpora
import statopt


def load(name: str) -> corpora.Data:
    if name == "rcv1-shaped":
        return corpora.rcv1_shaped(677_399)
    if name == "adult":
        return corpora.adult()
    if name == "fashion":  # The first five classes against the rest.
        X, y = corpora.fashion_mnist()
        return X, np.where(y < 5, 1.0, -1.0)
    return corpora.libsvm(f"{name}.libsvm.gz")


def run(problem: Any, method: str, most: int, goal: float = -np.inf, **options: Any) -> Any:
    """Stops at a certificate, after ``most`` rounds, or when the objective is down to ``goal``."""
    with warnings.catch_warnings(action="ignore", category=statopt.ConvergenceWarning):
        return statopt.minimize(
            problem,
            method=method,
            options=options,
            callback=lambda at: at.rounds >= most or at.fun <= goal,
        )


def rounds_to(result: Any, goal: float) -> float:
    return float(result.history.rounds[result.history.fun <= goal].min(initial=np.inf))


def two_workers() -> Any:
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=None,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.ERROR,
    )
