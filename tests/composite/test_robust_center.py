import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from statopt.stats import robust_center


@pytest.mark.parametrize("unit", [1, 1e-250, 1e250])
def test_the_known_answer_in_any_units(unit):
    assert robust_center(np.array([0, 1, 2, 100, 101]) * unit) == unit


@given(st.integers(0, 10**6), st.sampled_from([1, 2, 3, 10, 700]), st.integers(1, 20))
def test_against_all_distances(seed, count, width):
    points = np.random.default_rng(seed).integers(-9, 9, (count, width))
    radii = np.sort(cdist(points, points, "sqeuclidean"))[:, count // 2]
    np.testing.assert_array_equal(robust_center(points), points[radii.argmin()])


@given(st.integers(0, 10**6), st.floats(-1e308, 1e308))
def test_a_minority_cannot_move_it_far(seed, outlier):
    good = np.random.default_rng(seed).uniform(-0.5, 0.5, (6, 2, 2))
    center = robust_center(np.r_[np.full((5, 2, 2), outlier), good])
    assert center.shape == (2, 2) and np.linalg.norm(center) <= 3


@pytest.mark.parametrize("points", [[], 3.0, np.zeros((3, 0)), [1, np.nan], [[1], [1, 2]]])
def test_bad_points(points):
    with pytest.raises(ValueError, match="points must"):
        robust_center(points)
