"""Seeded random composite problems, each with its objective in extended precision and in cvxpy."""

import warnings
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.optimize import linprog

from statopt.problems import GroupDRO, MeanSemideviation, MeanVariance, PolicyEvaluation
from statopt.regularizers import L1, L2, Ball, Box, ElasticNet, Simplex

LAYOUTS = [np.array, np.array, np.asfortranarray, sp.csr_array, sp.csc_matrix, pd.DataFrame]
WIDE = np.longdouble


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def columns(rng, n, d):
    """Tidy columns, and the same in the units and with the faults of real data."""
    tidy = pick(rng, rng.standard_normal((n, d)), rng.standard_t(3, (n, d)))
    if rng.random() < 0.3:
        tidy += pick(rng, 1, 30) * np.outer(rng.standard_normal(n), rng.standard_normal(d))
    tidy += rng.uniform(-0.05, 0.2, d)
    if rng.random() < 0.3:
        tidy *= rng.random((n, d)) < rng.choice([1, 0.3, 0.03], d)
    if rng.random() < 0.25:
        tidy[:, -1] = pick(rng, 0, 0.03, 1, tidy[:, 0], -tidy[:, 0])
    offset = pick(rng, 0, 0, 0, 1, 1000 * (rng.random(d) < 0.5))
    decades = pick(rng, 0, 0, 1, 2, 4)
    units = pick(rng, 1, 1, 1e-4, 1e-2, 1e3) * 10 ** rng.uniform(-decades, decades, d)
    return tidy, ((tidy + offset) * units).astype(pick(rng, np.float64, np.float64, np.float32))


@dataclass
class Penalty:
    """A regulariser by its definition."""

    l1: float = 0.0
    l2: float = 0.0
    lower: float = -np.inf
    upper: float = np.inf
    total: float | None = None
    radius: float | None = None

    @classmethod
    def draw(cls, rng):
        l1, l2, size = *10 ** rng.uniform(-5, 0, 2), pick(rng, 0.01, 1.0, 100.0)
        return pick(
            rng,
            (None, cls()),
            (L1(l1), cls(l1=l1)),
            (L2(l2), cls(l2=l2)),
            (ElasticNet(l1, l2), cls(l1=l1, l2=l2)),
            (Box(0), cls(lower=0)),
            (Box(-size, size / 2), cls(lower=-size, upper=size / 2)),
            (Simplex(), cls(lower=0, total=1)),
            (Simplex(size), cls(lower=0, total=size)),
            (Ball(size), cls(radius=size)),
        )

    def value(self, x):
        return self.l1 * np.abs(x).sum() + self.l2 / 2 * (x @ x)

    def repair(self, x):
        """A feasible point, which is ``x`` if that is one."""
        x = np.clip(x.astype(WIDE), self.lower, self.upper)
        if self.total:
            return x * (self.total / x.sum())
        return x * (self.radius / max(self.radius, np.sqrt(x @ x))) if self.radius else x

    def minimize(self, objective, x):
        limits = [x >= self.lower] if self.lower > -np.inf else []
        limits += [x <= self.upper] if self.upper < np.inf else []
        limits += [cp.sum(x) == self.total] if self.total else []
        limits += [cp.norm2(x) <= self.radius] if self.radius else []
        objective += self.l1 * cp.norm1(x) if self.l1 else 0
        objective += self.l2 / 2 * cp.sum_squares(x) if self.l2 else 0
        return self.repair(x.value) if _solves(objective, limits) else None


def _solves(objective, limits):
    problem = cp.Problem(cp.Minimize(objective), limits)
    with warnings.catch_warnings(action="ignore"):
        try:
            problem.solve(cp.CLARABEL)
        except cp.SolverError:
            return False
    return problem.status.startswith("optimal")


def _sizes(X):
    sizes = np.sqrt(np.mean(X.astype(float) ** 2, axis=0))
    return np.where(sizes > 0, sizes, 1)


def _spectrum(X):
    """The singular values and vectors of ``X``, with its columns and its norm scaled to one."""
    X = (X / _sizes(X)).astype(float)
    _, values, vectors = np.linalg.svd(np.linalg.qr(X, "r"))
    return np.append(values / (values[0] or 1), [0] * (X.shape[1] - len(values))), vectors


def _nearly_dependent(X):
    """As a column and its float32 copy in other units are. Their Gram matrix is all but lost."""
    values = _spectrum(X)[0]
    return np.any((values > 1e-13) & (values < 1e-5))


class Portfolio:
    sampling = ("civr", None), ("nested_spider", None)

    def __init__(self, rng, n, d, downside):
        returns, self.downside = columns(rng, n, d)[1], downside
        self.aversion = pick(rng, 0, 0.01, 0.2, 0.2, 1, 1, 5, 1000)
        regularizer, self.penalty = Penalty.draw(rng)
        self.problem = (MeanSemideviation if downside else MeanVariance)(
            pick(rng, *LAYOUTS)(returns), risk_aversion=self.aversion, regularizer=regularizer
        )
        self.X = returns.astype(WIDE)

    def point(self, result):
        return result.x.astype(WIDE)

    def objective(self, x):
        short = (self.X.mean(0) - self.X) @ x
        risk = np.sqrt(np.mean(short.clip(0) ** 2)) if self.downside else np.mean(short**2)
        return self.aversion * risk - self.X.mean(0) @ x + self.penalty.value(x)

    def floor(self, x):
        """What a relative change of 1e-13 in the data can do to the objective."""
        size = _sizes(self.X) @ np.abs(x)
        spread = 1 if self.downside else self.X.std(0) @ np.abs(x) + 1e-13 * size
        return 1e-13 * (1 + self.aversion * spread) * (size + 1e-3 * _sizes(self.X).max())

    def reference(self):
        x = cp.multiply(1 / _sizes(self.X), cp.Variable(self.X.shape[1]))
        means = self.X.mean(0).astype(float)
        rows = (self.X.mean(0) - self.X).astype(float) / np.sqrt(len(self.X))
        if self.downside:
            risk = cp.norm2(cp.pos(rows @ x))
        else:
            risk = cp.sum_squares(np.linalg.qr(rows, "r") @ x)
        return self.penalty.minimize(self.aversion * risk - means @ x, x)

    def has_no_minimum(self, result):
        """The objective still falls along the answer, or a mix without risk has a return."""
        x, penalty = self.point(result), self.penalty
        free = not (penalty.l2 or penalty.total or penalty.radius) and penalty.upper == np.inf
        values, vectors = _spectrum(self.X - self.X.mean(0))
        gains = vectors[values < 1e-6] @ (self.X.mean(0) / _sizes(self.X - self.X.mean(0)))
        falls = self.objective(4 * x) < self.objective(x) < 0
        return free and (falls or (not self.downside and np.any(abs(gains) > 1e-9)))

    def is_beyond_precision(self):
        """The covariance is singular to rounding, and no ridge is large enough to show."""
        centred = self.X - self.X.mean(0)
        singular = not self.downside and _spectrum(centred)[0][-1] < 1e-6
        ridge = self.penalty.l2 + self.X.std(0).max() / (self.penalty.radius or np.inf)
        faint = 0 < ridge < 1e-13 * self.aversion * self.X.var(0).max()
        return _nearly_dependent(centred) or (singular and faint)


class Policy:
    sampling = Portfolio.sampling

    def __init__(self, rng, n, d):
        states = pick(rng, 3, d + 1, 5 * d, n + 1)
        tidy, features = columns(rng, states, d)
        path = np.cumsum(rng.integers(-1, pick(rng, 3, states), n + 1)) % states
        before, after = features[path[:-1]], features[path[1:]] * (rng.random((n, 1)) < 0.98)
        rewards = pick(rng, 1e-3, 1, 1, 1e3) * (tidy[path[1:], 0] + rng.standard_normal(n))
        discount = pick(rng, 0, 0.5, 0.9, 0.99, 1)
        regularizer, self.penalty = Penalty.draw(rng)
        held = pick(rng, *LAYOUTS)(before), pick(rng, *LAYOUTS)(after)
        self.problem = PolicyEvaluation(*held, rewards, discount=discount, regularizer=regularizer)
        self.X, self.reward = before.astype(WIDE), np.sqrt(np.mean(rewards**2))
        self.A = self.X.T @ (self.X - discount * after.astype(WIDE)) / n
        self.b, self.sizes = self.X.T @ rewards / n, _sizes(np.r_[before, after])

    point = Portfolio.point

    def objective(self, x):
        return np.sum((self.A @ x - self.b) ** 2) + self.penalty.value(x)

    def floor(self, x):
        errors = 1e-13 * self.sizes * (self.reward + 2 * self.sizes @ np.abs(x))
        exact_fit = 0 if self.penalty.value(x) else 4e-15 * (self.b @ self.b)
        return errors @ (errors + 2 * np.abs(self.A @ x - self.b)) + exact_fit

    def reference(self):
        x = cp.multiply(1 / self.sizes, cp.Variable(len(self.b)))
        residual = self.A.astype(float) @ x - self.b.astype(float)
        return self.penalty.minimize(cp.sum_squares(residual), x)

    def has_no_minimum(self, result):
        return False

    def is_beyond_precision(self):
        """``A`` is singular, and its rounding errors weigh as much as the penalty."""
        singular = _spectrum(self.A / self.sizes[:, None])[0][-1] < 1e-6
        faint = 0 < self.penalty.l1 + self.penalty.l2 < (1e-12 * self.sizes.max() ** 2) ** 2
        return _nearly_dependent(self.X) or (singular and faint)


class Groups:
    sampling = tuple(("prox_linear", {"estimator": name}) for name in ("full", "svrg", "sarah"))
    penalty = Penalty()

    def __init__(self, rng, n, d):
        n, d = int(np.clip(n, 6, 600)), min(d, 12)
        self.loss = pick(rng, "squared", "huber", "logistic", "squared_hinge", "multinomial")
        tidy, X = columns(rng, n, d)
        labels = pick(rng, np.zeros(n, int), np.arange(n) % 3, rng.geometric(0.4, n))
        score = tidy @ rng.standard_normal(d) + pick(rng, 0, 1) * tidy[:, 0] * (labels == 1)
        score += pick(rng, 0.02, 0.2, 1, 1) * (score.std() + 0.1) * rng.standard_normal(n)
        self.classes = 3 if self.loss == "multinomial" else 1
        if self.loss in ("squared", "huber"):
            self.y = pick(rng, 1e-3, 1, 1, 100) * (score + pick(rng, 0, 0, 100))
        else:
            rank = score.argsort().argsort()
            self.y = 3 * rank // n if self.classes > 1 else np.where(3 * rank < n, -1, 1)
        self.members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        if rng.random() < 0.2:
            labels = self.members = list(rng.integers(n, size=(5, n)))
        self.l2, self.intercept = pick(rng, 0, 0, 1e-8, 1e-4, 1e-2, 10), rng.random() < 0.5
        settings = {"loss": self.loss, "l2": self.l2, "fit_intercept": self.intercept}
        self.problem = GroupDRO(pick(rng, *LAYOUTS)(X), self.y, labels, **settings)
        self.X, self.d = np.c_[X, np.full(n, float(self.intercept))].astype(WIDE), d

    def point(self, result):
        return np.append(result.x, result.intercept).astype(WIDE).reshape(-1, self.classes)

    def losses(self, z):
        if self.classes > 1:
            z = z - z[np.arange(len(z)), self.y][:, None]
            return np.logaddexp.reduce(z, axis=1)
        z, y = z[:, 0], self.y
        return {
            "squared": (z - y) ** 2 / 2,
            "huber": np.where(abs(z - y) < 1, (z - y) ** 2 / 2, abs(z - y) - 0.5),
            "logistic": np.logaddexp(0, -y * z),
            "squared_hinge": np.maximum(1 - y * z, 0) ** 2,
        }[self.loss]

    def objective(self, x):
        each = self.losses(self.X @ x)
        return max(each[rows].mean() for rows in self.members) + self.l2 / 2 * np.sum(
            x[: self.d] ** 2
        )

    def floor(self, x):
        error = 1e-13 * np.max(np.abs(self.X) @ np.abs(x) + np.abs(self.y)[:, None])
        tail = 1e-14 if self.loss not in ("squared", "huber") else 0
        return (
            error * (1000 * error + np.sqrt(self.objective(x))) + 1e-13 * self.objective(x) + tail
        )

    def reference(self):
        sizes, y = _sizes(self.X)[:, None], self.y
        x = cp.multiply(1 / sizes, cp.Variable((self.d + 1, self.classes)))
        z = self.X.astype(float) @ x
        each = {
            "squared": lambda: cp.square(z[:, 0] - y) / 2,
            "huber": lambda: cp.huber(z[:, 0] - y) / 2,
            "logistic": lambda: cp.logistic(-cp.multiply(y, z[:, 0])),
            "squared_hinge": lambda: cp.square(cp.pos(1 - cp.multiply(y, z[:, 0]))),
            "multinomial": lambda: cp.log_sum_exp(z, axis=1) - z[np.arange(len(y)), y],
        }[self.loss]()
        shares = np.array(
            [np.bincount(rows, minlength=len(y)) / len(rows) for rows in self.members]
        )
        objective = cp.max(shares @ each) + self.l2 / 2 * cp.sum_squares(x[: self.d])
        return x.value.astype(WIDE) if _solves(objective, []) else None

    def has_no_minimum(self, result):
        """Some direction raises a margin in the worst groups, and lowers none."""
        if self.loss not in ("logistic", "multinomial"):
            return False
        worst = np.flatnonzero(result.details["weights"])
        rows = np.unique(np.concatenate([self.members[group] for group in worst]))
        X, y = self.X[rows].astype(float), self.y[rows]
        X = X[:, self.d :] if self.l2 else X
        basis, values, _ = np.linalg.svd(X / _sizes(X), full_matrices=False)
        X = basis[:, values > 1e-12]
        if self.classes > 1:
            signs = np.eye(3)[y][:, None] - np.eye(3)
            margins = np.einsum("ikc,ij->ikjc", signs, X).reshape(3 * len(y), -1)
        else:
            margins = y[:, None] * X
        return linprog(-margins.sum(0), -margins, 0 * margins[:, 0], bounds=(-1, 1)).fun < -1e-6

    def is_beyond_precision(self):
        """The Hessian is singular to rounding, and no ridge is large enough to show."""
        if self.l2 > 1e-14 * _sizes(self.X).max() ** 2:
            return False
        singular = self.loss == "squared_hinge" or _spectrum(self.X)[0][self.d - 1] < 1e-6
        return _nearly_dependent(self.X) or (self.l2 > 0 and singular)


def case(seed):
    rng = np.random.default_rng([8, seed])
    n, d = pick(rng, 1, 2, 7, 30, 30, 200, 200, 200, 2000), pick(rng, 1, 2, 3, 6, 6, 12, 25)
    if seed % 4 < 2:
        return Portfolio(rng, n, d, downside=seed % 4 == 1)
    return Policy(rng, n, d) if seed % 4 == 2 else Groups(rng, n, d)
