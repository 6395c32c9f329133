"""Caps on memory, Ctrl-C, ten times the benchmarks' sizes, and ten million steps. Linux only.

Name some of ``caps``, ``signals``, ``scale`` and ``steps`` to run only those.
"""

import pickle
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import corpora
import statopt
from statopt import cubic, linear_model, optim, problems, stats
from stress_jobs import JOBS, dense, labels, sparse
from stress_runs import DONE, FAILED, REFUSED, cap, longest_wait, memory, sweep
from timing import print_header, print_row


def warm_up():
    """Imports, and OpenBLAS's buffers: it exits if it is refused them."""
    dense(300, 300) @ dense(300, 300)
    for job in JOBS.values():
        job(dense(100, 4), 1)


def caps():
    print_header(
        ["Data", "Calls", "Caps rise by, MB", "MemoryError", "Done", "Other error", "Died"]
    )
    for name, X, step in [
        ("30 x 1,048,576, sparse", sparse(30, 2**20), 48),
        ("524,288 x 2", dense(2**19, 2), 24),
        ("100 x 1,500", dense(100, 1500), 8),
    ]:
        endings = Counter()
        # Fifty gradients of a million unknowns are too slow to try at every cap.
        jobs = {k: job for k, job in JOBS.items() if "many" not in k or not sp.issparse(X)}
        for title, job in jobs.items():
            endings.update(found := sweep(partial(job, X, 1, 2), step << 20))
            if found[-1] != DONE:
                print(f"{title}: {found}", file=sys.stderr)
        known = [endings.pop(code, 0) for code in (REFUSED, DONE, FAILED)]
        print_row(name, len(jobs), step, *known, endings.total())


def signals():
    print_header(["Data", "Median of the calls' longest waits, ms", "Longest, ms", "In"])
    for name, X in [
        ("200,000 x 47,000, sparse", sparse(200_000, 47_000)),
        ("6,000 x 2,000", dense(6000, 2000)),
    ]:
        waits = {k: 1e3 * longest_wait(partial(job, X, None, 1), 0.6) for k, job in JOBS.items()}
        worst = max(waits, key=waits.get)
        print({k: round(wait) for k, wait in waits.items() if wait > 150}, file=sys.stderr)
        print_row(name, float(np.median([*waits.values()])), waits[worst], worst)


def text(times):
    X, y = corpora.rcv1_shaped()
    return sp.vstack([X] * times, format="csr"), np.tile(y, times)


def table(times):
    X = np.random.default_rng(0).standard_normal((100_000 * times, 100))
    X += 0.05
    return X, labels(X)


def solved(problem):
    assert statopt.minimize(problem).success


def logistic(X, y, **penalty):
    solved(problems.ERM(X, y, loss="logistic", **penalty or {"l2": 1 / len(y)}))


def sharded(X, y):
    solved(problems.ERM(np.array_split(X, 8), y, loss="logistic", l2=1 / len(y)))


def spectrum(times):
    size = 1_000_000 * times
    return sp.diags_array(np.linspace(-1, 1, size), format="csr"), np.full(size, 0.01)


def salsa(x, gradient):
    optimizer = optim.SALSA(x)
    for _ in range(10):
        optimizer.step(gradient)


# The data, the megabytes that a call may take beyond them, and the calls.
SCALED = {
    (text, 3500): {
        "logistic, RCV1-shaped, 2M rows": logistic,
        "L1 logistic, the same": partial(logistic, l1=1e-5),
    },
    (table, 1000): {
        "LogisticRegression, 1M x 100": linear_model.LogisticRegression().fit,
        "Lasso, the same": linear_model.Lasso(1e-3).fit,
        "logistic in 8 shards, the same": sharded,
        "GroupDRO, the same": lambda X, y: solved(
            problems.GroupDRO(X, y, X[:, :2] > 0, loss="logistic", l2=1e-4)
        ),
        "MeanSemideviation, the same": lambda X, _: solved(
            problems.MeanSemideviation(X, risk_aversion=0.5)
        ),
    },
    (spectrum, 3000): {
        "sparse cubic subproblem, 10M": lambda H, g: cubic.solve_subproblem(g, H, 1.0)
    },
    (lambda times: (dense(4_000_000 * times, 1).ravel(),), 100): {"OLBM, 40M": stats.mean_interval},
    (lambda times: np.ones((2, 11_700_000 * times), "f4"), 2000): {
        "10 steps of SALSA, 117M": salsa
    },
}


def size(data):
    parts = (p for a in data for p in ((a.data, a.indices, a.indptr) if sp.issparse(a) else (a,)))
    return sum(part.nbytes for part in parts)


def measured(call, data, more):
    """Seconds, and the most memory taken beyond the data, under a cap of ``more`` bytes."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = memory("VmRSS"), time.perf_counter()
    cap(more)
    try:
        call(*data)
    finally:
        cap(None)
    return time.perf_counter() - start, memory("VmHWM") - before


def scale():
    print_header(["Call", "Data, MB", "Cap, MB", "Taken, MB", "Seconds", "Over a tenth the size"])
    for (make, more), calls in SCALED.items():
        small, large = make(1), make(10)
        for name, call in calls.items():
            tenth = min(measured(call, small, None)[0] for _ in range(2))
            seconds, taken = measured(call, large, more << 20)
            print_row(name, size(large) >> 20, more, taken >> 20, seconds, seconds / tenth)
        del small, large


def steps():
    """No budget, so tests never stop; a drift, so none passes; and a sample at every step."""
    x, gradients = np.zeros(4), list(np.random.default_rng(0).normal(1, 1, (9973, 4)))
    optimizer = optim.SASA(x, 1e-3, statistic="yaida")
    print_header(["Steps", "µs a step", "Growth, MB", "Checkpoint, MB", "Decisions kept"])
    before = memory("VmRSS")
    for end in 10**4, 10**5, 10**6, 10**7:
        start, first = time.process_time(), optimizer.steps
        for step in range(first, end):
            optimizer.step(gradients[step % 9973])
        seconds, growth = time.process_time() - start, memory("VmRSS") - before
        stored = len(pickle.dumps(optimizer.state_dict()))
        figures = 1e6 * seconds / (end - first), growth / 2**20, stored / 2**20
        print_row(f"{end:,}", *figures, len(optimizer.decisions))


if __name__ == "__main__":
    warm_up()
    for part in caps, signals, scale, steps:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
