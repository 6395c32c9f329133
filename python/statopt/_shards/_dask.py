"""The engine on a Dask cluster.

Shards are the results of tasks, so Dask recomputes those that a worker takes with it. A round is
one small graph: a task for each worker thread, and a tree of sums.
"""

import math
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.task_spec import Task, TaskRef

from .._arrays import Floats
from .block import Reading, answer, check_rows
from .engine import Engine, Split, is_dask

try:
    from distributed import Future, futures_of, get_client
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'Dask input needs a cluster: pip install "dask[distributed]"'
    ) from error

# Up to this many bytes in all, requests travel inside their tasks and replies come straight back.
SMALL = 1 << 22
FAN_IN = 8

# The tasks of each of Dask's methods of shuffling: peer to peer, by tasks, and on disk.
_SHUFFLE = re.compile(r"shuffle-barrier-|(split-)?(task|simple)shuffle-|zpartd-|barrier-")


class DaskEngine(Engine):
    def __init__(self) -> None:
        try:
            self.client = get_client()
        except ValueError:
            raise ValueError(
                "X must be in memory unless a Dask cluster is at hand; got a Dask collection: "
                "start a dask.distributed.Client, or pass X.compute()"
            ) from None
        self._started: list[Any] = []

    @contextmanager
    def scope(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            # The traceback keeps the futures alive, and their tasks with them.
            if self.client.status == "running":
                self.client.cancel(self._started)
            if isinstance(error, CancelledError):
                raise RuntimeError(
                    "a shard is lost and Dask cannot recompute it: it was scattered to a worker "
                    "that has gone, or cancelled. Build X and y from tasks that read the data, "
                    f"or replicate them. Dask says: {error}"
                ) from error
            raise
        finally:
            self._started = []

    def split(self, X: Any, columns: dict[str, Any]) -> list[Split]:
        lazy = {name: value for name, value in columns.items() if is_dask(value)}
        check_order(X, lazy)
        (blocks, lengths), held = _row_blocks("X", X), bool(futures_of(X))
        check = dask.delayed(check_rows, pure=False)
        splits = {"X": ([check(block, k, held) for k, block in enumerate(blocks)], lengths)}
        # Every task gets a key of our own, which can be cancelled without harm to the user's.
        keep = dask.delayed(_same, pure=False)
        for name, value in lazy.items():
            parts, sizes = _row_blocks(name, value)
            splits[name] = [keep(part) for part in parts], sizes
        # In one call, so that a source that they share is read once.
        started = self.client.compute([task for tasks, _ in splits.values() for task in tasks])
        self._started += started
        futures = iter(started)
        return [
            ([next(futures) for _ in splits[name][0]], splits[name][1])
            if name in splits
            else self.parts(name, columns[name], len(blocks))
            for name in ("X", *columns)
        ]

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self._started.append(self.client.submit(function, *arguments, pure=False))
        return self._started[-1]

    def gather(self, handles: list[Any]) -> list[Any]:
        return list(self.client.gather(handles))

    def group(self, blocks: list[Any]) -> list[list[Any]]:
        """Each worker's shards, dealt among its threads."""
        places, threads = self.client.who_has(blocks), self.client.nthreads()
        held: dict[str, list[Any]] = {}
        for block in blocks:
            held.setdefault(min(places.get(block.key) or [""]), []).append(block)
        counts = {worker: min(threads.get(worker, 1), len(own)) for worker, own in held.items()}
        return [own[k :: counts[at]] for at, own in held.items() for k in range(counts[at])]

    def total(
        self,
        groups: Sequence[list[Any]],
        reading: Reading,
        request: Floats,
        length: int,
        threads: int,
    ) -> Floats | None:
        name, sent = f"statopt-round-{uuid.uuid4().hex}", request
        if request.nbytes * len(groups) > SMALL:
            sent = self.client.scatter(request, hash=False)
            self._started.append(sent)
        graph: dict[Any, Any] = {}
        for k, group in enumerate(groups):
            inputs = (
                TaskRef(f.key) if isinstance(f, Future) else f for f in (sent, length, 1, *group)
            )
            graph[name, 0, k] = Task((name, 0, k), answer, reading, *inputs)
        keys, fan_in = list(graph), FAN_IN if 8 * length * FAN_IN <= SMALL else 2
        while len(keys) > fan_in:
            level, below = keys[0][1] + 1, keys
            keys = [(name, level, k) for k in range(math.ceil(len(below) / fan_in))]
            for k, key in enumerate(keys):
                graph[key] = Task(key, _add, *map(TaskRef, below[k * fan_in : (k + 1) * fan_in]))
        futures = self.client.get(graph, keys, sync=False)
        self._started += futures
        try:
            return _add(*self.gather(futures))
        except CancelledError:
            shards = [block for group in groups for block in group]
            if sent is request or any(block.status in ("cancelled", "error") for block in shards):
                raise
            return None


def _same(value: Any) -> Any:
    return value


def _add(first: Floats, *others: Floats) -> Floats:
    return sum(others, first)


def _shuffles(value: Any) -> set[str]:
    """The names of the tasks that shuffle the rows of a collection."""
    names = {str(key[0] if isinstance(key, tuple) else key) for key in value.__dask_graph__()}
    return {name for name in names if _SHUFFLE.match(name)}


def check_order(X: Any, lazy: dict[str, Any]) -> None:
    """Rows are matched by position, which two shuffles need not agree on."""
    if lazy and (own := _shuffles(X)):
        for name, value in lazy.items():
            theirs = _shuffles(value)
            if theirs and not theirs & own:
                raise ValueError(
                    f"{name} must have its rows in the order of X; got collections that Dask "
                    "shuffles apart (by a sort, set_index or merge). Pass columns of one "
                    "DataFrame as they are, or persist it before taking arrays from it"
                )


def gather_together(columns: list[Any]) -> list[Any]:
    """Dask collections as arrays in this process. What they share is computed once."""
    blocks = dask.compute(*(_row_blocks("y", column)[0] for column in columns))
    return [np.concatenate(parts) for parts in blocks]


def _row_blocks(name: str, value: Any) -> Split:
    """Delayed blocks of whole rows."""
    if not isinstance(value, da.Array):
        # Optimised apart, the columns of one frame get shuffles that order its rows differently.
        blocks = value.to_delayed(optimize_graph=not _shuffles(value))
        return blocks, [None] * len(blocks)
    wanted = "2" if name == "X" else "1 or 2"
    if str(value.ndim) not in wanted:
        raise ValueError(f"{name} must have {wanted} dimensions; got shape {value.shape}")
    if value.ndim == 2 and value.numblocks[1] > 1:
        value = value.rechunk({1: -1})
    lengths = [None if math.isnan(size) else int(size) for size in value.chunks[0]]
    return value.to_delayed().ravel().tolist(), lengths


def _apply(function: Callable[[Any], Any], block: Any, empty: Any) -> Any:
    return function(block) if block.shape[0] else empty


def map_lazily(function: Callable[[Any], Any], X: Any, width: int) -> Any:
    blocks, lengths = _row_blocks("X", X)
    # A row of zeros has the columns checked now, and tells the type of the result.
    if isinstance(X, da.Array):
        probe = np.zeros((1, width if math.isnan(X.shape[1]) else X.shape[1]))
    else:
        probe = type(X._meta)(np.zeros((1, len(X.columns))), columns=X.columns)
    empty = function(probe)[:0]
    apply, shared = dask.delayed(_apply, pure=False), dask.delayed(function, pure=False)
    parts = [
        da.from_delayed(
            apply(shared, block, empty),
            (math.nan if length is None else length, *empty.shape[1:]),
            meta=empty,
        )
        for block, length in zip(blocks, lengths, strict=True)
    ]
    return da.concatenate(parts)
