"""Closures without a loss, and calls that are refused before they change anything."""

import copy
import math

import pytest
import torch

import statopt.torch as so
from torch_runs import PACED, SCHEDULERS, SEARCHES, batch_loss, build, network, train, weights


@pytest.mark.parametrize("name", SEARCHES)
def test_a_closure_that_returns_nothing_is_as_no_closure(name):
    """Lightning passes one to every step in manual optimisation."""
    ends = []
    for closure in None, lambda: None:
        model = network()
        optimizer, _ = build(name, model.parameters())
        for step in range(10):
            optimizer.zero_grad()
            batch_loss(model, step).backward()
            optimizer.step(closure)
        ends.append(weights(model))
    assert torch.equal(*ends)
    assert not torch.equal(ends[0], weights(network()))


def test_a_trial_that_returns_nothing_is_a_failure():
    ends = []
    for rejected in None, math.nan:
        model = network()
        optimizer, _ = build("SALSA", model.parameters())
        train(model, optimizer, 5)
        optimizer.zero_grad()
        (loss := batch_loss(model, 5)).backward()
        optimizer.step(iter([loss, rejected, rejected, rejected]).__next__)
        ends.append((optimizer.steps, optimizer.rate, weights(model).tolist()))
    assert ends[0] == ends[1]


@pytest.mark.parametrize("argument", ["closure", "evaluate"])
def test_a_loss_in_place_of_a_function_is_refused_at_once(argument):
    model = network()
    optimizer, _ = build("SALSA", model.parameters())
    (loss := batch_loss(model, 0)).backward()
    with pytest.raises(TypeError, match=f"{argument} must be a function"):
        optimizer.step(**{argument: loss})
    assert optimizer.steps == 0


def test_the_average_is_seen_inside_autocast():
    model = network()
    optimizer, _ = build("SASA", model.parameters(), average=True)
    train(model, optimizer, 30)
    with optimizer.averaged(), torch.autocast("cpu"):
        average = batch_loss(model, 0)
    with torch.autocast("cpu"):
        last = batch_loss(model, 0)
        with optimizer.averaged():
            assert batch_loss(model, 0) == average != last
        assert batch_loss(model, 0) == last


@pytest.mark.parametrize("name", PACED)
def test_a_step_inside_the_average_is_refused_and_leaves_no_trace(name):
    model, other = network(), network()
    optimizer, paced = build(name, model.parameters(), average=True)
    train(model, optimizer, 5)
    with paced.averaged():
        copied = copy.deepcopy((model, optimizer, paced))
        with pytest.raises(RuntimeError, match="inside averaged"):
            train(model, optimizer, 1)
    train(model, optimizer, range(5, 10))
    train(other, build(name, other.parameters(), average=True)[0], 10)
    assert torch.equal(weights(model), weights(other))
    train(*copied[:2], 1)
    assert copied[2].steps == 6


@pytest.mark.parametrize("rate", [math.nan, -1.0])
def test_a_scheduler_refuses_an_added_group_with_a_bad_rate(rate):
    model = network()
    optimizer, scheduler = build("AutoLR", model[0].parameters())
    train(model, optimizer, 3)
    optimizer.add_param_group({"params": model[-1].parameters(), "lr": rate})
    before = weights(model)
    with pytest.raises(ValueError, match="lr must be"):
        train(model, optimizer, 1)
    assert torch.equal(weights(model), before)
    optimizer.param_groups[1]["lr"] = 0.03
    train(model, optimizer, 1)
    assert scheduler.steps == 4


def test_the_checkpoint_of_another_model_is_refused():
    model = network()
    source, _ = build("SASA", model.parameters())
    train(model, source, 3)
    target, _ = build("SASA", [torch.zeros(2, *x.shape) for x in model.parameters()])
    with pytest.raises(ValueError, match="state must"):
        target.load_state_dict(source.state_dict())
    assert target.steps == 0
    assert not target.state


@pytest.mark.parametrize("name", SCHEDULERS)
def test_a_resumed_scheduler_shows_its_step(name):
    model = network()
    optimizer, scheduler = build(name, model.parameters())
    train(model, optimizer, 3)
    _, resumed = build(name, model.parameters())
    resumed.load_state_dict(scheduler.state_dict())
    assert resumed.last_epoch == 3


@pytest.mark.parametrize("key", ["total_steps", "average", "wd", "LR"])
def test_a_group_option_that_would_do_nothing_is_refused(key):
    with pytest.raises(ValueError, match=key):
        so.SASA([{"params": network().parameters(), key: 1}], 0.1)


@pytest.mark.parametrize("name", ["QHM", "SASA", "SALSA", "TruncatedSGD", "RDA"])
def test_a_tensor_rate_is_as_a_float(name):
    ends = []
    for lr in 0.25, torch.tensor(0.25):
        model = network()
        optimizer = getattr(so, name)([{"params": [x]} for x in model.parameters()], lr)
        train(model, optimizer, 5, closure=True)
        optimizer.load_state_dict(optimizer.state_dict())
        train(model, optimizer, 5, closure=True)
        ends.append(weights(model))
        assert lr == 0.25
    assert torch.equal(*ends)


def test_qhm_follows_a_tensor_rate_that_is_written_to():
    x, lr = torch.zeros(1), torch.tensor(1.0)
    x.grad, optimizer = torch.ones(1), so.QHM([x], lr, momentum=0)
    lr.fill_(0.5)
    optimizer.step()
    assert x.item() == -0.5


@pytest.mark.parametrize("value", [math.nan, math.inf, -1.0, "0.1"])
@pytest.mark.parametrize(
    ("name", "key"),
    [("QHM", "lr"), ("QHM", "nu"), ("SASA", "momentum"), ("SALSA", "weight_decay"),
     ("TruncatedSGD", "lr"), ("RDA", "l1")],
)  # fmt: skip
def test_a_bad_option_written_to_a_group_never_reaches_the_weights(name, key, value):
    model = network()
    optimizer = getattr(so, name)([{"params": [x]} for x in model.parameters()], 0.1)
    optimizer.param_groups[-1][key] = value
    with pytest.raises((ValueError, TypeError), match=f"^{key} must"):
        train(model, optimizer, 1, closure=True)
    assert torch.equal(weights(model), weights(network()))
