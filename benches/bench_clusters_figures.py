"""Draws docs/figures/clusters.png: ``python benches/bench_clusters_figures.py [ROWS]``.

The figures of the talk, on the RCV1-shaped set: every method, then SPAG's mu and sample size.
"""

import sys

from matplotlib.figure import Figure

import corpora
import statopt
from clusters import run
from drawing import save

METHODS = ("gd", "agd", "lbfgs", "dane", "dane_hb", "spag", "preconditioned_lbfgs")
ROUNDS, SAMPLE = 60, 10_000


def main(rows):
    X, y = corpora.rcv1_shaped(rows)
    every = {m: (m, {} if m == "lbfgs" else {"sample_size": SAMPLE}) for m in METHODS}
    mus = {
        f"mu = {c:g} / n": ("spag", {"sample_size": SAMPLE, "mu": c / SAMPLE})
        for c in (1, 0.1, 0.01)
    }
    sizes = {f"n = {n:,}": ("spag", {"sample_size": n}) for n in (1000, SAMPLE, rows // 10)}
    panels = [("Every method", 1e-5, every), ("Every method", 1e-7, every)]
    panels += [("spag: mu", 1e-7, mus), ("spag: sample size", 1e-7, sizes)]
    figure, optima = Figure((10, 7), layout="constrained"), {}
    for axes, (title, l2, curves) in zip(figure.subplots(2, 2).flat, panels, strict=True):
        if l2 not in optima:
            alone = statopt.problems.ERM(X, y, loss="logistic", l2=l2)
            optima[l2] = statopt.minimize(alone, tol=1e-9).fun
        problem, best = statopt.problems.ERM([X], y, loss="logistic", l2=l2), optima[l2]
        for label, (method, options) in curves.items():
            history = run(problem, method, ROUNDS, **options).history
            axes.semilogy(history.rounds, (history.fun / best - 1).clip(1e-9), label=label)
        axes.set(title=f"{title}, l2 = {l2:g}", xlabel="rounds", ylabel="relative suboptimality")
        axes.set(xlim=(0, ROUNDS), ylim=(1e-7, 10))
        if (l2, curves) != (1e-7, every):  # That panel shares its neighbour's legend.
            axes.legend(fontsize="small", loc="lower right")
    figure.suptitle(f"Logistic regression on {rows:,} synthetic rows of RCV1's shape")
    save(figure, "clusters")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200_000)
