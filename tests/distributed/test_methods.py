"""Every method on shards in this process, against independent optima."""

from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.preprocessing import normalize

import corpora
import statopt
from reference import LOSSES, Case, awkward_case, partly_separable, plain_case
from sharding import METHODS, assert_same_answer, problem_of, split
from statopt import minimize
from statopt._shards import Link
from statopt.problems import ERM
from statopt.regularizers import Ball, Box, GemanMcClure, Simplex

PENALTIES = [(1e-2, 0, False), (1e-3, 0, True), (0, 1e-2, True), (1e-2, 1e-2, False), (0, 0, True)]


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("l2", "l1", "intercept"), PENALTIES)
def test_every_method_proves_the_optimum(loss, l2, l1, intercept):
    weights = np.random.default_rng(0).choice([0.0, 1.0, 3.0], 400)
    case = plain_case(loss, 400, l2=l2, l1=l1, fit_intercept=intercept, sample_weight=weights)
    best, problem = case.optimum(), problem_of(case)
    zeros = minimize(case.problem(), tol=1e-12).x == 0
    for method in METHODS:
        if l2 == l1 == 0 and method in ("gd", "agd", "dane_hb"):
            continue  # Only a gradient that is zero to rounding proves anything here.
        options = {} if method == "lbfgs" else {"sample_size": 100}
        result = minimize(problem, method=method, options=options)
        assert (result.status, result.method) == ("certified", method)
        assert result.fun == pytest.approx(case.objective(result.x, result.intercept), rel=1e-12)
        assert result.fun - best <= result.gap + 1e-14 <= 1.001e-6 * result.fun
        assert np.all(result.history.fun - best <= result.history.gap + 1e-14)
        if loss != "multinomial":
            assert not result.x[zeros].any()


@pytest.mark.filterwarnings("ignore::statopt.ConvergenceWarning")
@pytest.mark.parametrize("first", range(0, 200, 50))
def test_auto_agrees_with_one_machine_on_awkward_data(first):
    for seed in range(first, first + 50):
        case = awkward_case(seed)
        alone, result = minimize(case.problem(), tol=1e-10), minimize(problem_of(case))
        assert result.success or not alone.success, seed
        assert result.fun - alone.fun <= result.gap + 1e-11 * alone.fun + 1e-14, seed


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("l1", "intercept"), [(0, True), (0, False), (1e-3, True), (1e-3, False)])
def test_auto_is_blind_to_the_scales_and_offsets_of_columns(loss, l1, intercept):
    case = plain_case(loss, 3000, l2=1e-4, l1=l1, fit_intercept=intercept)
    case = case.but(X=(case.X + 100) * np.geomspace(0.1, 100, 10))
    result, alone = minimize(problem_of(case)), minimize(case.problem(), tol=1e-10)
    assert result.fun == pytest.approx(alone.fun, rel=1e-6)
    assert result.rounds < 100


@pytest.mark.parametrize("method", ["dane", "dane_hb", "spag"])
def test_one_large_column_does_not_stall_the_bregman_methods(method):
    case = plain_case("logistic", 3000, l2=1e-3, fit_intercept=True)
    case = case.but(X=case.X * [1e3, *[1] * 9])
    case.check(minimize(problem_of(case), method=method, max_passes=200))


@pytest.mark.parametrize("constraint", [Box(-0.1, 0.3), Box(lower=0), Simplex(), Ball(0.5)])
@pytest.mark.parametrize("loss", ["squared", "logistic", "multinomial"])
@pytest.mark.parametrize("method", ["auto", "lbfgs", "agd"])
def test_constraints(constraint, loss, method):
    case = plain_case(loss, 300, l1=1e-3, fit_intercept=True)
    alone = minimize(problem_of(case, case.X, regularizer=constraint), tol=1e-9)
    result = minimize(problem_of(case, regularizer=constraint), method=method)
    assert alone.fun - alone.gap <= result.fun <= alone.fun + result.gap
    np.testing.assert_allclose(constraint.prox(result.x, 0), result.x, atol=1e-14)


@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
@pytest.mark.parametrize(("l1", "intercept"), [(0, True), (0, False), (1e-4, True)])
def test_wide_text_whose_sample_misses_most_columns(loss, l1, intercept):
    X, y = corpora.rcv1_shaped(1500, 4000)
    y = y + (X[:, :400].sum(1).A1 > 0.7) * (y > 0) * (loss == "multinomial")
    keywords = {"loss": loss, "l2": 1e-4, "l1": l1, "fit_intercept": intercept}
    result = minimize(ERM(split(X, [700]), y, **keywords), options={"sample_size": 150})
    assert result.fun == pytest.approx(minimize(ERM(X, y, **keywords), tol=1e-9).fun, rel=1e-6)


def rounds_to(result, best):
    return result.history.rounds[result.history.fun - best <= 1e-6 * best].min(initial=np.inf)


def test_the_sample_saves_rounds_on_real_data():
    X, y = corpora.libsvm("a9a.libsvm.gz")
    problem = ERM(split(normalize(X), [9000, 20000]), y, loss="logistic", l2=1e-5)
    best = minimize(problem, tol=1e-10).fun
    rounds = {
        m: rounds_to(minimize(problem, method=m), best) for m in ("auto", "lbfgs", "spag", "agd")
    }
    assert 5 * rounds["auto"] <= rounds["lbfgs"]
    assert 5 * rounds["spag"] <= rounds["agd"]


def test_published_spag_follows_its_recursion():
    """With the squared loss and every row in the sample, the server's solve has a closed form."""
    case, mu, sigma = plain_case("squared", 60, 4, l2=0.1), 0.5, 0.2
    seen = []
    options = {"safeguards": False, "mu": mu, "sigma": sigma, "sample_size": 60}
    result = minimize(
        problem_of(case),
        np.zeros(4),
        method="spag",
        options=options,
        callback=lambda at: seen.append(at.x),
    )
    hessian, pull = case.X.T @ case.X / 60 + 0.1 * np.eye(4), case.X.T @ case.y / 60
    x, v, A, B = np.zeros(4), np.zeros(4), 0.0, 1.0
    for point in seen[1:8]:
        a = max(np.roots([1 - sigma, -(A * sigma + B), -A * B]))
        A, B = A + a, B + a * sigma
        alpha, beta, eta = a / A, a * sigma / B, a / B
        y = ((1 - alpha) * x + alpha * (1 - beta) * v) / (1 - alpha * beta)
        step = np.linalg.solve(hessian + mu * np.eye(4), hessian @ y - pull)
        v = (1 - beta) * v + beta * y - eta * step
        x = (1 - alpha) * x + alpha * v
        np.testing.assert_allclose(point, x, atol=2e-3)
    assert result.success
    assert np.all(result.history.gain == 1)


def test_the_gain_search_shows_in_the_history():
    case = plain_case("logistic", 300, l2=1e-4)
    case = case.but(y=np.sign(case.X.sum(1) + 1e-9))
    options = {"safeguards": False, "sample_size": 300, "mu": 1e-3, "sigma": 0.01}
    result = minimize(problem_of(case), np.zeros(10), method="spag", options=options)
    assert result.success
    assert result.history.gain.max() >= 2
    assert np.all(np.log2(result.history.gain) % 1 == 0)


@pytest.mark.parametrize("method", ["dane", "dane_hb", "spag"])
def test_guards_converge_where_the_published_method_diverges(method):
    case = plain_case("squared", 500, 20, l2=1e-2)
    problem, options = problem_of(case), {"sample_size": 25, "mu": 1e-2}
    with pytest.warns(statopt.ConvergenceWarning):
        wild = minimize(problem, method=method, options=options | {"safeguards": False})
    assert wild.status == "stalled"
    assert wild.fun == wild.history.fun[0] < wild.history.fun[5]
    advised = options | {"safeguards": False, "smoothness": 50.0}
    case.check(minimize(problem, method=method, options=advised, max_passes=1e5))
    guarded = minimize(problem, method=method, options=options)
    case.check(guarded)
    assert np.all(np.diff(guarded.history.fun) <= 1e-13)


@pytest.mark.parametrize("method", METHODS)
def test_every_round_and_byte_is_counted(method, monkeypatch):
    calls = []

    def spy(name):
        real = getattr(Link, name)
        monkeypatch.setattr(Link, name, lambda *args: (calls.append(args), real(*args))[1])

    spy("exchange"), spy("sample")
    case = plain_case("logistic", l2=1e-3, fit_intercept=True)
    result = minimize(problem_of(case), method=method)
    assert result.rounds == result.history.rounds[-1] == 1 + len(calls)  # The census is one.
    vectors = sum(3 * (a.nbytes + 8 * b) for _, a, b in calls if isinstance(a, np.ndarray))
    sample = 0 if method == "lbfgs" else case.X.nbytes + 3 * 8 * 120
    assert result.history.bytes[-1] == vectors + sample


def test_the_sample_is_uniform_over_uneven_shards():
    X = np.arange(1000.0)[:, None]
    problem = ERM(split(X, [10, 10, 900]), X[:, 0], loss="squared")
    samples = [Link(problem._data, 1).sample(100, seed) for seed in range(200)]
    assert all(len(set(s.values)) == 100 and np.array_equal(s.values, s.targets) for s in samples)
    counts = np.histogram([s.values for s in samples], [0, 10, 450, 900, 1000])[0]
    expected = np.array([200, 8800, 9000, 2000])
    assert np.all(np.abs(counts - expected) < 4 * np.sqrt(expected))


def test_a_seed_gives_the_same_bits_and_a_tight_tolerance_the_same_digits():
    case = plain_case("multinomial", 3000, l2=1e-3, fit_intercept=True)
    first, second = (minimize(problem_of(case), tol=0, seed=3) for _ in range(2))
    np.testing.assert_array_equal(first.x, second.x)
    assert_same_answer(first, case, 1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_starts_budgets_and_data_in_memory(method):
    case = plain_case("logistic", l2=1e-3, fit_intercept=True)
    problem = case.problem()
    result = minimize(problem, np.full(10, 1e40), method=method, tol=1e-9)
    case.check(result)
    assert minimize(problem, result, method=method).rounds <= 3
    with pytest.warns(statopt.ConvergenceWarning, match="max_passes"):
        short = minimize(problem, method=method, max_passes=3)
    assert short.fun - result.fun <= short.gap <= short.fun + 1e-14


def test_scaling_and_memory_each_save_plain_lbfgs_rounds():
    case = plain_case("logistic", l2=1e-3)
    case = case.but(X=case.X * np.geomspace(1, 30, case.X.shape[1]))
    rounds = []
    for options in {}, {"scaled": True}, {"memory": 50}:
        case.check(result := minimize(problem_of(case), method="lbfgs", options=options))
        rounds.append(result.rounds)
    assert max(rounds[1:]) < rounds[0]


def test_separation_is_named():
    X = np.linspace(-1, 1, 20)[:, None]
    with pytest.warns(statopt.ConvergenceWarning, match="Perfect separation"):
        assert minimize(ERM(split(X, [5]), X[:, 0] > 0, loss="logistic")).status == "unbounded"


@pytest.mark.parametrize("seed", range(20))
def test_partial_separation_is_named_as_on_one_machine(seed):
    X, y = partly_separable(seed)
    loss = "logistic" if y.max() == 1 else "multinomial"
    for rows in X, split(X, [200]):
        with pytest.warns(statopt.ConvergenceWarning, match="separation"):
            assert minimize(ERM(rows, y, loss=loss, fit_intercept=True)).status == "unbounded"
    # Far outliers have vanishing slopes too, but there is an optimum.
    X = X[:, :6] * np.where(np.arange(600) < 3, 1e4, 1)[:, None]
    for rows in X, split(X, [200]):
        assert minimize(ERM(rows, y, loss=loss, fit_intercept=True)).success


def test_what_does_not_fit_is_refused():
    case = Case(np.eye(4), np.arange(4.0), "squared", l2=1.0)
    with pytest.raises(ValueError, match=r"\(auto, preconditioned_lbfgs, .* spag\); got 'svrg'"):
        minimize(problem_of(case), method="svrg")
    with pytest.raises(ValueError, match=r"agd\); got 'spag'"):
        minimize(problem_of(case.but(bounds=(0, 1))), method="spag")
    with pytest.raises(ValueError, match="regularizer must be convex"):
        problem_of(case, regularizer=GemanMcClure())
    for options, message in [
        ({"nu": 1}, "sample_size, mu"),
        ({"sigma": 2}, "below"),
        ({"mu": 0}, "positive"),
    ]:
        with pytest.raises(ValueError, match=message):
            minimize(problem_of(case), method="spag", options=options)
    empty = minimize(problem_of(case, [sp.csr_array((4, 4))], fit_intercept=True))
    assert (empty.intercept, empty.x.any()) == (1.5, False)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("constraint", "columns"),
    [*product([{"total": 1.0}, {"radius": 0.5}], [6, 220]), ({"bounds": (1, 2)}, 6)],
)
def test_constraints_on_raw_columns(loss, constraint, columns):
    """The start is far out, where a classification loss has no curvature."""
    case = plain_case(loss, 600, columns, fit_intercept=True, **constraint)
    case = case.but(X=case.X * np.geomspace(0.01, 100, columns) + 100)
    alone, result = minimize(case.problem()), minimize(problem_of(case))
    assert result.fun == pytest.approx(alone.fun, rel=2e-6)
    if columns == 6 and "bounds" not in constraint:
        assert result.fun - case.optimum(result) <= result.gap + 1e-12


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("constant", [1, 0.1])
def test_a_constant_column_beside_the_intercept(loss, constant):
    case = plain_case(loss, 3000, 5, fit_intercept=True)
    result = minimize(problem_of(case.but(X=np.column_stack([case.X, np.full(3000, constant)]))))
    assert result.fun == pytest.approx(case.optimum(), rel=1e-6)
    assert result.rounds < 40
