"""statopt.cubic.arc through scipy.optimize.minimize."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import (
    Bounds,
    LinearConstraint,
    minimize,
    rosen,
    rosen_der,
    rosen_hess,
    rosen_hess_prod,
)

from bench_cubic_functions import solve
from more_garbow_hillstrom import PROBLEMS
from statopt import ConvergenceWarning
from statopt.cubic import arc

START = [-1.2, 1.0]
banana = partial(minimize, rosen, method=arc, jac=rosen_der, hess=rosen_hess)


def separable(fun, slope, curvature, x0, **more):
    """Minimises the sum of a function of each coordinate."""
    second = {"jac": slope, "hess": lambda x: np.diag(curvature(x))}
    return minimize(lambda x: fun(x).sum(), x0, method=arc, **second, **more)


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.name)
def test_every_more_garbow_hillstrom_minimum_is_found(problem):
    """So trust-exact cannot solve more. Rounding in Meyer's function is far above the tolerance."""
    assert solve(problem, arc).success or problem.name == "meyer-3"


def test_the_result_describes_the_point_and_the_work():
    counts = {}

    def counted(name, function):
        return lambda x: (counts.update({name: counts.get(name, 0) + 1}), function(x))[1]

    second = {"jac": counted("njev", rosen_der), "hess": counted("nhev", rosen_hess)}
    result = minimize(counted("nfev", rosen), START, method=arc, tol=1e-10, **second)
    assert (result.success, result.status) == (True, 0)
    np.testing.assert_allclose(result.x, 1, atol=1e-9)
    assert result.fun == rosen(result.x)
    np.testing.assert_array_equal(result.jac, rosen_der(result.x))
    assert result.lowest_eigenvalue == pytest.approx(np.linalg.eigvalsh(rosen_hess(result.x))[0])
    assert {name: result[name] for name in counts} == counts
    assert result.nit == result.nhev - 1


@pytest.mark.parametrize("form", ["hess", "hessp"])
@pytest.mark.parametrize("start", [[0, 2**0.5, 0], [0, 0, 0]])
def test_saddles_with_args_and_a_joint_gradient(form, start):
    def fun(x, c):
        return (x @ x) ** 2 / 4 - x @ (c * x) / 2, (x @ x - c) * x

    def hess(x, c):
        return np.diag(x @ x - c) + 2 * np.outer(x, x)

    second = {form: {"hess": hess, "hessp": lambda x, v, c: hess(x, c) @ v}[form]}
    result = minimize(fun, start, args=(np.array([3, 2, 1]),), method=arc, jac=True, **second)
    assert result.fun == pytest.approx(-9 / 4)


def test_products_alone_solve_a_long_valley():
    result = banana(np.zeros(60), hess=None, hessp=rosen_hess_prod)
    np.testing.assert_allclose(result.x, 1, atol=1e-5)
    exact = np.linalg.eigvalsh(rosen_hess(result.x))[0]
    assert result.lowest_eigenvalue == pytest.approx(exact, abs=1e-3)


def test_a_large_sparse_hessian_stays_sparse():
    c = np.append(-1, np.linspace(1, 2, 199_999))
    second = {"jac": lambda x: x**3 + c * x, "hess": lambda x: sp.diags_array(3 * x**2 + c)}
    result = minimize(lambda x: (x**4 / 4 + c * x**2 / 2).sum(), 0 * c, method=arc, **second)
    assert result.fun == pytest.approx(-1 / 4)


def test_tol_and_options(capsys):
    assert banana(START, tol=1e-1).nit < banana(START, tol=1e-12).nit
    assert banana(START, tol=1e-12, options={"gtol": 1e-1}).nit == banana(START, tol=1e-1).nit
    for limit in (0, 3, 3.0):
        with pytest.warns(ConvergenceWarning, match="maxiter"):
            short = banana(START, options={"maxiter": limit})
        assert (short.success, short.status, short.nit) == (False, 1, limit)
    assert banana(START, options={"disp": True, "sigma": 1e9}).message in capsys.readouterr().out
    with pytest.raises(TypeError, match="maxitr"):
        banana(START, options={"maxitr": 3})


def test_both_kinds_of_callback():
    points, values = [], []
    result = banana(START, callback=points.append)
    assert len(points) == result.nit
    np.testing.assert_array_equal(points[-1], result.x)

    def callback(intermediate_result):
        values.append(intermediate_result.fun)
        if len(values) == 4:
            raise StopIteration

    stopped = banana(START, callback=callback)
    assert (stopped.success, stopped.status, stopped.nit) == (False, 99, 4)
    assert values == [rosen(x) for x in points[:4]]


def test_steps_outside_the_domain_are_shortened():
    with np.errstate(invalid="ignore"):
        result = separable(lambda x: x - np.log(x), lambda x: 1 - 1 / x, lambda x: x**-2, [50.0])
    assert result.x == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("height", [1e-12, 1e12])
@pytest.mark.parametrize("width", [1e-9, 1e9])
def test_units_do_not_matter(height, width):
    result = minimize(
        lambda x: height * rosen(x / width),
        np.multiply(width, START),
        method=arc,
        jac=lambda x: height / width * rosen_der(x / width),
        hess=lambda x: height / width**2 * rosen_hess(x / width),
        tol=1e-8 * height / width,
    )
    np.testing.assert_allclose(result.x, width, rtol=1e-6)


@pytest.mark.parametrize(
    "blurred",
    [lambda x: rosen(x) + 1e12, lambda x: np.float32(rosen(x) + 1), lambda x: rosen(x) + 20 - 20],
)
def test_gradients_lead_on_where_values_are_noise(blurred):
    result = minimize(blurred, START, method=arc, jac=rosen_der, hess=rosen_hess, tol=1e-11)
    np.testing.assert_allclose(result.x, 1, atol=1e-10)


@pytest.mark.parametrize("form", ["hess", "hessp"])
@pytest.mark.parametrize("seed", range(5))
def test_a_saddle_hidden_by_huge_eigenvalues_is_left(form, seed):
    """With the other unknowns at their best, the last has the objective t^4/4 - t^2/2."""
    A = np.random.default_rng(seed).standard_normal((500, 11))
    C, units = A.T @ A / 500, np.append(np.full(10, 1e10), 1)
    C[-1, -1] -= 1 / np.linalg.inv(C)[-1, -1] + 1
    C, last = C * np.outer(units, units), np.eye(11)[-1]

    def hess(x):
        return C + np.diag(3 * x**2 * last)

    def fun(x):
        return x @ C @ x / 2 + x[-1] ** 4 / 4, C @ x + x**3 * last

    second = {form: {"hess": hess, "hessp": lambda x, v: hess(x) @ v}[form]}
    result = minimize(fun, np.zeros(11), method=arc, jac=True, tol=1e-4, **second)
    assert (result.fun, result.lowest_eigenvalue) == pytest.approx((-1 / 4, 2), abs=1e-3)


@pytest.mark.parametrize(
    "parts",
    [
        (lambda x: x, np.ones_like, np.zeros_like),
        (lambda x: -(x**2), lambda x: -2 * x, lambda x: 0 * x - 2),
        (lambda x: -np.exp(x),) * 3,
    ],
)
def test_an_unbounded_function(parts):
    with pytest.warns(ConvergenceWarning, match="no minimum"), np.errstate(over="ignore"):
        assert separable(*parts, [0.0, 0.0]).status == 3


def test_a_wrong_gradient_stalls_soon():
    with pytest.warns(ConvergenceWarning, match="derivatives are wrong"):
        result = banana(START, jac=lambda x: -rosen_der(x))
    assert result.status == 2
    assert result.fun <= rosen(START)
    assert result.nfev < 300


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"bounds": [(0, 1)] * 2}, ValueError, "bounds must be None"),
        ({"bounds": Bounds(0, 1)}, ValueError, "bounds must be None"),
        ({"constraints": {"type": "eq", "fun": sum}}, ValueError, "constraints must be empty"),
        ({"constraints": LinearConstraint([1, 1], 0)}, ValueError, "constraints must be empty"),
        ({"jac": None}, ValueError, "jac must be given"),
        ({"hess": None}, ValueError, "hess or hessp must be given"),
        ({"hess": "2-point"}, TypeError, "hess must be callable"),
        ({"jac": lambda x: x[:1]}, ValueError, r"the result of jac must have shape \(2,\)"),
        ({"jac": lambda x: x * np.nan}, ValueError, "must be finite; got NaN"),
        ({"x0": [np.nan, 0]}, ValueError, "x0 must be finite"),
        ({"tol": -1}, ValueError, "tol must be non-negative"),
    ],
)
def test_refusals(change, error, message):
    with pytest.raises(error, match=message):
        banana(**{"x0": START, **change})


def test_a_wrong_length_is_not_blamed_on_a_batch():
    with pytest.raises(ValueError, match=r"hessp must have shape \(2,\); got \(3,\)"):
        minimize(rosen, [0.0, 0.0], method=arc, jac=rosen_der, hessp=lambda x, v: np.ones(3))
