"""State written in format 1 must open, and carry on, in every later release."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.distributed.checkpoint.state_dict import (
    get_optimizer_state_dict,
    set_optimizer_state_dict,
)

import statopt.torch as so
from statopt import optim, stats
from torch_runs import build, full_loss, network, train, weights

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


@pytest.mark.filterwarnings("ignore:statopt sets")
@pytest.mark.parametrize("scheduler", [so.AutoLR, so.StationaryLR])
@pytest.mark.parametrize("optimizer", [so.QHM, torch.optim.AdamW])
def test_a_resume_through_the_distributed_helpers_is_exact(optimizer, scheduler):
    def start():
        model = network()
        own = optimizer(model.parameters(), 1e-2, weight_decay=0.1)
        return model, own, scheduler(own, total_steps=200)

    def run(model, own, steps):
        for _ in range(steps):
            sum(x.sin().sum() for x in model.parameters()).backward()
            own.step()
            own.zero_grad()

    (model, own, pacer), (twin, other, its) = start(), start()
    run(model, own, 80)
    twin.load_state_dict(model.state_dict())
    its.load_state_dict(pacer.state_dict())
    set_optimizer_state_dict(twin, other, copy.deepcopy(get_optimizer_state_dict(model, own)))
    run(model, own, 20)
    run(twin, other, 20)
    assert torch.equal(weights(twin), weights(model))
    with pytest.raises(ValueError, match="use a scheduler"):
        set_optimizer_state_dict(
            twin, so.SASA(twin.parameters(), 0.1), {"state": {}, "param_groups": []}
        )


def test_a_hook_may_fit_a_state_to_a_new_head():
    old, new = (torch.ones(size, requires_grad=True) for size in (2, 3))
    old.grad, optimizer = torch.ones(2), so.QHM([old], 0.5)
    optimizer.step()
    resumed = so.QHM([new], 0.1)
    resumed.register_load_state_dict_pre_hook(lambda _, state: state | {"state": {}})
    resumed.load_state_dict(optimizer.state_dict())
    assert resumed.param_groups[0]["lr"] == 0.5


def test_a_state_is_refused_in_a_type_that_cannot_hold_it():
    def resumed(kind):
        x, half = (
            torch.ones(2, dtype=t, requires_grad=True) for t in (torch.float32, torch.float16)
        )
        x.grad, half.grad, optimizer = torch.full([2], 1e7), torch.ones_like(half), kind([x], 1e-7)
        x.grad /= 1 if kind is so.QHM else 1e7
        optimizer.step()
        (other := kind([half], 0.1)).load_state_dict(optimizer.state_dict())
        other.step()

    with pytest.raises(ValueError, match="infinity"):
        resumed(so.QHM)
    with pytest.raises(TypeError, match="float32"):
        resumed(so.RDA)
