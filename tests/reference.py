"""Linear models in plain NumPy and SciPy, as truth for the tests, and random problems to try."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax

import statopt

LOSSES = ("squared", "huber", "logistic", "squared_hinge", "multinomial")


@dataclass(frozen=True)
class Case:
    """Labels are -1 and 1, or class indices."""

    X: np.ndarray
    y: np.ndarray
    loss: str
    l2: float = 0.0
    l1: float = 0.0
    fit_intercept: bool = False
    sample_weight: np.ndarray | None = None
    bounds: tuple[float, float] | None = None
    sparse: bool = False
    total: float | None = None
    """Of a simplex."""
    radius: float | None = None
    """Of a ball."""

    def but(self, **changes):
        return replace(self, **changes)

    def keywords(self):
        names, sets = ("loss", "l2", "l1", "fit_intercept", "sample_weight"), statopt.regularizers
        constraint = (
            (self.bounds and sets.Box(*self.bounds))
            or (self.total and sets.Simplex(self.total))
            or (self.radius and sets.Ball(self.radius))
        )
        return {name: getattr(self, name) for name in names} | {"regularizer": constraint}

    def problem(self):
        X = sp.csr_array(self.X) if self.sparse else self.X
        return statopt.problems.ERM(X, self.y, **self.keywords())

    def feasible(self, w):
        """A nearby point that meets the constraint."""
        if self.total:
            return np.maximum(w, 0) * (self.total / np.maximum(w, 0).sum())
        if self.radius:
            return w * (self.radius / max(np.linalg.norm(w), self.radius))
        return np.clip(w, *self.bounds) if self.bounds else w

    def risk(self, z):
        """The mean loss, and its gradient in the margins."""
        y = self.y
        weights = np.ones(len(y)) if self.sample_weight is None else self.sample_weight
        weights = weights / weights.sum()
        if self.loss == "multinomial":
            own = np.eye(z.shape[1])[y]
            values = logsumexp(z - (own * z).sum(1, keepdims=True), axis=1)
            return weights @ values, weights[:, None] * (softmax(z, axis=1) - own)
        if self.loss == "logistic":
            values, slopes = np.logaddexp(0, -y * z), -y * expit(-y * z)
        elif self.loss == "squared_hinge":
            short = np.maximum(1 - y * z, 0)
            values, slopes = short**2, -2 * y * short
        elif self.loss == "huber":
            error = np.abs(z - y)
            values, slopes = np.where(error < 1, error**2 / 2, error - 0.5), np.clip(z - y, -1, 1)
        else:
            values, slopes = (z - y) ** 2 / 2, z - y
        return weights @ values, weights * slopes

    def objective(self, w, b=0.0):
        return (
            self.risk(self.X @ w + b)[0] + self.l2 / 2 * np.sum(w * w) + self.l1 * np.abs(w).sum()
        )

    def optimum(self, start=None):
        """The least objective that SciPy finds, on standardised columns split by sign."""
        d, outputs = self.X.shape[1], (self.y.max() + 1,) if self.loss == "multinomial" else ()
        centre = self.X.mean(0) * self.fit_intercept
        size = np.sqrt(((self.X - centre) ** 2).mean(0) + self.l2)
        size = np.where(size > 0, size, 1).reshape(d, *(1 for _ in outputs))
        centred = self.X - centre

        def unpack(flat):
            parts = flat.reshape(2 * d + 1, *outputs)
            return parts[:d] / size, parts[d:-1] / size, parts[-1] * self.fit_intercept

        def fun(flat):
            up, down, b = unpack(flat)
            w = up - down
            value, slopes = self.risk(centred @ w + b)
            g = centred.T @ slopes + self.l2 * w
            gradient = [
                (self.l1 + g) / size,
                (self.l1 - g) / size,
                [slopes.sum(0) * self.fit_intercept],
            ]
            penalty = self.l2 / 2 * np.sum(w * w) + self.l1 * np.sum(up + down)
            return value + penalty, np.concatenate(gradient).ravel()

        lower, upper = self.bounds or (0 if self.total else -np.inf, np.inf)
        ones, zeros = np.ones((d, *outputs)), np.zeros((1, *outputs))
        least = np.concatenate([0 * ones, 0 * ones, zeros - np.inf]).ravel()
        most = np.concatenate([upper * size * ones, -lower * size * ones, zeros + np.inf]).ravel()
        flat = np.zeros(len(least))
        if start is not None:
            w, b = start.x, start.intercept + centre @ start.x
            flat = np.concatenate([np.maximum(w, 0) * size, np.maximum(-w, 0) * size, [b]]).ravel()
        given = {"jac": True, "bounds": np.stack([least, most], axis=1)}
        if not (self.total or self.radius):
            options = {"ftol": 1e-16, "gtol": 1e-13, "maxiter": 3000, "maxcor": 30}
            return minimize(fun, flat, method="L-BFGS-B", options=options, **given).fun

        def slack(flat):
            w = np.subtract(*unpack(flat)[:2])
            return 1 - (w.sum() / self.total if self.total else np.sum(w * w) / self.radius**2)

        def normal(flat):
            w = np.subtract(*unpack(flat)[:2])
            g = -(ones / self.total if self.total else 2 * w / self.radius**2) / size
            return np.concatenate([g, -g, zeros]).ravel()

        tie = {"type": "eq" if self.total else "ineq", "fun": slack, "jac": normal}
        options = {"ftol": 1e-14, "maxiter": 150}
        up, down, b = unpack(
            minimize(fun, flat, method="SLSQP", constraints=tie, options=options, **given).x
        )
        w = self.feasible(up - down) if (up > down).any() or self.radius else ones * np.nan
        return np.nan_to_num(self.objective(w, b - centre @ w), nan=np.inf)

    def check(self, result, tol=1e-6):
        """The result is certified, its `fun` is its objective, and its gap covers its error."""
        assert result.status == "certified", result.message
        fun = self.objective(result.x, result.intercept)
        slack = 1e-11 * fun + (1e-19 * np.mean(self.y**2) if self.y.dtype == float else 4e-15)
        assert abs(result.fun - fun) <= slack
        assert result.gap <= tol * fun + slack
        assert fun - min(self.optimum(), self.optimum(result)) <= result.gap + slack


def labelled(X, loss, rng):
    """Noisy targets that the columns predict."""
    spread = X.std(0)
    standard = (X - X.mean(0)) / np.where(spread > 0, spread, 1) / np.sqrt(X.shape[1])
    scores = (
        standard @ rng.normal(0, 2, (X.shape[1], 3)) + rng.logistic(size=(len(X), 3)) + [0.5, 0, 0]
    )
    if loss in ("squared", "huber"):
        return scores[:, 0]
    labels = scores.argmax(1) if loss == "multinomial" else np.where(scores[:, 0] > 0, 1, -1)
    labels[:3] = (0, 1, 2) if loss == "multinomial" else (-1, 1, -1)
    return labels


def partly_separable(seed):
    """Rows that a category sets apart, though it has no column of its own; and their classes."""
    rng = np.random.default_rng(seed)
    X, classes = rng.normal(size=(600, 6)), 2 + seed % 3
    y = (X @ rng.normal(size=(6, classes)) / 2 + rng.gumbel(size=(600, classes))).argmax(1)
    category = np.where((y == 1) & (rng.random(600) < 0.1), 0, rng.integers(1, 4, 600))
    return np.column_stack([X, category[:, None] == np.arange(1, 4)]), y


def plain_case(loss, rows=120, columns=10, seed=0, **fields):
    """Well-scaled columns, half of whose entries are zero."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.5)
    return Case(X, labelled(X, loss, rng), loss, **fields)


def awkward_case(seed, shape=None):
    """Any loss and penalty, on data with some of the faults of real data."""
    rng = np.random.default_rng(seed)

    def maybe(chance):
        return rng.random() < chance

    n, d = shape or (rng.choice([4, 12, 60, 300]), rng.choice([1, 3, 10, 40]))
    X = rng.normal(size=(n, d))
    if maybe(0.3):
        X += 3 * rng.normal(size=(n, 1))
    if maybe(0.5):
        X *= rng.random((n, d)) < rng.choice([0.1, 0.5])
    if maybe(0.2):
        X[:, rng.integers(d)] = rng.choice([0, 1]) if maybe(0.5) else X[:, 0]
    loss = str(rng.choice(LOSSES))
    y = labelled(X, loss, rng)
    if maybe(0.3):
        X *= 10 ** rng.uniform(-2, 3, d)
    if maybe(0.15):
        X += 100 * X.std(0)
    if loss in ("squared", "huber") and maybe(0.3):
        y = y * 10 ** rng.uniform(-3, 3) + 50 * maybe(0.5)
    weights = None
    if maybe(0.4):
        weights = rng.choice([0, 1, 3, 1000], n, p=[0.2, 0.5, 0.28, 0.02]).astype(float)
        weights[:3] = 1
    l2, l1 = (10 ** rng.uniform(-5, 0) * maybe(chance) for chance in (0.6, 0.5))
    bounds = [None, (0, np.inf), (-0.2, 0.5)][rng.choice(3, p=[0.8, 0.1, 0.1])]
    return Case(X, y, loss, l2, l1, maybe(0.6), weights, bounds, maybe(0.5))
