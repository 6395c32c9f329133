"""Every method against an independent optimum."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import statopt
from reference import LOSSES, awkward_case, plain_case
from statopt import minimize
from statopt.problems import ERM
from statopt.regularizers import L1, L2, Ball, Box, ElasticNet, Simplex

EXACT = ["auto", "newton", "sdca", "svrg", "saga", "sarah", "spider"]
ITERATIVE = {"method": "newton", "options": {"solver": "iterative"}}
SAMPLED = {"method": "newton", "options": {"sample_size": 30}}
SOLVERS = [*({"method": method} for method in EXACT), ITERATIVE, SAMPLED]
WEIGHTS = np.random.default_rng(1).choice([0, 1, 2, 30], 120, p=[0.1, 0.5, 0.37, 0.03])


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("l2", "l1"), [(0.01, 0), (0, 0.01), (0.01, 0.01), (0, 0)])
@pytest.mark.parametrize(
    "fields",
    [{}, {"fit_intercept": True, "sparse": True, "sample_weight": WEIGHTS}],
    ids=["plain", "full"],
)
def test_every_method_certifies_the_optimum(loss, l2, l1, fields):
    case = plain_case(loss, l2=l2, l1=l1, **fields)
    optimum = case.optimum()
    for keywords in SOLVERS:
        result = minimize(case.problem(), **keywords)
        assert result.status == "certified" and result.gap <= 1e-6 * result.fun
        assert result.fun == pytest.approx(case.objective(result.x, result.intercept), rel=1e-12)
        assert -1e-10 <= result.fun - optimum <= result.gap + 1e-14, keywords
        assert result.method == keywords["method"].replace("auto", "newton")


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("method", ["sgd", "rda"])
def test_plain_methods_approach_the_optimum(loss, method):
    case = plain_case(loss, l2=0.05, l1=0.01, fit_intercept=True, sparse=True)
    result = minimize(case.problem(), method=method, tol=1e-2)
    case.check(result, tol=1e-2)


def test_rda_finds_exact_zeros():
    case = plain_case("squared", rows=500, l1=0.2)
    case = case.but(y=case.X[:, :3] @ [2, -1.5, 1] + np.random.default_rng(1).normal(size=500))
    result = minimize(case.problem(), method="rda", tol=1e-2)
    assert np.flatnonzero(result.x).tolist() == [0, 1, 2]


def test_ridge_has_its_closed_form():
    case = plain_case("squared", l2=0.3)
    X, y = case.X, case.y
    exact = np.linalg.solve(X.T @ X / len(y) + 0.3 * np.eye(10), X.T @ y / len(y))
    for method in EXACT:
        assert_allclose(minimize(case.problem(), method=method, tol=1e-14).x, exact, atol=3e-7)


@settings(max_examples=150)
@given(st.integers(0, 2**32))
def test_auto_is_right_on_awkward_problems(seed):
    case = awkward_case(seed)
    with warnings.catch_warnings(action="ignore"):
        result = minimize(case.problem())
    if "separation" in result.message:
        assert case.l1 == case.l2 == 0 and case.loss in ("logistic", "multinomial")
    else:
        case.check(result)


@settings(max_examples=60)
@given(
    st.integers(0, 2**32),
    st.sampled_from([*SOLVERS, {"method": "sgd"}]),
    st.sampled_from([2, 30, 300]),
)
def test_no_gap_is_below_the_true_error(seed, keywords, passes):
    case = awkward_case(seed).but(bounds=None)
    with warnings.catch_warnings(action="ignore"):
        result = minimize(case.problem(), max_passes=passes, **keywords)
    lowest = case.optimum(result) * (1 + 1e-11) + 1e-14
    assert result.fun - result.gap <= lowest
    assert np.all(result.history.fun - result.history.gap <= lowest + 1e-15 * result.history.fun)


@pytest.mark.parametrize(
    "regularizer", [Box(-0.1, 0.3), Box(0), Box(np.linspace(-1, 0.2, 10)), Simplex(), Ball(0.5)]
)
@pytest.mark.parametrize(("l2", "l1"), [(0, 0), (0.05, 0.01)])
def test_constraints_match_cvxpy(regularizer, l2, l1):
    cp = pytest.importorskip("cvxpy")
    case = plain_case("squared")
    w, b = cp.Variable(10), cp.Variable()
    if isinstance(regularizer, Box):
        constraints = [w >= regularizer.lower, w <= min(regularizer.upper, 100)]
    else:
        constraints = (
            [cp.norm(w) <= 0.5] if isinstance(regularizer, Ball) else [w >= 0, cp.sum(w) == 1]
        )
    loss = cp.sum_squares(case.X @ w + b - case.y) / 240
    optimum = cp.Problem(
        cp.Minimize(loss + l2 / 2 * cp.sum_squares(w) + l1 * cp.norm1(w)), constraints
    ).solve("CLARABEL")
    problem = ERM(
        case.X, case.y, loss="squared", l2=l2, l1=l1, regularizer=regularizer, fit_intercept=True
    )
    for keywords in SOLVERS:
        if keywords["method"] != "sdca":
            result = minimize(problem, **keywords)
            assert result.fun == pytest.approx(optimum, rel=1.1e-6), keywords
            assert_allclose(regularizer.prox(result.x), result.x, atol=1e-14)


def test_regularizers_add_to_the_keywords():
    case = plain_case("logistic", l2=0.03, l1=0.02)
    for l2, l1, regularizer in [
        (0.03, 0.01, L1(0.01)),
        (0, 0.02, L2(0.03)),
        (0, 0, ElasticNet(0.02, 0.03)),
    ]:
        case.check(
            minimize(ERM(case.X, case.y, loss="logistic", l2=l2, l1=l1, regularizer=regularizer))
        )


@pytest.mark.parametrize("classes", [2, 7, 23])
@pytest.mark.parametrize("sparse", [False, True])
def test_any_number_of_classes(classes, sparse):
    case = plain_case("multinomial", l2=0.02, fit_intercept=True, sparse=sparse).but(
        y=np.arange(120) % classes
    )
    for method in ("newton", "sdca", "svrg"):
        result = minimize(case.problem(), method=method)
        case.check(result)
        assert result.x.shape == (10, classes) and result.intercept.shape == (classes,)


@pytest.mark.parametrize("method", EXACT)
def test_a_warm_start_at_the_optimum_ends_at_once(method):
    problem = plain_case("multinomial", l2=0.01, fit_intercept=True).problem()
    solved = minimize(problem, tol=1e-13)
    again = minimize(problem, solved, method=method)
    assert again.success and again.passes <= 3
    assert_allclose(again.x, solved.x)


@pytest.mark.parametrize("method", EXACT)
def test_a_poor_start_does_no_harm(method):
    case = plain_case("logistic", l2=0.01, fit_intercept=True, sparse=True)
    case.X[:, 4] = 0
    case.check(minimize(case.problem(), np.full(10, 1e6), method=method))


@pytest.mark.parametrize("method", ["svrg", "saga", "sarah", "spider"])
def test_options_are_honoured_and_a_wild_step_is_tamed(method):
    case = plain_case("squared", l2=0.01)
    for options in ({"step_size": 1e6}, {"batch_size": 8}, {"epoch_length": 300}):
        result = minimize(case.problem(), method=method, options=options)
        case.check(result)
        assert result.history.step_size[0] == options.get("step_size", result.history.step_size[0])
    with pytest.warns(statopt.ConvergenceWarning, match="diverge"):
        result = minimize(
            case.problem(), method=method, options={"step_size": 1e6, "safeguards": False}
        )
    assert result.fun <= case.objective(np.zeros(10))


def test_sdca_on_a_working_set_finds_the_sparse_optimum():
    case = plain_case("squared", rows=80, columns=400, l1=0.1, fit_intercept=True, sparse=True)
    shrunk, whole = (
        minimize(case.problem(), method="sdca", options={"working_set": on}) for on in (True, False)
    )
    case.check(shrunk)
    assert shrunk.passes < whole.passes


def test_catalyst_speeds_up_a_weak_ridge():
    problem = plain_case("squared", rows=300, columns=30, l2=1e-4).problem()
    fast, slow = (
        minimize(problem, method="sdca", options={"accelerated": on}) for on in (True, False)
    )
    assert fast.passes < slow.passes / 3
