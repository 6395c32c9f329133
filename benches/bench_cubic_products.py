"""solve_subproblem from products, against GALAHAD's glrt, on a shifted 2-D Laplacian.

Usage: OMP_NUM_THREADS=1 python bench_cubic_products.py
"""

import os
from functools import partial

import numpy as np
import scipy.sparse as sp

from statopt.cubic import solve_subproblem
from timing import best_times, print_header, print_row


def glrt(g, H, sigma):
    """The minimum that glrt reports."""
    os.environ.update(OMP_CANCELLATION="TRUE", OMP_PROC_BIND="TRUE")  # read as GALAHAD loads
    from galahad import glrt

    glrt.load_options(glrt.initialize() | {"stop_relative": 1e-10, "extra_vectors": 16})
    status, r, v = 1, g.copy(), np.empty_like(g)
    while status > 0:
        status, _, r, v = glrt.solve_problem(status, len(g), 3.0, sigma / 2, r, v)
        if status == 3:
            v = H @ v
        elif status == 4:
            r = g.copy()
    minimum = glrt.information()["obj_regularized"]
    glrt.terminate()
    return minimum


def model(g, H, sigma, x):
    return g @ x + x @ (H @ x) / 2 + sigma * np.linalg.norm(x) ** 3 / 6


def main():
    print_header(["d", "case", "ms", "glrt / ours", "given a function", "our minimum", "glrt's"])
    for side in (100, 1000):
        line = sp.diags_array([-1.0, 1.5, -1.0], offsets=[-1, 0, 1], shape=(side, side))
        grid = sp.kronsum(line, line, "csr")
        g = np.random.default_rng(0).standard_normal(side**2) / side
        hard = np.append(g, 0), sp.block_diag([grid, [[-2.0]]], "csr")
        for name, case in {"indefinite": (g, grid, 10.0), "hard": (*hard, 10.0)}.items():
            calls = {
                "matrix": partial(solve_subproblem, *case),
                "function": partial(solve_subproblem, case[0], case[1].dot, case[2]),
                "glrt": partial(glrt, *case),
            }
            times = best_times(calls, repeats=30, patience=1.0)
            ratios = (times["glrt"] / times[given] for given in ("matrix", "function"))
            minima = f"{model(*case, calls['matrix']().x):.8f}", f"{calls['glrt']():.8f}"
            print_row(side**2, name, 1e3 * times["matrix"], *ratios, *minima)


if __name__ == "__main__":
    main()
