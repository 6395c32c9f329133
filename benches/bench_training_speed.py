"""The cost of a step beside torch's fused SGD, and what AutoLR adds to a whole run."""

import math
import statistics
import time
from dataclasses import replace
from itertools import cycle

import torch
from torch import nn

import statopt.torch
from timing import best_times, print_header, print_row
from training_runs import base_optimizer
from training_tasks import TASKS

OPTIONS = {"momentum": 0.9, "weight_decay": 5e-4}
OPTIMIZERS = {
    "fused": lambda params: torch.optim.SGD(params, 1e-3, fused=True, **OPTIONS),
    "SASA": lambda params: statopt.torch.SASA(params, 1e-2, **OPTIONS),
    "published": lambda params: statopt.torch.SASA.published(
        params, 1e-2, steps_per_epoch=1000, **OPTIONS
    ),
}


def resnet18_sized() -> nn.Module:
    """The 62 tensors and 11.7M values of ResNet-18, in a chain that is cheap to run."""
    widths = [64] * 5 + [128] * 4 + [256] * 4 + [512] * 4
    layers = [nn.Conv2d(3, 64, 7, padding=3, bias=False), nn.BatchNorm2d(64)]
    for before, after in zip(widths, widths[1:], strict=False):  # noqa: RUF007
        if before != after:
            layers += [nn.Conv2d(before, before, 1, bias=False), nn.BatchNorm2d(before)]
        layers += [nn.Conv2d(before, after, 3, padding=1, bias=False), nn.BatchNorm2d(after)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))


def small_tensors() -> nn.Module:
    return nn.Sequential(*(nn.Linear(16, 16) for _ in range(100)))


def step_seconds(model, shape, dtype, in_loop, steps):
    """The time inside ``step``: the mean over a cycle of ten steps of each one's least time.

    A cycle holds one measurement of the default statistic.
    """
    inputs, sides = torch.randn(shape, dtype=dtype), {}
    for name, build in OPTIMIZERS.items():
        network = model().to(dtype)
        for x in network.parameters():
            x.grad = torch.randn_like(x)
        sides[name] = network, build(network.parameters()), [math.inf] * 10
    for _ in range(steps // 10):
        for network, optimizer, least in sides.values():
            for at in range(10):
                if in_loop:
                    optimizer.zero_grad()
                    network(inputs).square().mean().backward()
                start = time.perf_counter()
                optimizer.step()
                least[at] = min(least[at], time.perf_counter() - start)
    return {name: statistics.mean(least) for name, (_, _, least) in sides.items()}


def step_table():
    print_header(["Parameters", "Threads", "Timed", "Fused SGD, ms", "SASA", "SASA.published"])
    cases = [
        ("ResNet-18-sized", resnet18_sized, (2, 3, 2, 2), torch.float32, 40),
        ("200 small tensors", small_tensors, (8, 16), torch.float32, 200),
        ("ResNet-18-sized, bf16", resnet18_sized, (1,), torch.bfloat16, 40),
        ("ResNet-18-sized, float16", resnet18_sized, (1,), torch.float16, 40),
    ]
    for name, model, shape, dtype, steps in cases:
        for threads in 1, 2:
            torch.set_num_threads(threads)
            for in_loop in [False, True] if dtype == torch.float32 else [False]:
                fused, *ours = step_seconds(model, shape, dtype, in_loop, steps).values()
                place = "in a loop" if in_loop else "alone"
                print_row(name, threads, place, 1e3 * fused, *(seconds / fused for seconds in ours))


def overhead(task):
    """A plain step's seconds, and what AutoLR adds to it on average over the task's run.

    Steps with and without the scheduler take turns, in each phase, and medians are compared.
    """
    batches = cycle(list(replace(task, steps=20).batches(0)))

    def trainer(schedule):
        model = task.model()
        optimizer = base_optimizer(task, model.parameters(), 1e-6)
        scheduler = schedule(optimizer)

        def run():
            for _ in range(10):
                x, y = next(batches)
                optimizer.zero_grad()
                task.loss(model(x), y).backward()
                optimizer.step()
                if scheduler:
                    scheduler.step()

        return run

    calls = {
        "plain": trainer(lambda _: None),
        "cosine": trainer(lambda o: torch.optim.lr_scheduler.CosineAnnealingLR(o, 10**6)),
        "warmup": trainer(lambda o: statopt.torch.AutoLR(o, total_steps=10**6, max_lr=1e-6)),
        "after": trainer(statopt.torch.StationaryLR),  # AutoLR's second phase: dearer than its last
    }
    rounds = [best_times(calls, repeats=1) for _ in range(min(90, task.steps // 30))]
    added = {k: statistics.median(r[k] / r["plain"] - 1 for r in rounds) for k in calls}
    share = min(0.3, 1000 / task.steps)
    whole = share * added["warmup"] + (1 - share) * added["after"]
    return (
        min(r["plain"] for r in rounds) / 10,
        added["warmup"],
        added["after"],
        whole,
        added["cosine"],
    )


def overhead_table():
    torch.set_num_threads(1)
    shares = "In the warm-up", "After it", "Whole run", "CosineAnnealingLR"
    print_header(["Task", "Plain step, ms", *(f"{name}, %" for name in shares)])
    for name in "regression", "short", "lstm", "transformer", "resnet", "pretrained":
        seconds, *added = overhead(TASKS[name])
        print_row(name, 1e3 * seconds, *(f"{100 * share:.1f}" for share in added))


if __name__ == "__main__":
    step_table()
    overhead_table()
