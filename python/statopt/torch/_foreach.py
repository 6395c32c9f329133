"""The Rust kernels again, in torch's multi-tensor operations, for tensors on other devices.

A twin takes its kernel's columns, then its scalars, and returns the sums as tensors on the device.
Nothing here waits for the device.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from .. import _core
from ..optim._backend import Kernel, Scalar

Tensors = list[Tensor]
Twin = TypeVar("Twin", bound=Callable[..., list[Scalar]])

TWINS: dict[Kernel, Callable[..., list[Scalar]]] = {}


def twin_of(kernel: Kernel) -> Callable[[Twin], Twin]:
    def register(twin: Twin) -> Twin:
        TWINS[kernel] = twin
        return twin

    return register


def widest(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


def flat(tensors: Sequence[Tensor]) -> Tensor:
    """One new vector, of at least single precision."""
    joined = torch.cat([tensor.reshape(-1) for tensor in tensors])
    return joined.to(torch.promote_types(joined.dtype, torch.float32))


def dot(a: Sequence[Tensor], b: Sequence[Tensor]) -> Tensor:
    return flat(a).to(widest(a[0].device)).mul_(flat(b)).sum()


def squares(a: Sequence[Tensor]) -> Tensor:
    norms = torch._foreach_norm(list(a), 2, dtype=widest(a[0].device))
    return torch.stack(norms).square().sum()


@twin_of(_core.squared_norm)
def squared_norm(columns: list[Tensors]) -> list[Scalar]:
    return [squares(columns[0])]


@twin_of(_core.squared_distance)
def squared_distance(columns: list[Tensors]) -> list[Scalar]:
    return [squares(torch._foreach_sub(columns[0], columns[1]))]


@twin_of(_core.products)
def products(columns: list[Tensors]) -> list[Scalar]:
    a, b = columns
    return [squares(a), dot(a, b), squares(b)]


@twin_of(_core.compare)
def compare(columns: list[Tensors]) -> list[Scalar]:
    previous, x, g, start = columns
    step = torch._foreach_sub(x, previous)
    torch._foreach_copy_(previous, x)
    return [dot(g, step), dot(g, torch._foreach_sub(x, start)), squares(step), squares(g)]


@twin_of(_core.blend)
def blend(columns: list[Tensors], keep: float, take: float) -> list[Scalar]:
    y, x = columns
    if keep == 0:
        torch._foreach_copy_(y, x if take == 1 else torch._foreach_mul(x, take))
    elif keep == 1 - take:  # one rounding, which matters to an average in half precision
        torch._foreach_lerp_(y, x, take)
    else:
        torch._foreach_mul_(y, keep)
        torch._foreach_add_(y, x, alpha=take)
    return []


@twin_of(_core.qhm)
def qhm(
    columns: list[Tensors],
    rate: float,
    momentum: float,
    nu: float,
    decay: float,
    statistic: str | None,
) -> list[Scalar]:
    x, g = columns[0], columns[-1]
    d = g = list(torch._foreach_add(g, x, alpha=decay)) if decay else g
    if len(columns) == 3:
        torch._foreach_lerp_(h := columns[1], g, 1 - momentum)
        d = h if nu == 1 else list(torch._foreach_lerp(g, h, nu))
    else:
        momentum = 0.0
    gathered: Scalar = 0.0
    if statistic == "drift":
        gathered = dot(x, d) - rate / 2 * squares(d)
    elif statistic == "yaida":
        gathered = dot(x, g) - rate / 2 * (1 + momentum) / (1 - momentum) * squares(d)
    torch._foreach_add_(x, d, alpha=-rate)
    return [squares(x) if statistic == "norm" else gathered]
