"""States written by the first release must resume in every later one."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

import statopt.torch
from statopt import optim

HERE = Path(__file__).parent


@pytest.mark.parametrize("name", ["TruncatedSGD", "RDA"])
@pytest.mark.parametrize("library", [optim, statopt.torch])
def test_format_1(name, library):
    """Each holds the point after three steps on ``|x|^2 / 2``, the state, and the next point."""
    if library is optim:
        x, state, expected = pickle.loads((HERE / "format_1.pickle").read_bytes())[name]
    else:
        x, state, expected = torch.load(HERE / "format_1.pt")[name]
    optimizer = getattr(library, name)([x], lr=9.0)
    optimizer.load_state_dict(state)
    if library is optim:
        optimizer.step(x.copy(), loss=x @ x / 2)
    else:
        x.grad = x.clone()
        optimizer.step(loss=x @ x / 2)
    np.testing.assert_allclose(x, expected, rtol=1e-12)
