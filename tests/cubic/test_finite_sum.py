"""arc and svrc on the user's own terms."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import aslinearoperator

from statopt import ConvergenceWarning, minimize
from statopt.cubic import solve_subproblem
from statopt.problems import FiniteSum
from statopt.regularizers import L1, L2, GemanMcClure

METHODS = pytest.mark.parametrize(
    ("method", "options"), [("arc", {}), ("svrc", {}), ("svrc", {"variant": "adaptive"})]
)
FORMS = pytest.mark.parametrize("form", ["hess", "hessp"])


def quartic(form, spectrum=(3, 2, 1), n=600, **more):
    """``|x|^4/4 - x'Cx/2`` with C = diag(spectrum) as the mean of ``a_i a_i'``."""
    d = len(spectrum)
    # Each row lies on an axis, so that the saddles are exact in floating point and in every batch.
    A = sp.csr_array((np.sqrt(d * np.resize(spectrum, n)), (range(n), np.arange(n) % d))).toarray()

    def fun(x, batch):
        z = A[batch] @ x
        return (x @ x) ** 2 / 4 - z @ z / (2 * len(z)), (x @ x) * x - z @ A[batch] / len(z)

    def hess(x, batch):
        return (x @ x) * np.eye(d) + 2 * np.outer(x, x) - A[batch].T @ A[batch] / len(batch)

    def hessp(x, v, batch):
        return (x @ x) * v + 2 * (x @ v) * x - A[batch] @ v @ A[batch] / len(batch)

    forms = {
        "hess": {"hess": hess},
        "hessp": {"hessp": hessp},
        "both": {"hess": hess, "hessp": hessp},
        "sparse": {"hess": lambda x, batch: sp.coo_array(hess(x, batch))},
        "operator": {"hess": lambda x, batch: aslinearoperator(hess(x, batch))},
        "neither": {},
    }
    return FiniteSum(fun, n=n, dimension=d, **forms[form], **more)


@METHODS
@FORMS
@pytest.mark.parametrize("start", [[0, 2**0.5, 0], [0, 0, 0], [0, 1, 1], [1e6, -1e6, 3]])
def test_exact_saddles_are_left(method, options, form, start):
    result = minimize(quartic(form), start, method=method, tol=1e-10, options=options)
    assert (result.status, result.method, result.gap) == ("stationary", method, None)
    np.testing.assert_allclose(np.abs(result.x), [3**0.5, 0, 0], atol=1e-9)
    assert result.fun == pytest.approx(-9 / 4, abs=1e-13)
    assert result.stationarity == result.details["gradient_norm"] <= 1e-10
    assert result.details["lowest_eigenvalue"] == pytest.approx(1, abs=1e-8)


@pytest.mark.parametrize("method", ["arc", "svrc"])
@pytest.mark.parametrize("form", ["hess", "hessp", "both", "sparse", "operator"])
def test_a_saddle_in_many_dimensions(method, form):
    spectrum = np.append([3, 2], np.linspace(1, 0.1, 248))
    result = minimize(quartic(form, spectrum, 500), np.eye(250)[1], method=method, tol=1e-9)
    assert result.fun == pytest.approx(-9 / 4, abs=1e-12)
    assert result.details["lowest_eigenvalue"] == pytest.approx(1, abs=1e-6)
    assert (result.details["product_samples"] > 0) == (form != "hess")


@METHODS
@pytest.mark.parametrize("sigma", [1e-300, 1e-12, 1.0, 1e12, 1e300])
def test_sigma_adapts_from_any_value(method, options, sigma):
    result = minimize(
        quartic("hess"), [0, 1, 1], method=method, options={**options, "sigma": sigma}
    )
    assert result.fun == pytest.approx(-9 / 4)
    assert len(result.history) < 30


@METHODS
@FORMS
def test_low_rank_factorisation_from_zero(method, options, form):
    """Term i is the misfit of row i of U V'. The optimum is the truncated SVD's."""
    rng = np.random.default_rng(0)
    rows, columns, rank = 20, 12, 3
    M = rng.standard_normal((rows, columns))

    def split(x):
        return x[: rows * rank].reshape(rows, rank), x[rows * rank :].reshape(columns, rank)

    def shares(batch):
        return np.bincount(batch, minlength=rows)[:, None] / len(batch)

    def fun(x, batch):
        U, V = split(x)
        R = shares(batch) * (U @ V.T - M)
        return (R * (U @ V.T - M)).sum() / 2, np.append(R @ V, R.T @ U)

    def hessp(x, v, batch):
        (U, V), (dU, dV), w = split(x), split(v), shares(batch)
        R, dR = w * (U @ V.T - M), w * (dU @ V.T + U @ dV.T)
        return np.append(dR @ V + R @ dV, dR.T @ U + R.T @ dU)

    def hess(x, batch):
        return np.array([hessp(x, v, batch) for v in np.eye(len(x))])

    second = {form: {"hess": hess, "hessp": hessp}[form]}
    problem = FiniteSum(fun, n=rows, dimension=(rows + columns) * rank, **second)
    result = minimize(problem, method=method, tol=1e-9, options=options)
    tail = np.linalg.svd(M, compute_uv=False)[rank:]
    assert result.fun == pytest.approx(tail @ tail / (2 * rows), rel=1e-12)


@pytest.mark.parametrize(("curvature", "moves"), [(-0.9e-3, False), (-1.1e-3, True)])
def test_the_eigenvalue_must_reach_minus_the_root_of_tol(curvature, moves):
    result = minimize(quartic("hess", [-curvature], 1), method="arc", tol=1e-6)
    assert result.success
    assert result.x.any() == moves


@METHODS
def test_regularizers_add_to_the_terms(method, options):
    solve = {"method": method, "tol": 1e-10, "options": options}
    ridge = minimize(quartic("hess", regularizer=L2(0.5)), **solve)
    assert abs(ridge.x[0]) == pytest.approx(2.5**0.5)
    # Along the first axis the slope is x (x^2 - 3 + 2 strength / (1 + x^2)^2).
    bent = minimize(quartic("hessp", regularizer=GemanMcClure(4.5)), [1.5, 0, 0], **solve)
    assert bent.x[0] == pytest.approx(2**0.5)


def test_without_safeguards_it_is_the_plain_cubic_newton_method():
    problem, points = quartic("hess"), []
    options = {"sigma": 20.0, "safeguards": False}
    minimize(problem, [1, 1, 1], method="arc", options=options, callback=points.append)
    x, everything = np.ones(3), np.arange(600)
    for point in points:
        np.testing.assert_allclose(point.x, x, atol=1e-12)
        x = x + solve_subproblem(problem.fun(x, everything)[1], problem.hess(x, everything), 20).x


def test_an_epoch_follows_the_published_recursion():
    rng = np.random.default_rng(0)
    A, batches, points = rng.standard_normal((500, 3)), [], []

    def gradient(x, batch):
        return np.tanh(A[batch] @ x - 1) @ A[batch] / len(batch)

    def hessian(x, batch):
        return A[batch].T / np.cosh(A[batch] @ x - 1) ** 2 @ A[batch] / len(batch)

    def hess(x, batch):
        batches.append(batch)
        return hessian(x, batch)

    def fun(x, batch):
        return np.log(np.cosh(A[batch] @ x - 1)).mean(), gradient(x, batch)

    sizes = {"epoch_length": 3, "batch_size": 40, "hessian_batch_size": 20}
    minimize(
        FiniteSum(fun, n=500, hess=hess),
        x0 := np.ones(3),
        method="svrc",
        options={"sigma": 5.0, "safeguards": False, **sizes},
        callback=lambda point: points.append(point.x) or len(points) == 2,
    )
    g0, H0 = gradient(x0, batches[0]), hessian(x0, batches[0])
    x = x0 + solve_subproblem(g0, H0, 5).x
    for B, S in (batches[1:3], batches[4:6]):
        assert (len(B), len(S)) == (40, 20)
        v = g0 + gradient(x, B) - gradient(x0, B) + (H0 - hessian(x0, B)) @ (x - x0)
        x = x + solve_subproblem(v, H0 + hessian(x, S) - hessian(x0, S), 5).x
    np.testing.assert_allclose(points[1], x, atol=1e-12)


@pytest.mark.parametrize("form", ["hess", "hessp", "both"])
def test_samples_are_counted_as_the_functions_see_them(form):
    problem, seen = quartic(form), dict.fromkeys(["gradient", "hessian", "product"], 0)

    def counted(kind, function):
        def call(*arguments):
            seen[kind] += len(arguments[-1])
            return function(*arguments)

        return function and call

    second = {"hess": counted("hessian", problem.hess), "hessp": counted("product", problem.hessp)}
    result = minimize(
        FiniteSum(counted("gradient", problem.fun), n=600, **second), [1, 1, 1], method="svrc"
    )
    assert {kind: result.details[f"{kind}_samples"] for kind in seen} == seen
    assert result.passes == sum(seen.values()) / 600


def test_the_seed_decides_the_bits():
    runs = [minimize(quartic("hess"), [1, 2, 3], method="svrc", seed=seed) for seed in (0, 0, 1)]
    assert runs[0].history.fun.tolist() == runs[1].history.fun.tolist()
    assert runs[0].history.fun.tolist() != runs[2].history.fun.tolist()


@METHODS
def test_a_spent_budget_is_reported(method, options):
    solve = {"x0": [30, 20, 10], "method": method, "options": options}
    with pytest.warns(ConvergenceWarning, match="max_passes"):
        assert minimize(quartic("hess"), max_passes=3, **solve).status == "budget"


@pytest.mark.parametrize(
    ("problem", "options", "message"),
    [
        (quartic("neither"), {}, "needs hess or hessp"),
        (quartic("hess", regularizer=L1()), {}, "needs a smooth regularizer"),
        (FiniteSum(max, sample=max, hess=max, dimension=1), {}, "not a stream"),
        (quartic("hess"), {"sigma": 0}, "must be positive"),
        (quartic("hess"), {"safeguards": False}, "be given without safeguards"),
        (quartic("hess"), {"variant": "lite"}, "one of corrected, adaptive"),
        (quartic("hess"), {"step_size": 1}, "only keys of method 'svrc'"),
    ],
)
def test_refusals(problem, options, message):
    with pytest.raises(ValueError, match=message):
        minimize(problem, method="svrc", options=options)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"hess": lambda x, batch: np.tri(3)}, "the Hessian must be symmetric"),
        ({"hessp": lambda x, v, batch: np.cumsum(v)}, "the Hessian must be symmetric"),
        ({"hess": lambda x, batch: np.eye(2)}, r"the result of hess must have shape \(3, 3\)"),
        ({"hess": lambda x, batch: np.full((3, 3), np.nan)}, "the result of hess must be finite"),
        ({"hessp": lambda x, v, batch: v[1:]}, r"the result of hessp must have shape \(3,\)"),
    ],
)
def test_bad_hessians(second, message):
    with pytest.raises(ValueError, match=message):
        minimize(FiniteSum(quartic("hess").fun, n=600, **second), [1, 1, 1], method="arc")
