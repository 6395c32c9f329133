"""Reaches every ``unsafe`` block with arrays that end where their allocations do, for valgrind.

It imports no torch, which takes valgrind minutes. So it misses bfloat16, as well as AVX-512, which
valgrind cannot run, and the allocator's retry, which test_memory.py reaches.
"""

import numpy as np
import pytest
import scipy.sparse as sp

import statopt
from statopt import _core, optim
from statopt.problems import ERM


class Foreign:
    """An array that is reached through DLPack, as a tensor is."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_kernels_stay_inside_their_arrays(dtype, wrap):
    for size in 0, 1, 15, 16, 17, 131, 2**15 + 1:
        x, h, g = (np.full(size, value, dtype) for value in (4, 2, 1))
        columns = [[wrap(x)], [wrap(h)], [wrap(g)]]
        for statistic in None, "drift", "yaida":
            _core.qhm(_core.Arrays(columns, 2, 1), 0.0, 0.5, 1.0, 0.0, statistic)
        [norm] = _core.qhm(_core.Arrays(columns, 2, 1), 1.0, 0.5, 1.0, 0.0, "norm")
        assert (x == 2.9375).all() and norm == size * 2.9375**2
        sums = _core.compare(_core.Arrays([[wrap(np.zeros(size, dtype))], *columns], 1, 1))
        assert sums[2] == norm


def test_threads_share_a_large_array():
    x = np.ones(2**20 + 3, "f4")
    _core.blend(_core.Arrays([[x], [np.ones_like(x)]], 1, 2), 2.0, 1.0)
    assert (x == 3).all()


def test_views_that_do_not_fill_their_memory_are_copied():
    block = np.arange(24.0).reshape(4, 6)
    for gradient in (
        block[::-1],
        block[:, ::-1],
        np.broadcast_to(block[0], (4, 6)),
        block.T.copy().T,
    ):
        x = np.zeros((4, 6))
        optim.QHM(x, 1.0, momentum=0).step(gradient)
        np.testing.assert_array_equal(x, -gradient)


@pytest.mark.parametrize(("dtype", "index"), [("f8", "i4"), ("f4", "i8")])
@pytest.mark.parametrize("intercept", [False, True])
def test_sparse_rows_that_reach_the_last_column(dtype, index, intercept):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(300, 90)) * (rng.random((300, 90)) < 0.04)).astype(dtype)
    X[0], X[1], X[-1, -1] = 0.1, 0, 1
    rows, y = sp.csr_array(X), rng.integers(2, size=300)
    rows.indices, rows.indptr = rows.indices.astype(index), rows.indptr.astype(index)
    options = {"loss": "logistic", "l2": 1e-2, "fit_intercept": intercept}
    expected = statopt.minimize(ERM(X, y, **options)).fun
    for method in "newton", "arc", "svrg", "saga", "sdca":
        found = statopt.minimize(ERM(rows, y, **options), method=method).fun
        assert found == pytest.approx(expected, rel=2e-6)
