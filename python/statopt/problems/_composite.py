"""The base of the problems that the ``composite`` family solves."""

from typing import Any

from .. import _core
from .._problem import Problem


class CompositeProblem(Problem):
    def _methods(self) -> tuple[str, ...]:
        """The names of the family's methods that fit."""
        raise NotImplementedError

    def _solve(self, start: Any, run: _core.Run) -> dict[str, Any]:
        """Calls the core from what ``_start`` returned."""
        raise NotImplementedError
