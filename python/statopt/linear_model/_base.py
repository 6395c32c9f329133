"""What the estimators share: input checks, the calls of the solver, and the stored format."""

import copy
import functools
import math
import numbers
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn import exceptions
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import _checks, _result
from .._arrays import Floats, as_floats
from .._matrix import Matrix, as_matrix
from .._result import Iterate
from .._risk import Risk, as_weights
from .._shards import Table, is_sharded, map_rows
from ..regularizers import Box
from ._solving import Fit, Penalties, Solver, Task, as_start

FORMAT_VERSION = 1


class ConvergenceWarning(exceptions.ConvergenceWarning, _result.ConvergenceWarning):  # type: ignore[misc]
    """Caught by a filter for either library's warning."""


def normalized(weights: Floats | None, count: int) -> tuple[Floats, float]:
    """Weights that sum to 1, and what they summed to."""
    return as_weights(weights, count), float(count if weights is None else weights.sum())


def row_weights(sample_weight: Any, count: int) -> Floats | None:
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(count, sample_weight)
    return None if sample_weight is None else as_floats("sample_weight", sample_weight, (count,))


def blockwise(method: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """Lets a method of ``X`` take shards. The result for a Dask collection is lazy."""

    @functools.wraps(method)
    def predict(self: Any, X: Any) -> Any:
        if not is_sharded(X):
            return method(self, X)
        check_is_fitted(self)
        # A copy, because the estimator may be fitted again before the result is computed.
        return map_rows(getattr(copy.deepcopy(self), method.__name__), X, self.n_features_in_)

    return predict


class LinearModel(BaseEstimator):  # type: ignore[misc]
    """A subclass turns data into tasks, parameters into penalties, and results into attributes."""

    _strength: str
    """The parameter that sets the strength of the penalty."""

    def _tasks(self, data: Matrix | Table, y: Any, sample_weight: Any) -> list[Task]:
        raise NotImplementedError

    def _penalties(self, tasks: list[Task]) -> Iterable[tuple[float, float]]:
        """``l2`` and ``l1`` of each task's mean loss."""
        raise NotImplementedError

    def _store(self, tasks: list[Task], fits: list[Fit]) -> None:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If that fails, the estimator stays as it was.

        Parameters
        ----------
        X : array_like, sparse matrix or DataFrame of shape (n_samples, n_features)
            Or shards: a Dask array or DataFrame, or a list of matrices.
        y : array_like of shape (n_samples,), or (n_samples, n_targets) for a regression
        sample_weight : array_like of shape (n_samples,), optional
        """
        before = self.__dict__.copy()
        try:
            tasks = self._prepare(X, y, sample_weight)
            next(self._fit_tasks(self._solver(tasks), tasks, [self._finite_penalties(tasks)]))
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise
        return self

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> list[Task]:
        _checks.flag("fit_intercept", self.fit_intercept)
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None")
        if is_sharded(X):
            return self._prepare_shards(X, y, sample_weight)
        # The core looks for NaN and infinity itself, and scikit-learn's other checks cost a
        # small fit's time, so data that plainly need no conversion skip them.
        X = validate_data(
            self, X, skip_check_array=_is_plain(X), accept_sparse=True, ensure_all_finite=False
        )
        return self._tasks(as_matrix("X", X), y, sample_weight)

    def _prepare_shards(self, X: Any, y: Any, sample_weight: Any) -> list[Task]:
        common = isinstance(sample_weight, numbers.Real)
        scale = _checks.positive("sample_weight", sample_weight) if common else 1.0
        table = Table.read(X, y, None if common else sample_weight, classify=is_classifier(self))
        first = X[0] if isinstance(X, list | tuple) else X._meta
        named = first if hasattr(first, "columns") else np.empty((0, table.shape[1]))
        validate_data(self, named, skip_check_array=True)
        self.n_features_in_ = table.shape[1]
        return [replace(task, total=scale * task.total) for task in self._tasks(table, y, None)]

    def _solver(self, tasks: list[Task]) -> Solver:
        positive = _checks.flag("positive", self.positive)
        return Solver(
            _checks.non_negative("tol", self.tol),
            None if self.max_iter is None else _checks.integer("max_iter", self.max_iter, 0),
            self._seed(),
            self._threads(),
            bool(getattr(self, "verbose", 0)),
            _non_negative(tasks[0].risk.outline) if positive else None,
        )

    def _finite_penalties(self, tasks: list[Task]) -> Penalties:
        penalties = list(self._penalties(tasks))
        for l2, l1 in penalties:
            if not math.isfinite(l2 + l1):
                raise ValueError(f"{self._strength} must leave the penalty finite; got {l2 + l1}")
        return penalties

    def _fit_tasks(
        self, solver: Solver, tasks: list[Task], grid: list[Penalties]
    ) -> Iterator[None]:
        """Fits at each entry of ``grid`` in turn, and yields once its attributes are set."""
        for penalties, early in zip(grid, solver.together(tasks, grid), strict=True):
            starts = self._starts(tasks)
            fits = [
                solver.finish(task, *penalties[k], early[k] if early else None, starts[k])
                for k, task in enumerate(tasks)
            ]
            self._store(tasks, fits)
            self.n_rounds_ = sum(fit.rounds for fit in fits)
            if not self.n_rounds_:
                del self.n_rounds_
            self.gap_ = max(fit.relative_gap for fit in fits)
            if why := next((fit.failure for fit in fits if fit.failure), None):
                message = f"{type(self).__name__} did not converge: {why}"
                warnings.warn(message, ConvergenceWarning, stacklevel=3)
            yield

    def _starts(self, tasks: list[Task]) -> list[Iterate | None]:
        """The last fit's solution of each task, if it is wanted and has their shape."""
        risk, cold = tasks[0].risk.outline, [None] * len(tasks)
        if not (_checks.flag("warm_start", self.warm_start) and hasattr(self, "coef_")):
            return [*cold]
        coef = np.atleast_2d(dense(self.coef_))
        if coef.shape != (len(tasks) * risk.n_outputs, risk.matrix.shape[1]):
            return [*cold]
        intercept = np.broadcast_to(getattr(self, "intercept_", 0.0), len(coef))
        if risk.matrix.constant is not None:
            coef = np.column_stack([coef, intercept / risk.matrix.constant])
        pairs = (
            [(coef.T, intercept)]
            if risk.loss == "multinomial"
            else zip(coef, intercept, strict=True)
        )
        return [as_start(x, b) for x, b in pairs]

    def _seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, numbers.Integral):
            return _checks.integer("random_state", self.random_state or 0, 0)
        if not isinstance(self.random_state, np.random.RandomState):
            raise TypeError(
                f"random_state must be an integer or a RandomState; got {self.random_state!r}"
            )
        return int(self.random_state.randint(2**31))

    def _threads(self) -> int:
        jobs = -1 if self.n_jobs is None else _checks.integer("n_jobs", self.n_jobs, -(2**31))
        if jobs == 0:
            raise ValueError("n_jobs must not be 0; got 0")
        available = _checks.threads(None)
        return min(jobs, _checks.MAX_THREADS) if jobs > 0 else max(available + 1 + jobs, 1)

    def _margins(self, X: Any) -> Any:
        coef = getattr(self, "coef_", None)
        plain = type(coef) is np.ndarray and not hasattr(self, "feature_names_in_")
        # scikit-learn's checks cost more than the product, and are left to report a fault.
        if coef is not None and plain and _is_plain(X) and X.shape[1] == coef.shape[-1]:
            with np.errstate(invalid="ignore", over="ignore"):
                margins = X @ coef.T + self.intercept_
                # NaN and infinity reach the margins, unless BLAS passes over a zero coefficient.
                hidden = 0 if sp.issparse(X) or coef.all() else X.sum()
                if math.isfinite(margins.sum() + hidden):
                    return margins
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse=("csr", "csc", "coo"), reset=False)
        return safe_sparse_dot(X, self.coef_.T, dense_output=True) + self.intercept_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.get("_format_version")
        if version != FORMAT_VERSION:
            raise ValueError(
                f"the pickle must have format {FORMAT_VERSION}; got {version!r}: upgrade statopt"
            )
        super().__setstate__(
            {key: value for key, value in state.items() if key != "_format_version"}
        )


def _is_plain(X: Any) -> bool:
    """Whether ``X`` is a matrix of floats that needs no conversion."""
    ready = bool(type(X) is np.ndarray or (sp.issparse(X) and hasattr(X, "indptr")))
    return ready and X.ndim == 2 and 0 not in X.shape and X.dtype.kind == "f"


def _non_negative(risk: Risk) -> Box:
    """The constraint of ``positive``, which spares the coefficient of a constant column."""
    if risk.matrix.constant is None:
        return Box(lower=0)
    return Box(lower=np.append(np.zeros(risk.matrix.shape[1]), -np.inf))


def dense(coef: Any) -> Any:
    return coef.toarray() if hasattr(coef, "toarray") else coef


def fraction(name: str, value: object) -> float:
    number = _checks.non_negative(name, value)
    if number > 1:
        raise ValueError(f"{name} must be at most 1; got {value!r}")
    return number
