"""One training run of a task by a method, and a cache of the results on disk."""

import json
import math
import os
from contextlib import nullcontext
from itertools import islice
from pathlib import Path

import torch

import statopt.torch
from training_tasks import TASKS, Task

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "statopt", "training")
SEEDS = 0, 1, 2


def base_optimizer(task: Task, params, rate: float) -> torch.optim.Optimizer:
    if task.optimizer == "adamw":
        return torch.optim.AdamW(params, rate, weight_decay=task.decay, fused=True)
    if task.optimizer == "rmsprop":
        return torch.optim.RMSprop(params, rate, weight_decay=task.decay)
    momentum = 0.9 if task.optimizer == "momentum" else 0.0
    return torch.optim.SGD(params, rate, momentum, weight_decay=task.decay, fused=True)


def _cosine(optimizer, steps: int, warmup: int):
    def factor(step: int) -> float:
        if step < warmup:
            return (step + 1) / warmup
        return (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2

    return torch.optim.lr_scheduler.LambdaLR(optimizer, factor)


def cosine(task: Task, params, rate: float):
    optimizer = base_optimizer(task, params, rate)
    return optimizer, _cosine(optimizer, task.steps, task.steps // 10)


def prodigy(task: Task, params, rate: None):
    """As its authors advise: rate 1 and a cosine without warm-up."""
    from prodigyopt import Prodigy

    optimizer = Prodigy(params, weight_decay=task.decay, decouple=task.optimizer == "adamw")
    return optimizer, _cosine(optimizer, task.steps, 0)


def schedule_free(task: Task, params, rate: None):
    """Its AdamW at the default rate, with a warm-up."""
    from schedulefree import AdamWScheduleFree

    optimizer = AdamWScheduleFree(params, weight_decay=task.decay, warmup_steps=task.steps // 10)
    optimizer.train()
    return optimizer, None


def autolr(task: Task, params, rate: float):
    optimizer = base_optimizer(task, params, rate)
    return optimizer, statopt.torch.AutoLR(optimizer, total_steps=task.steps)


def autolr_no_budget(task: Task, params, rate: float):
    """Not told when the run ends. It is judged by its averaged weights."""
    optimizer = base_optimizer(task, params, rate)
    return optimizer, statopt.torch.AutoLR(optimizer, average=True)


def salsa(task: Task, params, rate: float):
    options = {"momentum": 0.9 if task.optimizer == "momentum" else 0.0, "weight_decay": task.decay}
    return statopt.torch.SALSA(params, rate, total_steps=task.steps, **options), None


def train(task: Task, method, rate: float | None, seed: int) -> float:
    """The validation loss at the end; infinite if the run diverged."""
    torch.manual_seed(seed)
    model = task.model()
    params = list(model.parameters())
    optimizer, scheduler = method(task, params, rate)
    searches = isinstance(optimizer, statopt.torch.SALSA)
    for x, y in task.batches(seed):
        optimizer.zero_grad()
        loss = task.loss(model(x), y)
        if not loss.isfinite():
            return math.inf
        loss.backward()
        if task.clip:
            torch.nn.utils.clip_grad_norm_(params, task.clip, foreach=True)
        if searches:
            optimizer.step(evaluate=lambda: task.loss(model(x), y))  # noqa: B023
        else:
            optimizer.step()
        if scheduler:
            scheduler.step()
    with scheduler.averaged() if method is autolr_no_budget else nullcontext():
        if method is schedule_free:
            optimizer.eval()
        if method in (schedule_free, autolr_no_budget):  # averages need their own batch statistics
            torch.optim.swa_utils.update_bn(islice(task.batches(seed), 50), model)
        loss = task.validation_loss(model)
    return loss if math.isfinite(loss) else math.inf


def cached(name: str, method, rate: float | None, seed: int) -> float:
    path = CACHE / method.__name__ / f"{name}-{rate}-{seed}.json"
    if not path.exists():
        loss = train(TASKS[name], method, rate, seed)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(loss))
    return json.loads(path.read_text())


def mean_loss(name: str, method, rate: float | None = None) -> float:
    return sum(cached(name, method, rate, seed) for seed in SEEDS) / len(SEEDS)


def sweep(name: str) -> dict[float, float]:
    """The first seed's loss on the grid 1, 3, 10, ..., widened until the best is inside it."""
    grid = [float(f"{digit}e{power}") for power in range(-8, 4) for digit in (1, 3)]
    losses, best = {}, TASKS[name].rate
    while True:
        at = grid.index(best)
        losses |= {rate: cached(name, cosine, rate, 0) for rate in grid[at - 1 : at + 2]}
        if (best := min(sorted(losses), key=losses.get)) == grid[at]:
            return losses


def tuned(name: str) -> tuple[float, float]:
    """The sweep's best mean loss and its rate. Rates within 1% of the best get all the seeds."""
    losses = sweep(name)
    close = [rate for rate, loss in losses.items() if loss <= 1.01 * min(losses.values())]
    return min((mean_loss(name, cosine, rate), rate) for rate in close)
