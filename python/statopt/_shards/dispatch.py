"""The choice of engine. Dask is imported only for data that need it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .engine import Engine, is_dask, is_sharded


def engine_for(X: Any) -> Engine:
    if not is_dask(X):
        return Engine()
    from ._dask import DaskEngine

    return DaskEngine()


def gathered(X: Any, **columns: Any) -> list[Any]:
    """Inputs that have a value for each row of ``X``, each as one array in this process."""
    if not is_sharded(X):
        return [*columns.values()]
    found = {}
    if lazy := {name: value for name, value in columns.items() if is_dask(value)}:
        from ._dask import check_order, gather_together

        if is_dask(X):
            check_order(X, lazy)
        found = dict(zip(lazy, gather_together([*lazy.values()]), strict=True))
    for name, value in columns.items():
        if value is not None and name not in found:
            found[name] = np.concatenate(Engine.parts(name, value, 0 if is_dask(X) else len(X))[0])
    return [found.get(name) for name in columns]


def map_rows(function: Callable[[Any], Any], X: Any, width: int) -> Any:
    """``function`` of each shard, stacked: a lazy array for a Dask collection."""
    if not is_dask(X):
        return np.concatenate([function(part) for part in X if part.shape[0]] or [function(X[0])])
    from ._dask import map_lazily

    return map_lazily(function, X, width)
