import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from statopt.stats import StationarityTest, StreamingOLBM, mean_interval, slope_test

METHODS = ["olbm", "bm", "iid"]


def chains(count, length, correlation, seed=0):
    """Stationary AR(1) chains with mean 0 and long-run variance 1 / (1 - correlation)^2."""
    noise = np.random.default_rng(seed).normal(size=(count, length))
    noise[:, 0] /= np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], noise)


def naive(x, method, q):
    """The mean, the long-run variance and the number of samples used."""
    n = len(x)
    if method == "iid":
        return x.mean(), x.var(ddof=1), n
    if method == "bm":
        batches = x[n % q :].reshape(-1, q)
        return batches.mean(), q * batches.mean(axis=1).var(ddof=1), batches.size
    windows = np.lib.stride_tricks.sliding_window_view(x, q).mean(axis=1)
    return x.mean(), q * n / ((n - q) * (n - q + 1)) * np.sum((windows - x.mean()) ** 2), n


@given(st.integers(2, 3000), st.sampled_from(METHODS), st.data())
def test_matches_the_definitions(n, method, data):
    x = chains(1, n, 0.6, seed=n)[0] + 3
    q = None if method == "iid" else data.draw(st.none() | st.integers(1, n // 2))
    found = mean_interval(x, method=method, batch_size=q, confidence=0.9)
    mean, variance, used = naive(x, method, q or int(np.sqrt(n)))
    low, high = stats.t.interval(0.9, found.dof, mean, np.sqrt(variance / used))
    np.testing.assert_allclose(found[:4], [mean, low, high, variance], rtol=1e-10, atol=1e-12)


def coverage(paths, **options):
    intervals = [mean_interval(path, **options) for path in paths]
    return np.mean([found.low <= 0 <= found.high for found in intervals])


def test_batch_means_cover_a_correlated_mean_and_the_plain_variance_does_not():
    paths = chains(1500, 10_000, 0.7)  # three standard errors of a coverage are 0.017
    assert coverage(paths, method="olbm") == pytest.approx(0.95, abs=0.02)
    assert coverage(paths, method="bm") == pytest.approx(0.95, abs=0.02)
    assert coverage(paths, method="iid") < 0.65


@pytest.mark.parametrize("n", [16, 36, 100])
def test_the_degrees_of_freedom_of_olbm_give_the_stated_coverage_in_short_series(n):
    assert coverage(chains(10_000, n, 0.0)) == pytest.approx(0.95, abs=0.012)


@pytest.mark.parametrize("method", METHODS)
def test_an_offset_of_1e9_changes_nothing(method):
    shifted = chains(1, 200_000, 0.9)[0] + 1e9
    near, far = (mean_interval(x, method=method) for x in (shifted - 1e9, shifted))
    assert far.variance == pytest.approx(near.variance, rel=1e-12)
    assert far.mean == pytest.approx(near.mean + 1e9, rel=2e-16)


@pytest.mark.parametrize("method", METHODS)
def test_a_constant_has_no_variance(method):
    assert mean_interval(np.full(1000, 0.1), method=method)[:4] == (0.1, 0.1, 0.1, 0.0)


def test_takes_any_array():
    x = np.random.default_rng(0).integers(0, 50, 200)
    frozen = x.astype(float)
    frozen.flags.writeable = False
    forms = [x, list(x), x.astype("f4"), x.astype(">f8"), pd.Series(x), np.repeat(frozen, 2)[::2]]
    assert all(mean_interval(form) == mean_interval(frozen) for form in forms)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("at", [0, 3, 500, 1009])
def test_names_a_value_that_is_not_finite(bad, at):
    x = np.ones(1010)
    x[at] = bad
    for method in METHODS:
        with pytest.raises(ValueError, match=f"samples must be finite.*index {at}$"):
            mean_interval(x, method=method)
    with pytest.raises(ValueError, match=f"losses must be finite.*index {at}$"):
        slope_test(x)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: mean_interval([]), "samples"),
        (lambda: mean_interval(1.0), "samples"),
        (lambda: mean_interval(np.ones((4, 4))), "samples"),
        (lambda: mean_interval(["a", "b"]), "samples"),
        (lambda: mean_interval([1e300, -1e300, 1e300]), "samples"),
        (lambda: mean_interval(np.ones(9), method="mb"), "method"),
        (lambda: mean_interval(np.ones(9), confidence=95), "confidence"),
        (lambda: mean_interval(np.ones(9), batch_size=5), "batch_size"),
        (lambda: mean_interval(np.ones(9), batch_size=2.0), "batch_size"),
        (lambda: mean_interval(np.ones(9), method="iid", batch_size=2), "batch_size"),
        (lambda: slope_test([1, 2]), "losses"),
        (lambda: slope_test(np.ones(9), batch_size=4), "batch_size"),
        (lambda: StreamingOLBM(0), "batch_size"),
        (lambda: StreamingOLBM(2**60).interval(), "samples"),
        (lambda: StreamingOLBM().update(np.ones((2, 2))), "samples"),
        (lambda: StationarityTest(fraction=0), "fraction"),
        (lambda: StationarityTest(method="mb"), "method"),
        (lambda: StationarityTest().update(np.nan), "samples"),
    ],
)
def test_refuses(call, name):
    with pytest.raises((ValueError, TypeError), match=f"^{name} must"):
        call()


@given(st.none() | st.integers(1, 40), st.lists(st.integers(0, 700), max_size=5))
def test_a_stream_equals_the_whole_however_it_is_cut_or_stored(q, cuts):
    x = chains(1, 700, 0.8)[0] + 1e9
    stream = StreamingOLBM(q)
    for part in np.split(x, sorted(cuts)):
        stream.update(part)
        with pytest.raises(ValueError, match="finite"):
            stream.update([1.0, np.nan])
        stream = pickle.loads(pickle.dumps(stream))
    assert stream.count == 700
    np.testing.assert_allclose(stream.interval(), mean_interval(x, batch_size=q), rtol=1e-11)


def test_a_stream_with_fixed_batches_does_not_grow():
    stream = StreamingOLBM(10)
    stream.update(np.arange(100_000))
    assert len(pickle.dumps(stream)) < 500


def test_the_stationarity_test_uses_the_newest_share():
    x, test = chains(1, 500, 0.5)[0], StationarityTest(min_samples=20)
    for count, sample in enumerate(x, 1):
        test.update(sample)
        size = -(-count // 4)
        assert test.interval() == (mean_interval(x[count - size : count]) if size > 20 else None)
    assert pickle.loads(pickle.dumps(test)).interval() == test.interval()
    test.reset()
    assert (test.count, test.is_stationary()) == (0, False)


@pytest.mark.parametrize(("drift", "low", "high"), [(0.0, 0.91, 0.98), (0.3, 0.0, 0.01)])
def test_the_stationarity_test_has_its_level_and_power(drift, low, high):
    verdicts = []
    for path in chains(500, 8000, 0.5) + drift:
        test = StationarityTest()
        test.update(path)
        verdicts.append(test.is_stationary())
    assert low <= np.mean(verdicts) <= high


@given(st.integers(3, 400), st.data())
def test_the_slope_is_that_of_a_regression_on_batch_means(n, data):
    q = data.draw(st.integers(1, n // 3))
    y = chains(1, n, 0.3, seed=n)[0] - 0.01 * np.arange(n)
    means = y[n % q :].reshape(-1, q).mean(axis=1)
    fit = stats.linregress(q * np.arange(len(means)), means, alternative="less")
    found = slope_test(y, batch_size=q)
    assert (found.slope, found.standard_error) == pytest.approx((fit.slope, fit.stderr), rel=1e-6)
    assert found.decreasing == (fit.pvalue < 0.05)


def test_the_slope_test_keeps_its_level_under_correlation():
    paths = chains(1000, 2500, 0.8)
    assert np.mean([slope_test(path).decreasing for path in paths]) == pytest.approx(
        0.05, abs=0.025
    )
    assert all(slope_test(path - 2e-3 * np.arange(2500)).decreasing for path in paths)
    assert not slope_test(np.ones(50)).decreasing


@pytest.mark.parametrize("unit", [1e-99, 1e-120, 1e-200, 1e-300])
def test_tiny_units_change_nothing(unit):
    samples = np.sin(np.arange(400) ** 1.5) - np.arange(400) / 500
    for method in "olbm", "bm", "iid":
        found, expected = (mean_interval(u * samples, method=method) for u in (unit, 1))
        np.testing.assert_allclose(found[:3], unit * np.array(expected[:3]), rtol=1e-12)
    found, expected = slope_test(unit * samples), slope_test(samples)
    np.testing.assert_allclose(found[1:4], unit * np.array(expected[1:4]), rtol=1e-12)

    stream = StreamingOLBM(20)
    stream.update(unit * samples)
    stream = pickle.loads(pickle.dumps(stream))
    np.testing.assert_allclose(stream.interval()[:3], mean_interval(unit * samples)[:3], rtol=1e-12)
    stream.update(samples)
    both = mean_interval(np.r_[unit * samples, samples], batch_size=20)
    np.testing.assert_allclose(stream.interval(), both, rtol=1e-12)


@pytest.mark.parametrize("batch_size", [1, 3, 40, 700])
def test_streams_do_not_depend_on_how_the_samples_are_split(batch_size):
    rng = np.random.default_rng(0)
    stream, test = StreamingOLBM(batch_size), StationarityTest()
    parts = [1e6 + rng.normal(size=size) for size in rng.choice([1, 5, 33, 100, 699, 2500], 60)]
    for part in [*parts, parts[0][:0]]:
        stream.update(part)
        test.update(part)
    samples = np.concatenate(parts)
    np.testing.assert_allclose(stream.interval(), mean_interval(samples, batch_size=batch_size))
    assert test.interval() == mean_interval(samples[-len(samples) // 4 :])
