"""Algorithms 1 to 3 of the talk, step for step against a plain transcription."""

import math

import numpy as np
import pytest
from scipy import stats

from statopt import optim

BETA, DECAY, EPOCH = 0.8, 0.01, 25
_rng = np.random.default_rng(0)
A = _rng.normal(size=(200, 6))
B = A @ _rng.normal(size=6) + _rng.normal(size=200)


def batches(steps):
    for rows in np.random.default_rng(1).integers(200, size=(steps, 8)):
        a, b = A[rows], B[rows]
        yield (
            lambda x, a=a, b=b: np.mean((a @ x - b) ** 2) / 2,
            lambda x, a=a, b=b: a.T @ (a @ x - b) / 8,
        )


def contains_zero(samples):
    q = math.isqrt(len(samples))
    p = len(samples) // q
    means = np.reshape(samples[-p * q :], (p, q)).mean(axis=1)
    return abs(means.mean()) <= stats.t.ppf(0.975, p - 1) * means.std(ddof=1) / math.sqrt(p)


def transcription(steps, alpha, *, search, test, nu=1.0, yaida=False):
    x, h, k0, deltas, losses, path = np.full(6, 3.0), 0.0, 0, [], [], []
    for k, (f, gradient) in enumerate(batches(steps)):

        def objective(x, f=f):
            return f(x) + DECAY / 2 * x @ x

        g = gradient(x) + DECAY * x
        h = (1 - BETA) * g + BETA * h
        d = (1 - nu) * g + nu * h
        losses.append(objective(x))
        if search:
            eta = 2 * alpha
            for _ in range(2):
                if objective(x - eta * g) < objective(x) - 0.1 * eta * g @ g:
                    break
                eta /= 2
            alpha += (eta - alpha) / math.sqrt(EPOCH)
        if yaida:
            deltas.append(x @ g - alpha / 2 * (1 + BETA) / (1 - BETA) * d @ d)
        else:
            deltas.append(x @ d - alpha / 2 * d @ d)
        x = x - alpha * d
        n = math.ceil((k - k0) / 4)
        if test and n > EPOCH and k % EPOCH == 0:
            falling = stats.linregress(range(n), losses[-n:], alternative="less").pvalue < 0.05
            if search and (contains_zero(deltas[-n:]) or not falling):
                search, k0 = False, k
            elif not search and contains_zero(deltas[-n:]):
                alpha, k0 = alpha / 10, k
        path.append([alpha, *x])
    return np.array(path)


def numpy_path(name, steps, rate, **options):
    x = np.full(6, 3.0)
    optimizer = getattr(optim, name).published([x[:2], x[2:]], rate, **options)
    for f, gradient in batches(steps):
        optimizer.step(np.split(gradient(x), [2]), evaluate=lambda f=f: f(x))
        yield [optimizer.param_groups[0]["lr"], *x]


def torch_path(name, steps, rate, **options):
    torch = pytest.importorskip("torch")
    import statopt.torch

    x = torch.full((6,), 3.0, dtype=torch.float64)
    optimizer = getattr(statopt.torch, name).published([x], rate, **options)
    for f, gradient in batches(steps):

        def closure(f=f, gradient=gradient):
            x.grad = torch.from_numpy(gradient(x.numpy()))
            return f(x.numpy())

        optimizer.step(closure)
        yield [optimizer.param_groups[0]["lr"], *x.tolist()]


@pytest.mark.parametrize("path", [numpy_path, torch_path])
@pytest.mark.parametrize(
    ("name", "rate", "options"),
    [
        ("SASA", 0.3, {}),
        ("SASA", 0.3, {"nu": 0.7}),
        ("SASA", 0.3, {"statistic": "yaida"}),
        ("SSLS", 1e-4, {}),
        ("SSLS", 2.0, {"nu": 0.8}),
        ("SALSA", 1e-3, {}),
    ],
)
def test_follows_the_transcription(path, name, rate, options):
    steps = 150 if name == "SSLS" else 700
    kind = {"search": name != "SASA", "test": name != "SSLS", "yaida": "statistic" in options}
    expected = transcription(steps, rate, nu=options.get("nu", 1.0), **kind)
    common = {"momentum": BETA, "weight_decay": DECAY, "steps_per_epoch": EPOCH}
    found = list(path(name, steps, rate, **common, **options))
    np.testing.assert_allclose(found, expected, rtol=1e-8)
    if name != "SSLS":
        assert np.isclose(expected[1:, 0] / expected[:-1, 0], 0.1).sum() >= 2


def test_salsa_switches_when_the_loss_is_flat_though_the_weights_drift():
    x, noise = np.ones(2), iter(np.random.default_rng(0).normal(size=1000))
    optimizer = optim.SALSA.published(x, 1e-3, steps_per_epoch=20, smoothing=1e-6)
    for _ in range(200):
        optimizer.step(np.ones(2), loss=next(noise), evaluate=lambda: 0.0)
    [switch] = [d for d in optimizer.decisions if not d.routine and d.step]
    assert (switch.verdict, switch.phase) == ("flat", "hold")
    assert switch.interval.low > 0


def test_the_search_needs_losses():
    x = np.ones(2)
    with pytest.raises(TypeError, match=r"^evaluate must be given"):
        optim.SSLS.published(x, steps_per_epoch=10).step(x)
    with pytest.raises(TypeError, match="must return the loss"):
        optim.SSLS.published(x, steps_per_epoch=10).step(x, evaluate=lambda: x)
    assert (x == 1).all()
