import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp

import composite_problems
from statopt import minimize
from statopt.problems import PolicyEvaluation
from statopt.regularizers import L1, L2, Ball, Box

METHODS = ["auto", "civr", "nested_spider"]


def walk(states, steps, seed=0):
    """A path through a random Markov chain, and its rewards."""
    rng = np.random.default_rng(seed)
    successors = rng.integers(states, size=(states, 8))
    path = [0]
    for choice in rng.integers(8, size=steps):
        path.append(successors[path[-1], choice])
    path = np.array(path)
    return path[:-1], path[1:], rng.normal(size=states)[path[:-1]] + rng.normal(size=steps)


def system(before, after, rewards, discount):
    return before.T @ (before - discount * after) / len(rewards), before.T @ rewards / len(rewards)


@pytest.fixture(scope="module")
def data():
    before, after, rewards = walk(60, 4000)
    features = np.random.default_rng(1).normal(size=(60, 8))
    return features[before], features[after], rewards


@pytest.mark.parametrize("method", METHODS)
def test_the_closed_form(data, method):
    result = minimize(PolicyEvaluation(*data, discount=0.9), method=method)
    assert result.status == "certified" and result.fun <= result.gap < 1e-14
    np.testing.assert_allclose(result.x, np.linalg.solve(*system(*data, 0.9)), atol=1e-6)


@pytest.mark.parametrize("convert", [sp.csr_array, sp.csc_matrix, sp.csr_array.toarray])
def test_tabular_values_solve_the_bellman_equation_of_the_observed_chain(convert):
    before, after, rewards = walk(40, 5000)
    table = sp.eye_array(41, format="csr")  # The last state never occurs.
    counts = np.zeros((41, 41))
    np.add.at(counts, (before, after), 1)
    visits = np.maximum(counts.sum(1), 1)
    values = np.linalg.solve(
        np.eye(41) - 0.99 * counts / visits[:, None], np.bincount(before, rewards, 41) / visits
    )
    problem = PolicyEvaluation(
        convert(table[before]), convert(table[after]), rewards, discount=0.99
    )
    np.testing.assert_allclose(minimize(problem).x, values, atol=1e-10)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("regularizer", [L1(0.02), L2(0.1), Box(0)])
def test_regularizers_against_cvxpy(data, method, regularizer):
    (A, b), x = system(*data, 0.9), cp.Variable(8)
    penalty = {L1: 0.02 * cp.norm1(x), L2: 0.05 * cp.sum_squares(x), Box: 0}[type(regularizer)]
    limits = [x >= 0] * isinstance(regularizer, Box)
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b) + penalty), limits).solve(
        cp.CLARABEL
    )
    result = minimize(PolicyEvaluation(*data, discount=0.9, regularizer=regularizer), method=method)
    assert result.status == "certified" and result.fun == pytest.approx(optimum, abs=1e-7)


def test_units_and_repeated_features(data):
    before, after, rewards = data
    expected, units = np.linalg.solve(*system(*data, 0.9)), np.geomspace(1e-5, 1e5, 8)
    scaled = minimize(PolicyEvaluation(before * units, after * units, rewards, discount=0.9))
    np.testing.assert_allclose(scaled.x * units, expected, atol=1e-12)
    twice = minimize(
        PolicyEvaluation(
            np.c_[before * units, before], np.c_[after * units, after], rewards, discount=0.9
        )
    )
    np.testing.assert_allclose(twice.x[:8] * units + twice.x[8:], expected, atol=1e-7)


def test_a_system_with_no_solution_gets_its_least_squares(data):
    before, _, rewards = data
    result = minimize(PolicyEvaluation(before, before, rewards, discount=1))
    assert result.fun == pytest.approx(np.sum((before.T @ rewards / 4000) ** 2))


def test_many_sparse_features():
    rng = np.random.default_rng(0)
    table, after = sp.eye_array(20_000, format="csr"), rng.permutation(20_000)
    rewards = rng.normal(size=20_000)
    x = minimize(PolicyEvaluation(table, table[after], rewards, discount=0.5)).x
    np.testing.assert_allclose(x, rewards + 0.5 * x[after], atol=1e-6)


@pytest.mark.parametrize("ratio", [1e4, 1e8])
@pytest.mark.parametrize("regularizer", [L1(0.02), L2(0.1), Box(0), Ball(0.1)])
def test_a_regularizer_on_features_of_unlike_sizes(data, ratio, regularizer):
    """cvxpy gets unknowns in the features' units, and the largest residuals as constraints."""
    units = np.array([ratio, 1, 1, ratio, 1, 1, 1, 1])
    (A, b), large, z = system(*data, 0.9), units > 1, cp.Variable(8)
    x, residual = cp.multiply(z, 1 / units), A @ z - b
    penalty = {L1: 0.02 * cp.norm1(x), L2: 0.05 * cp.sum_squares(x)}.get(type(regularizer), 0)
    limits = {Box: [z >= 0], Ball: [cp.norm2(x) <= 0.1]}
    limits = [residual[large] == 0, *limits.get(type(regularizer), [])]
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(residual[~large]) + penalty), limits)
    scaled = data[0] * units, data[1] * units, data[2]
    result = minimize(PolicyEvaluation(*scaled, discount=0.9, regularizer=regularizer))
    assert result.gap <= 1e-6 * result.fun
    assert result.fun == pytest.approx(optimum.solve(cp.CLARABEL), rel=1e-5)


@pytest.mark.parametrize("states", [400, 6000])
def test_a_large_table_with_uneven_visits(states):
    before, after, rewards = composite_problems.tabular(states)
    A, b = system(before, after, rewards, 0.99)
    seen = A.diagonal() > 0
    x = minimize(PolicyEvaluation(before, after, rewards, discount=0.99)).x
    np.testing.assert_allclose((A @ x - b)[seen] / A.diagonal()[seen], 0, atol=1e-7)

    problem = PolicyEvaluation(before, after, rewards, discount=0.99, regularizer=L2(1e-10))
    x = minimize(problem, tol=1e-10).x
    assert np.linalg.norm(2 * A.T @ (A @ x - b) + 1e-10 * x) < 1e-4 * np.linalg.norm(1e-10 * x)


def test_many_dependent_features():
    before, after, rewards = composite_problems.tile_coded(20_000, 14)
    A, b = system(before, after, rewards, 0.99)
    result = minimize(PolicyEvaluation(before, after, rewards, discount=0.99))
    assert len(b) > 1500 and np.linalg.norm(A @ result.x - b) < 1e-9 * np.linalg.norm(b)


def test_a_large_table_in_a_box():
    """Iterations on the square of A are too slow here, so it is factored."""
    before, after, rewards = composite_problems.tabular(1600)
    A, b = system(before, after, rewards, 0.99)
    result = minimize(
        PolicyEvaluation(before, after, rewards, discount=0.99, regularizer=Box(0, 90))
    )
    slopes = 2 * A.T @ (A @ result.x - b)
    assert result.x.max() == 90 and slopes @ (result.x - 90 * (slopes < 0)) < 1e-5 * result.fun


def test_a_matrix_too_large_to_form():
    rng = np.random.default_rng(0)
    before, after, rewards = *rng.normal(size=(2, 20, 6000)), rng.normal(size=20)
    result = minimize(PolicyEvaluation(before, after, rewards, discount=0.5))
    np.testing.assert_allclose((before - 0.5 * after) @ result.x, rewards, atol=1e-6)


def test_bad_arguments(data):
    before, after, rewards = data
    with pytest.raises(ValueError, match="next_features must have shape"):
        PolicyEvaluation(before, after[:, :3], rewards, discount=0.9)
    with pytest.raises(ValueError, match="rewards must have shape"):
        PolicyEvaluation(before, after, rewards[1:], discount=0.9)
    with pytest.raises(ValueError, match="discount must be at most 1"):
        PolicyEvaluation(*data, discount=1.5)
