"""Sends CPU tensors to the Rust kernels, and all others to their twins in ``_foreach``."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .. import _core
from ..optim._backend import Columns, Kernel, Scalar
from ._foreach import TWINS, widest

# DLPack's C exchange table is the only export that takes a tensor which requires a gradient.
_HOST_TYPES = (Tensor, torch.nn.Parameter) if hasattr(Tensor, "__dlpack_c_exchange_api__") else ()

# Elements given to a twin at once, which bounds its temporaries.
_BATCH = 2**24

_CPU, _DISTRIBUTED = torch.device("cpu"), dist.is_available()


class TorchBackend:
    def __init__(self) -> None:
        self.process_group: Any = None
        self._device = _CPU  # where the processes exchange scalars

    def run(self, kernel: Kernel, written: Columns, read: Columns, *scalars: Any) -> list[Scalar]:
        columns = every = [*written, *read]
        first = columns[0]
        away = [at for at, x in enumerate(first) if type(x) not in _HOST_TYPES or not x.is_cpu]
        here: Sequence[int] = range(len(first))
        if away:
            here = sorted(set(here).difference(away))
            columns = [[column[at] for at in here] for column in every]
        arrays = _core.Arrays(columns, len(written), torch.get_num_threads())
        sums: list[Scalar] = kernel(arrays, *scalars)
        if away := away + [here[at] for at in arrays.misfits]:
            self._device = first[away[0]].device
            with torch.no_grad():
                for shards, batch in _batches([[column[at] for column in every] for at in away]):
                    parts = TWINS[kernel](batch, *scalars)
                    sums = [s + shards * self._near(p) for s, p in zip(sums, parts, strict=True)]
        if written:
            torch.autograd.graph.increment_version(first)
            torch.clear_autocast_cache()  # it holds casts of the old values
        return sums

    def _near(self, scalar: Scalar) -> Scalar:
        return scalar.to(self._device) if isinstance(scalar, Tensor) else scalar

    def fetch(self, scalars: Sequence[Scalar], *, local: bool = False) -> list[float]:
        """One transfer. In a distributed job, the mean over the processes.

        A sum over a sharded tensor was multiplied by the number of shards, so its mean is its
        total. A sum over a replicated tensor is the same everywhere.
        """
        shared = not local and _DISTRIBUTED and dist.is_initialized()
        if not scalars or (not shared and (self._device == _CPU or not _any_tensor(scalars))):
            return [*map(float, scalars)]
        dtype = widest(self._device)
        values = torch.stack(
            [torch.as_tensor(s, dtype=dtype, device=self._device) for s in scalars]
        )
        if shared:
            dist.all_reduce(values, group=self.process_group)
            values /= dist.get_world_size(self.process_group)
        return values.tolist()

    def trains(self, x: Tensor) -> bool:
        return x.requires_grad or x.grad is not None

    def holds_floats(self, value: object) -> bool:
        if not isinstance(value, Tensor) or value.layout is not torch.strided:
            return False
        return value.is_floating_point() or value.is_complex()

    def zeros_like(self, x: Tensor) -> Tensor:
        return torch.zeros_like(x)

    def copy(self, source: Tensor, like: Tensor) -> Tensor:
        return torch.empty_like(like).copy_(source.detach())


def _any_tensor(scalars: Sequence[Scalar]) -> bool:
    return any(isinstance(scalar, Tensor) for scalar in scalars)


def _batches(rows: list[list[Tensor]]) -> Iterator[tuple[int, list[list[Tensor]]]]:
    """Columns of local, real tensors of one device and type, and their number of shards."""
    alike: dict[tuple[int, torch.device, torch.dtype], list[list[Tensor]]] = {}
    for row in rows:
        shards, row = _local(row)
        if row[0].is_complex():
            row = [torch.view_as_real(tensor.resolve_conj()) for tensor in row]
        alike.setdefault((shards, row[0].device, row[0].dtype), []).append(row)
    for (shards, _, _), members in alike.items():
        start = size = 0
        for end, row in enumerate(members, 1):
            size += row[0].numel()
            if size >= _BATCH or end == len(members):
                yield shards, [list(column) for column in zip(*members[start:end], strict=True)]
                start, size = end, 0


def _local(row: list[Any]) -> tuple[int, list[Tensor]]:
    """This process's part of a row of ``DTensor``, and how many distinct parts there are."""
    placements = getattr(row[0], "placements", None)
    if placements is None:
        return 1, row
    if any(tensor.placements != placements for tensor in row):
        found = [tensor.placements for tensor in row]
        raise ValueError(f"a gradient must be distributed as its parameter is; got {found}")
    sizes = zip(row[0].device_mesh.shape, placements, strict=True)
    shards = math.prod(size for size, placement in sizes if not placement.is_replicate())
    return shards, [tensor.to_local() for tensor in row]
