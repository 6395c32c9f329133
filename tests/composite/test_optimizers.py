import io
import pickle

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

import statopt.torch
from statopt import minimize, optim
from statopt.problems import ERM, FiniteSum
from statopt.regularizers import ElasticNet

CENTRE = np.array([2, -1.5, 0.2, -0.1, 0])
CASES = [
    ("TruncatedSGD", {"lr": 0.7, "weight_decay": 0.1}),
    ("TruncatedSGD", {}),
    ("RDA", {"lr": 0.5, "l1": 0.3, "weight_decay": 0.1, "rho": 0.01}),
    ("RDA", {"l1": 0.3}),
]


class Elsewhere(torch.Tensor):
    """A subclass takes the path of tensors on other devices."""


def walk(optimizer, x, steps):
    for step in steps:
        noise = np.sin(np.arange(5) + 7.0 * step)
        if isinstance(x, np.ndarray):
            offset = x - CENTRE - noise
            optimizer.step(offset, loss=offset @ offset / 2)
        else:
            x.grad = x.detach() - torch.from_numpy(CENTRE + noise)
            optimizer.step(loss=x.grad.square().sum() / 2)
    return x


@pytest.mark.parametrize("lr", [None, 0.1, 10, 1e5])
def test_truncated_steps_solve_a_consistent_system_at_any_rate(lr):
    rng = np.random.default_rng(0)
    A, truth, x = rng.normal(size=(200, 10)), rng.normal(size=10), np.zeros(10)
    optimizer = optim.TruncatedSGD(x, lr)
    for row in A[rng.integers(200, size=5000)]:
        error = row @ (x - truth)
        optimizer.step(np.sign(error) * row, loss=abs(error))
    assert np.abs(x - truth).max() < 1e-12


@pytest.mark.parametrize("lr", [None, 1])
def test_dual_averaging_gives_exact_zeros_under_noise(lr):
    rng, x = np.random.default_rng(0), np.zeros(5)
    optimizer = optim.RDA(x, lr, l1=0.5)
    for noise in rng.normal(size=(10_000, 5)):
        optimizer.step(x - CENTRE + noise)
    assert not x[2:].any()
    np.testing.assert_allclose(x[:2], [1.5, -1], atol=0.3)


def test_dual_averaging_is_the_published_formula():
    x, gradients = np.zeros(5), np.random.default_rng(0).normal(size=(9, 5))
    optimizer = optim.RDA(x, lr=1 / 2, l1=0.1, rho=0.05)
    for gradient in gradients:
        optimizer.step(gradient)
    mean = gradients.mean(0)
    np.testing.assert_allclose(
        x, -3 / 2 * np.sign(mean) * np.maximum(abs(mean) - 0.1 - 2 * 0.05 / 3, 0)
    )


@pytest.mark.filterwarnings("ignore::statopt.ConvergenceWarning")
@pytest.mark.parametrize("name", ["truncated", "rda"])
def test_the_optimizers_are_the_methods_of_minimize(name):
    def fun(x, _):
        return np.sum((x - CENTRE) ** 4), 4 * (x - CENTRE) ** 3

    x, l1, seen = np.ones(5), 0.3 * (name == "rda"), []
    optimizer = (
        optim.RDA(x, 0.01, l1=l1, weight_decay=0.2)
        if l1
        else optim.TruncatedSGD(x, 0.01, weight_decay=0.2)
    )
    for _ in range(20):
        optimizer.step(fun(x, None)[1], loss=fun(x, None)[0])
    options = {"epoch_length": 20} | ({"gamma": 100} if l1 else {"step_size": 0.01})
    problem = FiniteSum(fun, n=1, regularizer=ElasticNet(l1, 0.2))
    minimize(problem, np.ones(5), method=name, max_passes=2, options=options, callback=seen.append)
    np.testing.assert_allclose(seen[1].x, x, rtol=1e-12)


def test_a_truncated_step_over_groups_lands_on_the_bound():
    a, b, frozen = np.array([1.0, 2.0]), np.array([3.0]), np.array([4.0])
    groups = [
        {"params": a, "weight_decay": 0.01},
        {"params": b, "lr": 5},
        {"params": frozen, "lr": 0},
    ]
    optimizer = optim.TruncatedSGD(groups, lr=10, lower_bound=-1)
    optimizer.step([[1.0, -2.0], [0.5], [9.0]], loss=2.0)
    assert 2 + (a - [1, 2]) @ [1, -2] + 0.5 * (b[0] - 3) == pytest.approx(-1) and frozen == 4
    for _ in range(3):
        optimizer.step([[0.0, 0.0], [0.0], None], loss=2.0)
    assert [group["lr"] for group in optimizer.param_groups] == pytest.approx([5, 2.5, 0])


@pytest.mark.parametrize(("name", "options"), CASES)
def test_numpy_and_both_torch_paths_agree(name, options):
    x = np.ones(5)
    walk(getattr(optim, name)(x, **options), x, range(50))
    for kind in torch.Tensor, Elsewhere:
        tensor = torch.ones(5, dtype=torch.float64).as_subclass(kind).requires_grad_()
        walk(getattr(statopt.torch, name)([tensor], **options), tensor, range(50))
        np.testing.assert_allclose(tensor.detach(), x, rtol=1e-10)


@pytest.mark.parametrize(("name", "options"), CASES)
@pytest.mark.parametrize("library", [optim, statopt.torch])
def test_resuming_is_exact(name, options, library):
    x = np.ones(5) if library is optim else torch.ones(5, dtype=torch.float64)
    optimizer = getattr(library, name)([x], **options)
    resumed = walk(optimizer, x, range(10)) + 0
    if library is optim:
        state = pickle.loads(pickle.dumps(optimizer.state_dict()))
    else:
        torch.save(optimizer.state_dict(), file := io.BytesIO())
        state = torch.load(io.BytesIO(file.getvalue()))
    again = getattr(library, name)([resumed], lr=123.0)
    again.load_state_dict(state)
    np.testing.assert_array_equal(
        walk(again, resumed, range(10, 60)), walk(optimizer, x, range(10, 60))
    )


@pytest.mark.parametrize("name", ["TruncatedSGD", "RDA"])
@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_the_default_rate_trains_a_classifier_in_any_units(name, unit):
    pixels, labels = load_digits(return_X_y=True)
    best = minimize(ERM(pixels / 16, labels, loss="multinomial", l2=1e-3)).fun
    inputs, targets = torch.tensor(pixels / 16 * unit, dtype=torch.float32), torch.tensor(labels)
    weights, decay = torch.zeros(64, 10, requires_grad=True), 1e-3 * unit**2
    optimizer = getattr(statopt.torch, name)([weights], weight_decay=decay)

    def closure():
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(inputs[rows] @ weights, targets[rows])
        loss.backward()
        return loss

    for rows in torch.randint(len(labels), (1000, 32), generator=torch.Generator().manual_seed(0)):  # noqa: B007
        optimizer.step(closure)
    rows = slice(None)
    assert closure().item() + decay / 2 * weights.square().sum().item() < 1.15 * best


def test_refusals_change_nothing():
    x = np.ones(2)
    optimizer = optim.TruncatedSGD(x)
    with pytest.raises(ValueError, match="needs the batch's loss"):
        optimizer.step([[1.0, 1.0]])
    with pytest.raises(ValueError, match="lower_bound must be at most the loss"):
        optimizer.step([[1.0, 1.0]], loss=-3.0)
    assert optimizer.state_dict() == optim.TruncatedSGD(x).state_dict() and (x == 1).all()
    with pytest.raises(TypeError, match="float32 or float64"):
        optim.RDA(np.ones(2, np.float16)).step([[1.0, 1.0]])
    for make, message in [
        (lambda: optim.RDA(x, l1=-1), "l1"),
        (lambda: optim.TruncatedSGD(x, lr=-1), "lr"),
        (lambda: optim.TruncatedSGD(x, power=2), "power"),
    ]:
        with pytest.raises(ValueError, match=message):
            make()


@pytest.mark.parametrize("name", ["TruncatedSGD", "RDA"])
def test_missing_zero_and_infinite_gradients_leave_torch_parameters_alone(name):
    x = torch.ones(2, requires_grad=True)
    optimizer = getattr(statopt.torch, name)([x])
    for gradient in None, torch.zeros(2), torch.tensor([torch.inf, 0]):
        x.grad = gradient
        optimizer.step(loss=1.0)
        assert x.tolist() == [1, 1]
    x.grad = torch.ones(2)
    optimizer.step(loss=1.0)
    assert (x < 1).all()
