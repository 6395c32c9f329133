import numpy as np
import pytest

from statopt import minimize
from statopt.problems import Composition, FiniteSum, Level
from statopt.regularizers import Simplex

SMOOTH = ["auto", "civr", "nested_spider"]
SLOPES, OFFSETS = np.array([1.0, 3.0]), np.array([3.0, 1.0])


def with_products(level):
    """The same level, with vector-Jacobian products in place of its Jacobian."""

    def vjp(x, u, *batch):
        return u @ np.atleast_2d(level.fun(x, *batch)[1])

    return Level(lambda *given: level.fun(*given)[0], vjp=vjp, n=level.n, sample=level.sample)


def line(x, batch):
    return np.mean(SLOPES[batch] * x - OFFSETS[batch]), np.mean(SLOPES[batch])


HALF_SQUARE = Level(lambda y: (y**2 / 2, y))


@pytest.mark.filterwarnings("ignore::statopt.ConvergenceWarning")
def test_plugging_in_a_batch_mean_is_biased():
    def plugged(x, batch):
        value, slope = line(x, batch)
        return value**2 / 2, [value * slope]

    stream = FiniteSum(plugged, sample=lambda rng, size: rng.integers(2, size=size))
    options = {"batch_size": 1, "step_size": 0.02}
    result = minimize(
        stream, [0.0], method="sgd", max_passes=2, options=options | {"safeguards": False}
    )
    assert result.x == pytest.approx(0.6, abs=0.03)


@pytest.mark.parametrize("method", SMOOTH[1:])
@pytest.mark.parametrize("convert", [lambda level: level, with_products])
def test_tracking_removes_the_bias_even_with_single_terms(method, convert):
    problem = Composition([convert(Level(line, n=2)), HALF_SQUARE])
    result = minimize(
        problem, [0.0], method=method, tol=1e-11, options={"batch_size": 1, "epoch_length": 3}
    )
    assert result.x == pytest.approx(1, abs=1e-10)


@pytest.mark.parametrize("method", SMOOTH)
@pytest.mark.parametrize("convert", [lambda level: level, with_products])
def test_a_stream_is_not_biased(method, convert):
    inner = Level(line, sample=lambda rng, size: rng.integers(2, size=size))
    result = minimize(Composition([convert(inner), HALF_SQUARE]), [0.0], method=method, tol=0.02)
    assert result.status == "estimated" and result.x == pytest.approx(1, abs=0.02)


@pytest.fixture(scope="module")
def returns():
    rng = np.random.default_rng(0)
    return rng.normal(size=(3000, 6)) @ (np.eye(6) + 0.2 * rng.normal(size=(6, 6))) + rng.uniform(
        0, 0.3, 6
    )


@pytest.mark.parametrize("method", SMOOTH)
def test_mean_variance_from_two_moments(returns, method):
    def moments(x, batch):
        rows = returns[batch]
        h = rows @ x
        return [h.mean(), np.mean(h**2)], [rows.mean(0), 2 * h @ rows / len(h)]

    tradeoff = Level(lambda y: -y[0] + 0.5 * (y[1] - y[0] ** 2), lambda y: [-1 - y[0], 0.5])
    result = minimize(
        Composition([Level(moments, n=3000), tradeoff], dimension=6), method=method, tol=1e-9
    )
    expected = np.linalg.solve(np.cov(returns.T, bias=True), returns.mean(0))
    np.testing.assert_allclose(result.x, expected, atol=1e-7)


@pytest.mark.parametrize(
    ("method", "options"), [*((m, None) for m in SMOOTH), ("nested_spider", {"step_size": 100})]
)
@pytest.mark.parametrize("products", [(), (0,), (0, 1, 2)])
def test_semideviation_in_three_levels(returns, method, options, products):
    def mean(x, batch):
        means = returns[batch].mean(0)
        return np.append(x, means @ x), np.vstack([np.eye(6), means])

    def shortfall(y, batch):
        short = np.maximum(y[-1] - returns[batch] @ y[:-1], 0)
        slope = 2 * np.append(-short @ returns[batch], short.sum()) / len(batch)
        return [y[-1], np.mean(short**2)], [np.eye(7)[-1], slope]

    def tradeoff(y):
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.sqrt(y[1]) - y[0], [-1, 0.5 / np.sqrt(y[1])]

    levels = [Level(mean, n=3000), Level(shortfall, n=3000), Level(tradeoff)]
    levels = [with_products(level) if at in products else level for at, level in enumerate(levels)]
    problem = Composition(levels, dimension=6, regularizer=Simplex())
    x = minimize(problem, method=method, tol=1e-8, options=options).x
    centred = returns.mean(0) - returns
    short = np.maximum(centred @ x, 0)
    gradient = short @ centred / np.sqrt(3000 * short @ short) - returns.mean(0)
    assert gradient @ x - gradient.min() <= 1e-7


@pytest.mark.parametrize("method", SMOOTH)
def test_products_need_no_jacobian(method):
    """The Jacobian would take 720 GB."""
    target = np.linspace(1, 2, 300_000)
    scales = np.array([0.5, 1.5] * 50)
    inner = Level(
        lambda x, i: scales[i].mean() * x - target, vjp=lambda x, u, i: scales[i].mean() * u, n=100
    )
    problem = Composition([inner, Level(lambda y: (y @ y / 2, y))], dimension=len(target))
    np.testing.assert_allclose(minimize(problem, method=method).x, target, atol=1e-6)
