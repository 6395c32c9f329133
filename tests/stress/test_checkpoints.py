"""Every single fault in a checkpoint is refused with the state untouched, or does no harm."""

import copy
import math
import pickle

import numpy as np
import pytest
import torch

import statopt.torch
from statopt import optim, stats

NAMES = "QHM", "SASA", "SSLS", "SALSA", "published", "AutoLR", "StationaryLR", "TruncatedSGD", "RDA"
MISSING = object()


class Training:
    """Two groups, a few steps into a run. ``part`` is what is stored."""

    def __init__(self, library, name, steps=12):
        self.torch = library is statopt.torch
        self.params = [np.linspace(1, 2, 3), np.ones((2, 2))]
        if self.torch:
            self.params = [torch.tensor(x, requires_grad=True) for x in self.params]
        groups = [{"params": [x]} for x in self.params]
        options = {"total_steps": 100, "average": True}
        if name == "published":
            self.optimizer = self.part = library.SALSA.published(groups, steps_per_epoch=5)
        elif name.endswith("LR"):
            self.optimizer = library.QHM(groups, 0.1)
            self.part = getattr(library, name)(self.optimizer, **options)
        else:
            options = options if name.startswith("S") else {}
            self.optimizer = self.part = getattr(library, name)(groups, 0.1, **options)
        self.train(steps)

    def loss(self):
        return sum((x * x).sum() for x in self.params) / 2

    def train(self, steps):
        for _ in range(steps):
            if self.torch:
                for x in self.params:
                    x.grad = x.detach().clone()
            gradients = [] if self.torch else [[x.copy() for x in self.params]]
            self.optimizer.step(*gradients, loss=self.loss().item(), evaluate=self.loss)
        return self.loss().item()


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def faults(value):
    """Damaged versions of one entry, and whether each must be refused."""
    yield from [("text", True), ([[0.5]], True), (MISSING, False), (None, False)]
    if hasattr(value, "shape"):
        damaged = value[:1], value * math.nan, value > 0, 1.0, None
        yield from ((item, True) for item in damaged)
    elif isinstance(value, dict | list):
        yield from [(type(value)(), False), (1.0, True)]
    elif isinstance(value, float | int):
        yield from [(math.nan, True), (np.ones(2), True)]
        yield from ((number, False) for number in (math.inf, -1, 0, 2**64 - 1))


def damaged(state, path=()):
    """Copies of ``state`` with one fault each. Of a long list, only the last item is visited."""
    keys = state if isinstance(state, dict) else range(len(state))[-1:]
    for key in keys:
        value = state[key]
        changes = [((*path, key), *fault) for fault in faults(value)]
        if isinstance(value, dict | list):
            changes += damaged(value, (*path, key))
        for where, new, fatal in changes:
            changed = copy.copy(state)
            changed[key] = new
            if new is MISSING:
                del changed[key]
                # A parameter that has had no gradient has no entry.
                fatal = isinstance(key, str) and key != "momentum_buffer" and "copies" not in path
            yield where, changed, fatal


def is_inert(where):
    """Entries that nothing reads, and measurements, among which NaN marks a gap."""
    return "initial_lr" in where or "waiting" in where[:-1]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("library", [optim, statopt.torch])
@pytest.mark.parametrize("name", NAMES)
def test_a_damaged_checkpoint(library, name):
    good, target = Training(library, name).part.state_dict(), Training(library, name, steps=3)
    before, refused = plain(target.part.state_dict()), 0
    for where, state, fatal in damaged(good):
        try:
            target.part.load_state_dict(copy.deepcopy(state))
        except (ValueError, TypeError) as error:
            assert " must " in str(error), where
            assert repr(plain(target.part.state_dict())) == repr(before), where
            refused += 1
            continue
        # QHM's own entry holds nothing, and torch's distributed helpers drop it.
        assert not fatal or is_inert(where) or (name, where) == ("QHM", ("statopt",)), where
        try:
            target.train(3)
        except ValueError as error:
            assert "gradients" in str(error) or "lower_bound" in str(error), where
        target = Training(library, name, steps=3)
    assert refused > 50


@pytest.mark.parametrize("library", [optim, statopt.torch])
@pytest.mark.parametrize("name", NAMES)
def test_a_foreign_checkpoint(library, name):
    target, other = Training(library, name).part, optim if library is not optim else statopt.torch
    before = repr(plain(good := target.state_dict()))
    strangers = [n for n in NAMES if n != name and {n, name} != {"SALSA", "published"}]
    states = [Training(library, stranger, 2).part.state_dict() for stranger in strangers]
    states += [Training(other, name).part.state_dict(), None, [], {}, "model.pt", good.items()]
    states += [torch.optim.SGD([torch.ones(3)]).state_dict(), torch.nn.Linear(2, 2).state_dict()]
    for state in states:
        with pytest.raises((ValueError, TypeError), match=r"^state must"):
            target.load_state_dict(state)
    good.get("statopt", good)["format"] += 1
    with pytest.raises(ValueError, match="upgrade statopt"):
        target.load_state_dict(good)
    assert repr(plain(target.state_dict())) == before


@pytest.mark.parametrize(
    "stream", [stats.StreamingOLBM(), stats.StreamingOLBM(3), stats.StationarityTest(min_samples=2)]
)
def test_a_damaged_stream(stream):
    stream.update(np.sin(np.arange(20)))
    before = pickle.dumps(stream)
    for where, state, fatal in damaged(stream.__getstate__()):
        try:
            (target := pickle.loads(before)).__setstate__(state)
        except (ValueError, TypeError) as error:
            assert " must " in str(error), where
            assert pickle.dumps(target) == before
            continue
        assert not fatal, where
        target.update(np.ones(40))
        assert target.interval() is None or math.isfinite(target.interval().high), where
