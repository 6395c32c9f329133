import math

import mpmath
import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from statopt.stats import t_quantile

TAILS = [1e-10, 1e-7, 1e-4, 0.005, 0.025, 0.04, 0.1, 0.2499, 0.25, 0.4]


@pytest.mark.skipif(np.lib.NumpyVersion(scipy.__version__) < "1.17.0", reason="SciPy is 2e-11 off")
def test_matches_scipy():
    dofs = [*range(1, 60), 1.5, 2.7, *np.logspace(1.8, 12, 150), math.inf]
    for p in TAILS + [1 - tail for tail in TAILS]:
        ours = [t_quantile(p, dof) for dof in dofs]
        np.testing.assert_allclose(ours, stats.t.ppf(p, dofs), rtol=1e-12)


@pytest.mark.parametrize("dof", [1, 1.3, 7, 300, 2e4, 5e5])
@pytest.mark.parametrize("p", [1e-300, 1e-40, 0.49, 0.5 - 1e-15])
def test_far_tails_and_the_centre_are_right_in_exact_arithmetic(p, dof):
    def tail(t):
        return mpmath.betainc(dof / 2, 0.5, 0, dof / (dof + t * t), regularized=True) / 2

    with mpmath.workdps(60):
        t = mpmath.mpf(t_quantile(p, dof))
        assert tail(t * (1 + 1e-12)) < p < tail(t * (1 - 1e-12))


@given(st.floats(0.5, 1 - 1e-12), st.floats(1, 1e15))
def test_is_odd_and_wider_than_the_normal(p, dof):
    assert t_quantile(p, dof) == -t_quantile(1 - p, dof)
    assert t_quantile(p, dof) >= t_quantile(p, math.inf) >= 0


@pytest.mark.parametrize(
    ("p", "dof", "name"),
    [(0, 3, "p"), (1, 3, "p"), (math.nan, 3, "p"), ("a", 3, "p"), (0.3, 0.5, "dof"),
     (0.3, math.nan, "dof"), (0.3, -math.inf, "dof"), (0.3, None, "dof")],
)  # fmt: skip
def test_refuses(p, dof, name):
    with pytest.raises((ValueError, TypeError), match=f"^{name} must"):
        t_quantile(p, dof)
