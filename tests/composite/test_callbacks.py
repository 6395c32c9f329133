import _thread
import threading

import numpy as np
import pytest
import scipy.sparse as sp

from statopt import minimize
from statopt.problems import Composition, FiniteSum, Level
from statopt.regularizers import Box

POINTS = np.random.default_rng(0).normal(size=(500, 3))
SQUARE = Level(lambda y: (y @ y, 2 * y))
METHODS = ["auto", "sgd", "svrg", "sarah", "spider", "truncated", "rda", "proxboost"]


def distance(x, batch):
    offsets = x - POINTS[batch]
    return np.sum(offsets**2) / (2 * len(batch)), offsets.mean(0)


def offset(x, batch):
    return x - POINTS[batch].mean(0), np.eye(3)


def failing(function, after, failure):
    """``function`` for its first calls, and ``failure`` of its result from then on."""
    calls = iter(range(after))
    return lambda *given: (
        function(*given) if next(calls, None) is not None else failure(function(*given))
    )


def solve(problem, method):
    options = {"mu": 1, "L": 1} if method == "proxboost" else None
    return minimize(problem, [5.0, 6.0, 7.0], method=method, options=options)


class Mine(Exception):
    pass


@pytest.mark.parametrize("after", [0, 1, 2])
@pytest.mark.parametrize("method", [*METHODS, "civr", "nested_spider", "prox_linear"])
def test_an_exception_arrives_unchanged(method, after):
    error = Mine("mine")

    def throw(_):
        raise error

    if method in METHODS:
        problem = FiniteSum(failing(distance, after, throw), n=500)
    else:
        level = Level(failing(offset, after, throw), n=500)
        problem = (
            Composition(level, outer="l2")
            if method == "prox_linear"
            else Composition([level, SQUARE])
        )
    with pytest.raises(Mine) as caught:
        solve(problem, method)
    assert caught.value is error


def test_an_exception_of_the_sampler_arrives_unchanged():
    sample = failing(lambda rng, size: rng.integers(500, size=size), 12, lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        solve(FiniteSum(distance, sample=sample), "auto")


@pytest.mark.parametrize("after", [0, 2])
@pytest.mark.parametrize("method", METHODS)
def test_a_lasting_nan_is_an_error(method, after):
    fun = failing(distance, after, lambda result: (result[0], result[1] * np.nan))
    with pytest.raises(ValueError, match="the gradient from fun must be finite; got NaN"):
        solve(FiniteSum(fun, n=500), method)


@pytest.mark.parametrize("after", [0, 2])
@pytest.mark.parametrize("method", ["auto", "civr", "nested_spider", "prox_linear"])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda r: (r[0] * np.nan, r[1]), r"the value of levels\[1\] must be finite; got NaN"),
        (lambda r: (r[0], r[1] + np.inf), r"the Jacobian of levels\[1\] must be finite; got inf"),
        (
            lambda r: (r[0], r[1][:2]),
            r"Jacobian of levels\[1\] must have shape \(3, 3\).*got \(2, 3\)",
        ),
        (lambda r: (np.ones((4, 3)), r[1]), r"the value of levels\[1\] must .*got.* \(4, 3\)"),
    ],
)
def test_a_bad_result_names_its_level(method, after, spoil, message):
    levels = [Level(lambda x: (x, np.eye(3))), Level(failing(offset, after, spoil), n=500)]
    problem = (
        Composition(levels, outer="l2")
        if method == "prox_linear"
        else Composition([*levels, SQUARE])
    )
    with pytest.raises(ValueError, match=message):
        solve(problem, method)


@pytest.mark.parametrize("method", ["auto", "sarah", "svrg"])
def test_a_step_out_of_the_domain_is_taken_back(method):
    def barrier(x, _):
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.sum(100 * x - np.log(x)), 100 - 1 / x

    np.testing.assert_allclose(solve(FiniteSum(barrier, n=100), method).x, 0.01, rtol=1e-6)


@pytest.mark.parametrize(
    "convert",
    [
        np.float32,
        list,
        np.asfortranarray,
        lambda a: np.repeat(a, 2, -1)[..., ::2],
        lambda a: a.astype(">f8"),
    ],
)
def test_results_may_have_any_type_and_layout(convert):
    A = np.array([[2.0, 1, 0], [0, 1, 0], [1, 0, 4]])
    level = Level(lambda x: A @ x - 1, lambda x: convert(A))
    result = minimize(Composition(level, outer="l2", dimension=3))
    np.testing.assert_allclose(A @ result.x, 1)


def test_a_sparse_jacobian_and_single_precision():
    level = Level(lambda x: x - 1, lambda x: sp.eye_array(3))
    np.testing.assert_allclose(minimize(Composition(level, outer="l1", dimension=3)).x, 1)
    single = FiniteSum(lambda x, i: tuple(map(np.float32, distance(x, i))), n=500)
    for method in "auto", "sarah":
        np.testing.assert_allclose(solve(single, method).x, POINTS.mean(0), atol=1e-6)


def test_callbacks_may_change_and_keep_their_arguments():
    kept, start = [], np.array([5.0, 6.0, 7.0])

    def fun(x, batch):
        result = distance(x, batch)
        kept.append(x)
        x[:], batch[:] = -1, 0
        return result

    np.testing.assert_allclose(
        minimize(FiniteSum(fun, n=500), start, method="sarah").x, POINTS.mean(0), atol=1e-6
    )
    assert all((x == -1).all() for x in kept) and start.tolist() == [5, 6, 7]


def test_a_full_pass_comes_in_bounded_batches():
    sizes = []

    def fun(x, batch):
        sizes.append(len(batch))
        return np.mean((x - batch / 1e5) ** 2) / 2, x - batch.mean() / 1e5

    assert minimize(FiniteSum(fun, n=100_001), [0.0]).x == pytest.approx(0.5)
    assert max(sizes) <= 32768


def test_ctrl_c():
    problem = FiniteSum(distance, sample=lambda rng, size: rng.integers(500, size=size))
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()
        minimize(problem, np.zeros(3), max_passes=1e9)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: FiniteSum(distance), ValueError, "n .* or sample"),
        (lambda: FiniteSum(distance, n=5, sample=print), ValueError, "not both"),
        (lambda: FiniteSum(distance, n=0), ValueError, "n must be at least 1"),
        (lambda: FiniteSum(3, n=5), TypeError, "fun must be callable"),
        (lambda: FiniteSum(distance, n=5, regularizer="l1"), TypeError, "regularizer"),
        (lambda: minimize(FiniteSum(distance, n=5)), ValueError, "x0 must be given"),
        (lambda: minimize(FiniteSum(distance, n=5), []), ValueError, "x0 must have at least"),
        (
            lambda: minimize(FiniteSum(distance, n=5, dimension=3), [1]),
            ValueError,
            "x0 must have shape",
        ),
        (
            lambda: solve(FiniteSum(distance, n=5, regularizer=Box([0, 0])), "auto"),
            ValueError,
            "1 or 3 bounds",
        ),
        (lambda: solve(FiniteSum(distance, n=5), "civr"), ValueError, "fits this FiniteSum"),
        (lambda: solve(FiniteSum(lambda x, i: 1.0, n=5), "auto"), TypeError, "or grad given"),
        (lambda: solve(FiniteSum(lambda x, i: (None, x), n=5), "auto"), TypeError, "got None"),
        (lambda: solve(FiniteSum(lambda x, i: (1j, x), n=5), "auto"), TypeError, "real numbers"),
        (
            lambda: solve(FiniteSum(lambda x, i: (i, x), n=5), "auto"),
            ValueError,
            "mean over the batch",
        ),
        (
            lambda: minimize(
                FiniteSum(distance, n=5, dimension=3), method="svrg", options={"eta": 1}
            ),
            ValueError,
            "step_size",
        ),
        (lambda: Level(offset, offset, vjp=offset), ValueError, "jac and vjp"),
        (lambda: Composition([]), ValueError, "at least one"),
        (lambda: Composition([SQUARE, offset]), TypeError, r"levels\[1\]"),
        (lambda: Composition(SQUARE, outer="min"), ValueError, "outer must be one of"),
        (lambda: Composition(SQUARE, outer="cvar"), ValueError, "fraction"),
        (lambda: Composition(SQUARE, outer="cvar", fraction=2), ValueError, "at most 1"),
        (lambda: solve(Composition(Level(offset, n=5)), "auto"), ValueError, "return one number"),
        (lambda: solve(Composition(Level(lambda x: x)), "auto"), TypeError, "jac or vjp"),
        (lambda: solve(Composition(SQUARE), "prox_linear"), ValueError, "civr, nested_spider"),
        (lambda: solve(Composition(SQUARE, outer="max"), "civr"), ValueError, "auto, prox_linear"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
