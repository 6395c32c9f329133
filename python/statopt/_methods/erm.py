"""The solvers of convex linear models on one machine."""

from typing import Any

from .. import _core
from .._arrays import Floats
from .._problem import Problem
from ..problems import ERM
from ..regularizers import L1, L2, ElasticNet, GemanMcClure

_ANY_PENALTY = ("auto", "newton", "sgd", "svrg", "sarah", "spider", "saga")


def methods(problem: Problem) -> tuple[str, ...]:
    if not isinstance(problem, ERM) or isinstance(problem.regularizer, GemanMcClure):
        return ()
    if problem.regularizer is None or isinstance(problem.regularizer, L1 | L2 | ElasticNet):
        return (*_ANY_PENALTY, "sdca", "rda")
    return _ANY_PENALTY


def solve(problem: ERM, start: Floats | None, run: _core.Run) -> dict[str, Any]:
    return _core.minimize_erm(problem, start, run)
