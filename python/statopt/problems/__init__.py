"""The problems that :func:`statopt.minimize` solves."""

from ._erm import ERM

__all__ = ["ERM"]
