"""Sparse matrices, operators and functions."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.linalg import aslinearoperator

from bench_cubic_subproblem import certificate
from cubic_problems import KNOWN, SPECTRA, subproblem
from statopt import ConvergenceWarning
from statopt.cubic import solve_subproblem


def diagonal_certificate(g, w, sigma, x):
    size = np.linalg.norm(x)
    lam = sigma * size / 2
    scale = max(np.abs(w).max(), lam)
    residual = np.linalg.norm((w + lam) * x + g) / (np.linalg.norm(g) + scale * size)
    return max(residual, -(w.min() + lam) / scale)


def banded(d):
    rng = np.random.default_rng(0)
    off = rng.integers(-3, 4, d - 1).astype(float)
    H = sp.diags_array([off, rng.integers(-3, 4, d).astype(float), off], offsets=[-1, 0, 1])
    return rng.integers(-3, 4, d).astype(float), H.tocsr()


@pytest.mark.parametrize(("spectrum", "g", "step", "value"), KNOWN)
@pytest.mark.parametrize("d", [2, 100, 5000])
@pytest.mark.parametrize("nudge", [0, 1e-12])
def test_known_answers_among_idle_coordinates(spectrum, g, step, value, d, nudge):
    w = np.append(spectrum, np.linspace(0, 5, d - 2))
    gradient = np.append([g[0] + nudge, g[1]], np.zeros(d - 2))
    x, fun, _ = solve_subproblem(gradient, lambda v: w * v, 2.0)
    np.testing.assert_allclose([abs(x[0]), x[1]], step, atol=1e-8)
    assert fun == pytest.approx(value, abs=1e-9)


@settings(max_examples=400)
@given(
    st.sampled_from([1, 10, 60, 150]),
    st.sampled_from(SPECTRA),
    st.sampled_from([1, 1e-4, 1e-8, 1e-12, 0]),
    st.tuples(*[st.sampled_from([1e-12, 1e-3, 1.0, 1e3, 1e12])] * 3),
    st.integers(0, 3),
)
def test_certificate(d, spectrum, overlap, scales, seed):
    g, H = subproblem(d, spectrum, overlap, seed)
    g, H, sigma = scales[0] * g, scales[1] * H, scales[2]
    x = solve_subproblem(g, aslinearoperator(H), sigma).x
    assert certificate(g, H, sigma, x) <= 1e-10


@pytest.mark.parametrize("lowest", [[-2], [-2, -2, -2], [-2, -2 + 1e-9], [-2, -2 + 1e-5], [-1.01]])
@pytest.mark.parametrize("overlap", [1, 1e-5, 1e-9, 1e-13, 0])
def test_hard_and_nearly_hard_cases_too_large_to_form(lowest, overlap):
    w = np.concatenate([lowest, np.linspace(-1, 1, 3000), [10, 100]])
    g = np.random.default_rng(0).standard_normal(w.size) / 100
    g[: len(lowest)] *= overlap
    x = solve_subproblem(g, lambda v: w * v, 0.1).x
    assert diagonal_certificate(g, w, 0.1, x) <= 1e-10


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_million_unknowns_in_the_stated_memory():
    script = """
import numpy as np
from statopt.cubic import solve_subproblem

def peak():
    return 1024 * next(int(r.split()[1]) for r in open("/proc/self/status") if "VmHWM" in r)

w = np.linspace(-1, 1, 10**6)
g = np.full(10**6, 1e-3)
w[0], g[0] = -1.5, 0
before = peak()
x, _, lam = solve_subproblem(g, lambda v: w * v, 1.0)
print(peak() - before, lam, np.linalg.norm((w + lam) * x + g))
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    growth, multiplier, residual = map(float, output.split())
    assert multiplier == pytest.approx(1.5, rel=1e-10)
    assert residual < 1e-9
    assert growth < 128e6 + 8 * 8e6 + 25e6  # with the interpreter's own share


@pytest.mark.parametrize("d", [30, 400])
@pytest.mark.parametrize(
    "form",
    [sp.csr_matrix, sp.csc_array, sp.coo_array, sp.dia_array, sp.lil_array, aslinearoperator],
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8])
def test_every_form_gives_the_dense_answer(d, form, dtype):
    g, H = banded(d)
    solution = solve_subproblem(g, form(H.astype(dtype)), 1)
    np.testing.assert_allclose(solution.x, solve_subproblem(g, H.toarray(), 1).x, atol=1e-6)


@pytest.mark.parametrize("sigma", [0.01, 100.0])
def test_a_sparse_hard_case_with_and_without_help_from_the_discs(sigma):
    g, H = banded(400)
    g, H = np.append(g, 0), sp.block_diag([H, [[-12.0]]])
    assert certificate(g, H.toarray(), sigma, solve_subproblem(g, H, sigma).x) <= 1e-10


def test_repeated_entries_add_up_and_stay_as_they_were():
    g, H = banded(400)
    twice = sp.csr_array((H.data.repeat(2) / 2, H.indices.repeat(2), 2 * H.indptr), H.shape)
    np.testing.assert_allclose(solve_subproblem(g, twice, 1).x, solve_subproblem(g, H, 1).x)
    assert twice.nnz == 2 * H.nnz


def test_a_function_may_overwrite_its_argument_and_reuse_its_result():
    g, H = banded(400)
    buffer = np.empty(400)

    def product(v):
        buffer[:] = H @ v
        v[:] = np.nan
        return buffer

    np.testing.assert_array_equal(
        solve_subproblem(g, product, 1).x, solve_subproblem(g, H.dot, 1).x
    )


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(("dtype", "atol"), [("float64", 1e-6), ("float32", 1e-2)])
def test_tensors(dtype, atol):
    torch = pytest.importorskip("torch")
    g, H = banded(400)
    expected = solve_subproblem(g, H.toarray(), 1).x
    g, H = (
        torch.tensor(a, dtype=getattr(torch, dtype), requires_grad=True) for a in (g, H.toarray())
    )
    for form in (H, H.to_sparse(), H.to_sparse_csr(), lambda v: H @ v):
        np.testing.assert_allclose(solve_subproblem(g, form, 1).x, expected, atol=atol)
    with pytest.raises(ValueError, match="H must be on the CPU"):
        solve_subproblem(g, H.to("meta"), 1)


def test_running_out_of_steps_warns():
    w = np.linspace(-1, 1, 3000)
    with pytest.warns(ConvergenceWarning, match="above tol"):
        solve_subproblem(np.full(3000, 1e-3), lambda v: w * v, 1, max_steps=5)
    with pytest.warns(ConvergenceWarning, match="could not rule out the hard case"):
        solve_subproblem(np.zeros(3000), lambda v: (w + 1) * v, 1, max_steps=5)


@pytest.mark.parametrize(
    ("H", "message"),
    [
        (sp.eye_array(300) + sp.eye_array(300, k=5), "H must be symmetric"),
        (lambda v: v + 1e-3 * np.roll(v, 1), "H must be symmetric"),
        (np.nan * sp.eye_array(300), "H must be finite.*got NaN"),
        (lambda v: np.nan * v, "H's product must be finite; got NaN"),
        (lambda v: v[1:], r"H's product must have shape \(300,\)"),
        (sp.eye_array(301), r"H must have shape \(300, 300\)"),
        (aslinearoperator(np.eye(3)), r"H must have shape \(300, 300\)"),
    ],
)
def test_bad_input(H, message):
    with pytest.raises(ValueError, match=message):
        solve_subproblem(np.ones(300), H, 1)


def test_an_exception_in_the_function_passes_through():
    calls = iter(range(5))

    def product(v):
        return np.arange(300) * v / (4 - next(calls) > 0 or 1 // 0)

    with pytest.raises(ZeroDivisionError):
        solve_subproblem(np.ones(300), product, 1)
