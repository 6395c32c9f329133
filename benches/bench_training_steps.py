"""Every optimiser's step beside the fastest way to take the same step without statopt."""

from functools import partial

import numpy as np
import torch
from scipy.linalg.blas import get_blas_funcs
from torch.optim.lr_scheduler import CosineAnnealingLR

import statopt.torch
from statopt import optim
from timing import best_times, print_header, print_row

DECAY = 1e-4
OPTIONS = {"RDA": {"l1": 1e-3}, "TruncatedSGD": {}}
SHAPES = {
    "1 of 10": [10],
    "100 of 256": [256] * 100,
    "1 of 30,000": [30_000],
    "8 of 1M": [10**6] * 8,
}


def numpy_qhm(params, gradients):
    """Heavy ball with weight decay, in place, through BLAS where that has the type."""
    averages = [np.zeros_like(x) for x in params]
    axpy, scal = get_blas_funcs(["axpy", "scal"], params)

    def by_blas():
        for x, h, g in zip(params, averages, gradients, strict=True):
            axpy(axpy(x, axpy(g, scal(0.9, h)), a=DECAY), x, a=-1e-4)

    def by_numpy():
        for x, h, g in zip(params, averages, gradients, strict=True):
            h *= 0.9
            h += g + DECAY * x
            x -= 1e-4 * h

    return by_numpy if params[0].itemsize == 2 else by_blas


def numpy_truncated(params, gradients):
    def step():
        rate = min(1e-3, 1.0 / sum(float(g @ g) for g in gradients))
        for x, g in zip(params, gradients, strict=True):
            x -= rate * g

    return step


def numpy_rda(params, gradients):
    states = [(x, g, x.copy(), np.zeros_like(x)) for x, g in zip(params, gradients, strict=True)]

    def step():
        for x, g, center, total in states:
            total += g
            np.multiply(total, -1e-4, out=x)
            x += center
            x -= x.clip(-1e-3, 1e-3)

    return step


def ours_numpy(name, params, gradients):
    kind = getattr(optim, name)
    optimizer = kind(params, 1e-3, **OPTIONS.get(name, {"weight_decay": DECAY}))
    return partial(optimizer.step, gradients, loss=1.0)


def torch_sgd(params):
    return torch.optim.SGD(params, 1e-4, momentum=0.9, weight_decay=DECAY, fused=True).step


class Plain(torch.optim.Optimizer):
    """A step in torch's multi-tensor operations, as a user would write it."""

    def __init__(self, update, params):
        super().__init__(params, {})
        self.update = update
        self.kept = [x.detach().clone() for x in params], [torch.zeros_like(x) for x in params]

    @torch.no_grad()
    def step(self):
        params = self.param_groups[0]["params"]
        self.update(params, [x.grad for x in params], *self.kept)


def torch_truncated(params, gradients, *_):
    squares = torch.stack(torch._foreach_norm(gradients)).float().square().sum().item()
    torch._foreach_add_(params, gradients, alpha=-min(1e-3, 1.0 / squares))


def torch_rda(params, gradients, centers, totals):
    torch._foreach_add_(totals, gradients)
    for x, center, total in zip(params, centers, totals, strict=True):
        x.copy_(torch.nn.functional.softshrink(torch.add(center, total, alpha=-1e-4), 1e-3))


def ours_torch(name, params):
    kind = getattr(statopt.torch, name)
    optimizer = kind(params, 1e-3, **OPTIONS.get(name, {"weight_decay": DECAY}))
    return partial(optimizer.step, loss=1.0)


def scheduled(schedule, params):
    optimizer = torch.optim.AdamW(params, 1e-6, fused=True)
    scheduler = schedule(optimizer)
    return lambda: (optimizer.step(), scheduler.step())


def arrays(sizes, dtype):
    rng = np.random.default_rng(0)
    return [[rng.uniform(0.5, 1, size).astype(dtype) for size in sizes] for _ in range(2)]


def tensors(sizes, dtype):
    params, gradients = ([torch.tensor(a, dtype=dtype) for a in c] for c in arrays(sizes, "f4"))
    for x, g in zip(params, gradients, strict=True):
        x.requires_grad_().grad = g
    return [params]


def speed_up(builders, data):
    """The peer's time over ours. Ten steps are a whole cycle of the default statistic."""
    steps = {at: build(*data()) for at, build in enumerate(builders)}
    for step in steps.values():
        step()  # makes its state
    tens = {at: lambda step=step: [step() for _ in range(10)] for at, step in steps.items()}
    ours, theirs = best_times(tens, repeats=30, patience=0.5).values()
    return theirs / ours


def table(title, make, rows):
    print_header([title, "Type", *SHAPES])
    for name, builders, dtypes in rows:
        for dtype in dtypes:
            # NumPy takes minutes over large arrays of float16.
            shapes = [sizes for sizes in SHAPES.values() if dtype != "float16" or sum(sizes) < 1e6]
            found = [speed_up(builders, partial(make, sizes, dtype)) for sizes in shapes]
            print_row(name, str(dtype).removeprefix("torch."), *found, *[""] * (4 - len(found)))


if __name__ == "__main__":
    torch.set_num_threads(1)
    peers = {"QHM": numpy_qhm, "SASA": numpy_qhm, "TruncatedSGD": numpy_truncated, "RDA": numpy_rda}
    types = {"QHM": ["float64", "float32", "float16"]}
    rows = [
        (name, (partial(ours_numpy, name), peer), types.get(name, ["float64"]))
        for name, peer in peers.items()
    ]
    table("statopt.optim", arrays, rows)

    peers = {"QHM": torch_sgd, "SASA": torch_sgd}
    peers["TruncatedSGD"] = lambda params: Plain(torch_truncated, params).step
    peers["RDA"] = lambda params: Plain(torch_rda, params).step
    types = {"QHM": [torch.float64, torch.float32, torch.float16, torch.bfloat16]}
    rows = [
        (name, (partial(ours_torch, name), peer), types.get(name, [torch.float32]))
        for name, peer in peers.items()
    ]
    cosine = partial(scheduled, partial(CosineAnnealingLR, T_max=10**6))
    for name, schedule in [
        ("StationaryLR", statopt.torch.StationaryLR),
        ("AutoLR, warming up", partial(statopt.torch.AutoLR, max_lr=1e-6)),
    ]:
        rows.append((name, (partial(scheduled, schedule), cosine), [torch.float32]))
    table("statopt.torch", tensors, rows)
