"""The ``erm`` family."""

from typing import Any

from .. import _core
from .._arrays import Floats
from .._problem import Problem


def methods(problem: Problem) -> tuple[str, ...]:
    return ()


def solve(problem: Any, start: Floats | None, run: _core.Run) -> dict[str, Any]:
    raise NotImplementedError
