from typing import Any

from .._arrays import Floats
from .._risk import Risk
from .._shards import Link
from ..problems import ERM
from ._run import Run

def answer_shard(risk: Risk, request: Floats, reply: Floats, threads: int) -> None: ...
def minimize_sharded(outline: ERM, link: Link, x0: Floats | None, run: Run) -> dict[str, Any]: ...
def zeroing_l1_sharded(outline: ERM, link: Link) -> float: ...
