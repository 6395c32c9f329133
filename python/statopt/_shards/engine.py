"""Where shards live: the interface, and the engine that keeps them in this process."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from .._arrays import Floats, as_array
from .block import Reading, answer, check_rows

Split = tuple[list[Any], list[int | None]]
"""Handles of an input's row blocks, and their lengths where those are known."""


def is_dask(value: object) -> bool:
    return "dask" in sys.modules and hasattr(type(value), "to_delayed")


def is_sharded(X: Any) -> bool:
    """Whether ``X`` is a Dask collection or a list of matrices."""
    if isinstance(X, list | tuple):
        return len(X) > 0 and getattr(X[0], "ndim", 0) == 2
    return is_dask(X)


def _check_names(shards: Any) -> None:
    """Columns are matched by position, so shards that name theirs must agree."""
    named = [(k, list(part.columns)) for k, part in enumerate(shards) if hasattr(part, "columns")]
    for number, names in named:
        if names != named[0][1]:
            raise ValueError(
                f"X must have the same columns, in the same order, in every shard; "
                f"got {names} in shard {number} after {named[0][1]}"
            )


class Engine:
    """Runs functions on shards. Here a handle is the value itself."""

    def scope(self) -> AbstractContextManager[None]:
        """Work that is still under way when an exception leaves this is dropped."""
        return nullcontext()

    def split(self, X: Any, columns: dict[str, Any]) -> list[Split]:
        """The checked shards of ``X``, then the blocks of each input that has a value a row."""
        _check_names(X)
        rows = [check_rows(part, number, True) for number, part in enumerate(X)]
        lengths = [len(part) for part in rows]
        return [(rows, [*lengths]), *(self.parts(*item, len(X)) for item in columns.items())]

    @staticmethod
    def parts(name: str, value: Any, shards: int) -> Split:
        """``value`` is one array, or a list with an array for each shard."""
        listed = isinstance(value, list | tuple) and len(value) == shards
        listed = listed and all(
            hasattr(part, "__len__") and not np.isscalar(part) for part in value
        )
        arrays = [as_array(name, part) for part in (value if listed else [value])]
        if any(array.ndim == 0 for array in arrays):
            raise ValueError(f"{name} must have an entry for each row; got {value!r}")
        return arrays, [len(array) for array in arrays]

    def cut(self, handle: Any, start: int, stop: int) -> tuple[Any, int, int]:
        """Some rows of a block, in the form that is cheapest to send."""
        return (
            (handle[start:stop], 0, stop - start)
            if type(handle) is np.ndarray
            else (handle, start, stop)
        )

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)

    def gather(self, handles: list[Any]) -> list[Any]:
        return handles

    def group(self, blocks: list[Any]) -> list[list[Any]]:
        """The shards that answer together."""
        return [[block] for block in blocks]

    def total(
        self,
        groups: Sequence[list[Any]],
        reading: Reading,
        request: Floats,
        length: int,
        threads: int,
    ) -> Floats | None:
        """The sum of all answers; ``None`` if the request was lost on its way."""
        return answer(reading, request, length, threads, *(b for group in groups for b in group))
