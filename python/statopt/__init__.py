"""Optimisation that uses statistics so that nobody has to tune it.

Describe a problem with :mod:`statopt.problems`, and pass it to :func:`minimize`. In a training loop
of your own, use :mod:`statopt.optim` for NumPy arrays.

Three modules need an extra, and an import of their own: :mod:`statopt.torch`,
:mod:`statopt.linear_model` (scikit-learn) and :mod:`statopt.plot` (Matplotlib).
"""

import typing as _typing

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

if not _typing.TYPE_CHECKING:  # A type checker would take any name for an attribute.

    def __getattr__(name: str) -> _typing.NoReturn:
        separate = name in ("linear_model", "plot", "torch")
        advice = f" until you `import statopt.{name}`" if separate else ""
        raise AttributeError(f"module 'statopt' has no attribute {name!r}{advice}")
