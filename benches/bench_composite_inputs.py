"""Each composite problem on inputs of many kinds and shapes, beside the fastest peer.

    OMP_NUM_THREADS=1 python bench_composite_inputs.py [containers] [wide] [states] [callbacks]

Times are of the whole call, from arrays to answer. statopt runs with its defaults.
"""

import sys
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.optimize import least_squares, minimize
from scipy.sparse.linalg import bicgstab
from scipy.special import expit

import composite_problems as data
import statopt
from statopt import problems
from statopt.regularizers import L2, Box, Simplex
from timing import best_times, print_header, print_row


def race(make: Any, peer: Any, patience: float = 0.25) -> tuple[float, float]:
    """Our milliseconds, and the peer's time over ours."""

    def ours() -> None:
        assert statopt.minimize(make(), n_threads=1).success

    times = best_times({"ours": ours, "peer": peer}, repeats=9, patience=patience)
    return 1e3 * times["ours"], times["peer"] / times["ours"]


def loosest(peer: Any, objective: Any, problem: Any) -> Any:
    """``peer(ftol)`` with the loosest ``ftol`` that comes within 1e-6 of the optimum."""
    optimum = statopt.minimize(problem, tol=1e-9).fun
    for ftol in abs(optimum) * 10.0 ** -np.arange(5, 11):
        if objective(peer(ftol)) - optimum <= 1e-6 * abs(optimum):
            break
    return partial(peer, ftol)


def fixed_point(before: Any, after: Any, rewards: Any, discount: float) -> Any:
    A, b = before.T @ (before - discount * after), before.T @ rewards.astype(before.dtype)
    if not sp.issparse(A):
        return np.linalg.solve(A, b)
    diagonal = A.diagonal()
    return bicgstab(A.tocsr(), b, rtol=1e-10, M=sp.diags_array(1 / (diagonal + (diagonal == 0))))[0]


def contestants(kind: str, n: int, d: int, hold: Any) -> tuple[Any, Any]:
    """What makes our problem, and the peer's call. Peers read a container through a view."""

    def view(held: Any) -> Any:
        return held if sp.issparse(held) else np.asarray(held)

    if kind == "policy evaluation":
        features = data.market(n + 1, d)
        held, rewards = (hold(features[:-1]), hold(features[1:])), features[1:, 0].copy()
        make = partial(problems.PolicyEvaluation, *held, rewards, discount=0.95)
        return make, partial(fixed_point, *map(view, held), rewards, 0.95)
    if kind == "group DRO":
        X, y, groups = data.synthetic_groups(n, d, hard=False, seed=3)
        X, settings = hold(X), {"loss": "logistic", "l2": 1e-3, "fit_intercept": True}
        make = partial(problems.GroupDRO, X, y, groups, **settings)
        peer = partial(data.slsqp_group_dro, view(X), y, groups, 1e-3, intercept=True)
        return make, loosest(peer, partial(data.worst_group, view(X), y, groups, 1e-3), make())
    held = hold(data.market(n, d))
    R = view(held)
    if kind == "mean-variance":
        make = partial(problems.MeanVariance, held, risk_aversion=0.1)
        peer = partial(data.covariance_then_slsqp, R, 0.1)
        return make, loosest(peer, lambda x: 0.1 * np.var(R @ x) - np.mean(R @ x), make())
    make = partial(problems.MeanSemideviation, held, risk_aversion=0.5)
    peer = partial(data.slsqp_semideviation, R, 0.5)
    return make, loosest(peer, partial(data.semideviation, R, 0.5), make())


def containers() -> None:
    import torch

    holders = {
        "NumPy": np.array,
        "float32": np.float32,
        "DataFrame": pd.DataFrame,
        "tensor": torch.tensor,
        "CSR, 5% full": lambda X: sp.csr_array(
            X * (np.random.default_rng(1).random(X.shape) < 0.05)
        ),
    }
    print_header(["problem", "shape", *holders, "two threads"])
    for kind in "mean-variance", "mean-semideviation", "policy evaluation", "group DRO":
        for n, d in (300, 12), (60_000, 40), (8000, 200):
            pairs = [contestants(kind, n, d, hold) for hold in holders.values()]
            cells = ["{:.3g}, {:.2g}".format(*race(*pair)) for pair in pairs]

            def solve(threads: int, make: Any = pairs[0][0]) -> None:
                statopt.minimize(make(), n_threads=threads)

            times = best_times({str(k): partial(solve, k) for k in (1, 2)}, repeats=9)
            print_row(kind, f"{n:,} x {d}", *cells, round(times["1"] / times["2"], 1))


def wide() -> None:
    """The peer is cvxpy with Clarabel, in the form that suits few periods."""
    import cvxpy as cp

    def peer(R: Any, downside: bool, name: str) -> None:
        x, means = cp.Variable(R.shape[1]), R.mean(0)
        short = (means - R) / np.sqrt(len(R)) @ x
        risk = cp.norm2(cp.pos(short)) if downside else cp.sum_squares(short)
        ridge = 0.05 * cp.sum_squares(x) if name == "L2" else 0
        limits = {"simplex": [x >= 0, cp.sum(x) == 1], "box": [x >= -0.01, x <= 0.01], "L2": []}
        cp.Problem(cp.Minimize(risk - means @ x + ridge), limits[name]).solve(cp.CLARABEL)

    regularizers = {"simplex": Simplex(), "box": Box(-0.01, 0.01), "L2": L2(0.1)}
    print_header(["problem", "shape", *regularizers])
    for kind in problems.MeanVariance, problems.MeanSemideviation:
        for n, d in (250, 500), (100, 2000):
            R, cells = data.market(n, d), []
            for name, regularizer in regularizers.items():
                make = partial(kind, R, risk_aversion=1, regularizer=regularizer)
                result = race(make, partial(peer, R, kind is problems.MeanSemideviation, name))
                cells.append("{:.3g}, {:.2g}".format(*result))
            print_row(kind.__name__, f"{n} x {d:,}", *cells)


def states() -> None:
    print_header(["features", "transitions", "statopt, ms", "speed-up"])
    for name, transitions in {
        "a table of 1,000": data.tabular(1000),
        "a table of 10,000": data.tabular(10_000),
        "968 tiles": data.tile_coded(50_000, 10),
        "5,000 tiles": data.tile_coded(50_000, 24),
    }.items():
        make = partial(problems.PolicyEvaluation, *transitions, discount=0.99)
        result = race(make, partial(fixed_point, *transitions, 0.99), 1)
        print_row(name, f"{len(transitions[2]):,}", *result)


def callbacks() -> None:
    """SciPy is given the same functions, with slices where we pass arrays of indices."""
    print_header(["problem", "shape", "statopt, ms", "peer", "speed-up"])
    everything = slice(None)
    for n, d in (300, 12), (20_000, 40), (200_000, 10):
        X, y, _ = data.synthetic_groups(n, d, hard=True, seed=5)
        X *= 10

        def terms(x: Any, batch: Any, X: Any = X, y: Any = y) -> tuple[float, Any]:
            rows, signs = X[batch], y[batch]
            z = signs * (rows @ x)
            return np.logaddexp(0, -z).mean(), -(signs * expit(-z)) @ rows / len(z)

        def mean(x: Any, batch: Any, X: Any = X) -> tuple[float, Any]:
            rows = X[batch]
            costs = np.exp(rows @ x / 10 - rows[:, 0] / 10)
            return costs.mean(), costs @ rows / (10 * len(costs))

        def entropic(x: Any, _: Any, mean: Any = mean) -> tuple[float, Any]:
            value, slope = mean(x, everything)
            return np.log(value), slope / value

        levels = [problems.Level(mean, n=n), problems.Level(lambda m: (np.log(m), 1 / m))]
        for name, make, fun in [
            ("FiniteSum", partial(problems.FiniteSum, terms, n=n, dimension=d), terms),
            ("Composition", partial(problems.Composition, levels, dimension=d), entropic),
        ]:
            # It stops where the gradient's largest entry is as small as at our answer.
            gtol = abs(fun(statopt.minimize(make()).x, everything)[1]).max()
            options = {"gtol": gtol, "ftol": 0, "maxcor": 50}
            peer = partial(minimize, fun, np.zeros(d), (everything,), "L-BFGS-B", True)
            ours, ratio = race(make, partial(peer, options=options))
            print_row(name, f"{n:,} x {d}", ours, "L-BFGS-B", ratio)

    for n, d in (300, 12), (20_000, 40):
        X, y, _ = data.synthetic_groups(n, d, hard=True, seed=5)
        y = np.tanh(X.sum(1)) + y / 10

        def residuals(x: Any, X: Any = X, y: Any = y) -> Any:
            return np.tanh(X @ x) - y

        def jacobian(x: Any, X: Any = X) -> Any:
            return X * (1 - np.tanh(X @ x) ** 2)[:, None]

        make = partial(problems.Composition, problems.Level(residuals, jacobian), outer="l2")
        peers = {
            k: partial(least_squares, residuals, np.zeros(d), jacobian, method=k)
            for k in ("lm", "trf")
        }
        times = best_times(peers, repeats=2)
        best = min(times, key=times.__getitem__)
        ours, ratio = race(partial(make, dimension=d), peers[best])
        print_row("Composition, l2", f"{n:,} x {d}", ours, f"least_squares, {best}", ratio)


if __name__ == "__main__":
    tables = [containers, wide, states, callbacks]
    for table in [table for table in tables if table.__name__ in sys.argv] or tables:
        table()
