"""Every solver under threads, after a fork, with each instruction set, and with Ctrl-C."""

import json
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import stress_jobs
from statopt import stats
from stress_jobs import JOBS, dense, sparse

unix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and timers")

# Large enough for two threads.
DATA = dense(3000, 70)
FAMILIES = [name for name in JOBS if name.endswith("auto") or "," not in name]


def answer(name):
    return JOBS[name](DATA, 4, 2)


@pytest.fixture(scope="module")
def answers():
    return [answer(name) for name in FAMILIES]


# Threads share the filters of warnings, so the jobs' own cannot be relied on.
@pytest.mark.filterwarnings("ignore")
def test_concurrent_calls_give_the_same_bits(answers):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answer, FAMILIES)) == answers


@unix
@pytest.mark.filterwarnings("ignore")
def test_a_child_forked_in_the_middle_of_a_call_gives_the_same_bits(answers):
    busy = ["ridge, auto", "classes, auto"] * 5
    with ThreadPoolExecutor(1) as thread:
        running = thread.map(answer, busy)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.map_async(answer, FAMILIES).get(120) == answers
        assert len(set(running)) == 2


@pytest.mark.parametrize("stream", [stats.StreamingOLBM(50), stats.StationarityTest()])
def test_threads_can_share_a_stream(stream):
    def feed(_):
        stream.update(np.sin(np.arange(100_000)))
        return stream.interval().mean

    with ThreadPoolExecutor(4) as pool:
        assert np.abs(list(pool.map(feed, range(20)))).max() < 1e-3
    assert stream.count == 2_000_000


@unix
@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "statistics"])
def test_ctrl_c_comes_out_soon(name):
    from stress_runs import longest_wait

    X = sparse(20_000, 1500)
    JOBS[name](dense(30, 4), 1)
    assert longest_wait(lambda: JOBS[name](X, None, 2), 0.25) < 0.2


@unix
def test_ctrl_c_ends_the_search_for_a_robust_centre():
    from stress_runs import longest_wait

    points = dense(200_000, 30)
    assert longest_wait(lambda: stats.robust_center(points), 0.25) < 0.2


def test_every_instruction_set_gives_the_same_answers():
    code = """
import json
from stress_jobs import *
def steps(dtype, statistic):
    x = np.linspace(-2, 2, 1001).astype(dtype)
    optimizer = optim.SASA.published(x, 0.3, steps_per_epoch=5, statistic=statistic)
    for step in range(40):
        optimizer.step(np.cos(step) + x)
    return float(abs(x).sum(dtype=float)) + optimizer.decisions[-1].interval.mean
found = [job(X, 30) for X in (dense(150, 19), sparse(150, 41, 5)) for job in JOBS.values()]
print(json.dumps(found + [steps(t, s) for t in ("f2", "f4", "f8") for s in ("drift", "yaida")]))
"""
    paths = str(Path(stress_jobs.__file__).parent), os.environ.get("PYTHONPATH", "")
    found = []
    for level in "", "avx2", "none":
        settings = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "STATOPT_SIMD": level}
        found.append(
            json.loads(subprocess.check_output([sys.executable, "-c", code], env=settings))
        )
    np.testing.assert_allclose(found[1:], [found[0]] * 2, rtol=1e-9)
