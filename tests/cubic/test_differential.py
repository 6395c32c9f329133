"""Random subproblems against an eigendecomposition. ``STATOPT_PROBLEMS=2000`` runs that many."""

import os

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

from cubic_problems import SPECTRA, subproblem
from statopt.cubic import solve_subproblem


def shuffled(H):
    """CSR with 64-bit indices in no order."""
    order = np.random.default_rng(0).permutation(len(H))
    mixed = sp.csr_array(H[:, order])
    return sp.csr_array((mixed.data, order[mixed.indices], mixed.indptr.astype(np.int64)), H.shape)


HOLDERS = [np.array, np.asfortranarray, sp.csr_array, sp.coo_matrix, shuffled, aslinearoperator]


@pytest.mark.parametrize("seed", range(int(os.environ.get("STATOPT_PROBLEMS", "100"))))
def test_the_conditions_for_a_global_minimum(seed):
    rng = np.random.default_rng([8, seed])
    d, overlap = rng.choice([1, 2, 5, 30, 90, 210]), rng.choice([1, 1, 1e-6, 1e-13, 0])
    g, H = subproblem(d, rng.choice(SPECTRA), overlap, seed % 3, rotate=rng.random() < 0.5)
    if rng.random() < 0.3:
        H = H + np.diag(np.ones(d - 1), 1) + np.diag(np.ones(d - 1), -1)
    curvature, slope, sigma = 10 ** (rng.choice([0, 2, 8]) * rng.uniform(-1, 1, 3))
    dtype = rng.choice([np.float64, np.float64, np.float32])
    g, H = (slope * g).astype(dtype), (curvature * H).astype(dtype)
    x, fun, multiplier = solve_subproblem(g, HOLDERS[seed % len(HOLDERS)](H), sigma, seed=seed)

    g, H = g.astype(float), H.astype(float)
    spectrum, size = np.linalg.eigvalsh(H), np.linalg.norm(x)
    norm = max(np.abs(spectrum).max(), multiplier)
    allowed = 1e-10 * (np.linalg.norm(g) + norm * size)
    assert multiplier == pytest.approx(sigma * size / 2, rel=1e-12)
    assert np.linalg.norm(H @ x + multiplier * x + g) <= allowed
    assert spectrum[0] + multiplier >= -1e-10 * norm
    assert abs(fun - (g @ x + x @ H @ x / 2 + sigma * size**3 / 6)) <= allowed * size
