"""Draws the talk's experiments on SASA+, SSLS and SALSA, on a small network."""

from functools import cache, partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from drawing import save
from small_network import DECAY, STEPS_PER_EPOCH, Run, cosine, train
from statopt.optim import QHM, SALSA, SASA, SSLS
from timing import print_header, print_row

EPOCHS, RATE = 60, 1.0
BUDGET = EPOCHS * STEPS_PER_EPOCH


@cache
def run(method: Any, lr: float, epochs: int = EPOCHS, **options: Any) -> Run:
    shared = {"weight_decay": DECAY, "steps_per_epoch": STEPS_PER_EPOCH}
    return train(partial(method, lr=lr, **shared, **options), epochs)


def draw_rate(axes: Any, one: Run, **style: Any) -> None:
    axes.semilogy(np.arange(len(one.rates)) / STEPS_PER_EPOCH, one.rates, **style)


def compare(name: str, columns: dict[str, dict[str, Run]], lowest_rate: float) -> None:
    """A column for each comparison: the rates above, and the training losses below."""
    figure = Figure((max(9, 2.9 * len(columns)), 5.4), layout="constrained")
    grid = figure.subplots(2, len(columns), sharex=True, sharey="row")
    print_header([name, "run", "training loss", "test loss"])
    for (above, below), (title, runs) in zip(grid.T, columns.items(), strict=True):
        for label, one in runs.items():
            draw_rate(above, one, linewidth=1.2)
            below.plot(np.arange(len(one.losses)) + 1, one.losses, label=label)
            print_row(title, label, one.losses[-1], one.test_loss)
        above.set(title=title, ylim=(lowest_rate, 5))
        below.set(xlabel="epochs", ylim=(0.2, 0.8))
        below.legend(fontsize="small", loc="upper right")
    grid[0, 0].set_ylabel("learning rate")
    grid[1, 0].set_ylabel("training loss")
    save(figure, name)


def cuts() -> None:
    runs = {
        "published, cuts to 1/10": run(SASA.published, RATE),
        "published, cuts to 1/2": run(SASA.published, RATE, cut_factor=0.5),
        "the default SASA": run(SASA, RATE),
    }
    figure = Figure((9.5, 6.2), layout="constrained")
    grid = figure.subplots(3, 3, sharex=True, sharey="row")
    for (drift, rate, loss), (title, one) in zip(grid.T, runs.items(), strict=True):
        tests = [(d.step, *d.interval[:3]) for d in one.optimizer.decisions if d.interval]
        steps, mean, low, high = np.transpose(tests)
        colors, half = np.where(low * high <= 0, "tab:red", "tab:gray"), (high - low) / 2
        drift.scatter(steps / STEPS_PER_EPOCH, mean / half, s=10, c=colors)
        drift.axhspan(-1, 1, color="tab:red", alpha=0.1)
        drift.set(title=title, ylim=(-4, 4))
        draw_rate(rate, one)
        rate.set_ylim(1e-6, 4)
        loss.plot(np.arange(EPOCHS) + 1, one.losses)
        loss.set_xlabel("epochs")
    labels = "drift over the interval's\nhalf-width", "learning rate", "training loss"
    for axes, label in zip(grid[:, 0], labels, strict=True):
        axes.set_ylabel(label)
    save(figure, "sasa-cuts")


def sensitivity() -> None:
    def vary(option: str, default: float, *values: float) -> dict[str, Run]:
        changes = {v: {} if v == default else {option: v} for v in values}
        return {f"{v:g}": run(SASA.published, RATE, **change) for v, change in changes.items()}

    columns = {
        "cut_factor": vary("cut_factor", 0.1, 0.1, 0.2, 0.5),
        "confidence": vary("confidence", 0.95, 0.95, 0.8, 0.99),
        "fraction": vary("fraction", 0.25, 0.25, 0.125, 0.5),
        "momentum": {
            "heavy ball": run(SASA.published, RATE),
            "Nesterov": run(SASA.published, RATE, nu=0.9),
            "QHM, nu = 0.7": run(SASA.published, RATE, nu=0.7),
        },
    }
    compare("sasa-sensitivity", columns, 1e-6)


def line_search() -> None:
    def vary(option: str, *values: float) -> dict[str, Run]:
        return {f"{v:g}": run(SSLS.published, 1e-3, 15, **{option: v}) for v in values}

    columns = {
        "smoothing": vary("smoothing", 0.07, 0.02, 0.007),
        "decrease": vary("decrease", 0.1, 0.02, 0.3),
        "starting rate": {f"{lr:g}": run(SSLS.published, lr, 15) for lr in (1e-3, 1e-5, 1.0)},
    }
    compare("ssls", columns, 5e-6)


def salsa() -> None:
    starts = 1e-4, 1e-2, 1.0
    plain = partial(QHM, lr=1.0, weight_decay=DECAY)
    columns = {
        "SALSA.published": {f"from {lr:g}": run(SALSA.published, lr) for lr in starts},
        "SALSA, with total_steps": {
            f"from {lr:g}": run(SALSA, lr, total_steps=BUDGET) for lr in starts
        },
        "warm-up and cosine": {
            f"peak {lr:g}": train(plain, EPOCHS, cosine(lr)) for lr in (0.03, 0.3, 3.0)
        },
    }
    compare("salsa", columns, 1e-6)


if __name__ == "__main__":
    cuts()
    sensitivity()
    line_search()
    salsa()
