"""Data in shards: on a Dask cluster, or in a list.

``block`` is what runs where a shard is, ``engine`` how it is run, ``table`` the checked data, and
``link`` what the core's solvers talk to. Only ``_dask`` imports Dask.
"""

from .dispatch import gathered, map_rows
from .engine import is_sharded
from .link import Link
from .table import ShardedRisk, Table

__all__ = ["Link", "ShardedRisk", "Table", "gathered", "is_sharded", "map_rows"]
