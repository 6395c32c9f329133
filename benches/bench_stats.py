"""statopt.stats against NumPy and SciPy, on one thread."""

import math

import numpy as np
from scipy import special

from statopt import stats
from timing import best_times, print_header, print_row


def numpy_olbm(samples):
    """Overlapping batch means from one cumulative sum, with as few temporaries as NumPy allows."""
    n, q = len(samples), math.isqrt(len(samples))
    mean = samples.mean(dtype=np.float64)
    sums = np.zeros(n + 1)
    np.subtract(samples, mean, out=sums[1:])
    np.cumsum(sums, out=sums)
    windows = sums[q:] - sums[:-q]
    variance = n * (windows @ windows) / (q * (n - q) * (n - q + 1))
    return mean, variance, special.stdtrit(1.5 * (n / q - 1), 0.975) * math.sqrt(variance / n)


def compare(name, ours, theirs, calls=1):
    def repeated(call):
        return lambda: [call() for _ in range(calls)]

    times = best_times({"ours": repeated(ours), "theirs": repeated(theirs)}, repeats=15)
    micros = (1e6 * times[side] / calls for side in ("ours", "theirs"))
    print_row(name, *micros, times["theirs"] / times["ours"])


def coverage():
    """Of the 95% OLBM interval on independent normal samples, by degrees of freedom."""
    print_header(["Samples", "Coverage, %", "With n - q degrees of freedom, %"])
    for n in 9, 16, 36, 100, 1000:
        found = [stats.mean_interval(x) for x in np.random.default_rng(0).normal(size=(20_000, n))]
        mean, low, high, variance, _ = np.transpose(found)
        radius = special.stdtrit(n - math.isqrt(n), 0.975) * np.sqrt(variance / n)
        print_row(n, 100 * np.mean(low * high <= 0), 100 * np.mean(abs(mean) <= radius))


def speed():
    print_header(["Call", "statopt, µs", "NumPy or SciPy, µs", "Speed-up"])
    rng = np.random.default_rng(0)
    for n, dtype in (1000, "f8"), (100_000, "f8"), (4_000_000, "f8"), (4_000_000, "f4"):
        x = rng.normal(size=n).astype(dtype)
        assert math.isclose(stats.mean_interval(x).variance, numpy_olbm(x)[1], rel_tol=1e-9)
        calls = lambda x=x: stats.mean_interval(x), lambda x=x: numpy_olbm(x)
        compare(f"OLBM, {n:,} {x.dtype} samples", *calls, calls=1 + 100_000 // n)
    for dof in 30, 1e9:
        calls = lambda d=dof: stats.t_quantile(0.975, d), lambda d=dof: special.stdtrit(d, 0.975)
        compare(f"t quantile, {dof:g} degrees of freedom", *calls, calls=1000)


if __name__ == "__main__":
    speed()
    coverage()
