"""The regularisers' proximal maps, against closed forms."""

import numpy as np
import pytest

from statopt.regularizers import L1, Ball, Box, ElasticNet

X = np.random.default_rng(0).normal(size=(70, 90))
MAPS = [
    (L1(0.5), X - X.clip(-1, 1)),
    (ElasticNet(0.5, 1.0), (X - X.clip(-1, 1)) / 3),
    (Box(-1, 0.5), X.clip(-1, 0.5)),
    (Box(X[::-1]), np.maximum(X, X[::-1])),
    (Ball(), X / np.linalg.norm(X)),
]


@pytest.mark.parametrize(("regularizer", "expected"), MAPS)
@pytest.mark.parametrize("container", [np.array, np.asfortranarray, np.ndarray.tolist])
def test_a_point_in_any_layout(regularizer, expected, container):
    point = container(X)
    np.testing.assert_allclose(regularizer.prox(point, 2.0), expected, atol=1e-15)
    np.testing.assert_array_equal(point, X)


@pytest.mark.parametrize("regularizer", [L1(), Box(0), Ball()])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_point_that_is_not_finite(regularizer, bad):
    with pytest.raises(ValueError, match=r"x must be finite; got \w+ at index 3000"):
        regularizer.prox(np.insert(X.ravel(), 3000, bad))


def test_a_bound_too_large_for_a_float_is_named():
    with pytest.raises(TypeError, match="upper must hold real numbers"):
        Box(0, 10**400)
