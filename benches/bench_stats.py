"""statopt.stats against NumPy and SciPy, on one thread."""

import math
from collections import deque
from functools import partial

import numpy as np
import pandas as pd
from scipy import special
from scipy.spatial.distance import cdist

from statopt import stats
from timing import best_times, print_header, print_row


def numpy_olbm(samples, q=None):
    """Overlapping batch means from one cumulative sum, with as few temporaries as NumPy allows."""
    samples = np.asarray(samples)
    n, q = len(samples), q or math.isqrt(len(samples))
    mean = samples.mean(dtype=np.float64)
    sums = np.zeros(n + 1)
    np.subtract(samples, mean, out=sums[1:])
    np.cumsum(sums, out=sums)
    windows = sums[q:] - sums[:-q]
    variance = n * (windows @ windows) / (q * (n - q) * (n - q + 1))
    return mean, variance, special.stdtrit(1.5 * (n / q - 1), 0.975) * math.sqrt(variance / n)


def batch_means(samples):
    samples, q = np.asarray(samples), math.isqrt(len(samples))
    return samples[len(samples) % q :].reshape(-1, q).mean(axis=1, dtype=np.float64)


def numpy_iid(samples):
    samples = np.asarray(samples)
    offsets = samples - (mean := samples.mean(dtype=np.float64))
    n, squares = len(samples), offsets @ offsets
    return mean, special.stdtrit(n - 1, 0.975) * math.sqrt(squares / (n * (n - 1)))


def numpy_slope(samples):
    means = batch_means(samples)
    times = np.arange(len(means)) - (len(means) - 1) / 2
    slope = times @ means / (spread := times @ times)
    errors = means - means.mean() - slope * times
    return slope + special.stdtrit(len(means) - 2, 0.95) * math.sqrt(errors @ errors / spread)


def numpy_center(points, distances):
    middle = len(points) // 2
    return points[np.partition(distances(points), middle, axis=1)[:, middle].argmin()]


def by_products(points):
    """Squared distances from one matrix product. It loses small ones between large points."""
    products = points @ points.T
    norms = products.diagonal().copy()
    products *= -2
    products += norms
    products += norms[:, None]
    return products


def streamed(stream, parts):
    for part in parts:
        stream.update(part)
    return stream.interval()


def gathered(parts, share=1.0, q=None):
    """The peer of a stream: keep everything, and estimate at the end."""
    deque(map((kept := []).append, parts), 0)
    samples = np.concatenate(kept) if np.ndim(kept[0]) else np.array(kept)
    return numpy_olbm(samples[-math.ceil(share * len(samples)) :], q)


def speed_up(ours, *peers):
    """The fastest peer's time over ours, and our microseconds."""
    calls = max(1, int(3e-4 / best_times({"": ours}, repeats=2)[""]))
    sides = {at: lambda f=f: [f() for _ in range(calls)] for at, f in enumerate((ours, *peers))}
    own, *others = best_times(sides, repeats=9, patience=0.5).values()
    return f"{min(others) / own:.1f} ({float(f'{1e6 * own / calls:.2g}'):g} µs)"


def coverage():
    """Of the 95% OLBM interval on independent normal samples, by degrees of freedom."""
    print_header(["Samples", "Coverage, %", "With n - q degrees of freedom, %"])
    for n in 9, 16, 36, 100, 1000:
        found = [stats.mean_interval(x) for x in np.random.default_rng(0).normal(size=(20_000, n))]
        mean, low, high, variance, _ = np.transpose(found)
        radius = special.stdtrit(n - math.isqrt(n), 0.975) * np.sqrt(variance / n)
        print_row(n, 100 * np.mean(low * high <= 0), 100 * np.mean(abs(mean) <= radius))


def series():
    rng = np.random.default_rng(0)
    small, medium, large = (rng.normal(size=n) for n in (100, 100_000, 4_000_000))
    inputs = {
        "100": small,
        "100,000": medium,
        "4M": large,
        "4M float32": large.astype("f4"),
        "100,000 float16": medium.astype("f2"),
        "100,000 in a Series": pd.Series(medium),
        "100,000 in a list": medium.tolist(),
    }
    assert math.isclose(stats.mean_interval(large).variance, numpy_olbm(large)[1], rel_tol=1e-9)
    calls = {
        "olbm": (stats.mean_interval, numpy_olbm),
        "bm": (partial(stats.mean_interval, method="bm"), lambda x: numpy_iid(batch_means(x))),
        "iid": (partial(stats.mean_interval, method="iid"), numpy_iid),
        "slope_test": (stats.slope_test, numpy_slope),
    }
    print_header(["Samples", *calls])
    for name, x in inputs.items():
        print_row(name, *(speed_up(*(partial(f, x) for f in pair)) for pair in calls.values()))

    print_header(["Samples arrive", "StreamingOLBM()", "StreamingOLBM(300)", "StationarityTest()"])
    streams = [
        (stats.StreamingOLBM, 1.0, None),
        (partial(stats.StreamingOLBM, 300), 1.0, 300),
        (stats.StationarityTest, 0.25, None),
    ]
    for name, parts in [
        ("100,000, one by one", medium.tolist()),
        ("100,000, in parts of 100", np.split(medium, 1000)),
        ("4M at once", [large]),
    ]:
        pairs = (
            (lambda new=new, parts=parts: streamed(new(), parts), partial(gathered, parts, *rest))
            for new, *rest in streams
        )
        print_row(name, *(speed_up(*pair) for pair in pairs))


def quantiles():
    dofs = 1, 3, 10, 30, 300, 3000, 1e9
    print_header(["t_quantile at p", *(f"dof {dof:g}" for dof in dofs)])
    for p in 0.6, 0.975, 1e-9:
        pairs = ((partial(stats.t_quantile, p, d), partial(special.stdtrit, d, p)) for d in dofs)
        print_row(p, *(speed_up(*pair) for pair in pairs))


def centres():
    shapes = (9, 10), (3000, 1), (3000, 20), (1000, 300), (15, 300_000)
    print_header(["robust_center beside", *(f"{m:,} x {d:,}" for m, d in shapes)])
    for name, peer in ("cdist", lambda x: cdist(x, x, "sqeuclidean")), ("BLAS", by_products):
        sets = (np.random.default_rng(0).normal(size=shape) for shape in shapes)
        pairs = ((partial(stats.robust_center, x), partial(numpy_center, x, peer)) for x in sets)
        print_row(name, *(speed_up(*pair) for pair in pairs))


if __name__ == "__main__":
    series()
    quantiles()
    centres()
    coverage()
