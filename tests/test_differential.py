"""Random linear models, in any layout and by any method, against SciPy.

``STATOPT_PROBLEMS=10000 pytest tests/test_differential.py`` is the whole run.
"""

import os

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.optimize import linprog

import statopt
from reference import awkward_case
from sharding import METHODS, split

COUNT, BATCH = int(os.environ.get("STATOPT_PROBLEMS", 200)), 50
ONE_MACHINE = ("newton", "sgd", "svrg", "sarah", "spider", "saga", "sdca", "rda", "arc", "svrc")
LAYOUTS = {
    "rows": lambda X: X,
    "columns": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "frame": pd.DataFrame,
    "csr": sp.csr_array,
    "csc": sp.csc_matrix,
    "coo": sp.coo_array,
}


def draw(seed):
    """A case, its problem, and the arguments of ``minimize``."""
    rng = np.random.default_rng([seed, 1])
    shapes = [None, (2500, 8), (1200, 30), (25, 150)]
    case = awkward_case(seed, shapes[rng.choice(4, p=[0.88, 0.04, 0.04, 0.04])])
    if not case.bounds and case.X.shape[1] <= 40 and rng.random() < 0.2:
        case = case.but(**{str(rng.choice(["total", "radius"])): 10 ** rng.uniform(-1, 1)})
    stored = case.X.astype(np.float32 if rng.random() < 0.25 else np.float64)
    case, layout = case.but(X=stored.astype(float)), LAYOUTS[rng.choice(list(LAYOUTS))]
    sharded = rng.random() < 0.3
    cuts = np.sort(rng.integers(1, len(stored), 2))
    X = [layout(part) for part in split(stored, cuts)] if sharded else layout(stored)

    methods = list(METHODS if sharded else ONE_MACHINE)
    constrained = case.keywords()["regularizer"] is not None
    unfit = ["sdca", "rda", "dane", "dane_hb", "spag"] * constrained
    unfit += ["arc", "svrc"] * bool(constrained or case.l1)
    arguments = {"tol": float(rng.choice([1e-3, 1e-6, 1e-6, 1e-9])), "seed": seed}
    arguments["n_threads"] = int(rng.integers(1, 3))
    if rng.random() < 0.5:
        method = str(rng.choice([method for method in methods if method not in unfit]))
        arguments |= {"method": method, "max_passes": 300}
    return case, statopt.problems.ERM(X, case.y, **case.keywords()), arguments


def is_separable(case):
    """Whether some direction within the bounds helps a row and harms none, by a linear program."""
    if case.l1 or case.l2 or case.total or case.radius:
        return False
    live = slice(None) if case.sample_weight is None else case.sample_weight > 0
    X, y = case.X[live], case.y[live]
    X = X - X.mean(0) * case.fit_intercept
    X = np.column_stack([X / np.abs(X).max(0).clip(1e-300), np.full(len(X), case.fit_intercept)])
    if case.loss == "multinomial":
        unit = np.eye(3)
        pairs = [(x, own, k) for x, own in zip(X, y, strict=True) for k in range(3) if k != own]
        gains, outputs = np.array([np.kron(x, unit[own] - unit[k]) for x, own, k in pairs]), 3
    else:
        gains, outputs = y[:, None] * X, 1
    ends = tuple(np.sign(end) * np.isinf(end) for end in case.bounds or (-np.inf, np.inf))
    bounds = [ends] * (outputs * case.X.shape[1]) + [(-1, 1)] * outputs
    best = linprog(-gains.sum(0), -gains, np.zeros(len(gains)), bounds=bounds)
    return case.loss in ("logistic", "multinomial") and best.fun < -1e-7


def is_excused(case, result):
    """The limits that the manual states, none of which leaves the objective far off."""
    if result.status == "unbounded":
        return True
    if result.rounds and result.gap <= 1e-6 * result.fun:
        return True  # Shards prove fewer digits than one machine.
    if result.fun <= 1e-8 * case.objective(0 * result.x, 0 * result.intercept):
        return True  # A fit that is all but exact.
    if case.l1 or case.l2:
        return False
    X = np.column_stack([case.X, np.full(len(case.X), case.fit_intercept)])
    X = X if case.sample_weight is None else X[case.sample_weight > 0]
    values = np.linalg.svdvals(X / np.linalg.norm(X, axis=0).clip(1e-300))
    return is_separable(case) or any(1e-14 < value / values[0] < 1e-6 for value in values)


def faults(seed):
    case, problem, arguments = draw(seed)
    result = statopt.minimize(problem, **arguments)
    fun = case.objective(result.x, result.intercept)
    # The margins are sums that may cancel, here as in the solver.
    margins = np.abs(case.X) @ np.abs(result.x) + np.abs(result.intercept)
    slack = 1e-11 * fun + 1e-15 * np.sum(
        np.abs(case.risk(case.X @ result.x + result.intercept)[1]) * margins
    )
    slack += 1e-19 * np.mean(case.y**2) if case.y.dtype == float else 4e-15
    error = fun - case.optimum(result)
    found = {
        "fun is not the objective": not abs(result.fun - fun) <= slack,
        "infeasible": not np.allclose(case.feasible(result.x), result.x, rtol=1e-12, atol=0),
        "gap below the error": not error <= result.gap + slack,
        "unearned success": result.success and not result.gap <= arguments["tol"] * fun + slack,
        "bounded": result.status == "unbounded" and not is_separable(case),
        "auto gave up": "method" not in arguments
        and not (result.success or is_excused(case, result)),
    }
    return [(seed, fault) for fault, present in found.items() if present]


@pytest.mark.filterwarnings("ignore::statopt.ConvergenceWarning")
@pytest.mark.parametrize("first", range(0, COUNT, BATCH))
def test_random_problems(first):
    assert [fault for seed in range(first, first + BATCH) for fault in faults(seed)] == []


@pytest.mark.filterwarnings("ignore::statopt.ConvergenceWarning")
@pytest.mark.parametrize("seed", [3089, 5413, 8725])
def test_a_gap_that_a_long_newton_step_makes_exact(seed):
    assert faults(seed) == []
