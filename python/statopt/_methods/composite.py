"""The ``composite`` family. Each of its problems lists its methods and calls the core."""

from typing import Any

from .. import _core
from .._arrays import Floats
from .._problem import Problem
from ..problems._composite import CompositeProblem


def methods(problem: Problem) -> tuple[str, ...]:
    return problem._methods() if isinstance(problem, CompositeProblem) else ()


def solve(problem: CompositeProblem, start: Floats | None, run: _core.Run) -> dict[str, Any]:
    return problem._solve(start, run)
