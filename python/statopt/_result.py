"""What :func:`statopt.minimize` returns, and what its callback sees."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._arrays import Floats


class ConvergenceWarning(UserWarning):
    """A run ended without meeting its tolerance."""


@dataclass(frozen=True, eq=False)
class Iterate:
    """A point and what was measured there.

    Attributes
    ----------
    x : ndarray
        The unknowns, in float64.
    intercept : float or ndarray
        Zero unless the problem fits one. A multinomial model has one for each class.
    fun : float
        The objective at the point.
    gap : float or None
        For a built-in convex problem, a proven bound on ``fun`` minus the optimum.
    stationarity : float or None
        For any other problem, the method's measure of stationarity.
    passes : float
        The work so far, in passes over the data, certificates included.
    rounds : int
        Communication rounds so far; zero on one machine.
    """

    x: Floats
    intercept: float | Floats
    fun: float
    gap: float | None
    stationarity: float | None
    passes: float
    rounds: int


@dataclass(frozen=True, eq=False)
class Result(Iterate):
    """The answer: the fields of :class:`Iterate`, and how the run ended.

    Attributes
    ----------
    status : str
        ``certified`` (``gap <= tol * abs(fun)``, or the rounding floor), ``stationary`` (the exact
        ``stationarity`` met ``tol``) or ``estimated`` (a sampled one did). Otherwise ``budget``,
        ``stalled``, ``unbounded`` or ``stopped``, and ``x`` is the best point seen.
    message : str
        The status in words.
    method : str
        The method that ran; several are joined by ``+``.
    history : numpy.recarray
        A row for each measured point, with the fields ``passes``, ``rounds``, ``seconds``,
        ``fun``, ``gap``, ``stationarity`` and any that the method adds. NaN means not measured.
    details : dict
        Further results that the problem or the method documents.
    """

    status: str
    message: str
    method: str
    history: np.recarray[Any, Any] = field(repr=False)
    details: dict[str, Any] = field(repr=False)

    @property
    def success(self) -> bool:
        """Whether the tolerance was met."""
        return self.status in ("certified", "stationary", "estimated")
