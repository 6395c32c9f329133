import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import composite_problems
import statopt
from statopt import minimize
from statopt.problems import MeanSemideviation, MeanVariance
from statopt.regularizers import L1, L2, Ball, Box, GemanMcClure, Simplex

KINDS = [MeanVariance, MeanSemideviation]
METHODS = ["auto", "civr", "nested_spider"]
RETURNS = composite_problems.synthetic_returns(2000, 6, hard=False) + 0.1


def by_cvxpy(kind, returns, aversion, convex_form=lambda x: (0, [x >= 0, cp.sum(x) == 1])):
    x, means = cp.Variable(returns.shape[1]), returns.mean(0)
    centred = (means - returns) / np.sqrt(len(returns))
    if kind is MeanVariance:
        risk = cp.sum_squares(np.linalg.qr(centred, "r") @ x)
    else:
        risk = cp.norm2(cp.pos(centred @ x))
    penalty, limits = convex_form(x)
    problem = cp.Problem(cp.Minimize(aversion * risk - means @ x + penalty), limits)
    return problem.solve(cp.CLARABEL), x.value


def assert_certified(result, optimum):
    """cvxpy's optimum is good to about 1e-8."""
    assert result.status == "certified"
    assert -1e-7 <= result.fun - optimum <= result.gap + 1e-7
    assert result.gap <= max(1e-6 * abs(result.fun), 1e-11)


@pytest.mark.parametrize(("kind", "aversion"), [(MeanVariance, 0.05), (MeanSemideviation, 0.2)])
def test_fama_french_against_cvxpy(kind, aversion):
    returns = composite_problems.fama_french()
    optimum, x = by_cvxpy(kind, returns, aversion)
    for method in METHODS:
        result = minimize(kind(returns, risk_aversion=aversion), method=method)
        assert_certified(result, optimum)
        np.testing.assert_allclose(result.x, x, atol=1e-3)
        assert result.x.min() >= 0 and result.x.sum() == pytest.approx(1, abs=1e-14)


@pytest.mark.parametrize("method", METHODS)
def test_unconstrained_mean_variance_has_a_closed_form(method):
    result = minimize(MeanVariance(RETURNS, risk_aversion=2, regularizer=None), method=method)
    expected = np.linalg.solve(np.cov(RETURNS.T, bias=True), RETURNS.mean(0)) / 4
    np.testing.assert_allclose(result.x, expected, rtol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("regularizer", "convex_form"),
    [
        (L2(0.5), lambda x: (0.25 * cp.sum_squares(x), [])),
        (Box(0.1, 0.3), lambda x: (0, [x >= 0.1, x <= 0.3])),
        (Ball(0.2), lambda x: (0, [cp.norm2(x) <= 0.2])),
        (Simplex(3), lambda x: (0, [x >= 0, cp.sum(x) == 3])),
    ],
)
def test_other_regularizers(kind, regularizer, convex_form):
    optimum, _ = by_cvxpy(kind, RETURNS, 0.4, convex_form)
    for method in METHODS:
        assert_certified(
            minimize(kind(RETURNS, risk_aversion=0.4, regularizer=regularizer), method=method),
            optimum,
        )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("regularizer", "convex_form"),
    [
        (L1(0.13), lambda x: (0.13 * cp.norm1(x), [])),
        (Box(0.1), lambda x: (0, [x >= 0.1])),
        (None, lambda x: (0, [])),
    ],
)
def test_unbounded_domains_are_certified_too(kind, regularizer, convex_form):
    result = minimize(kind(RETURNS, risk_aversion=1, regularizer=regularizer))
    assert_certified(result, by_cvxpy(kind, RETURNS, 1, convex_form)[0])


def test_nested_spider_recovers_from_a_step_of_100():
    problem = MeanSemideviation(RETURNS, risk_aversion=1)
    assert (
        minimize(problem, method="nested_spider", tol=1e-7, options={"step_size": 100}).gap <= 1e-7
    )


@pytest.mark.parametrize("kind", KINDS)
@given(
    seed=st.integers(0, 10**6),
    periods=st.sampled_from([1, 2, 5, 40, 3000]),
    assets=st.integers(1, 12),
    aversion=st.sampled_from([0, 0.01, 1, 100]),
    unit=st.sampled_from([1e-6, 1, 1e4]),
    extra=st.sampled_from(["none", "cash", "twin"]),
)
def test_the_gap_bounds_the_error_on_any_data(kind, seed, periods, assets, aversion, unit, extra):
    rng = np.random.default_rng(seed)
    returns = rng.standard_t(3, (periods, assets)) * rng.lognormal(size=assets) + 0.1
    returns = (
        unit
        * np.c_[
            returns,
            {"none": returns[:, :0], "cash": np.full(periods, 0.02), "twin": returns[:, 0]}[extra],
        ]
    )

    def objective(x):
        h = returns @ x
        return (
            aversion * h.var() - h.mean()
            if kind is MeanVariance
            else composite_problems.semideviation(returns, aversion, x)
        )

    result = minimize(kind(returns, risk_aversion=aversion))
    slack = 1e-12 * (unit + unit**2 * (kind is MeanVariance)) * (1 + aversion)
    assert result.fun == pytest.approx(objective(result.x), abs=slack)
    rivals = np.r_[np.eye(len(result.x)), rng.dirichlet(np.ones(len(result.x)), 20)]
    for share in 1, 1e-2, 1e-4:
        assert (
            min(objective(result.x + share * (x - result.x)) for x in rivals)
            >= result.fun - result.gap - slack
        )


def test_cash_wins_when_risk_is_dear():
    result = minimize(MeanSemideviation(np.c_[RETURNS, np.zeros(2000)], risk_aversion=5))
    assert result.status == "certified"
    np.testing.assert_allclose(result.x, np.eye(7)[-1], atol=1e-12)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("data", ["cash", "twins", "few periods"])
@pytest.mark.parametrize(
    ("regularizer", "convex_form"),
    [
        (Simplex(), lambda x: (0, [x >= 0, cp.sum(x) == 1])),
        (Box(-1, 1), lambda x: (0, [cp.abs(x) <= 1])),
        (Ball(1), lambda x: (0, [cp.norm2(x) <= 1])),
        (L2(0.1), lambda x: (0.05 * cp.sum_squares(x), [])),
    ],
)
def test_an_optimum_without_risk_is_certified(seed, data, regularizer, convex_form):
    rng = np.random.default_rng(seed)
    risky = rng.normal(0.05, 1, (300, 6))
    returns = {
        "cash": np.c_[risky, np.full(300, 0.01)],
        "twins": np.c_[risky, risky],
        "few periods": rng.normal(0.01, 0.05, (20, 60)),
    }[data]
    result = minimize(MeanSemideviation(returns, risk_aversion=2, regularizer=regularizer))
    assert_certified(result, by_cvxpy(MeanSemideviation, returns, 2, convex_form)[0])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("regularizer", [None, L1(1e-3)])
def test_too_few_periods_allow_unbounded_gains(seed, regularizer):
    returns = np.random.default_rng(seed).normal(0.01, 0.05, (24, 60))
    with pytest.warns(statopt.ConvergenceWarning, match="without bound"):
        minimize(MeanSemideviation(returns, risk_aversion=10, regularizer=regularizer))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("twin", [np.full(2000, 0.01), RETURNS[:, 0] + 0.01])
def test_arbitrage_is_unbounded(kind, twin):
    problem = kind(np.c_[RETURNS, twin], risk_aversion=1, regularizer=None)
    with pytest.warns(statopt.ConvergenceWarning, match="without bound"):
        assert minimize(problem).status == "unbounded"
    with pytest.warns(statopt.ConvergenceWarning):
        assert not minimize(problem, method="civr").success


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame, np.asfortranarray, sp.csr_array, sp.coo_matrix, np.float32, np.ndarray.tolist],
)
def test_any_container(kind, convert):
    returns = np.where(RETURNS > -1, RETURNS, 0).astype(np.float32).astype(float)
    for method in "auto", "civr":
        expected = minimize(kind(returns, risk_aversion=1), method=method, tol=1e-10).x
        np.testing.assert_allclose(
            minimize(kind(convert(returns), risk_aversion=1), method=method, tol=1e-10).x,
            expected,
            atol=1e-8,
        )


@pytest.mark.parametrize("kind", KINDS)
def test_gross_returns_threads_and_many_assets(kind):
    returns = composite_problems.synthetic_returns(20_000, 30, hard=True)
    alone = minimize(kind(returns, risk_aversion=1), n_threads=1, tol=1e-9)
    np.testing.assert_allclose(
        minimize(kind(returns, risk_aversion=1), n_threads=3, tol=1e-9).x, alone.x, atol=1e-6
    )
    np.testing.assert_allclose(
        minimize(kind(returns + 1000, risk_aversion=1), tol=1e-12).x, alone.x, atol=1e-4
    )
    wide = composite_problems.synthetic_returns(200, 1600, hard=False)
    assert minimize(kind(wide, risk_aversion=0.1)).status == "certified"


def test_a_nonconvex_penalty_gets_no_certificate():
    result = minimize(MeanVariance(RETURNS, risk_aversion=1, regularizer=GemanMcClure(0.1)))
    x = result.x
    gradient = 2 * np.cov(RETURNS.T, bias=True) @ x - RETURNS.mean(0) + 0.2 * x / (1 + x**2) ** 2
    assert result.status == "stationary" and np.linalg.norm(gradient) <= 1e-6


@pytest.mark.parametrize("kind", KINDS)
def test_bad_arguments(kind):
    with pytest.raises(ValueError, match=r"returns must be finite.*row 1, column 0"):
        kind([[1.0], [np.nan]], risk_aversion=1)
    with pytest.raises(ValueError, match="risk_aversion must be non-negative"):
        kind(RETURNS, risk_aversion=-1)
    with pytest.raises(ValueError, match=r"x0 must have shape \(6,\)"):
        minimize(kind(RETURNS, risk_aversion=1), [1.0])
    with pytest.raises(ValueError, match="options must be empty"):
        minimize(kind(RETURNS, risk_aversion=1), options={"step_size": 1})


@pytest.mark.parametrize("kind", [MeanVariance, MeanSemideviation])
@pytest.mark.parametrize("name", ["simplex", "box", "ridge"])
def test_many_more_assets_than_periods(kind, name):
    returns, x = composite_problems.market(30, 1600), cp.Variable(1600)
    short = (returns.mean(0) - returns) / np.sqrt(30) @ x
    risk = cp.sum_squares(short) if kind is MeanVariance else cp.norm2(cp.pos(short))
    regularizer, ridge, limits = {
        "simplex": (Simplex(), 0, [x >= 0, cp.sum(x) == 1]),
        "box": (Box(-0.01, 0.01), 0, [x >= -0.01, x <= 0.01]),
        "ridge": (L2(0.1), 0.05 * cp.sum_squares(x), []),
    }[name]
    optimum = cp.Problem(cp.Minimize(risk - returns.mean(0) @ x + ridge), limits).solve(cp.CLARABEL)
    result = minimize(kind(returns, risk_aversion=1, regularizer=regularizer))
    assert result.fun == pytest.approx(optimum, rel=2e-6)


@pytest.mark.parametrize("kind", [MeanVariance, MeanSemideviation])
@pytest.mark.parametrize("level", [0, 1e6])
def test_very_sparse_returns_beside_a_steady_asset(kind, level):
    rng = np.random.default_rng(0)
    returns = rng.normal(0.5, 1, (2000, 40)) * (rng.random((2000, 40)) < 0.03)
    returns[:, 0] += level
    regularizer = Box(0, np.append(1e-6, np.ones(39)))
    problem = kind(sp.csr_array(returns), risk_aversion=1, regularizer=regularizer)
    result = minimize(problem, tol=1e-10)
    short = (returns.mean(0) - returns) @ result.x
    risk = np.mean(short**2) if kind is MeanVariance else np.sqrt(np.mean(short.clip(0) ** 2))
    assert result.fun == pytest.approx(risk - returns.mean(0) @ result.x, rel=1e-9)


def test_an_empty_portfolio_is_exactly_empty():
    problem = MeanSemideviation(
        composite_problems.market(500, 10), risk_aversion=5, regularizer=None
    )
    result = minimize(problem)
    assert result.fun == 0 and not result.x.any()


@pytest.mark.parametrize("kind", KINDS)
def test_too_many_assets_and_periods_to_factor(kind):
    returns = sp.csr_array(sp.random(3000, 1600, 0.005, random_state=np.random.default_rng(0)))
    returns.data -= 0.4
    result = minimize(kind(returns, risk_aversion=5))
    means = returns.mean(0)
    short = means @ result.x - returns @ result.x
    pulls = (
        2 * short if kind is MeanVariance else short.clip(0) / np.sqrt(np.mean(short.clip(0) ** 2))
    )
    slopes = 5 * (pulls.mean() * means - pulls @ returns / 3000) - means
    assert result.success and slopes @ result.x - slopes.min() < 1e-2 * abs(result.fun)


@pytest.mark.filterwarnings("ignore::statopt.ConvergenceWarning")
@pytest.mark.parametrize("apart", [1e-3, 1e-5, 1e-6, 1e-7, 1e-8, 1e-10, 1e-11])
@pytest.mark.parametrize("seed", range(5))
def test_the_gap_holds_on_nearly_dependent_assets(apart, seed):
    returns = np.random.default_rng(seed).normal(5e-4, 0.01, (300, 4))
    # Trading the difference as an asset of its own leaves the optimum as it is.
    means, covariance = returns.mean(0), np.cov(returns.T, bias=True)
    optimum = -means @ np.linalg.solve(covariance, means) / 12
    returns[:, 3] = returns[:, 2] + apart * returns[:, 3]
    result = minimize(MeanVariance(returns, risk_aversion=3, regularizer=None))
    assert result.fun - optimum <= result.gap
    assert result.success or apart < 1e-6
