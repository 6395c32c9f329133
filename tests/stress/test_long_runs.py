"""The controller's memory is bounded, however many steps it sees."""

import pickle

import numpy as np
import pytest

from statopt import _core, optim


def test_the_record_is_thinned_and_still_spans_the_run():
    """Every other search succeeds at once, and the rest fail, so each step makes a decision."""
    x = np.ones(1)
    optimizer = optim.SSLS.published(x, steps_per_epoch=100, smoothing=1e-4)
    for step in range(25_000):
        optimizer.step(x, evaluate=lambda up=step % 2: 1.0 if up else -1.0, loss=0.0)
    steps = [decision.step for decision in optimizer.decisions]
    assert len(steps) < 15_000
    assert steps[:2000] == [0, *range(1999)]
    assert np.diff([*steps, 25_000]).max() < 20


@pytest.mark.parametrize(("drift", "verdict"), [(0.0, "stationary"), (0.02, "drifting")])
def test_merged_samples_give_the_interval_of_all(drift, verdict):
    """The first test is due after an eighth of the budget, and sees the last quarter of that."""
    settings = {"total_steps": 4_000_000, "statistic": "yaida", "warmup": False}
    controller = _core.Controller.adaptive(1.0, settings)
    samples = drift + np.random.default_rng(0).normal(size=500_000)
    for at, part in enumerate(samples.reshape(-1, 100).tolist()):
        controller.observe(part)
        for _ in part:
            controller.advance()
        if at == 4990:
            stored = pickle.dumps(controller)
            controller = pickle.loads(stored)
    assert len(stored) < 9 * 2**15
    [last] = controller.decisions(1)
    assert last["verdict"] == verdict
    assert last["interval"]["mean"] == pytest.approx(samples[-125_000:].mean(), abs=4e-4)
    width = last["interval"]["high"] - last["interval"]["low"]
    assert width == pytest.approx(2 * 1.96 / 125_000**0.5, rel=0.15)
