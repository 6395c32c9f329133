"""A model at many strengths of its penalty."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from .. import _checks, _core
from .._arrays import Floats, as_real, check_shape
from .._shards import Link, ShardedRisk
from ..problems import ERM
from ._base import LinearModel
from ._solving import Task


@dataclass(frozen=True, eq=False)
class RegularizationPath:
    """Entry ``k`` of each array belongs to ``values[k]``.

    Attributes
    ----------
    parameter : str
        ``"alpha"`` or ``"C"``.
    values : ndarray of shape (n_values,)
    coefs, intercepts, gaps : ndarray
        The estimator's ``coef_``, ``intercept_`` and ``gap_``, stacked on a first axis.
    """

    parameter: str
    values: Floats
    coefs: Floats
    intercepts: Floats
    gaps: Floats


def regularization_path(
    estimator: LinearModel,
    X: Any,
    y: Any,
    values: Any = None,
    *,
    sample_weight: Any = None,
    n_values: int = 50,
    eps: float = 1e-3,
) -> RegularizationPath:
    """Fit an estimator at each value of its ``alpha`` or ``C``, each fit starting from the last.

    The data are checked once, and fits run from the strongest penalty to the weakest.

    Parameters
    ----------
    estimator
        Any estimator of this module. It is not changed.
    X, y, sample_weight
        As for its ``fit``.
    values : array_like, optional
        In any order, which the result keeps. With an L1 term the default starts where every
        coefficient is zero; with none it is centred on the estimator's own value.
    n_values : int
        The number of default values, which are evenly spaced in their logarithm.
    eps : float
        The weakest default penalty over the strongest.

    Examples
    --------
    >>> from statopt.linear_model import Lasso
    >>> X, y = [[-1.0], [0.0], [1.0]], [-1.0, 0.0, 1.0]
    >>> regularization_path(Lasso(), X, y, n_values=3, eps=0.25).coefs.ravel().round(6)
    array([0.  , 0.5 , 0.75])
    """
    if not isinstance(estimator, LinearModel):
        raise TypeError(f"estimator must come from statopt.linear_model; got {estimator!r}")
    n_values, eps = _checks.integer("n_values", n_values), _checks.positive("eps", eps)
    if getattr(estimator, "penalty", "l2") is None:
        raise ValueError("estimator must have a penalty to vary; got penalty=None")
    model = clone(estimator).set_params(warm_start=True)
    parameter, tasks = model._strength, model._prepare(X, y, sample_weight)
    power = -1 if parameter == "C" else 1  # The penalty grows as this power of the parameter.
    if values is None:
        values = _strongest(model, tasks, power, eps) * np.geomspace(1, eps, n_values) ** power
    values = as_real("values", values).astype(np.float64)
    check_shape("values", values.shape, (None,))
    if not values.size:
        raise ValueError("values must not be empty; got none")
    order, grid = np.argsort(-power * values, kind="stable").tolist(), []
    for at in order:
        setattr(model, parameter, float(values[at]))
        grid.append(model._finite_penalties(tasks))
    fits = {
        at: (model.coef_, model.intercept_, model.gap_)
        for at, _ in zip(order, model._fit_tasks(model._solver(tasks), tasks, grid), strict=True)
    }
    stacked = (np.array(column) for column in zip(*(fits[at] for at in sorted(fits)), strict=True))
    return RegularizationPath(parameter, values, *stacked)


def _zeroing_l1(task: Task) -> float:
    problem = ERM._of(task.risk.outline, 0.0, 0.0, None)
    if isinstance(task.risk, ShardedRisk):
        return _core.zeroing_l1_sharded(problem, Link(task.risk, 1))
    return _core.zeroing_l1(problem)


def _strongest(model: LinearModel, tasks: list[Task], power: int, eps: float) -> float:
    own = float(np.mean(getattr(model, model._strength)))
    own = own if 0 < own < np.inf else 1.0
    penalties = model.set_params(**{model._strength: own})._penalties(tasks)
    needed = [
        _zeroing_l1(task) / l1 for task, (_, l1) in zip(tasks, penalties, strict=True) if l1 > 0
    ]
    return float(own * (max(needed, default=0) or eps**-0.5) ** power)
