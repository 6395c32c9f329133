"""Penalties and constraints, for the ``regularizer`` argument of a problem."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _checks, _core
from ._arrays import Floats, as_floats, as_real

__all__ = ["L1", "L2", "Ball", "Box", "ElasticNet", "GemanMcClure", "Regularizer", "Simplex"]

_FLOAT64 = np.dtype(np.float64)


class Regularizer:
    """The base of the classes below."""

    def __post_init__(self) -> None:
        self._native()  # Refuses bad arguments at construction.

    def _native(self) -> _core.Regularizer:
        raise NotImplementedError

    def prox(self, x: Any, step: float = 1.0) -> Floats:
        """Return ``argmin_z r(z) + |z - x|^2 / (2 step)``: for a constraint, the projection.

        Examples
        --------
        >>> L1(1.0).prox([3.0, 0.5])
        array([2., 0.])
        """
        plain = type(x) is np.ndarray and x.dtype is _FLOAT64 and x.flags.aligned
        point = x if plain else as_floats("x", x)
        moved = np.empty(point.size)
        if not self._native().prox(point.ravel(), _checks.non_negative("step", step), moved):
            as_floats("x", x)  # Raises, naming the entry.
        return moved if point.ndim == 1 else moved.reshape(point.shape)


def _to_native(regularizer: object) -> _core.Regularizer:
    """The core's form of a problem's ``regularizer`` argument."""
    if regularizer is None:
        return _core.Regularizer.elastic_net(0.0, 0.0)
    if not isinstance(regularizer, Regularizer):
        raise TypeError(f"regularizer must come from statopt.regularizers; got {regularizer!r}")
    return regularizer._native()


@dataclass(frozen=True)
class L1(Regularizer):
    """``strength * |x|_1``."""

    strength: float = 1.0

    def _native(self) -> _core.Regularizer:
        return _core.Regularizer.elastic_net(_checks.non_negative("strength", self.strength), 0.0)


@dataclass(frozen=True)
class L2(Regularizer):
    """``strength / 2 * |x|^2``."""

    strength: float = 1.0

    def _native(self) -> _core.Regularizer:
        return _core.Regularizer.elastic_net(0.0, _checks.non_negative("strength", self.strength))


@dataclass(frozen=True)
class ElasticNet(Regularizer):
    """``l1 * |x|_1 + l2 / 2 * |x|^2``."""

    l1: float
    l2: float

    def _native(self) -> _core.Regularizer:
        l1, l2 = _checks.non_negative("l1", self.l1), _checks.non_negative("l2", self.l2)
        return _core.Regularizer.elastic_net(l1, l2)


@dataclass(frozen=True, eq=False)
class Box(Regularizer):
    """The constraint ``lower <= x <= upper``. Each bound is a number or has the shape of ``x``."""

    lower: Any = -np.inf
    upper: Any = np.inf

    def _native(self) -> _core.Regularizer:
        if (
            type(self.lower) in (int, float)
            and type(self.upper) in (int, float)
            and self.lower < self.upper
        ):
            with suppress(OverflowError):  # named below
                return _core.Regularizer.bounds(
                    np.array([self.lower], float), np.array([self.upper], float)
                )
        lower = as_real("lower", self.lower).astype(np.float64).ravel()
        upper = as_real("upper", self.upper).astype(np.float64).ravel()
        sizes = lower.size, upper.size
        if min(sizes) != 1 and (sizes[0] != sizes[1] or not sizes[0]):
            raise ValueError(f"lower and upper must be numbers or of one size; got sizes {sizes}")
        if not np.all((lower <= upper) & (lower < np.inf) & (upper > -np.inf)):
            raise ValueError(f"lower and upper must enclose a finite point; got {lower}, {upper}")
        return _core.Regularizer.bounds(lower, upper)


@dataclass(frozen=True)
class Simplex(Regularizer):
    """The constraint ``x >= 0`` and ``sum(x) = total``."""

    total: float = 1.0

    def _native(self) -> _core.Regularizer:
        return _core.Regularizer.simplex(_checks.positive("total", self.total))


@dataclass(frozen=True)
class Ball(Regularizer):
    """The constraint ``|x|_2 <= radius``."""

    radius: float = 1.0

    def _native(self) -> _core.Regularizer:
        return _core.Regularizer.ball(_checks.positive("radius", self.radius))


@dataclass(frozen=True)
class GemanMcClure(Regularizer):
    """``strength * sum(x**2 / (1 + x**2))``: smooth, bounded and not convex."""

    strength: float = 1.0

    def _native(self) -> _core.Regularizer:
        return _core.Regularizer.geman_mcclure(_checks.non_negative("strength", self.strength))
