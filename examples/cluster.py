"""Logistic regression on a cluster, with and without the sample. Needs the dask extra."""

import dask.array as da
import numpy as np

import statopt
from distributed import Client, LocalCluster

if __name__ == "__main__":
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster):
        # Correlated columns of unequal size, made on the workers.
        rng, mixing = da.random.default_rng(0), np.random.default_rng(0).normal(size=(20, 20))
        hidden = rng.normal(size=(100_000, 20), chunks=(25_000, 20))
        X = hidden @ (mixing * np.geomspace(1, 5, 20))
        y = hidden[:, :5].sum(1) > rng.logistic(size=100_000, chunks=25_000)

        problem = statopt.problems.ERM(X, y, loss="logistic", l2=1e-4, fit_intercept=True)
        for method in "auto", "lbfgs":
            result = statopt.minimize(
                problem, method=method, callback=lambda point: point.rounds >= 50
            )
            print(f"{result.method}: {result.fun:.8f}, {result.status}, {result.rounds} rounds")
