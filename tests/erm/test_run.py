"""The outer loop, threads and interrupts."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import corpora
import statopt
from reference import plain_case
from statopt import minimize
from statopt.problems import ERM

METHODS = ["auto", "newton", "sdca", "svrg", "saga", "sarah", "spider"]
SMALL = plain_case("logistic", l2=1e-3, fit_intercept=True)


@cache
def text():
    """Large enough to be split among threads."""
    return corpora.rcv1_shaped(20_000, 5000)


def text_problem(**keywords):
    return ERM(*text(), **{"loss": "logistic", "l2": 5e-5, "fit_intercept": True} | keywords)


@pytest.mark.parametrize("method", METHODS)
def test_the_callback_sees_the_history(method):
    seen = []
    result = minimize(SMALL.problem(), method=method, callback=seen.append)
    assert_array_equal([iterate.fun for iterate in seen], result.history.fun)
    assert all(it.fun == pytest.approx(SMALL.objective(it.x, it.intercept)) for it in seen)
    assert np.all(np.diff(result.history.passes) > 0) and result.history.passes[-1] == result.passes
    assert_array_equal(result.x, minimize(SMALL.problem(), method=method).x)
    assert result.stationarity is None and result.rounds == 0


def test_the_callback_can_stop_the_run_or_raise():
    def stop(_):
        raise StopIteration

    for callback in (stop, lambda iterate: iterate.fun < 0.6):
        result = minimize(SMALL.problem(), method="svrg", callback=callback)
        assert result.status == "stopped" and not result.success
    with pytest.raises(ZeroDivisionError):
        minimize(SMALL.problem(), callback=lambda _: 1 / 0)


@pytest.mark.parametrize("method", [*METHODS, "sgd", "rda"])
def test_a_spent_budget_warns_and_returns_the_best_point(method):
    with pytest.warns(statopt.ConvergenceWarning, match="max_passes"):
        result = minimize(SMALL.problem(), method=method, max_passes=4, tol=1e-12)
    assert (
        result.status == "budget" and result.fun == result.history.fun.min() and result.passes < 9
    )
    assert result.fun - SMALL.optimum() <= result.gap


def test_the_progress_bar_shows_the_gap(capsys):
    minimize(SMALL.problem(), method="svrg", progress=True)
    assert "gap=" in capsys.readouterr().err


@pytest.mark.parametrize("method", METHODS)
def test_threads_are_reproducible_and_agree(method):
    alone, first, again, other = (
        minimize(text_problem(), method=method, n_threads=threads, seed=seed)
        for threads, seed in [(1, 0), (3, 0), (3, 0), (3, 1)]
    )
    assert_array_equal(first.x, again.x)
    assert first.fun == pytest.approx(alone.fun, rel=1e-6) and first.passes < 2 * alone.passes
    assert method == "newton" or not np.array_equal(first.x, other.x)


def test_threaded_ascent_survives_rows_sorted_by_label():
    X, y = text()
    order = np.argsort(y)
    result = minimize(ERM(X[order], y[order], loss="squared", l2=5e-5), method="sdca", n_threads=4)
    assert result.success and result.passes < 40


def fit_with_threads(_=None):
    return minimize(text_problem(), n_threads=2).x


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_work_after_fork():
    expected = fit_with_threads()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fit_with_threads).get(60), expected)


def test_concurrent_calls_agree():
    with ThreadPoolExecutor(4) as pool:
        for x in pool.map(fit_with_threads, range(4)):
            assert_array_equal(x, fit_with_threads())


@pytest.mark.parametrize("method", ["svrg", "sarah", "spider"])
def test_ctrl_c_ends_an_endless_epoch(method):
    """The timer's thread runs only if the GIL is released, and nothing else would end the call."""
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    problem = text_problem(l2=1e-15)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        minimize(
            problem, method=method, max_passes=1e15, options={"epoch_length": 10**15}, n_threads=2
        )
    timer.join()


@pytest.mark.parametrize(
    ("method", "l1"), [("newton", 0), ("newton", 1e-7), ("sdca", 0), ("saga", 0)]
)
def test_signals_are_handled_within_a_fifth_of_a_second_of_work(method, l1):
    """Measured in this thread's CPU time, which a busy machine does not stretch."""
    problem, moments = text_problem(l2=1e-12, l1=l1), [time.thread_time()]

    def handle(*_):
        moments.append(time.thread_time())
        if moments[-1] - moments[0] > 0.4:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    try:
        with pytest.raises(KeyboardInterrupt):
            while True:
                minimize(problem, method=method, tol=0, n_threads=2)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert np.diff(moments).max() < 0.2


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=os.environ | environment, check=True, capture_output=True, text=True
    ).stdout


def test_every_instruction_set_gives_the_same_bits():
    code = """
import numpy as np, statopt
X = np.random.default_rng(0).normal(size=(99, 37))
problem = statopt.problems.ERM(X, X[:, 0] > X[:, 1] ** 2, loss="logistic", l2=0.01)
print([statopt.minimize(problem, method=m).fun for m in ("svrg", "sarah", "sdca")])
"""
    assert len({run_python(code, STATOPT_SIMD=level) for level in ("", "avx2", "none")}) == 1


def test_importing_loads_no_extra():
    loaded = run_python("import sys, statopt; print(*sys.modules)").split()
    assert not {"torch", "sklearn", "pandas", "dask", "matplotlib"} & set(loaded)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.parametrize("method", ["auto", "newton", "svrg", "saga", "sarah"])
def test_extra_memory_is_far_below_the_data(method):
    code = f"""
import re, numpy as np, scipy.sparse as sp, statopt
def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
n, d, each = 20_000, 47_000, 200
rng = np.random.default_rng(0)
columns = rng.integers(d // each, size=(n, each), dtype=np.int32)
columns += np.arange(each, dtype=np.int32) * (d // each)
values = rng.normal(0, each**-0.5, n * each)
X = sp.csr_array((values, columns.ravel(), np.arange(n + 1, dtype=np.int32) * each), (n, d))
before = peak()
problem = statopt.problems.ERM(X, np.arange(n) % 2, loss="logistic", l2=1 / n)
statopt.minimize(problem, method={method!r})
print((peak() - before) / (12 * n * each))
"""
    assert float(run_python(code)) < 0.25
