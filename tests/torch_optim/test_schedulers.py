from functools import partial

import pytest
import torch
from torch import optim

import statopt.torch as so
from torch_runs import batch_loss, full_loss, network, train, weights


def auto(inner, steps=80, **options):
    model = network()
    optimizer = inner(model.parameters())
    scheduler = so.AutoLR(optimizer, total_steps=steps)
    return model, scheduler, train(model, optimizer, steps, **options)


@pytest.mark.parametrize(
    "inner",
    [
        optim.SGD,
        partial(optim.SGD, momentum=0.9, nesterov=True, foreach=True),
        partial(optim.SGD, momentum=0.9, fused=True),
        partial(optim.AdamW, fused=True),
        partial(optim.Adam, lr=torch.tensor(0.1)),
        optim.RMSprop,
        optim.Adagrad,
        optim.Adadelta,
        optim.NAdam,
        partial(so.QHM, lr=1.0, nu=0.7),
    ],
)
def test_trains_with_any_optimizer(inner):
    model, scheduler, _ = auto(inner, 400)
    assert full_loss(model) < 0.12
    assert isinstance(scheduler, optim.lr_scheduler.LRScheduler)
    scheduler.step()
    assert scheduler.last_epoch == 400
    assert scheduler.get_last_lr() == pytest.approx([scheduler.rate])


def test_a_closure_gives_the_same_run():
    assert auto(optim.Adam, closure=True)[2] == auto(optim.Adam)[2]


def test_a_subclass_that_calls_its_parents_step_counts_once():
    class Logged(optim.Adam):
        def step(self, closure=None):
            return super().step(closure)

    expected = auto(optim.Adam)[2]
    assert auto(Logged)[2] == auto(Logged, closure=True)[2] == expected


def test_maximising_mirrors_minimising():
    model = network()
    optimizer = optim.Adam(model.parameters(), maximize=True)
    so.AutoLR(optimizer, total_steps=80)
    for step in range(80):
        optimizer.zero_grad()
        (-batch_loss(model, step)).backward()
        optimizer.step()
    assert torch.equal(weights(model), weights(auto(optim.Adam)[0]))


def test_a_new_scheduler_replaces_the_old():
    model, first, _ = auto(optim.Adam)
    second = so.AutoLR(first.optimizer, total_steps=10)
    train(model, first.optimizer, 10)
    assert (first.steps, second.steps) == (80, 10)


def test_stationary_lr_around_qhm_is_sasa():
    model, other = network(), network()
    optimizer = so.QHM(model.parameters(), 1.0, weight_decay=0.01)
    scheduler = so.StationaryLR(optimizer, steps_per_epoch=64)
    sasa = so.SASA(other.parameters(), 1.0, weight_decay=0.01, steps_per_epoch=64)
    assert train(model, optimizer, 600) == train(other, sasa, 600)
    assert scheduler.decisions == sasa.decisions
    assert sasa.rate == 0.5
