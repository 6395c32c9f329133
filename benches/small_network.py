"""A perceptron for Fashion-MNIST in NumPy, small enough that a run takes a second or two."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

import corpora

ROWS, BATCH, HIDDEN, DECAY = 12_800, 64, 64, 2e-3
STEPS_PER_EPOCH = ROWS // BATCH


@dataclass
class Run:
    optimizer: Any
    rates: list[float]  # at each step
    losses: list[float]  # the mean training loss of each epoch
    test_loss: float


@cache
def images(split: str) -> corpora.Data:
    """At half the resolution."""
    pixels, labels = (part[:ROWS] for part in corpora.fashion_mnist(split))
    halved = pixels.reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4)).reshape(-1, 196)
    return ((halved - 0.286) / 0.33).astype(np.float32), labels


def forward(params: list[Any], x: Any, y: Any) -> tuple[float, Any, Any]:
    """The loss, the hidden layer and the classes' probabilities."""
    hidden = np.maximum(x @ params[0] + params[1], 0)
    scores = hidden @ params[2] + params[3]
    scores -= scores.max(axis=1, keepdims=True)
    odds = np.exp(scores)
    totals = odds.sum(axis=1)
    loss = np.mean(np.log(totals) - scores[np.arange(len(y)), y])
    return float(loss), hidden, odds / totals[:, None]


def loss_of(params: list[Any], x: Any, y: Any) -> float:
    return forward(params, x, y)[0]


def backward(params: list[Any], x: Any, y: Any) -> tuple[float, list[Any]]:
    loss, hidden, errors = forward(params, x, y)
    errors[np.arange(len(y)), y] -= 1
    errors /= len(y)
    inner = errors @ params[2].T * (hidden > 0)
    return loss, [x.T @ inner, inner.sum(axis=0), hidden.T @ errors, errors.sum(axis=0)]


@np.errstate(all="ignore")
def train(
    build: Callable[[list[Any]], Any],
    epochs: int,
    schedule: Callable[[float], float] | None = None,
    seed: int = 0,
) -> Run:
    """``build`` makes the optimiser, and ``schedule`` maps the share of the run done to a rate."""
    rng, (pixels, labels) = np.random.default_rng(seed), images("train")
    params = []
    for shape in (196, HIDDEN), (HIDDEN, 10):
        weights = rng.normal(0, shape[0] ** -0.5, shape)
        params += [weights.astype(np.float32), np.zeros(shape[1], np.float32)]
    run = Run(build(params), [], [], np.inf)
    group = run.optimizer.param_groups[0]
    for _ in range(epochs):
        total = 0.0
        for rows in rng.permutation(ROWS).reshape(-1, BATCH):
            if schedule:
                group["lr"] = schedule(len(run.rates) / (epochs * STEPS_PER_EPOCH))
            batch = params, pixels[rows], labels[rows]
            loss, gradients = backward(*batch)
            if not loss < 1e6:  # It has diverged.
                return run
            run.optimizer.step(gradients, loss=loss, evaluate=partial(loss_of, *batch))
            run.rates.append(group["lr"])
            total += loss
        run.losses.append(total / STEPS_PER_EPOCH)
    run.test_loss = loss_of(params, *images("t10k"))
    return run


def cosine(peak: float) -> Callable[[float], float]:
    """A linear warm-up over a tenth of the run, then half a cosine."""
    return lambda t: peak * (10 * t if t < 0.1 else (1 + np.cos(np.pi * (t - 0.1) / 0.9)) / 2)
