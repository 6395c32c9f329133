"""State written in format 1 must open, and carry on, in every later release."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

import statopt.torch as so
from statopt import optim, stats
from torch_runs import build, full_loss, network, train

STORED = Path(__file__).parent / "stored"
STEPS = {"SASA": 425, "SALSA": 60, "AutoLR": 60, "StationaryLR": 425, "published": 60}


def fresh(name):
    model = network()
    if name == "published":
        return model, *[so.SALSA.published(model.parameters(), steps_per_epoch=64)] * 2
    return model, *build(
        name, model.parameters(), total_steps=900, steps_per_epoch=64, average=True
    )


@pytest.mark.parametrize("name", STEPS)
def test_a_torch_checkpoint(name):
    stored, parts = torch.load(STORED / "format-1.pt")[name], fresh(name)
    for part, state in zip(parts, stored["states"], strict=True):
        part.load_state_dict(state)
    assert (parts[2].steps, parts[2].rate) == (STEPS[name], stored["rate"])
    assert len(parts[2].decisions) == stored["decisions"]
    train(*parts[:2], range(STEPS[name], 500))
    assert full_loss(parts[0]) < 0.25


def test_numpy_state_and_pickled_streams():
    stored = pickle.loads((STORED / "format-1.pickle").read_bytes())
    x = np.ones(3)
    optimizer = optim.SASA(x, 1.0)
    optimizer.load_state_dict(stored["SASA"])  # one step at rate 0.5, with a gradient of ones
    optimizer.step(np.zeros(3))
    np.testing.assert_allclose(x, 1 - 0.5 * 0.9 * 0.1)

    samples = np.arange(20.0)  # the streams have taken the first half
    for stream in stored["streams"]:
        stream.update(samples[10:])
    olbm, test = (stream.interval() for stream in stored["streams"])
    assert olbm == pytest.approx(stats.mean_interval(samples, batch_size=3))
    assert test == pytest.approx(stats.mean_interval(samples[15:]))
