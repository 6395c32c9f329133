"""Linear models."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .. import _checks, _core
from .._arrays import Floats
from .._problem import Problem
from .._result import Iterate
from .._risk import LOSSES, REGRESSION, Risk, as_bounded, as_risk
from .._shards import ShardedRisk, Table, is_sharded
from ..regularizers import GemanMcClure, Regularizer, _to_native


class ERM(Problem):
    """A linear model: minimise the weighted mean loss plus a penalty.

    ``mean_i loss(X[i] @ x + intercept, y[i]) + l2/2 |x|^2 + l1 |x|_1 + regularizer(x)``

    Parameters
    ----------
    X : array_like, sparse matrix, DataFrame or CPU tensor of shape (n, d)
        C-ordered arrays and CSR matrices of float32 or float64 are read in place; anything else is
        converted once. Arithmetic is in float64. Magnitudes may reach 1e50.
        Data in shards are a Dask array, with dense or CSR blocks, a Dask DataFrame, or a list of
        matrices. ``y`` and ``sample_weight`` may then be split in any way, or not at all.
    y : array_like of shape (n,)
        Real targets, or class labels.
    loss : {"squared", "huber", "logistic", "squared_hinge", "multinomial"}
        ``squared`` is ``(y - z)^2 / 2``, and ``huber`` continues it linearly beyond ``delta``.
        ``logistic`` is ``log(1 + exp(-y z))`` and ``squared_hinge`` is ``max(0, 1 - y z)^2``; both
        take any two labels, the larger being +1. ``multinomial`` gives ``x`` a column for each
        class, in sorted order.
    l2, l1 : float
        Non-negative.
    regularizer : statopt.regularizers.Regularizer, optional
        A further penalty or a constraint.
    fit_intercept : bool
        The intercept is never penalised or constrained.
    sample_weight : array_like of shape (n,), optional
        Non-negative. Only their ratios matter.
    delta : float
        Where the Huber loss turns linear.

    Notes
    -----
    Every method ends with a proven ``gap``. None needs an option. Default budgets are in passes.

    ``auto`` (50,000)
        ``sdca`` where the ridge is strong beside the rows' norms, and otherwise, or as soon as
        that slows, ``newton``. It is the one to use.
    ``newton`` (50,000)
        Unaffected by the columns' scales and offsets. Options: ``solver`` (``"cholesky"`` or
        ``"iterative"``) and the Hessian's ``sample_size``.
    ``sdca`` (10,000)
        Proximal dual coordinate ascent, with threads. Options: ``accelerated`` (Catalyst) and
        ``working_set``. It takes no constraint.
    ``svrg``, ``saga``, ``sarah``, ``spider`` (10,000); ``sgd``, ``rda`` (200)
        A step costs its row's non-zeros. ``spider``, ``sarah`` with an L1 term and every method
        with a constraint cannot have that, and take mini-batches with one dense update each.
        Options: ``step_size``, ``epoch_length`` (in steps), ``batch_size`` (not for ``rda``) and
        ``safeguards`` (undo an epoch that raised the objective, and halve the step). ``sgd`` and
        ``rda`` seldom reach the default ``tol``; ``rda`` takes no constraint.
    ``arc``, ``svrc``
        Cubic regularisation, for smooth problems: see :mod:`statopt.cubic`.

    Data in shards have only the methods below. Named for data in memory, these treat them as one
    shard. Each has a budget of 10,000, and all but ``lbfgs`` draw ``sample_size`` rows once.

    ``auto``, ``preconditioned_lbfgs``
        L-BFGS from a Hessian made of the sample's correlations and the whole data's diagonal.
        It takes the fewest rounds, whatever the columns' scales and offsets. Option: ``memory``.
    ``lbfgs``
        Options: ``memory`` (10) and ``scaled`` (start from the Hessian's diagonal).
    ``dane``, ``dane_hb``, ``spag``
        Steps that minimise the sample's objective, corrected by the whole gradient: plain, with a
        heavy ball, and accelerated. They take no constraint. Options: ``mu``, ``smoothness``,
        ``sigma`` (not for ``dane``) and ``safeguards`` (``False`` for the published method).
    ``gd``, ``agd``
        Proximal gradient descent, and Nesterov's. Options: as above, without ``mu``.

    Examples
    --------
    >>> import statopt
    >>> problem = ERM([[-1.0], [0.0], [1.0]], [-1.0, 0.0, 1.0], loss="squared", l2=1 / 3)
    >>> result = statopt.minimize(problem)
    >>> result.status, result.x.round(6)
    ('certified', array([0.666667]))
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        loss: str,
        l2: float = 0.0,
        l1: float = 0.0,
        regularizer: Regularizer | None = None,
        fit_intercept: bool = False,
        sample_weight: Any = None,
        delta: float = 1.0,
    ) -> None:
        self._l2 = _checks.non_negative("l2", l2)
        self._l1 = _checks.non_negative("l1", l1)
        _to_native(regularizer)
        self._regularizer = regularizer
        loss, delta = _checks.choice("loss", loss, LOSSES), _checks.positive("delta", delta)
        fit_intercept = _checks.flag("fit_intercept", fit_intercept)
        self._data: Risk | ShardedRisk
        if not is_sharded(X):
            self._data = as_risk(
                X,
                y,
                loss=loss,
                sample_weight=sample_weight,
                fit_intercept=fit_intercept,
                delta=delta,
            )
        elif isinstance(regularizer, GemanMcClure):
            raise ValueError(f"regularizer must be convex for data in shards; got {regularizer!r}")
        else:
            table = Table.read(X, y, sample_weight, classify=loss not in REGRESSION)
            self._data = table.risk_of(loss, fit_intercept, delta)

    @classmethod
    def _of(
        cls, risk: Risk | ShardedRisk, l2: float, l1: float, regularizer: Regularizer | None
    ) -> Self:
        """A problem on data that are checked already."""
        problem = cls.__new__(cls)
        problem._data, problem._l2, problem._l1, problem._regularizer = risk, l2, l1, regularizer
        return problem

    @property
    def _risk(self) -> Risk:
        if isinstance(self._data, ShardedRisk):
            raise TypeError("X must be in memory for this problem; got shards")
        return self._data

    @property
    def loss(self) -> str:
        return self._data.outline.loss

    @property
    def l2(self) -> float:
        return self._l2

    @property
    def l1(self) -> float:
        return self._l1

    @property
    def regularizer(self) -> Regularizer | None:
        return self._regularizer

    @property
    def fit_intercept(self) -> bool:
        return self._data.outline.fit_intercept

    @property
    def classes(self) -> NDArray[Any] | None:
        """The sorted labels; ``None`` for a regression."""
        return self._data.outline.classes

    @property
    def _native_regularizer(self) -> _core.Regularizer:
        return _to_native(self._regularizer)

    def _start(self, x0: Any) -> Floats | None:
        if x0 is None:
            return None
        x, intercept = (x0.x, x0.intercept) if isinstance(x0, Iterate) else (x0, 0.0)
        point = as_bounded("x0", x, self._data.outline.shape).ravel()
        if not self.fit_intercept:
            return point
        return np.append(
            point, np.broadcast_to(as_bounded("x0", intercept), self._data.outline.n_outputs)
        )

    def _split(self, point: Floats) -> tuple[Floats, float | Floats]:
        outputs = self._data.outline.n_outputs
        size = len(point) - outputs * self.fit_intercept
        intercept = point[size:] if self.fit_intercept else np.zeros(outputs)
        x = point[:size].reshape(self._data.outline.shape)
        return x, intercept if self.loss == "multinomial" else float(intercept[0])
