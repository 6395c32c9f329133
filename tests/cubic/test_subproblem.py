"""Dense matrices: known answers, and the certificate of global optimality."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from bench_cubic_subproblem import cases, certificate
from cubic_problems import KNOWN, SPECTRA, rotated, subproblem
from statopt.cubic import solve_subproblem

decades = st.integers(-12, 12).map(lambda power: 10.0**power)


def assert_optimal(g, H, sigma):
    x, fun, multiplier = solve_subproblem(g, H, sigma)
    assert certificate(g, H, sigma, x) <= 1e-12
    size = np.linalg.norm(x)
    assert multiplier == pytest.approx(sigma * size / 2, rel=1e-13, abs=0)
    scale = np.linalg.norm(g) * size + max(np.linalg.norm(H), multiplier) * size**2
    assert fun == pytest.approx(g @ x + x @ H @ x / 2 + sigma * size**3 / 6, abs=1e-12 * scale)
    assert fun <= 0


@pytest.mark.parametrize(("spectrum", "g", "step", "value"), KNOWN)
@pytest.mark.parametrize("nudge", [0, 1e-12])
@pytest.mark.parametrize("seed", [None, 0, 1, 2])
def test_known_answers(spectrum, g, step, value, nudge, seed):
    Q = np.eye(2) if seed is None else rotated(2, np.random.default_rng(seed))
    x, fun, multiplier = solve_subproblem(Q @ np.add(g, [nudge, 0]), (Q * spectrum) @ Q.T, 2.0)
    x = Q.T @ x
    if g[0] == 0:  # either sign is optimal, until the nudge picks one
        assert x[0] < 0 or not nudge
        x[0] = abs(x[0])
    np.testing.assert_allclose(x, step, atol=1e-11)
    assert fun == pytest.approx(value, abs=1e-11)
    assert multiplier == pytest.approx(np.linalg.norm(step), abs=1e-11)


@settings(max_examples=1500)
@given(
    st.sampled_from([1, 2, 3, 5, 8, 9, 17, 40]),
    st.sampled_from(SPECTRA),
    st.sampled_from([1, 1e-4, 1e-8, 1e-12, 1e-15, 1e-17, 0]),
    st.booleans(),
    st.tuples(decades | st.just(0.0), decades, decades),
    st.integers(0, 1000),
)
def test_certificate(d, spectrum, overlap, rotate, scales, seed):
    g, H = subproblem(d, spectrum, overlap, seed, rotate=rotate)
    assert_optimal(scales[0] * g, scales[1] * H, scales[2])


@settings(max_examples=300)
@given(arrays(float, (6, 5), elements=st.sampled_from([0, 0, 1, -1, 2, 1e-12, -1e12])), decades)
def test_certificate_with_exact_zeros_and_ties(table, sigma):
    assert_optimal(table[5], np.triu(table[:5]) + np.triu(table[:5], 1).T, sigma)


@pytest.mark.parametrize("offset", [-1e-3, -1e-9, -1e-15, 0, 1e-15, 1e-9, 1e-3])
@pytest.mark.parametrize("overlap", [0, 1e-17, 1e-15, 1e-10])
def test_the_border_of_the_hard_case(offset, overlap):
    assert_optimal(np.array([overlap, 6 + offset]), np.diag([-2.0, 1.0]), 2.0)


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_large_matrices(spectrum):
    for overlap, sigma in [(1, 1.0), (1, 1e-8), (1e-9, 1e-3), (0, 1e-3)]:
        assert_optimal(*subproblem(450, spectrum, overlap, 0), sigma)


def test_the_cases_of_the_benchmark():
    for _, g, H, sigma in cases(700):
        assert_optimal(g, H, sigma)


@pytest.mark.parametrize("d", [3, 450])
@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_a_multiple_of_the_model_has_the_same_minimiser(d, factor):
    g, H = subproblem(d, "indefinite", 1, 0)
    scaled = solve_subproblem(factor * g, factor * H, factor)
    np.testing.assert_allclose(scaled.x, solve_subproblem(g, H, 1).x, atol=1e-11)


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_graded_matrices(spectrum):
    g, H = subproblem(12, spectrum, 1, 0)
    units = np.random.default_rng(0).permutation(np.logspace(-6, 6, 12))
    for sigma in (1e-12, 1.0, 1e12):
        assert_optimal(units * g, np.outer(units, units) * H, sigma)


def test_a_semidefinite_matrix_without_a_gradient_gives_no_step():
    A = np.random.default_rng(0).standard_normal((20, 3))
    for H in (A @ A.T, np.zeros((20, 20))):
        assert not solve_subproblem(np.zeros(20), H, 1e-6).x.any()


def test_every_layout_gives_the_same_step():
    g, H = np.array([1.0, -2, 3]), np.array([[1.0, 2, 0], [2, -3, 1], [0, 1, 4]])
    expected = solve_subproblem(g, H, 1).x
    frozen = H.copy()
    frozen.flags.writeable = False
    strided = np.kron(H, np.ones((2, 2)))[::2, ::2]
    for form in (np.asfortranarray(H), frozen, strided, H.tolist(), pd.DataFrame(H)):
        np.testing.assert_array_equal(solve_subproblem(g.repeat(2)[::2], form, 1).x, expected)
    for dtype in (int, np.float16, np.float32, ">f8"):
        solution = solve_subproblem(g.astype(dtype), H.astype(dtype), np.float32(1))
        np.testing.assert_array_equal(solution.x, expected)


@pytest.mark.parametrize(("dtype", "noise"), [(np.float64, 1e-14), (np.float32, 1e-6)])
def test_asymmetry_at_rounding_level_is_averaged(dtype, noise):
    g, H = subproblem(20, "indefinite", 1, 0)
    H = (H + noise * np.random.default_rng(0).standard_normal(H.shape)).astype(dtype)
    symmetric = (H.astype(float) + H.T) / 2
    assert certificate(g, symmetric, 1, solve_subproblem(g, H, 1).x) <= 1e-12


@pytest.mark.parametrize(
    ("g", "H", "sigma", "message"),
    [
        ([1, 1], [[1, 1e-5], [0, 1]], 1, "H must be symmetric"),
        (np.ones(20), np.eye(20) + np.eye(20, k=-19), 1, "H must be symmetric"),
        ([1, 1], [[1, np.nan], [0, 1]], 1, "H must be finite; got NaN"),
        ([1, 1], [[1, np.inf], [-np.inf, 1]], 1, "H must be finite; got inf"),
        ([1, np.nan], np.eye(2), 1, "g must be finite; got NaN at index 1"),
        ([1, 1], np.eye(2), 0, "sigma must be positive"),
        ([1, 1], np.eye(2), -1.0, "sigma must be positive"),
        ([1, 1], np.eye(2), np.nan, "sigma must be finite"),
        ([1, 1], np.eye(3), 1, r"H must have shape \(2, 2\)"),
        ([1, 1], np.ones(2), 1, "H must be 2-dimensional"),
        ([[1, 1]], np.eye(2), 1, "g must be 1-dimensional"),
        ([], np.eye(0), 1, "not empty"),
        ([1], [[-1e300]], 1e-300, "fits in a float64"),
    ],
)
def test_bad_input(g, H, sigma, message):
    with pytest.raises(ValueError, match=message):
        solve_subproblem(g, H, sigma)


def test_a_complex_matrix_is_refused():
    with pytest.raises(TypeError, match="H must hold real numbers"):
        solve_subproblem([1, 1], 1j * np.eye(2), 1)
