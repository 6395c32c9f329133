"""The composite methods: passes, overhead, memory, NIST's regressions and proxBoost's tail.

python benches/bench_composite_methods.py [passes] [overhead] [memory] [regressions] [tail]
"""

import ctypes
import re
import sys
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit

import composite_problems as data
import nist
from statopt import ConvergenceWarning, minimize
from statopt.problems import (
    Composition,
    FiniteSum,
    GroupDRO,
    Level,
    MeanSemideviation,
    MeanVariance,
    PolicyEvaluation,
)
from statopt.regularizers import GemanMcClure
from timing import best_times, print_header, print_row

ROWS = 1_000_000
SPREAD = np.geomspace(0.4, 2.5, 100)


def logistic(X: Any, y: Any) -> FiniteSum:
    def fun(x: Any, batch: Any) -> tuple[float, Any]:
        rows, signs = X[batch], y[batch]
        z = signs * (rows @ x)
        return np.logaddexp(0, -z).mean(), -(signs * expit(-z)) @ rows / len(z)

    return FiniteSum(fun, n=len(y), dimension=X.shape[1], regularizer=GemanMcClure(1e-3))


def transitions(d: int) -> PolicyEvaluation:
    rng = np.random.default_rng(0)
    features, rewards = rng.normal(size=(500, d)), rng.normal(size=500)
    path = np.cumsum(rng.integers(-20, 21, ROWS + 1)) % 500
    return PolicyEvaluation(
        features[path[:-1]], features[path[1:]], rewards[path[:-1]], discount=0.9
    )


def passes() -> None:
    """With ``epoch_length=1`` a method takes exact gradients only, with the same rule for steps."""
    print_header(("1M rows", "method", "passes", "full batch", "ratio"))

    def compare(name: str, problem: Any, *methods: str) -> None:
        full = minimize(problem, method=methods[0], options={"epoch_length": 1}).passes
        for method in methods:
            own = minimize(problem, method=method).passes
            print_row(name, method, own, full, own / full)

    returns = data.synthetic_returns(ROWS, 100, hard=False)
    for name in "equal volatilities", "volatilities 0.4 to 2.5":
        compare(f"mean-variance, {name}", MeanVariance(returns, risk_aversion=1), "civr")
        for aversion in 0.2, 1:
            problem = MeanSemideviation(returns, risk_aversion=aversion)
            compare(f"semideviation {aversion}, {name}", problem, "nested_spider")
        returns *= SPREAD
    del returns, problem
    compare("policy evaluation, 20 features", transitions(20), "civr", "nested_spider")
    X, y, groups = data.synthetic_groups(ROWS, 100, hard=False)
    for name in "equal columns", "columns 0.4 to 2.5":
        dro = partial(
            minimize, GroupDRO(X, y, groups, loss="logistic", l2=1e-4), method="prox_linear"
        )
        full = dro(options={"estimator": "full"}).passes
        for estimator in "svrg", "sarah":
            own = dro(options={"estimator": estimator}).passes
            print_row(f"group DRO, {name}", f"prox_linear, {estimator}", own, full, own / full)
        compare(f"nonconvex logistic, {name}", logistic(X, y), "svrg", "sarah", "spider")
        X *= SPREAD


def overhead() -> None:
    """The callbacks return constants, and the time of the same calls from Python is taken off."""
    print_header(("10 unknowns, batches of 16", "µs a callback"))
    slope, jacobian, calls = np.ones(10), np.ones((2, 10)), [0]
    value, unit, batch = np.ones(2), np.ones(2), np.arange(16)

    def counted(result: Any) -> Any:
        def callback(*_: Any) -> Any:
            calls[0] += 1
            return result

        return callback

    terms, last = (
        FiniteSum(counted((1.0, slope)), n=1000, dimension=10),
        Level(counted((1.0, unit))),
    )
    formed = Level(counted((value, jacobian)), n=1000)
    products = Level(counted(value), vjp=counted(slope), n=1000)
    options = {"step_size": 1e-3, "batch_size": 16, "epoch_length": 10_000}
    for name, problem, method in [
        ("FiniteSum, sgd", terms, "sgd"),
        ("FiniteSum, sarah", terms, "sarah"),
        ("Composition with jac, civr", Composition([formed, last], dimension=10), "civr"),
        (
            "Composition with vjp, nested_spider",
            Composition([products, last], dimension=10),
            "nested_spider",
        ),
        (
            "Composition with max, prox_linear",
            Composition(formed, outer="max", dimension=10),
            "prox_linear",
        ),
    ]:
        run = partial(minimize, problem, method=method, max_passes=200, options=options)
        calls[0] = 0
        run()
        count, bare = calls[0], counted(None)
        times = best_times(
            {"ours": run, "bare": lambda n=count, f=bare: [f(slope, batch) for _ in range(n)]}
        )
        print_row(name, 1e6 * (times["ours"] - times["bare"]) / count)


def memory() -> None:
    """The peak of resident memory, which Linux lets a process reset."""
    print_header(("1M x 100, 800 MB", "method", "extra memory, in vectors of n floats"))

    def status(field: str) -> int:
        return 1024 * int(
            re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]
        )

    X, y, groups = data.synthetic_groups(ROWS, 100, hard=False)
    for name, make, methods in [
        ("mean-variance", partial(MeanVariance, X, risk_aversion=1), ("auto", "civr")),
        (
            "semideviation",
            partial(MeanSemideviation, X, risk_aversion=1),
            ("auto", "nested_spider"),
        ),
        (
            "policy evaluation",
            partial(PolicyEvaluation, X[:-1], X[1:], y[1:], discount=0.9),
            ("auto", "civr"),
        ),
        (
            "group DRO",
            partial(GroupDRO, X, y, groups, loss="logistic", l2=1e-4),
            ("auto", "prox_linear"),
        ),
        ("FiniteSum", partial(logistic, X, y), ("auto", "sarah")),
    ]:
        for method in methods:
            ctypes.CDLL(None).malloc_trim(0)
            Path("/proc/self/clear_refs").write_text("5")
            before = status("VmRSS")
            minimize(make(), method=method, n_threads=1)
            print_row(name, method, round((status("VmHWM") - before) / (8 * ROWS), 1))


def regressions() -> None:
    print_header(("solver", "starts with 6 digits, of 54", "median evaluations", "total seconds"))

    def ours(case: Any, start: Any) -> tuple[Any, float]:
        problem = Composition(Level(case.residuals, case.jacobian), outer="l2")
        result = minimize(problem, start, method="prox_linear")
        return result.x, result.passes

    def scipy(case: Any, start: Any, **options: Any) -> tuple[Any, float]:
        with np.errstate(all="ignore"):
            result = least_squares(case.residuals, start, case.jacobian, **options)
        return result.x, result.nfev

    tight = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15, "max_nfev": 10_000}
    starts = [(case, start) for case in nist.regressions() for start in case.starts]
    for name, solve in {
        "prox_linear, defaults": ours,
        "least_squares, defaults": scipy,
        "least_squares, trf, tolerances 1e-15": partial(scipy, **tight),
        "least_squares, lm, tolerances 1e-15": partial(scipy, method="lm", **tight),
    }.items():
        points, counts = zip(*(solve(*start) for start in starts), strict=True)
        good = sum(case.digits(x) >= 6 for (case, _), x in zip(starts, points, strict=True))
        seconds = best_times(
            {"all": lambda solve=solve: [solve(*start) for start in starts]}, repeats=3
        )
        print_row(name, good, float(np.median(counts)), seconds["all"])


def tail() -> None:
    """A quadratic of condition number 4, with Pareto noise of tail index 2.05 on each gradient."""
    print_header(("2,000 samples, 5,000 runs", "median gap", "99%", "99.9%", "worst"))
    bends = np.array([1.0, 4.0])

    def sample(rng: Any, size: int) -> Any:
        return (rng.pareto(2.05, (size, 2)) * np.sign(rng.random((size, 2)) - 0.5)).sum(0) / size

    problem = FiniteSum(lambda x, e: (bends @ x**2 / 2 + e @ x, bends * x + e), sample=sample)
    for name, method, options in [
        ("sgd", "sgd", {"step_size": 0.2, "batch_size": 16}),
        *(
            (f"proxboost, trials={m}", "proxboost", {"mu": 1, "L": 4, "trials": m})
            for m in (1, 5, 9)
        ),
    ]:
        # A stream's first measurement, which is not used to move, takes 2,048 or 256 samples.
        budget = (2000 + (2048 if method == "sgd" else 256)) / 10_000
        solve = partial(
            minimize, problem, [1, 1], method=method, max_passes=budget, options=options
        )
        gaps = [bends @ solve(seed=seed).x ** 2 / 2 for seed in range(5000)]
        print_row(name, *map(float, np.quantile(gaps, [0.5, 0.99, 0.999, 1])))


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    tables = [passes, overhead, memory, regressions, tail]
    for table in [table for table in tables if table.__name__ in sys.argv] or tables:
        table()
