"""The portable wheel beside one built for this CPU, and the cost of ``import statopt``.

``python benches/bench_wheel.py PORTABLE.whl NATIVE.whl``. Both are loaded into this process, and
take turns at each case.
"""

import compileall
import importlib
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import corpora
from timing import best_times, geometric_mean, print_header, print_row

Case = tuple[str, Callable[[Any], object]]  # a name, and what to do with a copy of the package


def load(wheel: str, folder: Path) -> Any:
    """The wheel's package, under the name of its folder."""
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    compileall.compile_dir(folder, quiet=1)  # as pip does
    sys.path.append(str(folder.parent))
    return importlib.import_module(f"{folder.name}.statopt")


def linear_models(rng: np.random.Generator) -> Iterator[Case]:
    def fit(X: Any, y: Any, method: str, model: dict[str, Any], s: Any) -> None:
        s.minimize(s.problems.ERM(X, y, fit_intercept=True, **model), method=method)

    dense = rng.normal(size=(30_000, 100)) / 10
    target = dense @ rng.normal(size=100) + rng.logistic(size=30_000)
    sparse, labels = corpora.rcv1_shaped(15_000)
    ridge = {"loss": "logistic", "l2": 1e-4}
    for name, X, y in [
        ("dense", dense, target > 0),
        ("dense float32", dense.astype(np.float32), target > 0),
        ("sparse", sparse, labels),
    ]:
        for method in "newton", "sdca", "svrg", "saga":
            yield f"logistic, {name}, {method}", partial(fit, X, y, method, ridge)
    classes = np.digitize(target, [-2, -0.5, 0.5, 2])
    yield (
        "multinomial, dense",
        partial(fit, dense, classes, "auto", ridge | {"loss": "multinomial"}),
    )
    yield "lasso, dense", partial(fit, dense, target, "auto", {"loss": "squared", "l1": 1e-3})
    l1 = {"loss": "logistic", "l1": 1e-4}
    yield "L1 logistic, sparse", partial(fit, sparse, labels, "auto", l1)
    yield "logistic, 4 shards", partial(fit, np.split(dense, 4), target > 0, "auto", ridge)
    yield "logistic, svrc", partial(fit, dense, target > 0, "svrc", ridge)
    groups = rng.integers(8, size=30_000)
    yield "group DRO", lambda s: s.minimize(s.problems.GroupDRO(dense, target > 0, groups, **ridge))


def other_problems(rng: np.random.Generator) -> Iterator[Case]:
    def portfolio(kind: str, method: str, s: Any) -> None:
        s.minimize(getattr(s.problems, kind)(returns, risk_aversion=0.5), method=method)

    returns = rng.normal(0.05, 1, size=(40_000, 30))
    yield "mean-variance, civr", partial(portfolio, "MeanVariance", "civr")
    yield "mean-semideviation", partial(portfolio, "MeanSemideviation", "auto")
    transitions = returns[:-1], returns[1:], rng.normal(size=39_999)
    yield (
        "policy evaluation",
        lambda s: s.minimize(s.problems.PolicyEvaluation(*transitions, discount=0.9)),
    )
    square, g = rng.normal(size=(300, 300)), rng.normal(size=50_000)
    hessian, diagonal = square + square.T, scipy.sparse.diags_array(np.linspace(-1, 1, 50_000))
    yield "cubic subproblem, dense", lambda s: s.cubic.solve_subproblem(g[:300], hessian, 1.0)
    yield "cubic subproblem, sparse", lambda s: s.cubic.solve_subproblem(g, diagonal, 1.0)
    series = rng.normal(size=2_000_000)
    yield "overlapping batch means", lambda s: s.stats.mean_interval(series)


def optimizers(rng: np.random.Generator) -> Iterator[Case]:
    def steps(kind: str, x: Any, gradient: Any, s: Any) -> None:
        optimizer = getattr(s.optim, kind)(x.copy(), lr=0.1)
        for _ in range(100):
            optimizer.step(gradient)

    for kind, dtype in ("SASA", "float32"), ("SASA", "float16"), ("RDA", "float64"):
        arrays = rng.normal(size=(2, 200_000)).astype(dtype)
        yield f"100 steps of {kind}, {dtype}", partial(steps, kind, *arrays)


def import_times(folder: Path) -> None:
    code = """from time import perf_counter as now
a = now(); import numpy, scipy
b = now(); import statopt
print(b - a, now() - b)"""
    command, variables = [sys.executable, "-c", code], os.environ | {"PYTHONPATH": str(folder)}
    runs = [subprocess.check_output(command, env=variables).split() for _ in range(11)]
    print_header(["import numpy, scipy: ms", "then import statopt: ms"])
    print_row(*1e3 * np.median(np.array(runs, float), axis=0))


def main(portable_wheel: str, native_wheel: str, folder: Path) -> None:
    portable = load(portable_wheel, folder / "portable")
    native = load(native_wheel, folder / "native")
    print_header(["case", "portable, ms", "portable over native"])
    ratios = []
    for cases in linear_models, other_problems, optimizers:
        for name, call in cases(np.random.default_rng(0)):
            calls = {"portable": partial(call, portable), "native": partial(call, native)}
            times = best_times(calls, repeats=25, patience=0.6)
            ratios.append(times["portable"] / times["native"])
            print_row(name, 1e3 * times["portable"], ratios[-1])
    print_row("geometric mean", "", geometric_mean(ratios))
    import_times(folder / "portable")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(*sys.argv[1:], Path(temporary))
