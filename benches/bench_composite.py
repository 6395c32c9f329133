"""The ready-made composite problems against SLSQP with analytic gradients, on one thread.

    python benches/bench_composite.py [semideviation] [variance] [dro] [cvxpy]

Times are CPU times of the whole call, from arrays to answer: set OMP_NUM_THREADS=1. statopt runs
with its defaults and proves a relative gap of 1e-6. SLSQP gets, with hindsight, the loosest
``ftol`` that comes that close.
"""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

import composite_problems as data
import statopt
from statopt.problems import GroupDRO, MeanSemideviation, MeanVariance
from timing import best_times, print_header, print_row

# SLSQP would take minutes on a million badly conditioned rows.
SHAPES = (100_000, "well"), (100_000, "badly"), (1_000_000, "well")
COLUMNS = "statopt, ms", "passes", "peer, ms", "peer's error", "speed-up"
L2 = 1e-4


def compare(cells: tuple[Any, ...], make: Callable[[], Any], peer: Any, objective: Any) -> None:
    """``peer(ftol)`` returns a point, and ``objective`` its value."""
    optimum = statopt.minimize(make(), tol=1e-10).fun
    for ftol in abs(optimum) * 10.0 ** -np.arange(4, 14):
        error = (objective(peer(ftol)) - optimum) / abs(optimum)
        if error <= 1e-6:
            break
    calls = {"ours": lambda: statopt.minimize(make(), n_threads=1), "peer": partial(peer, ftol)}
    passes, times = calls["ours"]().passes, best_times(calls, repeats=15, patience=2.5)
    ours, theirs = 1e3 * times["ours"], 1e3 * times["peer"]
    print_row(*cells, ours, passes, theirs, f"{abs(error):.0e}", theirs / ours)


def returns() -> Iterator[tuple[str, Any]]:
    yield "Fama-French, 25,982 x 10", data.fama_french()
    for n, word in SHAPES:
        yield (
            f"{n:,} x 100, {word} conditioned",
            data.synthetic_returns(n, 100, hard=word == "badly"),
        )


def semideviation() -> None:
    print_header(("mean-semideviation", "aversion", *COLUMNS))
    for name, R in returns():
        for aversion in 0.2, 1.0:
            make = partial(MeanSemideviation, R, risk_aversion=aversion)
            peer = partial(data.slsqp_semideviation, R, aversion)
            compare((name, aversion), make, peer, partial(data.semideviation, R, aversion))


def variance() -> None:
    print_header(("mean-variance", "aversion", *COLUMNS))
    for name, R in returns():
        make, peer = (
            partial(MeanVariance, R, risk_aversion=0.2),
            partial(data.covariance_then_slsqp, R, 0.2),
        )
        compare((name, 0.2), make, peer, lambda x, R=R: 0.2 * np.var(R @ x) - np.mean(R @ x))


def grouped() -> Iterator[tuple[str, Any]]:
    yield "Adult, standardised", data.adult_groups(raw=False)
    yield "Adult, raw", data.adult_groups(raw=True)
    for n, word in SHAPES:
        yield (
            f"{n:,} x 100, {word} conditioned",
            data.synthetic_groups(n, 100, hard=word == "badly"),
        )


def dro() -> None:
    print_header(("group DRO, logistic", "intercept", *COLUMNS))
    for name, (X, y, groups) in grouped():
        for intercept in (False, True) if "Adult" in name else (True,):
            make = partial(GroupDRO, X, y, groups, loss="logistic", l2=L2, fit_intercept=intercept)
            peer = partial(data.slsqp_group_dro, X, y, groups, L2, intercept=intercept)
            compare((name, intercept), make, peer, partial(data.worst_group, X, y, groups, L2))


def cvxpy() -> None:
    print_header(("problem", "statopt, ms", "cvxpy with Clarabel, ms", "speed-up"))
    R, (X, y, groups) = data.fama_french(), data.synthetic_groups(5000, 100, hard=False)
    cases = {
        "mean-variance, Fama-French": (
            partial(MeanVariance, R, risk_aversion=0.2),
            partial(data.cvxpy_portfolio, R, 0.2, downside=False),
        ),
        "mean-semideviation, Fama-French": (
            partial(MeanSemideviation, R, risk_aversion=0.2),
            partial(data.cvxpy_portfolio, R, 0.2, downside=True),
        ),
        "group DRO, 5,000 x 100": (
            partial(GroupDRO, X, y, groups, loss="logistic", l2=L2),
            partial(data.cvxpy_group_dro, X, y, groups, L2),
        ),
    }
    for name, (make, peer) in cases.items():
        calls = {"ours": lambda make=make: statopt.minimize(make(), n_threads=1), "peer": peer}
        times = best_times(calls)
        print_row(name, 1e3 * times["ours"], 1e3 * times["peer"], times["peer"] / times["ours"])


if __name__ == "__main__":
    tables = [semideviation, variance, dro, cvxpy]
    for table in [table for table in tables if table.__name__ in sys.argv] or tables:
        with mock.patch("time.perf_counter", time.process_time):  # Steady on a busy machine.
            table()
