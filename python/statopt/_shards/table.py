"""Sharded data, checked where they are, and the risks that are read from them."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays import Floats
from .._matrix import Matrix
from .._risk import (
    REGRESSION,
    Risk,
    encode_labels,
    require_classes,
    require_two_weighted_classes,
    require_weight,
)
from .block import Census, Reading, Rows, assemble, census_of
from .dispatch import engine_for
from .engine import Engine, Split
from .levels import Levels, common, pooled


class Table:
    """Shards that are not empty, and the sum of their censuses.

    ``rounds`` counts the communication that this took.
    """

    def __init__(
        self, engine: Engine, blocks: list[Any], reports: list[Census], rounds: int
    ) -> None:
        self.engine, self.blocks, self.rounds = engine, blocks, rounds
        self.groups = engine.group(blocks)
        self.ends = np.cumsum([report.shape[0] for report in reports])
        self.shape = int(self.ends[-1]), reports[0].shape[1]
        self.stored = sum(report.stored for report in reports)
        self.peak = max(report.peak for report in reports)
        require_weight(self.peak)
        masses = [report.mass * (report.peak / self.peak) for report in reports]
        totals = zip((float(mass.sum()) for mass in masses), reports, strict=True)
        self.candidates = common((mass, report.candidates) for mass, report in totals if mass)
        self.classes: NDArray[Any] | None = None
        self.mass: Floats = np.sum(masses, axis=0) if reports[0].classes is None else np.empty(0)
        self.moments, self.flat = np.empty((2, 0)), True
        if labels := [report.classes for report in reports if report.classes is not None]:
            if len({part.dtype.kind in "US" for part in labels if part.dtype.kind != "O"}) > 1:
                raise TypeError("y must hold labels of one type; got text and numbers")
            self.classes, indices = encode_labels(np.concatenate(labels))
            self.mass = np.bincount(indices.astype(int), np.concatenate(masses)).astype(np.float64)
        else:
            own = [report.moments for report in reports if report.moments is not None]
            if len({part.shape for part in own}) > 1:
                raise ValueError("y must have the same columns in every shard; got different ones")
            self.moments = pooled([m[0] for m in masses], [part.reshape(2, -1) for part in own])
            self.flat = own[0].ndim == 1

    def risk(
        self,
        loss: str,
        fit_intercept: bool,
        *,
        delta: float = 1.0,
        constant: float | None = None,
        column: int = 0,
        targets: Floats | None = None,
        of_class: Floats | None = None,
    ) -> "ShardedRisk":
        """The risk of a ``column`` of real targets, or of classes with these ``targets``, whose
        weights are multiplied by ``of_class``."""
        factors = np.ones(len(self.mass)) if of_class is None else of_class
        total = float(self.mass @ factors)
        require_weight(total)
        levels = Levels()
        if fit_intercept:
            levels = Levels.of(
                self.candidates, self.moments[:, column] if targets is None else None
            )
        if targets is None:
            mean, variance = self.moments[:, column]
            targets = mean - levels.targets + np.array([-1, 1]) * np.sqrt(variance)
            weights = np.full(2, 0.5)
        else:
            weights = self.mass * factors / total
        nothing = np.zeros(len(targets) + 1, np.uint32), np.empty(0, np.uint32)
        matrix = Matrix("X", (len(targets), self.shape[1]), np.empty(0), nothing, constant)
        outline = Risk(matrix, loss, delta, targets, weights, self.classes, fit_intercept)
        reading = Reading(outline, self.classes, column, self.peak, factors / total, levels)
        return ShardedRisk(self, reading, total * self.peak)

    def risk_of(self, loss: str, fit_intercept: bool, delta: float) -> "ShardedRisk":
        """The risk that ``ERM`` means by these arguments."""
        if loss in REGRESSION or self.classes is None:
            if self.moments.shape[1] != 1:
                raise ValueError(f"y must have one column; got {self.moments.shape[1]}")
            return self.risk(loss, fit_intercept, delta=delta)
        require_classes(self.classes, loss, self.shape[0])
        indices = np.arange(len(self.classes), dtype=np.float64)
        require_two_weighted_classes(indices, self.mass)
        targets = indices if loss == "multinomial" else 2 * indices - 1
        return self.risk(loss, fit_intercept, targets=targets)

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: Any, *, classify: bool) -> "Table":
        """Checks the shards of ``X``, and gives each its rows of the other inputs."""
        engine = engine_for(X)
        columns = {"y": y} if sample_weight is None else {"y": y, "sample_weight": sample_weight}
        with engine.scope():
            splits = engine.split(X, columns)
            (rows, sizes), *others = measured = _measure(engine, splits)
            count = sum(sizes)
            if count == 0:
                raise ValueError("X must not be empty; got no rows in any shard")
            covers = []
            for name, (handles, lengths) in zip(columns, others, strict=True):
                if sum(lengths) != count:
                    raise ValueError(f"{name} must have {count} rows, as X has; got {sum(lengths)}")
                covers.append(_covers(engine, handles, lengths, sizes))
            y_parts, weights = covers[0], covers[1] if covers[1:] else [None] * len(rows)
            numbers = [number for number, size in enumerate(sizes) if size]
            blocks = [
                engine.call(assemble, rows[k], k, y_parts[k], weights[k], classify) for k in numbers
            ]
            reports = engine.gather([engine.call(census_of, block) for block in blocks])
            for number, report in zip(numbers, reports, strict=True):
                if report.shape[1] != reports[0].shape[1]:
                    raise ValueError(
                        f"shard {number} of X must have {reports[0].shape[1]} columns, "
                        f"as shard {numbers[0]} has; got {report.shape[1]}"
                    )
            asked = any(a[1] != b[1] for a, b in zip(splits, measured, strict=True))
            return cls(engine, blocks, reports, 1 + asked)


def _measure(engine: Engine, splits: list[Split]) -> list[tuple[list[Any], list[int]]]:
    """Asks for the lengths that are not known."""
    unknown = [h for split in splits for h, size in zip(*split, strict=True) if size is None]
    found = iter(engine.gather([engine.call(len, handle) for handle in unknown]))
    return [
        (handles, [next(found) if n is None else n for n in sizes]) for handles, sizes in splits
    ]


def _covers(engine: Engine, handles: list[Any], lengths: list[int], sizes: list[int]) -> list[Any]:
    """For each shard of these ``sizes``, the parts of the blocks that hold its rows."""
    ends, covers = list(accumulate(lengths)), []
    for size, stop in zip(sizes, accumulate(sizes), strict=True):
        row, parts = stop - size, []
        while row < stop:
            k = bisect_right(ends, row)
            first, end = ends[k] - lengths[k], min(ends[k], stop)
            parts.append(engine.cut(handles[k], row - first, end - first))
            row = end
        covers.append(parts)
    return covers


@dataclass(frozen=True, eq=False)
class ShardedRisk:
    """A risk on a table. ``total`` is what the rows' weights summed to."""

    table: Table
    reading: Reading
    total: float

    @property
    def outline(self) -> Risk:
        return self.reading.outline

    @classmethod
    def whole(cls, risk: Risk) -> "ShardedRisk":
        """Data in memory as one shard."""
        rows = Rows(risk.matrix, risk.matrix.shape)
        parts = [[(values, 0, len(rows))] for values in (risk.targets, risk.weights)]
        block = assemble(rows, 0, parts[0], parts[1], risk.loss not in REGRESSION)
        table = Table(Engine(), [block], [block.census], 0)
        return table.risk_of(risk.loss, risk.fit_intercept, risk.delta)
