"""Ctrl-C, which also needs the GIL to have been released."""

import signal
import threading
import time

import numpy as np
import pytest
import scipy.sparse as sp

from statopt import minimize
from statopt.cubic import solve_subproblem
from statopt.problems import ERM
from statopt.regularizers import GemanMcClure


def dense():
    H = np.random.default_rng(0).random((4000, 4000))
    H += H.T
    return lambda: solve_subproblem(np.zeros(4000), H, 1.0)


def sparse():
    H = sp.diags_array(np.linspace(-1, 1, 200_000))
    return lambda: solve_subproblem(np.zeros(200_000), H, 1.0)


def linear_model():
    rng = np.random.default_rng(0)
    X, y = rng.random((6000, 1500)), rng.integers(2, size=6000)
    return lambda: minimize(ERM(X, y, loss="logistic", regularizer=GemanMcClure(1e-6)), tol=0)


@pytest.mark.parametrize("prepare", [dense, sparse, linear_model])
def test_a_long_call_is_interrupted(prepare):
    call, timer = prepare(), threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    start = time.process_time()
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        timer.cancel()
    assert time.process_time() - start < 1.0
