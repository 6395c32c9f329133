"""The problems of a fit, and the calls of the core that solve them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import _core
from .._arrays import Floats
from .._minimize import _solve
from .._result import Iterate
from .._risk import Risk
from .._shards import ShardedRisk
from ..problems import ERM
from ..regularizers import Box

# A tolerance this tight asks for the coefficients' digits, which Newton's last step supplies.
PRECISE = 1e-10

Penalties = Sequence[tuple[float, float]]
"""``l2`` and ``l1`` of each task's mean loss."""


@dataclass(frozen=True)
class Task:
    """One problem of a fit: a target, or a class against the rest."""

    risk: Risk | ShardedRisk
    total: float
    """The sum of the rows' weights."""
    flat: bool = True
    """Whether ``y`` had one dimension."""
    siblings: Floats | None = None
    """For least squares in memory: the targets of all tasks, a row for each."""


class Fit(NamedTuple):
    """A task's answer. ``relative_gap`` is zero for a fit that is exact to rounding."""

    x: Floats
    intercept: float | Floats
    gap: float
    relative_gap: float
    method: str
    iterations: int = 1
    rounds: int = 0
    failure: str | None = None


@dataclass(frozen=True)
class Solver:
    """An estimator's checked settings."""

    tol: float
    max_iter: int | None
    seed: int
    threads: int
    verbose: bool
    box: Box | None

    def together(self, tasks: list[Task], grid: list[Penalties]) -> list[list[Fit] | None]:
        """For each entry of ``grid``, the tasks' answers from one product of the matrix with
        itself, where that pays. They need not meet the tolerance."""
        first, count = tasks[0], len(tasks)
        if first.siblings is None or self.max_iter == 0:
            return [None] * len(grid)
        jobs = [(k, l2, l1) for penalties in grid for k, (l2, l1) in enumerate(penalties)]
        order = [*range(len(jobs))]
        if not any(l1 for _, _, l1 in jobs):
            order.sort(key=lambda at: jobs[at][1])  # Equal ridges in a row share a factor.
        problem, ordered = ERM._of(first.risk, 0.0, 0.0, self.box), [jobs[at] for at in order]
        answers = _core.least_squares(problem, first.siblings, ordered, self.threads)
        if answers is None:
            return [None] * len(grid)
        fits = [
            Fit(x, b, gap, gap / fun if fun > 0 else np.inf, "cholesky")
            for x, (b, fun, gap) in (answers[at] for at in np.argsort(order))
        ]
        return [fits[at : at + count] for at in range(0, len(fits), count)]

    def finish(
        self, task: Task, l2: float, l1: float, fit: Fit | None, start: Iterate | None
    ) -> Fit:
        """``fit`` if it is good enough, or else the answer of ``auto``, from it or ``start``."""
        if fit is not None:
            if self.tol > PRECISE and fit.relative_gap <= self.tol:
                return fit
            if np.isfinite(fit.x).all() and np.isfinite(fit.intercept):
                start = as_start(fit.x, fit.intercept)
        steps, limit = itertools.count(), self.max_iter
        spent = None if limit is None else lambda _: next(steps) >= limit
        settings = self.tol, None, self.seed, self.threads, spent, self.verbose, None
        result = _solve(ERM._of(task.risk, l2, l1, self.box), start, "auto", *settings)
        gap, fun = result.gap or 0.0, result.fun
        exact = gap == 0 or (result.success and fun <= 2 * gap and gap > self.tol * fun)
        why = f"max_iter = {limit} was reached." if result.status == "stopped" else result.message
        return Fit(
            result.x,
            result.intercept,
            gap,
            0.0 if exact else gap / max(fun, gap),
            result.method,
            max(len(result.history) - 1, 1),  # A start that is optimal already counts as one.
            result.rounds,
            None if result.success else why,
        )


def as_start(x: Floats, intercept: float | Floats) -> Iterate:
    return Iterate(x, intercept, np.nan, None, None, 0, 0)
