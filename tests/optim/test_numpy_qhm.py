import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from statopt.optim import QHM, SASA

shares = st.sampled_from([0.0, 0.3, 0.9])


@given(st.sampled_from([0, 1, 17, 1024, 40_000]), shares, shares | st.just(1.0), shares)
def test_a_step_is_the_formula(size, momentum, nu, decay):
    rng = np.random.default_rng(size)
    x = rng.normal(size=size)
    expected, h = x.copy(), 0.0
    optimizer = QHM(x, 0.1, momentum=momentum, nu=nu, weight_decay=decay)
    for gradient in rng.normal(size=(4, size)):
        optimizer.step(gradient)
        g = gradient + decay * expected
        h = (1 - momentum) * g + momentum * h
        expected -= 0.1 * ((1 - nu) * g + nu * h)
    np.testing.assert_allclose(x, expected, rtol=0, atol=1e-14)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-15), ("f4", 1e-6), ("f2", 4e-3)])
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_any_layout_of_parameter_and_gradient(dtype, tolerance, axes):
    start = np.random.default_rng(0).random((3, 4, 5)).transpose(axes)
    g = np.random.default_rng(1).integers(-3, 4, start.shape)
    frozen = g.astype(dtype)
    frozen.flags.writeable = False
    forms = [g, g.tolist(), frozen, np.asfortranarray(frozen), g.astype(">f4")]
    for form in [*forms, frozen[::-1].copy()[::-1], np.repeat(frozen, 2, axis=1)[:, ::2]]:
        x = start.astype(dtype)
        QHM(x, 0.5, momentum=0.5).step([form])
        np.testing.assert_allclose(x, start - 0.25 * g, rtol=0, atol=tolerance)


def test_scalars_series_views_and_missing_gradients():
    flat, scalar = np.ones(6), np.array(1.0)
    optimizer = QHM([flat[:2], flat[2:4], flat[4:], scalar], 1.0, momentum=0)
    optimizer.step([pd.Series([1, 2]), None, np.broadcast_to(3.0, 2), 4.0])
    assert (flat.tolist(), scalar) == ([0, -1, 1, 1, -2, -2], -3)


def test_gradients_may_be_the_parameters_themselves():
    x, y = np.array([1.0]), np.array([2.0])
    QHM([{"params": x}, {"params": y, "lr": 0.25}], 0.5, momentum=0).step([y, x])
    assert (x, y) == (0.0, 1.75)


def test_the_thread_count_changes_no_bit(monkeypatch):
    results = []
    for threads in "1", "3":
        monkeypatch.setattr("statopt._checks.threads", lambda _, n=threads: int(n))
        rng = np.random.default_rng(0)
        params = [rng.random(size, np.float32) for size in (5, 900_001, 0, 400_003)]
        optimizer = SASA.published(params, 0.1, steps_per_epoch=50)
        for _ in range(3):
            optimizer.step([np.cos(x) for x in params])
        results.append((np.concatenate(params).tobytes(), optimizer.state_dict()["method"]))
    assert results[0] == results[1]


@pytest.mark.parametrize(
    "second",
    [np.array([1, np.nan]), np.array([np.inf, 0], "f4"), [1e300, 0], np.ones(3), np.ones((2, 1)),
     ["a", "b"], np.ones(2, complex)],
)  # fmt: skip
def test_a_bad_gradient_changes_nothing(second):
    params = [np.ones(3), np.ones(2, np.float32)]
    optimizer = SASA([{"params": x} for x in params], 0.1)
    before = pickle.dumps(optimizer.state_dict())
    with pytest.raises((ValueError, TypeError), match=r"^gradients\[1\] must"):
        optimizer.step([np.ones(3), second])
    with pytest.raises(ValueError, match=r"^gradients must"):
        optimizer.step(np.ones(3))
    assert all((x == 1).all() for x in params)
    assert pickle.dumps(optimizer.state_dict()) == before


BLOCK = np.ones(8)


@pytest.mark.parametrize(
    "params",
    [[], 3.0, [[1.0]], {"a": BLOCK}, np.ones(3, int), BLOCK[::2], [BLOCK[:5], BLOCK[4:]],
     [BLOCK, BLOCK], np.broadcast_to(BLOCK, 8), np.array([np.nan]), np.ones(2, ">f8")],
)  # fmt: skip
def test_refuses_parameters_that_it_cannot_update(params):
    with pytest.raises((ValueError, TypeError), match=r"^params must"):
        QHM(params, 0.1)


def test_refuses_a_misspelt_group_option_but_keeps_a_label():
    with pytest.raises(ValueError, match="did you mean 'weight_decay'"):
        QHM([{"params": BLOCK, "weightdecay": 0.1}], 0.1)
    assert QHM([{"params": BLOCK, "max_momentum": 1}], 0.1).param_groups[0]["max_momentum"] == 1


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_matrix])
def test_a_sparse_gradient_is_made_dense(form):
    x = np.zeros((2, 2))
    QHM(x, 1.0, momentum=0.0).step(form(np.eye(2)))
    assert x.tolist() == [[-1, 0], [0, -1]]


def test_a_gradient_beyond_its_parameters_range_is_named_as_such():
    x = np.ones(2, np.float16)
    with pytest.raises(ValueError, match=r"range of its parameter's float16; .* 1e\+06"):
        QHM(x, 0.1).step(np.array([1, -1e6]))
    assert x.tolist() == [1, 1]
