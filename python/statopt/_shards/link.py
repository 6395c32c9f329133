"""What the core's solvers ask of shards, and the count of what that costs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._arrays import Floats
from .._matrix import Matrix
from .block import draw
from .table import ShardedRisk

# How often a request is sent again after the worker that held it has gone.
ATTEMPTS = 5


@dataclass(frozen=True, eq=False)
class Sample:
    width: int
    values: Floats
    pattern: tuple[NDArray[np.uint32], NDArray[np.uint32]] | None
    constant: float | None
    targets: Floats
    weights: Floats


class Link:
    """One run's communication. ``traffic`` holds its rounds and bytes, the census included."""

    def __init__(self, risk: ShardedRisk, threads: int) -> None:
        self._table, self._reading, self._threads = risk.table, risk.reading, threads
        self.size = risk.table.shape[0], risk.table.stored
        self.traffic = risk.table.rounds, 0.0

    def _count(self, sent: int) -> None:
        self.traffic = self.traffic[0] + 1, self.traffic[1] + sent

    def exchange(self, request: Floats, length: int) -> Floats:
        engine, groups = self._table.engine, self._table.groups
        for _ in range(ATTEMPTS):
            self._count(len(groups) * (request.nbytes + 8 * length))
            with engine.scope():
                reply = engine.total(groups, self._reading, request, length, self._threads)
            if reply is not None:
                return reply
        raise RuntimeError(f"the cluster lost {ATTEMPTS} requests in a row: its workers keep dying")

    def sample(self, size: int, seed: int) -> Sample:
        """The rows depend on the seed alone, not on how the data are sharded."""
        table, engine = self._table, self._table.engine
        chosen = np.sort(np.random.default_rng(seed).choice(table.shape[0], size, replace=False))
        shares = np.split(chosen, np.searchsorted(chosen, table.ends[:-1]))
        asked = zip(table.blocks, shares, [0, *table.ends[:-1]], strict=True)
        with engine.scope():
            parts = engine.gather(
                [
                    engine.call(draw, block, self._reading, own - first)
                    for block, own, first in asked
                    if len(own)
                ]
            )
        rows, targets, weights = zip(*parts, strict=True)
        if all(isinstance(part, np.ndarray) for part in rows):
            values, pattern = np.concatenate(rows).ravel(), None
        else:
            import scipy.sparse as sp

            stack = sp.vstack([sp.csr_array(part) for part in rows], format="csr")
            if max(stack.nnz, stack.shape[1]) >= 2**32:
                raise ValueError(
                    f"the sample must have under 2^32 entries and columns; got {stack!r}"
                )
            values = stack.data
            pattern = stack.indptr.astype(np.uint32), stack.indices.astype(np.uint32)
        self._count(3 * chosen.nbytes + sum(part.nbytes for part in (values, *(pattern or ()))))
        each = np.concatenate(weights)
        drawn = Matrix("X", (size, table.shape[1]), values, pattern)
        return Sample(
            table.shape[1],
            self._reading.levels.taken_from(drawn).values.astype(np.float64, copy=False),
            pattern,
            self._reading.outline.matrix.constant,
            np.concatenate(targets),
            each / (each.sum() or 1),
        )
