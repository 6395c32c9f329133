"""Time on two Dask workers: ``python benches/bench_clusters_time.py [round] [DATA ...]``.

dask-ml penalises an intercept and by default rescales the columns, which changes the problem, so
both are off. Each of its solvers gets more iterations until it is within 1e-6, stops by itself, or
has taken five times our time. The table gives the error that is left, and its time over ours.
Needs the ``cluster`` group.
"""

import math
import sys
import time
import uuid
from unittest import mock

import dask.array as da
import numpy as np
from dask.task_spec import Task, TaskRef

import statopt
from clusters import load, two_workers
from distributed import Client, futures_of, wait
from statopt._shards import Link
from statopt.linear_model import LogisticRegression
from timing import best_times, print_header, print_row

SOLVERS = "lbfgs", "newton", "admm", "proximal_grad"


def place(client, values, parts=2):
    """Equal blocks, dealt to the workers in turn."""
    addresses, blocks = sorted(client.nthreads()), []
    for k, rows in enumerate(np.array_split(np.arange(values.shape[0]), parts)):
        part = values[rows[0] : rows[-1] + 1]
        future = client.scatter([part], workers=[addresses[k % 2]], hash=False)[0]
        blocks.append(da.from_delayed(future, part.shape, meta=part[:0]))
    array = da.concatenate(blocks).persist()
    wait(array)
    return array


def echo(vector, block):
    return vector + 1


def bare_round(client, blocks, vector):
    """As one graph. The quicker of this and futures is the peer."""
    name = uuid.uuid4().hex
    graph = {(name, k): Task((name, k), echo, vector, TaskRef(b.key)) for k, b in enumerate(blocks)}
    return sum(client.get(graph, list(graph)))


def bare_futures(client, blocks, vector):
    sent = client.scatter(vector, hash=False)
    return sum(client.gather([client.submit(echo, sent, block) for block in blocks]))


def round_cost(client):
    import scipy.sparse as sp

    print_header(["columns", "shards", "bare round, ms", "ours, ms", "ours over bare"])
    costs = {}
    for width, parts in (100, 2), (50_000, 2), (50_000, 16), (1_000_000, 2):
        X = place(client, sp.eye_array(64, width, format="csr"), parts)
        problem = statopt.problems.ERM(X, np.arange(64) % 2, loss="logistic", l2=1e-3)
        link, blocks = Link(problem._data, 1), futures_of(X)
        request = np.append([1, 0, 0], np.full(width, 0.1))  # The gradient at a point.
        calls = {
            "graph": lambda blocks=blocks, r=request: bare_round(client, blocks, r),
            "futures": lambda blocks=blocks, r=request: bare_futures(client, blocks, r),
            "ours": lambda link=link, r=request, width=width: link.exchange(r, width + 7),
        }
        if width * parts > 1_000_000:
            del calls["graph"]
        times = best_times(calls, repeats=15, patience=1.0)
        ours, bare = times.pop("ours"), min(times.values())
        print_row(width, parts, 1e3 * bare, 1e3 * ours, ours / bare)
        costs[width, parts] = ours, bare
    return costs[50_000, 2][0], (costs[50_000, 16][1] - costs[50_000, 2][1]) / 14


def model(latency, per_task):
    """Costs measured on the RCV1-shaped set, carried over to more rows and workers."""
    X, y = load("rcv1-shaped")
    keywords, spent, exchange = {"loss": "logistic", "l2": 1e-7}, [], Link.exchange

    def timed(*arguments):
        start = time.perf_counter()
        reply = exchange(*arguments)
        spent.append(time.perf_counter() - start)
        return reply

    with mock.patch.object(Link, "exchange", timed):
        result = statopt.minimize(statopt.problems.ERM([X], y, **keywords), n_threads=1)
    single = statopt.minimize(statopt.problems.ERM(X, y, **keywords), n_threads=1)
    shards, alone = sum(spent), single.history.seconds[-1]
    server = result.history.seconds[-1] - shards
    print(f"\n{result.rounds} rounds; shards {shards:.2f} s, server {server:.2f} s, ", end="")
    print(f"one core {alone:.2f} s; round {1e3 * latency:.1f} ms, task {1e3 * per_task:.2f} ms")
    counts = 16, 64, 256, 1000
    print_header(["rows", "one core, s", *(f"{count} workers, s" for count in counts)])
    for scale in 1, 100, 10_000:
        talk = [latency * math.log(count, 8) + per_task * count * 8 / 7 for count in counts]
        times = [
            server + scale * shards / n + result.rounds * t
            for n, t in zip(counts, talk, strict=True)
        ]
        print_row(f"{scale * len(y):,}", scale * alone, *times)


def race(client, name, l2):
    from dask_ml.linear_model import LogisticRegression as Peer

    X, y = load(name)
    X, y, C = X if isinstance(X, np.ndarray) else X.toarray(), y > 0, 1 / (l2 * len(y))
    lazy = place(client, X), place(client, y)

    def timed(estimator):
        start = time.perf_counter()
        estimator.fit(*lazy)
        seconds, w = time.perf_counter() - start, np.ravel(estimator.coef_)
        margins = np.where(y, 1, -1) * (X @ w)
        return seconds, np.logaddexp(0, -margins).mean() + l2 / 2 * w @ w

    estimator = LogisticRegression(C=C, fit_intercept=False)
    ours, best = min(timed(estimator) for _ in range(2))
    start = time.perf_counter()
    LogisticRegression(C=C, fit_intercept=False).fit(X, y)
    alone, cells = time.perf_counter() - start, []
    for solver in SOLVERS:
        most, seconds, fun, before = 1, 0.0, np.inf, None
        while seconds < 5 * ours and fun > (1 + 1e-6) * best and fun != before:
            most = math.ceil(most * min(6 * ours / seconds, 8)) if seconds else 1
            # Scaling the columns would change the penalty, and with it the problem.
            settings = {"solver": solver, "max_iter": most, "solver_kwargs": {"normalize": False}}
            before, (seconds, fun) = (
                fun,
                timed(Peer(C=C, fit_intercept=False, tol=1e-12, **settings)),
            )
        cells += [f"{fun / best - 1:.0e} at {seconds / ours:.2g}x"]
    print_row(name, l2, ours, estimator.n_rounds_, *cells, alone)


if __name__ == "__main__":
    names = sys.argv[1:] or ["round", "a9a", "adult", "fashion"]
    with two_workers() as cluster, Client(cluster) as client:
        if "round" in names:
            model(*round_cost(client))
        print_header(["data", "l2", "ours, s", "rounds", *SOLVERS, "in memory, s"])
        for name in [name for name in names if name != "round"]:
            race(client, name, 1e-5)
