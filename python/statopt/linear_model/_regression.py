"""Ridge, lasso and elastic net."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from .. import _checks
from .._arrays import as_array, as_floats, check_shape
from .._matrix import Matrix
from .._risk import Risk, as_bounded
from .._shards import Table, gathered
from ._base import (
    LinearModel,
    blockwise,
    fraction,
    normalized,
    row_weights,
)
from ._solving import Fit, Task

_SOLVERS = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")


class _Regressor(MultiOutputMixin, RegressorMixin, LinearModel):  # type: ignore[misc]
    _strength = "alpha"

    def _tasks(self, data: Matrix | Table, y: Any, sample_weight: Any) -> list[Task]:
        if isinstance(data, Table):
            columns = range(data.moments.shape[1])
            risks = [data.risk("squared", bool(self.fit_intercept), column=k) for k in columns]
            return [Task(risk, risk.total, data.flat) for risk in risks]
        count, targets = data.shape[0], as_bounded("y", as_array("y", y))
        flat = targets.ndim < 2
        check_shape("y", targets.shape, (count,) if flat else (count, None))
        if not targets.size:
            raise ValueError(f"y must hold a target; got shape {targets.shape}")
        shares, total = normalized(row_weights(sample_weight, count), count)
        rows, intercept = (
            np.ascontiguousarray(targets.reshape(count, -1).T),
            bool(self.fit_intercept),
        )
        each = (Risk(data, "squared", 1.0, row, shares, None, intercept) for row in rows)
        return [Task(risk, total, flat, rows) for risk in each]

    def _store(self, tasks: list[Task], fits: list[Fit]) -> None:
        self.coef_ = fits[0].x if len(fits) == 1 else np.stack([r.x for r in fits])
        intercepts = np.array([fit.intercept for fit in fits])
        flat = tasks[0].flat or not self.fit_intercept
        self.intercept_ = intercepts[0] if flat else intercepts

    @blockwise
    def predict(self, X: Any) -> Any:
        """The fitted values, with a column for each target if there are several."""
        return self._margins(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination of the fitted values."""
        y, sample_weight, predicted = gathered(
            X, y=y, sample_weight=sample_weight, predicted=self.predict(X)
        )
        return float(r2_score(y, predicted, sample_weight=sample_weight))


class Ridge(_Regressor):
    """Minimises ``sum_i s_i (y_i - z_i)^2 + alpha |w|^2``.

    :mod:`statopt.linear_model` describes the solver's parameters.

    Parameters
    ----------
    alpha : float or array_like of shape (n_targets,)
        Non-negative.
    fit_intercept : bool
    positive : bool
        Keep the coefficients non-negative.

    Attributes
    ----------
    coef_, intercept_, n_iter_, solver_, n_features_in_, feature_names_in_
        As in scikit-learn; ``solver_`` names the method that ran.
    gap_ : float
        The largest proven relative excess over the optimum among the targets.

    Examples
    --------
    >>> Ridge(alpha=2.0).fit([[-1.0], [0.0], [1.0]], [-1.0, 0.0, 1.0]).coef_.round(6)
    array([0.5])
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-6,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def _penalties(self, tasks: list[Task]) -> Iterable[tuple[float, float]]:
        _checks.choice("solver", self.solver, _SOLVERS)
        alphas = as_floats("alpha", self.alpha).ravel().tolist()
        if len(alphas) not in (1, len(tasks)):
            raise ValueError(
                f"alpha must hold 1 or {len(tasks)} numbers, one a target; got {len(alphas)}"
            )
        alphas *= len(tasks) // len(alphas)
        return [(_checks.non_negative("alpha", alpha) / tasks[0].total, 0.0) for alpha in alphas]

    def _store(self, tasks: list[Task], fits: list[Fit]) -> None:
        super()._store(tasks, fits)
        self.n_iter_ = np.array([fit.iterations for fit in fits], np.int32)
        self.solver_ = fits[0].method


class ElasticNet(_Regressor):
    """Minimises ``mean_i (y_i - z_i)^2 / 2 + alpha (l1_ratio |w|_1 + (1 - l1_ratio) / 2 |w|^2)``.

    :mod:`statopt.linear_model` describes the solver's parameters.

    Parameters
    ----------
    alpha : float
        Non-negative.
    l1_ratio : float
        From 0 to 1.
    fit_intercept : bool
    positive : bool
        Keep the coefficients non-negative.

    Attributes
    ----------
    coef_, sparse_coef_, intercept_, dual_gap_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.
    gap_ : float
        The largest proven relative excess over the optimum among the targets.

    Examples
    --------
    >>> ElasticNet(alpha=1 / 3).fit([[-1.0], [0.0], [1.0]], [-1.0, 0.0, 1.0]).coef_.round(6)
    array([0.6])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int | None = None,
        copy_X: bool = True,
        tol: float = 1e-6,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.n_jobs = n_jobs

    def _penalties(self, tasks: list[Task]) -> Iterable[tuple[float, float]]:
        _checks.choice("selection", self.selection, ("cyclic", "random"))
        alpha, ratio = (
            _checks.non_negative("alpha", self.alpha),
            fraction("l1_ratio", self.l1_ratio),
        )
        return [(alpha * (1 - ratio), alpha * ratio)] * len(tasks)

    def _store(self, tasks: list[Task], fits: list[Fit]) -> None:
        super()._store(tasks, fits)
        gaps, counts = [fit.gap for fit in fits], [r.iterations for r in fits]
        self.dual_gap_: Any = gaps[0] if len(fits) == 1 else np.array(gaps)
        self.n_iter_: Any = counts[0] if len(fits) == 1 else counts

    @property
    def sparse_coef_(self) -> Any:
        """``coef_`` as a sparse matrix with a row for each target."""
        return sp.csr_matrix(np.atleast_2d(self.coef_))


class Lasso(ElasticNet):
    """Minimises ``mean_i (y_i - z_i)^2 / 2 + alpha |w|_1``: :class:`ElasticNet` at ``l1_ratio=1``.

    Examples
    --------
    >>> Lasso(alpha=1 / 3).fit([[-1.0], [0.0], [1.0]], [-1.0, 0.0, 1.0]).coef_.round(6)
    array([0.5])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-6,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            copy_X=copy_X,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
            n_jobs=n_jobs,
        )
