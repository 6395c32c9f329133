"""Data and SciPy baselines for the composite problems, shared by the benchmarks and the tests."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import expit

import corpora


def fama_french() -> Any:
    """Daily returns of ten industries since 1926, in percent."""
    path = corpora.locate("ff10_industry_daily.csv.gz")
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(1, 11))


def synthetic_returns(n: int, d: int, *, hard: bool, seed: int = 0) -> Any:
    """Independent assets or, if ``hard``, five strong factors and volatilities from 0.1 to 10."""
    rng = np.random.default_rng(seed)
    returns = rng.standard_normal((n, d))
    if hard:
        loadings = 3 * rng.standard_normal((5, d))
        for block in np.array_split(returns, 1 + n // 10_000):
            block += rng.standard_normal((len(block), 5)) @ loadings
        returns *= np.geomspace(0.1, 10, d) / 7
    returns += rng.uniform(0, 0.1, d)
    return returns


def adult_groups(*, raw: bool) -> tuple[Any, Any, Any]:
    """Adult, one-hot and either raw or standardised, with its ten groups of sex and race."""
    X, y = corpora.adult()
    frame = corpora.adult_frame()
    labels = frame.iloc[:, 9] + " " + frame.iloc[:, 8]
    return X if raw else (X - X.mean(0)) / X.std(0), y, labels.to_numpy(str)


def synthetic_groups(n: int, d: int, *, hard: bool, seed: int = 0) -> tuple[Any, Any, Any]:
    """Ten groups of unequal size, each with a logistic model of its own near a common one.

    If ``hard``, the columns are mixed so that their covariance has condition number 10,000.
    """
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    shares = np.geomspace(1, 0.2, 10)
    groups = rng.choice(10, n, p=shares / shares.sum())
    models = (2 * rng.standard_normal(d) + rng.standard_normal((10, d))) / np.sqrt(d)
    y = np.where(rng.random(n) < expit((X @ models.T)[np.arange(n), groups]), 1.0, -1.0)
    if hard:
        rotation = np.linalg.qr(rng.standard_normal((d, d)))[0]
        for block in np.array_split(X, 1 + n // 10_000):
            block[:] = block @ (rotation * np.geomspace(1, 0.01, d) @ rotation.T)
    return X, y, groups


def _on_simplex(fun: Any, d: int, ftol: float) -> Any:
    budget = {"type": "eq", "fun": lambda x: x.sum() - 1, "jac": lambda x: np.ones(d)}
    options = {"ftol": ftol, "maxiter": 2000}
    bounds, start = [(0, None)] * d, np.full(d, 1 / d)
    return minimize(
        fun, start, jac=True, method="SLSQP", bounds=bounds, constraints=budget, options=options
    ).x


def semideviation(returns: Any, aversion: float, x: Any) -> float:
    h = returns @ x
    return -h.mean() + aversion * np.sqrt(np.mean(np.maximum(h.mean() - h, 0) ** 2))


def slsqp_semideviation(returns: Any, aversion: float, ftol: float) -> Any:
    n, d = returns.shape
    means = np.ones(n) @ returns / n

    def fun(x: Any) -> tuple[float, Any]:
        short = np.maximum(means @ x - returns @ x, 0)
        risk = np.sqrt(short @ short / n)
        slope = (short.sum() * means - short @ returns) / (n * risk)
        return aversion * risk - means @ x, aversion * slope - means

    return _on_simplex(fun, d, ftol)


def covariance_then_slsqp(returns: Any, aversion: float, ftol: float) -> Any:
    n, d = returns.shape
    means = (np.ones(n, returns.dtype) @ returns / n).astype(float)
    hessian = 2 * aversion * (returns.T @ returns / n - np.outer(means, means))
    return _on_simplex(lambda x: (x @ hessian @ x / 2 - means @ x, hessian @ x - means), d, ftol)


def worst_group(X: Any, y: Any, groups: Any, l2: float, point: Any) -> float:
    """The objective at the coefficients, followed by the intercept if there is one."""
    x, intercept = point[: X.shape[1]], point[X.shape[1] :].sum()
    labels = np.unique(groups, return_inverse=True)[1]
    losses = np.logaddexp(0, -y * (X @ x + intercept))
    return np.max(np.bincount(labels, losses) / np.bincount(labels)) + l2 / 2 * x @ x


def slsqp_group_dro(X: Any, y: Any, groups: Any, l2: float, ftol: float, intercept: bool) -> Any:
    """Minimises ``t + l2/2 |x|^2`` with every group's logistic loss at most ``t``.

    The rows are split by group once, so that a value or a Jacobian reads each row once.
    """
    d = X.shape[1]
    parts = [
        (X[rows], y[rows]) for rows in (np.flatnonzero(groups == g) for g in np.unique(groups))
    ]
    cache: dict[bytes, Any] = {}

    def margins(v: Any) -> Any:
        if v.tobytes() not in cache:
            cache.clear()
            z = [signs * (rows @ v[:d] + intercept * v[d]) for rows, signs in parts]
            cache[v.tobytes()] = [(z, np.exp(-np.abs(z))) for z in z]
        return cache[v.tobytes()]

    def slack(v: Any) -> Any:
        return v[-1] - np.array([(np.log1p(e) - np.minimum(z, 0)).mean() for z, e in margins(v)])

    def jacobian(v: Any) -> Any:
        matrix = np.ones((len(parts), len(v)))
        for line, (rows, signs), (z, e) in zip(matrix, parts, margins(v), strict=True):
            slopes = signs * np.where(z > 0, e, 1) / ((1 + e) * len(z))
            line[:-1] = np.append(slopes @ rows, [slopes.sum()] * intercept)
        return matrix

    def fun(v: Any) -> tuple[float, Any]:
        return v[-1] + l2 / 2 * v[:d] @ v[:d], np.r_[l2 * v[:d], [0] * intercept, 1]

    start = np.append(np.zeros(d + intercept), np.log(2))
    constraint = {"type": "ineq", "fun": slack, "jac": jacobian}
    options = {"ftol": ftol, "maxiter": 2000}
    return minimize(
        fun, start, jac=True, method="SLSQP", constraints=constraint, options=options
    ).x[:-1]


def cvxpy_portfolio(returns: Any, aversion: float, *, downside: bool) -> tuple[float, Any]:
    """The optimum on the simplex, and the weights."""
    import cvxpy as cp

    x, means = cp.Variable(returns.shape[1], nonneg=True), returns.mean(0)
    if downside:
        risk = cp.norm2(cp.pos((means - returns) @ x)) / np.sqrt(len(returns))
    else:
        risk = cp.quad_form(x, np.cov(returns.T, bias=True), assume_PSD=True)
    problem = cp.Problem(cp.Minimize(aversion * risk - means @ x), [cp.sum(x) == 1])
    return problem.solve(cp.CLARABEL), x.value


def cvxpy_group_dro(
    X: Any, y: Any, groups: Any, l2: float, *, intercept: bool = False
) -> tuple[float, Any]:
    """The optimum with the logistic loss, and the groups' weights."""
    import cvxpy as cp

    x, b, worst = cp.Variable(X.shape[1]), cp.Variable() if intercept else 0, cp.Variable()
    limits = [
        cp.mean(cp.logistic(-cp.multiply(y[rows], X[rows] @ x + b))) <= worst
        for rows in (np.flatnonzero(groups == label) for label in np.unique(groups))
    ]
    value = cp.Problem(cp.Minimize(worst + l2 / 2 * cp.sum_squares(x)), limits).solve(cp.CLARABEL)
    return value, np.array([limit.dual_value for limit in limits]).ravel()


def market(n: int, d: int, seed: int = 0) -> Any:
    """Heavy-tailed returns with a market factor and eight weaker ones."""
    rng = np.random.default_rng(seed)
    returns = rng.standard_t(5, (n, d)) * rng.uniform(0.7, 3, d) + rng.uniform(0, 0.08, d)
    loadings = np.r_[rng.uniform(0.5, 1.5, (1, d)), 0.3 * rng.standard_normal((8, d))]
    return returns + rng.standard_normal((n, 9)) @ loadings


def tabular(states: int, seed: int = 0) -> tuple[Any, Any, Any]:
    """30 transitions a state on average, with uneven visits and five successors each."""
    rng = np.random.default_rng(seed)
    before = (states * rng.random(30 * states) ** 2).astype(int)
    successors = (states * rng.random((states, 5)) ** 2).astype(int)
    after = successors[before, rng.integers(5, size=len(before))]
    table = sp.eye_array(states, format="csr")
    return table[before], table[after], rng.normal(1, 1, len(before))


def tile_coded(n: int, side: int, seed: int = 0) -> tuple[Any, Any, Any]:
    """A drifting walk in the unit square, seen through eight shifted grids."""
    rng = np.random.default_rng(seed)
    before = rng.random((n, 2))
    after = np.clip(before + rng.normal(0.01, 0.05, (n, 2)), 0, 0.999)
    grids, cells = np.arange(8), (side + 1) ** 2

    def code(places: Any) -> Any:
        row, column = (places.T[:, :, None] * side + [[grids / 8], [3 * grids % 8 / 8]]).astype(int)
        indices = (grids * cells + row * (side + 1) + column).ravel()
        return sp.csr_array((np.ones(8 * n), indices, 8 * np.arange(n + 1)), (n, 8 * cells))

    return code(before), code(after), before[:, 0] + rng.standard_normal(n)
