import numpy as np
import pytest
from scipy.spatial.distance import cdist

from statopt.stats import robust_center


@pytest.mark.parametrize("shape", [(1, 30), (7, 5000), (300, 700), (1601, 25)])
@pytest.mark.parametrize("unit", [1, 2.0**-900, 2.0**900])
def test_the_robust_centre_of_wide_points(shape, unit):
    points = np.random.default_rng(0).integers(-3, 3, shape).astype(float)
    radii = np.sort(cdist(points, points, "sqeuclidean"))[:, len(points) // 2]
    np.testing.assert_array_equal(robust_center(unit * points), unit * points[radii.argmin()])
