"""The value of a policy, from its transitions."""

from typing import Any

import numpy as np

from .. import _checks, _core
from .._arrays import Floats, check_shape
from .._matrix import as_matrix
from .._risk import as_bounded
from ..regularizers import Regularizer, _to_native
from ._composite import CompositeProblem


class PolicyEvaluation(CompositeProblem):
    """Fit the values ``features @ x`` of a policy: minimise ``|A x - b|^2 + regularizer(x)``.

    ``A = mean_i outer(features[i], features[i] - discount * next_features[i])`` and
    ``b = mean_i rewards[i] * features[i]``. Without a regulariser the solution is the fixed point
    of temporal-difference learning.

    Parameters
    ----------
    features, next_features : array_like, sparse matrix, DataFrame or CPU tensor of shape (n, d)
        Of the states before and after each transition. A terminal state has all zeros.
    rewards : array_like of shape (n,)
    discount : float
        From 0 to 1.
    regularizer : Regularizer, optional
        A penalty or a constraint on ``x``.

    Notes
    -----
    ``auto`` forms ``A``, as a sparse matrix if the features are many and sparse, and solves by a
    factorisation or by iterations, whichever is quicker. If ``A`` would have more than 25 million
    entries, and more than ``features``, it is proximal L-BFGS.
    ``civr`` and ``nested_spider`` sample the transitions and never form ``A``; they have the
    options and budget of :class:`Composition`, and slow down with the square of its condition
    number. With a convex regulariser all end with a certified gap.

    Examples
    --------
    Two states that alternate, with a reward on leaving the first:

    >>> import statopt
    >>> states = np.eye(2)
    >>> statopt.minimize(PolicyEvaluation(states, states[::-1], [3.0, 0.0], discount=0.5)).x
    array([4., 2.])
    """

    def __init__(
        self,
        features: Any,
        next_features: Any,
        rewards: Any,
        *,
        discount: float,
        regularizer: Regularizer | None = None,
    ) -> None:
        self._discount = _checks.non_negative("discount", discount)
        if self._discount > 1:
            raise ValueError(f"discount must be at most 1; got {discount!r}")
        _to_native(regularizer)
        self.regularizer = regularizer
        self._features = as_matrix("features", features)
        self._next_features = as_matrix("next_features", next_features)
        check_shape("next_features", self._next_features.shape, self._features.shape)
        self._rewards = as_bounded("rewards", rewards, self._features.shape[:1])

    @property
    def discount(self) -> float:
        return self._discount

    def _start(self, x0: Any) -> Floats:
        shape = self._features.shape[1:]
        return np.zeros(shape) if x0 is None else as_bounded("x0", getattr(x0, "x", x0), shape)

    def _methods(self) -> tuple[str, ...]:
        return "auto", "civr", "nested_spider"

    def _solve(self, start: Floats, run: _core.Run) -> dict[str, Any]:
        data = self._features, self._next_features, self._rewards, self._discount
        return _core.solve_policy(*data, _to_native(self.regularizer), start, run)
