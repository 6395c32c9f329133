"""Cubic regularisation: second-order steps that do not stop at saddles."""

from ._subproblem import Solution, solve_subproblem

__all__ = ["Solution", "solve_subproblem"]
