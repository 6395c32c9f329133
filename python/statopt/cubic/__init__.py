"""Cubic regularisation: second-order steps that do not stop at saddles."""

from ._arc import arc
from ._subproblem import Solution, solve_subproblem

__all__ = ["Solution", "arc", "solve_subproblem"]
