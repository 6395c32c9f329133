"""solve_subproblem against GALAHAD's rqs and a bare numpy.linalg.eigh.

Usage: OMP_NUM_THREADS=1 python bench_cubic_subproblem.py [DIMENSION ...]
"""

import os
import sys
from functools import partial

import numpy as np

from statopt.cubic import solve_subproblem
from timing import best_times, print_header, print_row


def cases(d):
    """Name, gradient, matrix and sigma."""
    rng = np.random.default_rng(d)
    Q = np.linalg.qr(rng.standard_normal((d, d)))[0]
    c = rng.standard_normal(d) / np.sqrt(d)
    even, decades = np.linspace(-1, 1, d), np.logspace(-8, 0, d)
    hidden = np.append(0, c[1:])
    for name, spectrum, coordinates, sigma in [
        ("easy, definite", even + 2, c, 1.0),
        ("easy, indefinite", even, c, 1.0),
        ("ill-conditioned, definite", decades, 1e-4 * c, 1e-4),
        ("ill-conditioned, indefinite", decades - 1e-4, 1e-4 * c, 1e-4),
        ("hard", np.append(-1.5, even[1:]), hidden, 1.0),
    ]:
        H = (Q * spectrum) @ Q.T
        yield name, Q @ coordinates, (H + H.T) / 2, sigma


def certificate(g, H, sigma, x):
    """The larger of the scaled residual and the scaled lack of semidefiniteness."""
    w, size = np.linalg.eigvalsh(H), np.linalg.norm(x)
    lam = sigma * size / 2
    scale = max(np.abs(w).max(), lam)
    residual = np.linalg.norm(H @ x + lam * x + g) / (np.linalg.norm(g) + scale * size or 1)
    return max(residual, -(w[0] + lam) / (scale or 1))


def rqs_times(g, H, sigma):
    """Only the solve is timed: packing the matrix and loading its pattern are left out."""
    os.environ.update(OMP_CANCELLATION="TRUE", OMP_PROC_BIND="TRUE")  # read as GALAHAD loads
    from galahad import rqs

    d = len(g)
    values = H[np.tril_indices(d)]
    rqs.load(d, "dense", values.size, None, None, None, rqs.initialize())
    solve = partial(rqs.solve_problem, d, 3.0, sigma / 2, 0.0, g, values.size, values)
    seconds = best_times({"rqs": solve}, repeats=max(3, 2000 // d), patience=0.5)["rqs"]
    rqs.terminate()
    return seconds


def main(dimensions):
    print_header(["d", "spectrum", "ms", "eigh / ours", "rqs / ours", "certificate"])
    for d in dimensions:
        for name, g, H, sigma in cases(d):
            ours = partial(solve_subproblem, g, H, sigma)
            calls = {"ours": ours, "eigh": partial(np.linalg.eigh, H)}
            times = best_times(calls, repeats=max(5, 10_000 // d), patience=1.0)
            ratios = times["eigh"] / times["ours"], rqs_times(g, H, sigma) / times["ours"]
            error = certificate(g, H, sigma, ours().x)
            print_row(d, name, 1e3 * times["ours"], *ratios, f"{error:.0e}")


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]] or [10, 30, 100, 200, 500, 1000, 2000])
