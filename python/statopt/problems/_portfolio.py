"""Portfolios that trade mean return against risk."""

from typing import Any, ClassVar

import numpy as np

from .. import _checks, _core
from .._arrays import Floats
from .._matrix import as_matrix
from .._risk import as_bounded
from ..regularizers import Regularizer, Simplex, _to_native
from ._composite import CompositeProblem

_LONG_ONLY = Simplex()


class _Portfolio(CompositeProblem):
    _downside: ClassVar[bool]

    def __init__(
        self, returns: Any, *, risk_aversion: float, regularizer: Regularizer | None = _LONG_ONLY
    ) -> None:
        self.risk_aversion = _checks.non_negative("risk_aversion", risk_aversion)
        _to_native(regularizer)
        self.regularizer = regularizer
        self._returns = as_matrix("returns", returns)

    def _start(self, x0: Any) -> Floats:
        assets = self._returns.shape[1]
        if x0 is None:
            return np.full(assets, 1 / assets)
        return as_bounded("x0", getattr(x0, "x", x0), (assets,))

    def _methods(self) -> tuple[str, ...]:
        return "auto", "civr", "nested_spider"

    def _solve(self, start: Floats, run: _core.Run) -> dict[str, Any]:
        aversion = _checks.non_negative("risk_aversion", self.risk_aversion)
        regularizer = _to_native(self.regularizer)
        return _core.solve_portfolio(
            self._returns, self._downside, aversion, regularizer, start, run
        )


class MeanVariance(_Portfolio):
    """Minimise ``-mean + risk_aversion * variance`` of the return ``returns @ x``.

    Parameters
    ----------
    returns : array_like, sparse matrix, DataFrame or CPU tensor of shape (n, d)
        A row for each period and a column for each asset. The variance divides by n.
    risk_aversion : float
        Non-negative.
    regularizer : Regularizer or None
        By default the weights are non-negative and sum to one. The start is equal weights.

    Notes
    -----
    ``auto`` forms the covariance in one pass, or above 1,500 assets its root, and solves the
    quadratic programme exactly. If that is too large as well, it is proximal L-BFGS. ``civr`` and
    ``nested_spider`` sample the periods, with the options and budget of :class:`Composition`. With
    a convex regulariser all end with a certified gap.

    Examples
    --------
    >>> import statopt
    >>> returns = [[3.0, 1.0], [-1.0, 0.0], [4.0, 0.5], [-2.0, 0.5]]
    >>> statopt.minimize(MeanVariance(returns, risk_aversion=0.2)).x.round(3)
    array([0.156, 0.844])
    """

    _downside = False


class MeanSemideviation(_Portfolio):
    """Minimise ``-mean + risk_aversion * semideviation`` of the return ``h = returns @ x``.

    The semideviation is ``sqrt(mean(max(mean(h) - h, 0) ** 2))``: only shortfalls count as risk.

    Parameters
    ----------
    returns : array_like, sparse matrix, DataFrame or CPU tensor of shape (n, d)
        A row for each period and a column for each asset.
    risk_aversion : float
        Non-negative. Up to 1 the objective is a coherent risk measure.
    regularizer : Regularizer or None
        By default the weights are non-negative and sum to one. The start is equal weights.

    Notes
    -----
    ``auto`` takes Newton steps with exact gradients and a sampled Hessian. With few periods an
    asset, or near an optimum that has no risk, it is the method of multipliers; the budget is 5,000
    passes. ``civr`` and ``nested_spider`` sample the periods, with the options and budget of
    :class:`Composition`. With a convex regulariser all end with a certified gap, but the sampling
    methods cannot certify an optimum that has no risk.

    Examples
    --------
    >>> import statopt
    >>> returns = [[3.0, 1.0], [-1.0, 0.0], [4.0, 0.5], [-2.0, 0.5]]
    >>> statopt.minimize(MeanSemideviation(returns, risk_aversion=0.4)).status
    'certified'
    """

    _downside = True
