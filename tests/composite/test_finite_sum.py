import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import statopt
from statopt import minimize
from statopt.problems import FiniteSum
from statopt.regularizers import L1, L2, Ball, Box, ElasticNet, GemanMcClure, Simplex

LINEAR = ["auto", "svrg", "sarah", "spider"]
PLAIN = ["sgd", "truncated", "rda"]
on_a_budget = pytest.mark.filterwarnings("ignore::statopt.ConvergenceWarning")


def logistic(n=1000, d=8, scale=1.0, **keywords):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)) * np.geomspace(1, 0.3, d)
    signed = X * np.where(rng.random(n) < expit(X @ rng.normal(size=d)), 1, -1)[:, None]

    def fun(x, batch):
        z = signed[batch] @ x
        return scale * np.logaddexp(0, -z).mean(), -scale * expit(-z) @ signed[batch] / len(batch)

    return FiniteSum(fun, n=n, dimension=d, **keywords)


def gradient(problem, x):
    return problem.fun(x, np.arange(problem.n))[1]


def regression_stream(truth, noise, spread=1.0, **keywords):
    def sample(rng, size):
        X = rng.normal(size=(size, len(truth))) * spread
        return X, X @ truth + noise(rng, size)

    def fun(x, batch):
        errors = batch[0] @ x - batch[1]
        return errors @ errors / (2 * len(errors)), errors @ batch[0] / len(errors)

    return FiniteSum(fun, sample=sample, dimension=len(truth), **keywords)


@pytest.mark.parametrize("method", LINEAR)
@pytest.mark.parametrize(
    "regularizer", [L1(0.03), L2(0.1), ElasticNet(0.02, 0.1), Box(-0.2, 0.3), Simplex(), Ball(0.5)]
)
def test_the_answer_is_a_fixed_point_of_the_proximal_step(method, regularizer):
    problem = logistic(regularizer=regularizer)
    result = minimize(problem, method=method, tol=1e-9)
    moved = regularizer.prox(result.x - gradient(problem, result.x))
    assert (result.status, result.gap) == ("stationary", None)
    assert np.linalg.norm(moved - result.x) == pytest.approx(result.stationarity, abs=1e-14)
    assert result.stationarity <= 1e-9
    np.testing.assert_array_equal(moved == 0, result.x == 0)


@pytest.mark.parametrize("method", LINEAR)
def test_a_nonconvex_penalty(method):
    problem = logistic(regularizer=GemanMcClure(0.05))
    x = minimize(problem, method=method).x
    assert np.linalg.norm(gradient(problem, x) + 0.1 * x / (1 + x**2) ** 2) <= 1e-6


@pytest.mark.parametrize("method", LINEAR)
def test_nonconvex_terms(method):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(2000, 6))
    truth = rng.normal(size=6)
    y = np.tanh(X @ truth)

    def fun(x, batch):
        out = np.tanh(X[batch] @ x)
        errors = out - y[batch]
        return np.mean(errors**2), 2 * (errors * (1 - out**2)) @ X[batch] / len(batch)

    result = minimize(FiniteSum(fun, n=2000), rng.normal(size=6), method=method, tol=1e-9)
    np.testing.assert_allclose(result.x, truth, atol=1e-6)


@pytest.mark.parametrize("method", LINEAR)
@given(exponent=st.integers(-12, 5))
def test_the_units_of_the_objective_do_not_matter(method, exponent):
    expected = minimize(logistic(200, 3), tol=1e-12).x
    np.testing.assert_allclose(
        minimize(logistic(200, 3, 10.0**exponent), method=method).x, expected, atol=1e-4
    )


@pytest.mark.parametrize("method", ["svrg", "sarah", "spider"])
def test_the_safeguard_rescues_a_huge_step(method):
    problem = logistic()
    result = minimize(problem, method=method, options={"step_size": 1e4})
    np.testing.assert_allclose(result.x, minimize(problem).x, atol=1e-4)
    assert (np.diff(result.history.fun) <= 1e-6).all()


def test_without_sampling_or_safeguards_it_is_gradient_descent():
    problem, x = logistic(), np.zeros(8)
    options = {"step_size": 0.5, "epoch_length": 1, "safeguards": False}
    with pytest.warns(statopt.ConvergenceWarning, match="max_passes"):
        result = minimize(problem, method="sarah", max_passes=6, options=options)
    for _ in range(5):
        x -= 0.5 * gradient(problem, x)
    np.testing.assert_allclose(result.x, x, rtol=1e-13)


def test_an_unguarded_run_that_climbs_returns_its_best_point():
    options = {"step_size": 300.0, "epoch_length": 1, "safeguards": False}
    with pytest.warns(statopt.ConvergenceWarning):
        result = minimize(logistic(), method="sarah", max_passes=6, options=options)
    assert result.fun == result.history.fun.min() < result.history.fun[-1]


@on_a_budget
@pytest.mark.parametrize("method", ["svrg", "sarah"])
def test_an_epoch_follows_the_published_recursion(method):
    inner, batches = logistic(), []

    def fun(x, batch):
        batches.append(batch)
        return inner.fun(x, batch)

    options = {"step_size": 0.3, "epoch_length": 6, "batch_size": 5}
    result = minimize(
        FiniteSum(fun, n=1000, dimension=8), method=method, max_passes=2, options=options
    )
    anchor = np.zeros(8)
    known = gradient(inner, anchor)
    x = anchor - 0.3 * known
    for batch in batches[1:-1:2]:
        estimate = known + inner.fun(x, batch)[1] - inner.fun(anchor, batch)[1]
        if method == "sarah":
            anchor, known = x, estimate
        x = x - 0.3 * estimate
    np.testing.assert_allclose(result.x, x, rtol=1e-12)
    assert result.passes == pytest.approx(2 + 5 * 10 / 1000)


def test_auto_on_rosenbrock_and_on_many_unknowns():
    rosenbrock = FiniteSum(
        lambda x, _: scipy.optimize.rosen(x), lambda x, _: scipy.optimize.rosen_der(x), n=1
    )
    np.testing.assert_allclose(minimize(rosenbrock, [-1.2, 1.0]).x, 1, atol=1e-5)
    wide = logistic(400, 300, regularizer=L1(0.01))
    x = minimize(wide).x
    np.testing.assert_allclose(L1(0.01).prox(x - gradient(wide, x)), x, atol=1e-6)


def test_auto_starts_from_a_sample_of_many_terms():
    result = minimize(logistic(40_000))
    assert (
        result.history.passes[1] % 1
        and result.history.stationarity[1] < 0.3 * result.history.stationarity[0]
    )
    assert result.success


@pytest.mark.parametrize("method", LINEAR)
def test_a_solution_is_accepted_as_a_start(method):
    problem = logistic()
    assert minimize(problem, minimize(problem, tol=1e-9), method=method).passes == 1


@pytest.mark.parametrize("method", ["auto", "sarah"])
def test_failure_is_reported(method):
    with pytest.warns(statopt.ConvergenceWarning, match="without bound"):
        line = FiniteSum(lambda x, _: (x.sum(), np.ones(2)), n=100, dimension=2)
        assert minimize(line, method=method).status == "unbounded"
    with pytest.warns(statopt.ConvergenceWarning, match="derivative is wrong"):
        assert (
            minimize(FiniteSum(lambda x, _: (x @ x, -x), n=9), [1.0], method=method).status
            == "stalled"
        )
    with pytest.warns(statopt.ConvergenceWarning, match="rounding"):
        result = minimize(logistic(), method=method, tol=0)
    assert result.stationarity < 1e-14 and result.passes < 300


@on_a_budget
@pytest.mark.parametrize("method", PLAIN)
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_plain_methods_find_their_own_rate(method, scale):
    problem = logistic(scale=scale)
    result = minimize(problem, method=method, max_passes=60)
    assert result.fun <= 1.01 * minimize(problem).fun


@on_a_budget
@pytest.mark.parametrize("step_size", [0.1, 10, 1e3, 1e5])
def test_truncated_steps_solve_a_consistent_system_at_any_rate(step_size):
    rng = np.random.default_rng(0)
    A, truth = rng.normal(size=(200, 10)), rng.normal(size=10)
    b = A @ truth

    def fun(x, batch):
        errors = A[batch] @ x - b[batch]
        return np.abs(errors).mean(), np.sign(errors) @ A[batch] / len(batch)

    options = {"step_size": step_size, "batch_size": 1, "epoch_length": 5000}
    result = minimize(
        FiniteSum(fun, n=200, dimension=10), method="truncated", max_passes=2, options=options
    )
    assert len(result.history) == 2 and np.abs(result.x - truth).max() < 1e-12


@on_a_budget
@pytest.mark.parametrize("regularizer", [None, L2(0.7), L1(0.4), Box(0, 1), Simplex()])
@pytest.mark.parametrize("rate", [0.05, 0.6, 30])
def test_a_truncated_step_minimises_its_model(regularizer, rate):
    import cvxpy as cp

    start, slope = np.array([0.5, 0.3, 0.2]), np.array([2.0, -1.0, 0.5])
    seen = []
    problem = FiniteSum(lambda x, _: (0.4, slope), n=1, regularizer=regularizer)
    options = {"step_size": rate, "epoch_length": 1}
    minimize(
        problem, start, method="truncated", max_passes=2, options=options, callback=seen.append
    )
    z = cp.Variable(3)
    penalty = {L2: 0.35 * cp.sum_squares(z), L1: 0.4 * cp.norm1(z)}.get(type(regularizer), 0)
    limits = {Box: [z >= 0, z <= 1], Simplex: [z >= 0, cp.sum(z) == 1]}.get(type(regularizer), [])
    model = cp.pos(0.4 + slope @ (z - start)) + cp.sum_squares(z - start) / (2 * rate)
    cp.Problem(cp.Minimize(model + penalty), limits).solve(cp.CLARABEL)
    np.testing.assert_allclose(seen[1].x, z.value, atol=1e-5)


def test_a_lower_bound_that_is_wrong_is_refused():
    problem = FiniteSum(lambda x, _: (x @ x - 1, 2 * x), n=5)
    with pytest.raises(ValueError, match="lower_bound must be at most every batch's value"):
        minimize(problem, [0.5], method="truncated")
    problem.lower_bound = -1
    assert minimize(problem, [0.5], method="truncated").fun == pytest.approx(-1)


@on_a_budget
@pytest.mark.parametrize("options", [{"gamma": 1, "batch_size": 1, "epoch_length": 10_000}, None])
def test_dual_averaging_gives_exact_zeros_under_noise(options):
    centre = np.array([2, -1.5, 0.2, -0.1, 0])
    problem = FiniteSum(
        lambda x, noise: ((x - centre) @ (x - centre) / 2 + noise @ x, x - centre + noise),
        sample=lambda rng, size: rng.normal(size=5) / np.sqrt(size),
        dimension=5,
        regularizer=L1(0.5),
    )
    result = minimize(problem, method="rda", max_passes=1 if options else 30, options=options)
    assert not result.x[2:].any()
    # The noise of the last iterate falls only as the fourth root of the steps.
    np.testing.assert_allclose(result.x, [1.5, -1, 0, 0, 0], atol=0.3)
    np.testing.assert_allclose(result.details["average"], [1.5, -1, 0, 0, 0], atol=0.1)


@pytest.mark.parametrize("method", LINEAR + PLAIN)
def test_a_stream_ends_with_an_estimate(method):
    truth = np.array([1.0, -2.0, 0.5])
    result = minimize(
        regression_stream(truth, lambda rng, size: rng.normal(size=size)), method=method, tol=0.02
    )
    assert result.status == "estimated"
    assert np.linalg.norm(result.x - truth) < 0.06


def test_a_stream_without_noise_is_solved_to_the_default_tolerance():
    truth = np.array([1.0, -2.0, 0.5])
    np.testing.assert_allclose(minimize(regression_stream(truth, lambda *_: 0)).x, truth, atol=1e-5)


@on_a_budget
@pytest.mark.parametrize("method", [*LINEAR[1:], *PLAIN])
@pytest.mark.parametrize("stream", [False, True])
def test_the_seed_decides_the_bits(method, stream):
    problem = (
        regression_stream(np.ones(3), lambda rng, size: rng.normal(size=size))
        if stream
        else logistic()
    )
    first, again, other = (
        minimize(problem, method=method, seed=s, max_passes=4).x for s in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()


@on_a_budget
def test_proxboost_shortens_the_tail_of_the_error():
    bends = np.array([1.0, 4.0])

    def sample(rng, size):
        return (rng.pareto(2.05, (size, 2)) * rng.choice([-1, 1], (size, 2))).mean(0)

    problem = FiniteSum(lambda x, e: (bends @ x**2 / 2 + e @ x, bends * x + e), sample=sample)

    def gaps(trials):
        options = {"mu": 1, "L": 4, "trials": trials}
        runs = (
            minimize(problem, [1, 1], method="proxboost", max_passes=0.1, seed=s, options=options)
            for s in range(400)
        )
        return np.array([bends @ run.x**2 / 2 for run in runs])

    plain, boosted = gaps(1), gaps(5)
    assert boosted.max() / np.median(boosted) < plain.max() / np.median(plain) / 3
    assert boosted.max() < plain.max()


def test_proxboost_converges_and_checks_its_constants():
    truth, spread = np.array([1.0, -2.0, 0.5]), np.array([1, 0.5, 0.3])
    problem = regression_stream(
        truth, lambda rng, size: rng.standard_t(3, size), spread, regularizer=L2(0.1)
    )
    result = minimize(problem, method="proxboost", tol=0.03, options={"mu": 0.19, "L": 1.1})
    np.testing.assert_allclose(result.x, truth * spread**2 / (spread**2 + 0.1), atol=0.1)
    for options, message in [
        (None, "'mu'"),
        ({"mu": 1}, "no 'L'"),
        ({"mu": 2, "L": 1}, "times mu"),
        ({"mu": 1, "L": 2, "failure_probability": 1}, "below 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            minimize(problem, method="proxboost", options=options)
    with pytest.raises(ValueError, match="regularizer must be None or L2"):
        minimize(logistic(regularizer=L1()), method="proxboost", options={"mu": 1, "L": 2})


@pytest.mark.parametrize("method", ["svrg", "sarah", "spider"])
def test_many_terms_start_from_samples_unless_the_start_is_good(method):
    problem = logistic(60_000)
    cold = minimize(problem, method=method)
    assert cold.history.fun[0] < 1.05 * cold.fun and cold.history.passes[0] < 1.3
    assert np.linalg.norm(gradient(problem, cold.x)) == pytest.approx(cold.stationarity, rel=1e-6)
    np.testing.assert_array_equal(minimize(problem, cold, method=method, tol=1e-5).x, cold.x)


@pytest.mark.parametrize(("smallest", "name"), [(1, "sarah"), (1e-3, "sarah+lbfgs")])
def test_auto_samples_many_terms_while_that_is_quick(smallest, name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 6)) * np.geomspace(1, smallest, 6)
    y = X @ np.geomspace(1, 1 / smallest, 6) + rng.normal(size=100_000)

    def fun(x, batch):
        errors = X[batch] @ x - y[batch]
        return np.mean(errors**2) / 2, errors @ X[batch] / len(batch)

    result = minimize(FiniteSum(fun, n=100_000, dimension=6), tol=1e-10)
    assert result.method == name and result.passes < 60
    np.testing.assert_allclose(result.x, np.linalg.lstsq(X, y)[0], rtol=1e-6)
