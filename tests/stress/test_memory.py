"""A request that does not fit is a MemoryError, and the interpreter lives on."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")

PREAMBLE = """
import numpy as np, scipy.sparse as sp, statopt
from stress_jobs import *
from stress_runs import *
dense(300, 300) @ dense(300, 300)  # OpenBLAS exits if its first call has no memory
"""


def run(code):
    """In a new interpreter, which is quick to fork."""
    paths = str(Path(__file__).parents[2] / "benches"), os.environ.get("PYTHONPATH", "")
    settings = {"PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", PREAMBLE + code],
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("data", "megabytes", "names"),
    [
        ("sparse(30, 2**19)", 16, ["ridge, auto", "ridge, arc", "shards, agd", "sum, arc"]),
        ("sparse(30, 2**19)", 24, ["policy, auto", "subproblem", "statistics", "optimisers"]),
        ("sparse(30, 2**17)", 16, ["classes, auto", "composition, auto", "groups, auto"]),
        ("dense(2**19, 2)", 12, ["ridge, saga", "estimators"]),
        ("dense(100, 1200)", 6, ["variance, auto", "subproblem"]),
    ],
    ids=["wide", "wide, others", "wide, several outputs", "tall", "matrices"],
)
def test_every_cap_ends_in_an_answer_or_a_memory_error(data, megabytes, names):
    run(f"""
X = {data}
for name in {names}:
    JOBS[name](dense(30, 4))
    endings = sweep(lambda: JOBS[name](X, 3, 2), {megabytes} << 20)
    assert endings[-1] == DONE and len(endings) > 1, (name, endings)
""")


def test_threads_are_done_without_if_there_is_no_room_for_them():
    run("""
problem = erm(dense(20_000, 50))
def solve():
    assert statopt.minimize(problem, method="newton", n_threads=4).success
solve()
assert {in_child(solve, size << 19) for size in [*range(0, 40, 2), 2000]} <= {DONE, REFUSED}
assert in_child(solve, 20 << 20) == DONE
""")


def test_the_same_call_works_once_there_is_room():
    run("""
problem = erm(sparse(30, 2**20))
expected = statopt.minimize(problem).fun
for megabytes in 20, 160, 190:
    cap(megabytes << 20)
    try:
        statopt.minimize(problem)
    except MemoryError:
        pass
    else:
        assert megabytes > 20
    cap(None)
    assert statopt.minimize(problem).fun == expected
""")


def test_more_than_the_machine_has_is_refused_before_any_is_used():
    """Linux grants each of these vectors, a third of its memory. Should the refusal fail, a
    watching thread ends the process before it has taken much."""
    run("""
import os, threading, time
def watch():
    while memory("VmRSS") < 2 << 30:
        time.sleep(0.01)
    os._exit(1)
threading.Thread(target=watch, daemon=True).start()
machine = dict(line.split()[:2] for line in open("/proc/meminfo"))
width = 1024 * (int(machine["MemTotal:"]) + int(machine["SwapTotal:"])) // 24
X = sp.csr_array(([1.0, 1.0], [0, 1], [0, 1, 2]), shape=(2, width))
for method in "auto", "saga", "arc":
    try:
        statopt.minimize(problems.ERM(X, [0, 1], loss="logistic", l2=1), method=method)
    except MemoryError:
        continue
    raise AssertionError(method)
""")
