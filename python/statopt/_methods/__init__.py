"""Which method family solves which problem.

Each module has ``methods(problem)``, the names that it offers for that problem, and
``solve(problem, start, run)``, which calls the core. The first family to offer a name gets it.
Data in shards are for the ``distributed`` family alone.
"""

from collections.abc import Callable
from typing import Any

from .. import _core
from .._arrays import Floats
from .._problem import Problem
from . import composite, cubic, distributed, erm

_FAMILIES = (erm, composite, cubic, distributed)


def find(
    problem: Problem, method: str
) -> Callable[[Any, Floats | None, _core.Run], dict[str, Any]]:
    """The function that runs ``method`` on ``problem``."""
    offered: list[str] = []
    for family in (distributed,) if distributed.is_sharded(problem) else _FAMILIES:
        offered += family.methods(problem)
        if isinstance(method, str) and method in offered:
            return family.solve  # type: ignore[no-any-return]
    names = ", ".join(dict.fromkeys(offered))
    raise ValueError(
        f"method must be one that fits this {type(problem).__name__} ({names}); got {method!r}"
    )
