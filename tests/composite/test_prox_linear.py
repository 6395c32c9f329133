import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nist
import statopt
from statopt import minimize
from statopt.problems import Composition, Level
from statopt.regularizers import L1, Ball, Box, ElasticNet, GemanMcClure, Simplex

EXACT = ["auto", "prox_linear"]
OUTER = {
    "max": cp.max,
    "l1": cp.norm1,
    "l2": cp.norm2,
    "hinge": lambda c: cp.sum(cp.pos(c)),
    "cvar": lambda c: cp.sum_largest(c, 0.3 * c.size) / (0.3 * c.size),
}
REGULARIZERS = [
    (None, lambda x: (0, [])),
    (ElasticNet(0.3, 0.1), lambda x: (0.3 * cp.norm1(x) + 0.05 * cp.sum_squares(x), [])),
    (L1(0.2), lambda x: (0.2 * cp.norm1(x), [])),
    (Box(-0.1, 0.2), lambda x: (0, [x >= -0.1, x <= 0.2])),
    (Simplex(), lambda x: (0, [x >= 0, cp.sum(x) == 1])),
    (Ball(0.3), lambda x: (0, [cp.norm2(x) <= 0.3])),
]


def compose(level, outer, **keywords):
    return Composition(level, outer=outer, fraction=0.3 if outer == "cvar" else None, **keywords)


def optimum(expression, x, convex_form):
    penalty, limits = convex_form(x)
    return cp.Problem(cp.Minimize(expression + penalty), limits).solve(cp.CLARABEL)


@pytest.mark.parametrize("method", EXACT)
@pytest.mark.parametrize("products", [False, True])
def test_minimax_of_four_distances(method, products):
    centres = np.array([[-1, 0], [1, 0], [0, 2], [0, 0.5]])
    derivative = (
        {"vjp": lambda x, u: u @ (x - centres)} if products else {"jac": lambda x: x - centres}
    )
    level = Level(lambda x: ((x - centres) ** 2).sum(1) / 2, **derivative)
    result = minimize(Composition(level, outer="max"), [3.0, -2.0], method=method)
    np.testing.assert_allclose(result.x, [0, 0.75], atol=1e-9)
    np.testing.assert_allclose(result.details["weights"], [5 / 16, 5 / 16, 3 / 8, 0], atol=1e-7)
    np.testing.assert_allclose(result.details["values"], [25 / 32] * 3 + [1 / 32], atol=1e-9)
    assert result.fun == pytest.approx(25 / 32, abs=1e-9)


@pytest.mark.parametrize("method", EXACT)
@pytest.mark.parametrize("seed", range(5))
def test_robust_phase_retrieval(method, seed):
    rng = np.random.default_rng(seed)
    A, truth = rng.normal(size=(100, 10)), rng.normal(size=10)
    truth /= np.linalg.norm(truth)
    b = (A @ truth) ** 2 + 5 * (np.arange(100) < 10)
    level = Level(lambda x: (((A @ x) ** 2 - b) / 100, (A @ x)[:, None] * A / 50))
    result = minimize(
        Composition(level, outer="l1"), truth + 0.1 * rng.normal(size=10), method=method
    )
    np.testing.assert_allclose(result.x, truth, atol=1e-9)
    assert result.fun == pytest.approx(0.5)


@pytest.mark.parametrize("outer", OUTER)
@pytest.mark.parametrize(("regularizer", "convex_form"), REGULARIZERS)
@pytest.mark.parametrize("shape", [(200, 6), (4, 12)])
def test_affine_maps_against_cvxpy(outer, regularizer, convex_form, shape):
    rng = np.random.default_rng(0)
    A = rng.normal(size=shape) * np.geomspace(0.1, 100, shape[1])
    A, b = np.vstack([A, -A.sum(0)]), rng.normal(size=shape[0] + 1)  # Bounded below.
    x = cp.Variable(shape[1])
    expected = optimum(OUTER[outer](A @ x - b), x, convex_form)
    problem = compose(
        Level(lambda x: (A @ x - b, A)), outer, dimension=shape[1], regularizer=regularizer
    )
    for method in EXACT:
        assert minimize(problem, method=method).fun == pytest.approx(expected, rel=1e-6, abs=1e-6)


@pytest.fixture(scope="module")
def squares():
    """Five mean squared errors, as a sampled level and as a cvxpy expression."""
    rng = np.random.default_rng(0)
    W = rng.normal(size=(2000, 5, 4))
    y = np.einsum("npd,pd->np", W, rng.normal(size=(5, 4))) + rng.normal(size=(2000, 5))

    def fun(x, batch):
        errors = W[batch] @ x - y[batch]
        return np.mean(errors**2, 0), 2 * np.einsum("np,npd->pd", errors, W[batch]) / len(batch)

    x = cp.Variable(4)
    roots = [np.linalg.qr(np.c_[W[:, j], -y[:, j]] / np.sqrt(2000), "r") for j in range(5)]
    return fun, x, cp.hstack([cp.sum_squares(R[:, :-1] @ x + R[:, -1]) for R in roots])


@pytest.mark.parametrize("outer", OUTER)
@pytest.mark.parametrize(("regularizer", "convex_form"), REGULARIZERS)
def test_every_estimator_against_cvxpy(squares, outer, regularizer, convex_form):
    fun, x, errors = squares
    expected = optimum(OUTER[outer](errors), x, convex_form)
    problem = compose(Level(fun, n=2000), outer, dimension=4, regularizer=regularizer)
    for estimator in "full", "svrg", "sarah":
        result = minimize(problem, method="prox_linear", options={"estimator": estimator})
        assert result.fun == pytest.approx(expected, rel=2e-6)
    assert minimize(problem).fun == pytest.approx(expected, rel=2e-6)


@pytest.mark.parametrize("estimator", ["svrg", "sarah"])
def test_a_stream_and_a_second_level(squares, estimator):
    fun, x, errors = squares
    levels = [
        Level(fun, sample=lambda rng, size: rng.integers(2000, size=size)),
        Level(lambda c: (c / 9, np.eye(5) / 9)),
    ]
    problem = Composition(levels, outer="max", dimension=4)
    result = minimize(problem, method="prox_linear", tol=0.02, options={"estimator": estimator})
    assert result.status == "estimated"
    assert fun(result.x, np.arange(2000))[0].max() <= 1.03 * optimum(
        cp.max(errors), x, lambda _: (0, [])
    )
    with pytest.raises(ValueError, match="svrg or sarah for a stream"):
        minimize(problem, method="prox_linear", options={"estimator": "full"})


@pytest.mark.parametrize("method", EXACT)
def test_a_nonconvex_penalty(squares, method):
    problem = Composition(
        Level(squares[0], n=2000), outer="max", dimension=4, regularizer=GemanMcClure(2)
    )
    result = minimize(problem, method=method)
    (values, jacobian), u, x = (
        squares[0](result.x, np.arange(2000)),
        result.details["weights"],
        result.x,
    )
    np.testing.assert_allclose(u @ jacobian + 4 * x / (1 + x**2) ** 2, 0, atol=1e-5)
    assert u @ values == pytest.approx(values.max())


def test_more_unknowns_than_a_dense_matrix_suits():
    centres = np.random.default_rng(0).normal(size=(3, 5000))
    level = Level(lambda x: (((x - centres) ** 2).sum(1) / 2, x - centres))
    result = minimize(Composition(level, outer="max", dimension=5000))
    np.testing.assert_allclose(result.x, result.details["weights"] @ centres, atol=1e-6)
    assert np.ptp(result.details["values"]) < 1e-6 * result.fun


@given(st.integers(-9, 9), st.integers(-6, 6), st.sampled_from(["l1", "l2"]))
def test_a_fit_does_not_depend_on_units(output, unknown, outer):
    t = np.linspace(0, 3, 20)
    y = 10.0**output * (2 * np.exp(-1.3 * t) + 0.01 * np.sin(40 * t))

    def fit(size, rate, y):
        def fun(b):
            decay = np.exp(-b[1] * t / rate)
            return b[0] * decay - y, np.c_[decay, -b[0] * decay * t / rate]

        return minimize(Composition(Level(fun), outer=outer), [size, rate]).x / [size, rate]

    np.testing.assert_allclose(
        fit(10.0**output, 10.0**unknown, y), fit(1, 1, y / 10.0**output), rtol=1e-6
    )


@pytest.mark.parametrize("method", EXACT)
@pytest.mark.parametrize("name", nist.MODELS)
def test_nist_regressions_reach_six_digits_from_both_starts(name, method):
    (case,) = (case for case in nist.regressions() if case.name == name)
    for start in case.starts:
        result = minimize(
            Composition(Level(case.residuals, case.jacobian), outer="l2"), start, method=method
        )
        assert result.success and case.digits(result.x) >= 6


@pytest.mark.parametrize("method", EXACT)
def test_no_success_away_from_a_stationary_point(method):
    wrong = Composition(Level(lambda x: (x - 1, -np.eye(2))), outer="l2", dimension=2)
    with pytest.warns(statopt.ConvergenceWarning, match="derivative is wrong"):
        assert minimize(wrong, method=method).status == "stalled"
    falling = Composition(Level(lambda x: (x, np.eye(2))), outer="max", dimension=2)
    with pytest.warns(statopt.ConvergenceWarning, match="without bound"):
        assert minimize(falling, method=method).status == "unbounded"
    far = Composition(Level(lambda x: (x - 1e9, np.eye(2))), outer="l2", dimension=2)
    for step_size in 1e-12, 1e12:
        result = minimize(far, method=method, options={"step_size": step_size})
        np.testing.assert_allclose(result.x, 1e9)
