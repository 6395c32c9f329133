import numpy as np
import pytest
import torch

import statopt.torch
from statopt import minimize
from statopt.problems import ERM, Composition, MeanSemideviation
from statopt.regularizers import L2, Simplex
from statopt.torch import finite_sum, level

DATA = torch.randn(400, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) + 0.2


@pytest.mark.parametrize("method", ["auto", "sarah", "arc"])
def test_a_finite_sum(method):
    def loss(x, batch):
        return torch.nn.functional.softplus(-DATA[batch] @ x).mean()

    labels = np.resize([1, -1], 400)
    expected = minimize(
        ERM(DATA.numpy() * labels[:, None], labels, loss="logistic", l2=0.01), tol=1e-14
    ).x
    with torch.no_grad():
        result = minimize(finite_sum(loss, n=400, dimension=4, regularizer=L2(0.01)), method=method)
    np.testing.assert_allclose(result.x, expected, atol=1e-4)


def test_a_stream_in_single_precision():
    def sample(rng, size):
        return torch.from_numpy(rng.normal(3, 1, (size, 2))).float()

    problem = finite_sum(
        lambda x, batch: (x - batch).square().mean(), sample=sample, dtype=torch.float32
    )
    np.testing.assert_allclose(minimize(problem, torch.zeros(2), tol=0.02).x, 3, atol=0.05)


@pytest.mark.parametrize("jacobian", [False, True])
def test_three_levels(jacobian):
    def shortfall(y, batch):
        return torch.stack([y[-1], (y[-1] - DATA[batch] @ y[:-1]).relu().square().mean()])

    levels = [
        level(
            lambda x, batch: torch.cat([x, (DATA[batch] @ x).mean()[None]]),
            n=400,
            jacobian=jacobian,
        ),
        level(shortfall, n=400, jacobian=jacobian),
        level(lambda y: y[1].sqrt() - y[0], jacobian=jacobian),
    ]
    result = minimize(
        Composition(levels, dimension=4, regularizer=Simplex()), method="nested_spider"
    )
    np.testing.assert_allclose(
        result.x, minimize(MeanSemideviation(DATA, risk_aversion=1)).x, atol=1e-3
    )


def test_a_curve_fit_with_many_outputs():
    t = torch.linspace(0, 3, 50, dtype=torch.float64)
    residuals = level(lambda b: b[0] * (-b[1] * t).exp() - 2 * (-1.3 * t).exp(), jacobian=True)
    np.testing.assert_allclose(minimize(Composition(residuals, outer="l2"), [1, 1]).x, [2, 1.3])


@pytest.mark.parametrize(
    ("fun", "error", "message"),
    [
        (lambda x, batch: 1.0, TypeError, "must be a tensor"),
        (lambda x, batch: x.detach().sum(), ValueError, "computed from x"),
        (lambda x, batch: DATA[batch] @ x, ValueError, "mean over the batch"),
    ],
)
def test_bad_functions(fun, error, message):
    with pytest.raises(error, match=message):
        minimize(statopt.torch.finite_sum(fun, n=400, dimension=4))
