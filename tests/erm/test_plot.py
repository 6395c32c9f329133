import pytest
from numpy.testing import assert_array_equal

from reference import plain_case
from statopt import minimize, plot


def test_each_curve_ends_at_its_proven_gap():
    problem = plain_case("logistic", l2=0.01, fit_intercept=True).problem()
    results = [minimize(problem, method=method) for method in ("svrg", "newton")]
    (axes,) = plot.convergence(*results).axes
    assert [line.get_label() for line in axes.lines] == ["svrg", "newton"]
    for line, result in zip(axes.lines, results, strict=True):
        assert_array_equal(line.get_xdata(), result.history.passes)
        assert line.get_ydata()[-1] == pytest.approx(result.gap / result.fun)


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="results must"):
        plot.convergence()
    with pytest.raises(ValueError, match="against must"):
        plot.convergence(minimize(plain_case("squared").problem()), against="epochs")
