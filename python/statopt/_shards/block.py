"""One shard, and everything that runs where it is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._arrays import Floats, as_array, as_real, check_shape
from .._matrix import Matrix, as_matrix
from .._risk import Risk, as_bounded, checked_weights, encode_labels, refuse_continuous
from .levels import Candidates, Levels, common

# Rows are read in runs, so that what a round holds for each row stays small beside a shard.
RUN_ROWS = 1 << 16
RUN_ENTRIES = 1 << 22


@dataclass(frozen=True, eq=False)
class Rows:
    """A shard of X: a checked matrix, or dense data that are converted a run at a time."""

    data: Any
    shape: tuple[int, int]

    def __len__(self) -> int:
        return self.shape[0]

    def __sizeof__(self) -> int:
        if not isinstance(self.data, Matrix):
            return _bytes(self.data)
        return sum(part.nbytes for part in (self.data.values, *(self.data.pattern or ())))

    @property
    def stored(self) -> int:
        pattern = self.data.pattern if isinstance(self.data, Matrix) else None
        return self.shape[0] * self.shape[1] if pattern is None else int(pattern[0][-1])

    def runs(self, copied: bool = False) -> Iterator[slice]:
        count, width = self.shape
        converted = not isinstance(self.data, Matrix) or (copied and self.data.pattern is None)
        # A run also costs a few passes over the unknowns.
        length = min(RUN_ENTRIES // width + 1, RUN_ROWS) if converted else max(RUN_ROWS, width)
        return (slice(start, min(start + length, count)) for start in range(0, count, length))

    def matrix(self, run: slice) -> Matrix:
        data, shape = self.data, (run.stop - run.start, self.shape[1])
        if not isinstance(data, Matrix):
            return Matrix("X", shape, _dense("X", data, run).ravel(), None)
        if data.pattern is None:
            return Matrix("X", shape, _aligned(data.values.reshape(self.shape)[run]).ravel(), None)
        starts = data.pattern[0][run.start : run.stop + 1]
        span = slice(starts[0], starts[-1])
        pattern = starts - starts[0], _aligned(data.pattern[1][span])
        return Matrix("X", shape, _aligned(data.values[span]), pattern)

    def take(self, chosen: NDArray[Any]) -> Any:
        """These rows, as an array or a SciPy matrix."""
        if not isinstance(self.data, Matrix):
            return _dense("X", self.data, chosen)
        if self.data.pattern is None:
            return self.data.values.reshape(self.shape)[chosen]
        from scipy.sparse import csr_array

        starts, columns = (part.view(f"i{part.itemsize}") for part in self.data.pattern)
        return csr_array((self.data.values, columns, starts), self.shape)[chosen]


def _aligned(array: NDArray[Any]) -> NDArray[Any]:
    """An array that has travelled is a view of its message, at any address."""
    return array if array.flags.aligned and array.flags.c_contiguous else array.copy()


def _bytes(data: Any) -> int:
    return int(data.memory_usage().sum() if hasattr(data, "iloc") else getattr(data, "nbytes", 0))


def _dense(name: str, data: Any, rows: Any) -> NDArray[Any]:
    if not hasattr(data, "iloc"):
        return np.ascontiguousarray(as_real(name, data[rows]))
    frame = data.iloc[rows]
    if all(kind.kind in "biuf" for kind in frame.dtypes):  # Mixed kinds would become objects.
        frame = frame.to_numpy(np.float64, na_value=np.nan)
    return np.ascontiguousarray(as_real(name, frame))


def check_rows(data: Any, number: int, held: bool) -> Rows:
    """``held`` tells that the user keeps ``data`` too, so that a copy would double the memory."""
    name = f"shard {number} of X"
    if not hasattr(data, "shape"):
        data = as_array(name, data)
    check_shape(name, data.shape, (None, None))
    shape = int(data.shape[0]), int(data.shape[1])
    if shape[0] == 0:
        return Rows(None, shape)
    dense = isinstance(data, np.ndarray) or (hasattr(data, "iloc") and not hasattr(data, "sparse"))
    if not dense or shape[1] == 0:
        return Rows(as_matrix(name, data), shape)
    ready = isinstance(data, np.ndarray) and data.flags.c_contiguous and data.dtype.char in "fd"
    if ready:
        return Rows(as_matrix(name, data), shape)
    if not held and _dense(name, data, slice(1)).nbytes * shape[0] <= 1.2 * _bytes(data):
        return Rows(as_matrix(name, _dense(name, data, slice(None))), shape)
    rows = Rows(data, shape)
    for run in rows.runs():
        place = f"{name}, from its row {run.start}," if run.start else name
        as_matrix(place, _dense(name, data, run))
    return rows


@dataclass(frozen=True, eq=False)
class Census:
    """What the server knows of some rows. Weights are in units of ``peak``, the largest."""

    shape: tuple[int, int]
    stored: int
    peak: float
    classes: NDArray[Any] | None
    mass: Floats
    """The weight of each class, or of all rows."""
    moments: Floats | None
    """For real targets: the weighted mean and variance of each column of them."""
    candidates: Candidates


@dataclass(frozen=True, eq=False)
class Block:
    """``y`` holds real targets, or each row's index among the shard's own classes."""

    rows: Rows
    y: NDArray[Any]
    weights: Floats | None
    census: Census

    def __sizeof__(self) -> int:  # Dask weighs a move or a spill by this.
        return self.rows.__sizeof__() + self.y.nbytes + _bytes(self.weights)


Parts = Sequence[tuple[Any, int, int]]


def _join(name: str, parts: Parts) -> NDArray[Any]:
    arrays = [as_array(name, part)[start:stop] for part, start, stop in parts]
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def assemble(rows: Rows, number: int, y: Parts, weights: Parts | None, classify: bool) -> Block:
    """A shard that is not empty, from the parts of ``y`` and of the weights that cover it."""
    name, count = f"y in shard {number}", len(rows)
    labels, shares, peak = _join(name, y), None, 1.0
    if weights is not None:
        place = f"sample_weight in shard {number}"
        shares = checked_weights(place, _join(place, weights), count)
        peak = float(shares.max())
        shares = shares / (peak or 1)
    each = np.ones(count) if shares is None else shares
    candidates = common(
        (mass, {j: (m, v) for j, m, v in _core.far_candidates(rows.matrix(run), each[run] / mass)})
        for run in rows.runs()
        if (mass := each[run].sum())
    )
    if not classify:
        targets = as_bounded(name, labels, (count,) if labels.ndim < 2 else (count, None))
        if not targets.size:
            raise ValueError(f"{name} must hold a target; got shape {targets.shape}")
        table, first = targets.reshape(count, -1), targets[each.argmax()]
        mass = each.sum(keepdims=True)
        mean = first + each @ (targets - first) / (mass[0] or 1)
        moments = np.stack([mean, each @ (targets - mean) ** 2 / (mass[0] or 1)])
        return Block(
            rows,
            table,
            shares,
            Census(rows.shape, rows.stored, peak, None, mass, moments, candidates),
        )
    labels = labels[:, 0] if labels.shape == (count, 1) else labels
    check_shape(name, labels.shape, (count,))
    classes, indices = encode_labels(labels, name)
    refuse_continuous(classes, count)
    codes = indices.astype(np.min_scalar_type(len(classes)))
    mass = np.bincount(codes, shares, len(classes)).astype(np.float64)
    return Block(
        rows, codes, shares, Census(rows.shape, rows.stored, peak, classes, mass, None, candidates)
    )


def census_of(block: Block) -> Census:
    return block.census


@dataclass(frozen=True, eq=False)
class Reading:
    """How a shard's rows become the terms of one risk.

    ``outline`` has a row for each class, with its target, or two for a real target. A row's
    weight is its own, over ``peak``, times the entry of ``factors`` for its class.
    """

    outline: Risk
    classes: NDArray[Any] | None
    column: int
    peak: float
    factors: Floats
    levels: Levels

    def terms(self, block: Block, rows: Any) -> tuple[Floats, Floats]:
        """The targets and the weights of these rows."""
        factors = self.factors * (block.census.peak / self.peak)
        if self.classes is None or block.census.classes is None:
            targets = block.y[rows, self.column] - self.levels.targets
            weights = np.full(len(targets), factors[0])
        else:
            places, codes = np.searchsorted(self.classes, block.census.classes), block.y[rows]
            targets, weights = self.outline.targets[places].take(codes), factors[places].take(codes)
        return targets, weights if block.weights is None else weights * block.weights[rows]


def answer(reading: Reading, request: Floats, length: int, threads: int, *blocks: Block) -> Floats:
    """These shards' part in a round."""
    request, reply, outline = _aligned(request), np.zeros(length), reading.outline
    for block in blocks:
        for run in block.rows.runs(bool(reading.levels.columns)):
            matrix = reading.levels.taken_from(block.rows.matrix(run))
            matrix = replace(matrix, constant=outline.matrix.constant)
            targets, weights = reading.terms(block, run)
            risk = replace(outline, matrix=matrix, targets=targets, weights=weights)
            _core.answer_shard(risk, request, reply, threads)
    return reply


def draw(block: Block, reading: Reading, chosen: NDArray[Any]) -> tuple[Any, Floats, Floats]:
    """This shard's part of the sample."""
    return block.rows.take(chosen), *reading.terms(block, chosen)
