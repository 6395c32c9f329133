"""arc against SciPy's trust-exact on the functions of Moré, Garbow and Hillstrom, and its time
against SciPy's on Rosenbrock's function.
"""

import warnings
from functools import partial

import numpy as np
from scipy.optimize import minimize, rosen, rosen_der, rosen_hess, rosen_hess_prod

from more_garbow_hillstrom import PROBLEMS
from statopt.cubic import arc
from timing import best_times, geometric_mean, print_header, print_row


def solve(problem, method, factor=1):
    """The result if it is a published minimum, and otherwise None."""
    start, options = factor * np.array(problem.start, float), {"gtol": 1e-9, "maxiter": 2000}
    with warnings.catch_warnings(action="ignore"):
        try:
            result = minimize(x0=start, method=method, options=options, **problem.functions())
        except ValueError:  # the start, or a point of trust-exact's, has no finite value
            return None
    return result if problem.is_solved(result.fun) else None


def time_rosenbrock():
    print_header(["d", "given", "ms", "peer", "peer / ours"])
    hess, hessp = {"hess": rosen_hess}, {"hessp": rosen_hess_prod}
    for d, given, peer in [
        (2, hess, "trust-exact"),
        (30, hess, "trust-exact"),
        (300, hess, "trust-exact"),
        (300, hessp, "trust-krylov"),
        (300, hessp, "trust-ncg"),
    ]:
        run = partial(minimize, rosen, np.zeros(d), jac=rosen_der, tol=1e-6, **given)
        times = best_times({"ours": partial(run, method=arc), peer: partial(run, method=peer)})
        print_row(d, *given, 1e3 * times["ours"], peer, times[peer] / times["ours"])


def count_solved():
    print_header(["start", "arc solves", "trust-exact solves", "values", "Hessians", "arc misses"])
    for factor in (1, 10, 100):
        ours, theirs = ([solve(p, m, factor) for p in PROBLEMS] for m in (arc, "trust-exact"))
        both = [(a, b) for a, b in zip(ours, theirs, strict=True) if a and b]
        ratios = (geometric_mean(a[key] / b[key] for a, b in both) for key in ("nfev", "nhev"))
        missed = ", ".join(p.name for p, result in zip(PROBLEMS, ours, strict=True) if not result)
        print_row(f"{factor} x0", sum(map(bool, ours)), sum(map(bool, theirs)), *ratios, missed)


if __name__ == "__main__":
    count_solved()
    time_rosenbrock()
