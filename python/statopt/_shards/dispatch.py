"""The choice of engine. Dask is imported only for data that need it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .engine import Engine, is_dask


def engine_for(X: Any) -> Engine:
    if not is_dask(X):
        return Engine()
    from ._dask import DaskEngine

    return DaskEngine()


def map_rows(function: Callable[[Any], Any], X: Any, width: int) -> Any:
    """``function`` of each shard, stacked: a lazy array for a Dask collection."""
    if not is_dask(X):
        return np.concatenate([function(part) for part in X if part.shape[0]] or [function(X[0])])
    from ._dask import map_lazily

    return map_lazily(function, X, width)
