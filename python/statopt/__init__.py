"""Optimisation that uses statistics so that nobody has to tune it."""

from . import cubic, optim, problems, regularizers, stats
from ._core import __version__
from ._minimize import minimize
from ._result import ConvergenceWarning, Iterate, Result

__all__ = [
    "ConvergenceWarning",
    "Iterate",
    "Result",
    "__version__",
    "cubic",
    "minimize",
    "optim",
    "problems",
    "regularizers",
    "stats",
]
