"""Peak memory at KDD2010's width: ``python benches/bench_clusters_memory.py [SHARDS]``. Linux only.

The data are random, with KDD2010's 20,216,830 columns and 30 entries a row. Peaks are of resident
memory above that of the idle process, over reading the data and the first steps of ``auto``.
"""

import subprocess
import sys
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp

import statopt
from clusters import run, two_workers
from distributed import Client
from timing import print_header, print_row

WIDTH, ENTRIES, ROWS = 20_216_830, 30, 3_200_000


def resident(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024


def shard(seed, rows):
    """Entry k of a row falls in the k-th band of columns, most often near its start."""
    rng, band = np.random.default_rng(seed), WIDTH // ENTRIES
    columns = (band ** rng.random((rows, ENTRIES), np.float32)).astype(np.int32).clip(0, band - 1)
    columns += band * np.arange(ENTRIES, dtype=np.int32)
    starts = np.arange(0, columns.size + 1, ENTRIES, dtype=np.int32)
    return sp.csr_array(
        (np.full(columns.size, ENTRIES**-0.5), columns.ravel(), starts), (rows, WIDTH)
    )


def labels(block):
    return (block.indices.reshape(-1, ENTRIES) % 2).sum(1) > ENTRIES / 2


def main(count):
    rows, meta = ROWS // count, sp.csr_array((0, 0))
    blocks = [dask.delayed(shard)(seed, rows) for seed in range(count)]
    X = da.concatenate([da.from_delayed(block, (rows, WIDTH), meta=meta) for block in blocks])
    y = da.concatenate([da.from_delayed(dask.delayed(labels)(b), (rows,), bool) for b in blocks])
    with two_workers() as cluster, Client(cluster) as client:
        idle, own = client.run(resident, "VmRSS"), resident("VmRSS")
        problem = statopt.problems.ERM(X, y, loss="logistic", l2=1e-5, fit_intercept=True)
        places = [at[0] for at in client.who_has(problem._data.table.blocks).values()]
        result = run(problem, "auto", 10)
        print_header(["shards", "process", "its shards, MB", "peak, MB", "beyond them, in vectors"])
        peaks = {at: peak - idle[at] for at, peak in client.run(resident, "VmHWM").items()}
        for at, peak in [*peaks.items(), ("client", resident("VmHWM") - own)]:
            held = places.count(at) * rows * (12 * ENTRIES + 4)
            name = at if at == "client" else "worker"
            print_row(count, name, held / 1e6, peak / 1e6, (peak - held) / (8 * WIDTH))
        print(f"\n{result.status} after {result.rounds} rounds, {result.history.seconds[-1]:.0f} s")


if __name__ == "__main__":
    if sys.argv[1:]:
        main(int(sys.argv[1]))
    else:
        for count in "4", "32":  # A process for each, because a peak is for life.
            subprocess.run([sys.executable, __file__, count], check=True)
