"""The ``cubic`` family."""

from typing import Any

from .. import _core
from .._arrays import Floats
from .._problem import Problem
from ..problems import ERM, FiniteSum
from ..regularizers import L1, L2, ElasticNet, GemanMcClure, Regularizer, _to_native
from . import composite


def methods(problem: Problem) -> tuple[str, ...]:
    if isinstance(problem, ERM) and problem.l1 == 0 and _is_smooth(problem.regularizer):
        nonconvex = isinstance(problem.regularizer, GemanMcClure)
        return ("auto", "arc", "svrc") if nonconvex else ("arc", "svrc")
    # A FiniteSum that lacks something is refused by solve, which can say what.
    return ("arc", "svrc") if isinstance(problem, FiniteSum) else ()


def solve(problem: Any, start: Floats | None, run: _core.Run) -> dict[str, Any]:
    if isinstance(problem, ERM):
        fields = _core.cubic_erm(problem, start, run)
    else:
        fields = _solve_finite_sum(problem, problem._start(start), run)
    details = {name: values.item() for name, values in fields["details"].items()}
    counts = {name: int(value) for name, value in details.items() if name.endswith("_samples")}
    return fields | {"details": details | counts}


def _solve_finite_sum(problem: FiniteSum, start: Floats, run: _core.Run) -> dict[str, Any]:
    for need, missing in {
        "hess or hessp": problem.hess is None and problem.hessp is None,
        "finite data, not a stream": problem.n is None,
        "a smooth regularizer (L2 or GemanMcClure)": not _is_smooth(problem.regularizer),
    }.items():
        if missing:
            raise ValueError(
                f"method must be one that fits this FiniteSum "
                f"({', '.join(composite.methods(problem))}); got {run.method!r}, which needs {need}"
            )
    terms, regularizer = problem._native(start.size, run.seed), _to_native(problem.regularizer)
    return _core.cubic_finite_sum(terms, problem.hess, problem.hessp, regularizer, start, run)


def _is_smooth(regularizer: Regularizer | None) -> bool:
    match regularizer:
        case None | L2() | GemanMcClure() | ElasticNet(l1=0) | L1(strength=0):
            return True
    return False
