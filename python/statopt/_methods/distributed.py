"""The solvers of convex linear models on sharded data."""

from typing import Any

from .. import _core
from .._arrays import Floats
from .._problem import Problem
from .._shards import Link, ShardedRisk
from ..problems import ERM
from ..regularizers import L1, L2, ElasticNet, GemanMcClure

_ANY_PENALTY = ("auto", "preconditioned_lbfgs", "lbfgs", "gd", "agd")


def is_sharded(problem: Problem) -> bool:
    return isinstance(problem, ERM) and isinstance(problem._data, ShardedRisk)


def methods(problem: Problem) -> tuple[str, ...]:
    if not isinstance(problem, ERM) or isinstance(problem.regularizer, GemanMcClure):
        return ()
    if problem.regularizer is None or isinstance(problem.regularizer, L1 | L2 | ElasticNet):
        return (*_ANY_PENALTY, "dane", "dane_hb", "spag")
    return _ANY_PENALTY


def solve(problem: ERM, start: Floats | None, run: _core.Run) -> dict[str, Any]:
    risk = problem._data
    risk = risk if isinstance(risk, ShardedRisk) else ShardedRisk.whole(risk)
    outline = ERM._of(risk.outline, problem.l2, problem.l1, problem.regularizer)
    levels = risk.reading.levels
    taken = levels.vector(max(levels.columns, default=-1) + 1).tolist(), levels.targets
    return _core.minimize_sharded(outline, Link(risk, run.n_threads), taken, start, run)
