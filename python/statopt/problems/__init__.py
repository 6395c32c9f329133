"""The problems that :func:`statopt.minimize` solves."""

from ._erm import ERM
from ._finite_sum import FiniteSum

__all__ = ["ERM", "FiniteSum"]
