"""Random problems against cvxpy. ``STATOPT_PROBLEMS=2000`` runs that many instead of a slice."""

import os
import warnings

import numpy as np
import pytest

import statopt
from composite_cases import case

TOL = 1e-6


def solve(problem, **settings):
    with warnings.catch_warnings(action="ignore", category=statopt.ConvergenceWarning):
        return statopt.minimize(problem, n_threads=1, **settings)


@pytest.mark.parametrize("seed", range(int(os.environ.get("STATOPT_PROBLEMS", "120"))))
def test_against_cvxpy(seed):
    drawn = case(seed)
    method, options = drawn.sampling[seed // 4 % len(drawn.sampling)]
    auto = solve(drawn.problem)
    other = solve(drawn.problem, method=method, options=options, max_passes=100)
    if auto.status == "unbounded":
        assert drawn.has_no_minimum(auto) or drawn.is_beyond_precision(), "unbounded"
        return
    flat = getattr(drawn, "loss", "") == "huber" and drawn.l2 == 0 and auto.gap <= 1e-4 * auto.fun
    assert auto.success or flat or drawn.is_beyond_precision(), auto.status

    # Whoever finds a feasible point, its objective is at least the optimum.
    points = [drawn.point(r) for r in (auto, other, solve(drawn.problem, tol=1e-12))]
    points = [drawn.penalty.repair(x) for x in (*points, drawn.reference()) if x is not None]
    leeway = 1 if drawn.is_beyond_precision() else 1e-3
    ceiling = min(drawn.objective(x) + leeway * drawn.floor(x) for x in points)
    for result in auto, other:
        x, name = drawn.point(result), "auto" if result is auto else method
        true, floor = drawn.objective(x), drawn.floor(x)
        assert np.abs(drawn.penalty.repair(x) - x).max() <= 1e-13 * np.abs(x).max(), f"{name} left"
        assert abs(result.fun - true) <= 1e-9 * abs(true) + floor, f"{name} fun"
        assert true - ceiling <= result.gap + 1e-13 * abs(true), f"{name} gap"
        assert not result.success or true - ceiling <= TOL * abs(true) + floor, f"{name} wrong"
