"""``method="auto"`` and the estimators beside the fastest of six other libraries.

    python bench_linear.py [--tune-only] [DATA SET ...]

Finding every peer's best tolerance takes about an hour, so the findings are cached.
"""

import argparse
import json
import os
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from linear_cells import ACCURACY, DATA, HELD_OUT, Cell, cells
from linear_peers import best_tolerance, peers
from timing import best_times, geometric_mean, print_header, print_row

CACHE = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "statopt", "peers.json").expanduser()
LIMIT = 20.0  # A peer is given up after five times our time: at least 1 s, at most this.


def warm_up() -> None:
    """Compiles skglm's kernels once, so that no trial pays for it."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 30)), rng.integers(2, size=60)
    for cell in (*cells("", (X, y)), *cells("", (sp.csr_matrix(X), y))):
        for name, prepare in peers(cell).items():
            if name in ("skglm", "glum"):
                prepare()(1e-6)


def tune(cell: Cell) -> dict[str, Any]:
    """The optimum, and each peer that came within 1.3 times of the fastest before it."""
    cache = json.loads(CACHE.read_text()) if CACHE.exists() else {}
    if cell.name not in cache:
        reference = cell.solve(tol=1e-8)
        assert reference.success, cell.name
        ours = best_times({"": cell.solve}, repeats=2, patience=1)[""]
        optimum, found = cell.objective(reference.x, reference.intercept), {}
        limit = allowed = min(LIMIT, max(5 * ours, 1.0))
        for name, prepare in peers(cell).items():
            # liblinear's dual solvers are accurate at tolerances of 1 and more.
            overruns = 2 if limit < 1 or name in ("liblinear -s 7", "glum") else 1
            if best := best_tolerance(cell, prepare(), optimum, limit, overruns):
                found[name], limit = best, min(limit, 1.3 * best[0])
        cache = json.loads(CACHE.read_text()) if CACHE.exists() else {}
        cache[cell.name] = {"optimum": optimum, "peers": found, "limit": allowed}
        CACHE.parent.mkdir(parents=True, exist_ok=True)
        CACHE.write_text(json.dumps(cache, indent=1))
    return cache[cell.name]  # type: ignore[no-any-return]


def fit_estimator(cell: Cell) -> object:
    from statopt import linear_model

    n, common = len(cell.y), {"fit_intercept": cell.intercept, "n_jobs": 1}
    if cell.loss != "squared":
        C, ratio = 1 / (n * (cell.l1 or cell.l2)), float(cell.l1 > 0)
        return linear_model.LogisticRegression(C=C, l1_ratio=ratio, **common).fit(cell.X, cell.y)
    if cell.l1:
        return linear_model.Lasso(cell.l1, **common).fit(cell.X, cell.y)
    return linear_model.Ridge(n * cell.l2, **common).fit(cell.X, cell.y)


def measure(cell: Cell) -> tuple[float, float, float | None]:
    """Prints a row, and returns the speed-ups of minimize, of the estimator and of two threads."""
    tuned, result = tune(cell), cell.solve()
    error = cell.objective(result.x, result.intercept) / tuned["optimum"] - 1
    assert result.success and error <= ACCURACY, cell.name
    fastest = min((seconds for seconds, _ in tuned["peers"].values()), default=LIMIT)
    rivals = {
        name: partial(peers(cell)[name](), tol)
        for name, (seconds, tol) in tuned["peers"].items()
        if seconds <= 1.25 * fastest
    }
    ours = {"one": cell.solve, "estimator": partial(fit_estimator, cell)}
    if result.history.seconds[-1] > 0.07:
        ours["two"] = partial(cell.solve, n_threads=2)
    times = best_times(ours | rivals, repeats=7, patience=0.7)
    rival = min(rivals, key=times.__getitem__, default="none in time")
    theirs, one = times.get(rival) or min(tuned["limit"], 5 * times["one"]), times["one"]
    threads = one / times["two"] if "two" in times and one > 0.1 else None
    ratios = theirs / one, theirs / times["estimator"]
    print_row(cell.name, rival, 1e3 * theirs, result.method, 1e3 * one, *ratios, threads or "")
    return *ratios, threads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", help=f"any of: {', '.join(DATA | HELD_OUT)}")
    parser.add_argument("--tune-only", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # The peers warn at the loose tolerances that suit them best.
    warm_up()
    threadpool_limits(1)
    for group in (DATA, HELD_OUT):
        chosen = (
            cell for data in group if data in (arguments.data or group) for cell in cells(data)
        )
        if arguments.tune_only:
            for cell in chosen:
                print(cell.name, tune(cell)["peers"], flush=True)
            continue
        print_header(
            [
                "cell",
                "fastest peer",
                "peer ms",
                "method",
                "our ms",
                "minimize",
                "estimator",
                "two threads",
            ]
        )
        if rows := [measure(cell) for cell in chosen]:
            means = (
                geometric_mean(filter(None, column)) if any(column) else ""
                for column in zip(*rows, strict=True)
            )
            print_row("**geometric mean**", "", "", "", "", *means)


if __name__ == "__main__":
    main()
