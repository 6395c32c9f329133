"""The Rust kernels and their twins for other devices, held to one contract."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import statopt.torch as so
from statopt.torch import _backend
from torch_runs import PACED, build, network, train, weights

OLD_TORCH = "this torch cannot hand its tensors to the Rust kernels"
TOLERANCES = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 5e-3, torch.bfloat16: 4e-2}


@pytest.fixture(params=["rust", "foreach"])
def either(request, monkeypatch):
    if request.param == "foreach":
        monkeypatch.setattr(_backend, "_HOST_TYPES", ())
    elif not _backend._HOST_TYPES:
        pytest.skip(OLD_TORCH)
    else:
        monkeypatch.setattr(_backend, "TWINS", {})


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("momentum", "nesterov"), [(0.0, False), (0.9, False), (0.9, True)])
def test_qhm_is_torch_sgd_in_other_units(either, dtype, momentum, nesterov):
    torch.manual_seed(0)
    forms = [torch.rand(()), torch.rand(0, 3), torch.rand(5, 7).T, torch.rand(35_000)]
    forms.append(torch.rand(4, 3, 2, 2).to(memory_format=torch.channels_last))
    ours = [x.to(dtype).requires_grad_() for x in forms]
    theirs = [x.detach().double().clone() for x in ours]
    addresses = [x.data_ptr() for x in ours]
    nu = momentum if nesterov else 1.0
    qhm = so.QHM(ours, 0.1, momentum=momentum, nu=nu, weight_decay=0.1)
    sgd = torch.optim.SGD(theirs, 0.1 * (1 - momentum), momentum, 0, 0.1, nesterov)
    for _ in range(5):
        for x, y in zip(ours, theirs, strict=True):
            x.grad = torch.randn_like(x)
            y.grad = x.grad.double().clone()
        qhm.step()
        sgd.step()
    torch.testing.assert_close([x.double() for x in ours], theirs, rtol=0, atol=TOLERANCES[dtype])
    assert [x.data_ptr() for x in ours] == addresses


def test_tensors_that_the_kernel_cannot_take_get_the_same_step():
    block = torch.ones(4, 6)
    params = [block[:, ::2], torch.ones(2, 3), torch.ones(2, dtype=torch.complex64), torch.ones(3)]
    gradients = [
        torch.rand(4, 3),
        torch.rand(3, 2).T,
        torch.tensor([1j, 2]),
        torch.ones(1).expand(3),
    ]
    for x, g in zip(params, gradients, strict=True):
        x.grad = g
    so.QHM(params, 1.0, momentum=0.5).step()
    torch.testing.assert_close(params, [1 - g / 2 for g in gradients])
    assert (block[:, 1::2] == 1).all()


@pytest.mark.parametrize(
    "make",
    [lambda p, n=name: build(n, p, steps_per_epoch=64, average=True) for name in PACED]
    + [
        lambda p: build("SASA", p, steps_per_epoch=64, center=True, nu=0.7),
        lambda p: build("SASA", p, steps_per_epoch=64, statistic="yaida"),
        lambda p: (so.SALSA.published(p, steps_per_epoch=20, weight_decay=1e-3),) * 2,
    ],
)
def test_both_backends_follow_one_trajectory(make, monkeypatch):
    def run():
        model = network().double()
        optimizer, paced = make(model.parameters())
        train(model, optimizer, 130 if paced.decisions[0].phase == "warmup" else 420)
        numbers = [(d.rate, *(d.interval or [0.0] * 5)) for d in paced.decisions]
        copies = paced.state_dict().get("statopt", paced.state_dict())["method"]["copies"]
        return weights(model), torch.tensor(numbers, dtype=torch.float64), copies

    expected = run()
    monkeypatch.setattr(_backend, "_HOST_TYPES", ())
    monkeypatch.setattr(_backend, "_BATCH", 10)
    assert len(expected[1]) > 1
    torch.testing.assert_close(run(), expected, rtol=1e-5, atol=1e-7)


class Waits(TorchDispatchMode):
    """Counts the operations that would make the host wait for a device."""

    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.count += function is torch.ops.aten._local_scalar_dense.default
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("name", ["SASA", "SALSA", "AutoLR", "StationaryLR"])
def test_after_the_warmup_only_a_test_waits_for_the_device(name, monkeypatch):
    monkeypatch.setattr(_backend, "_HOST_TYPES", ())
    x = torch.ones(3, requires_grad=True)
    optimizer, _ = build(name, [x], torch.optim.SGD)
    waited = []
    for step in range(1, 801):
        x.grad = x.detach() + INPUT[step]
        with Waits() as waits:
            optimizer.step()
        waited += [step] * (step > 600 and waits.count > 0)
    assert waited == [700, 800]


INPUT = torch.randn(801, 3, generator=torch.Generator().manual_seed(0))


def test_runs_on_a_device_that_has_no_values_to_wait_for():
    x = torch.ones(3, device="meta", requires_grad=True)
    optimizer = so.SASA([x], 0.1, weight_decay=0.1, average=True)
    for _ in range(99):
        x.grad = torch.ones_like(x)
        optimizer.step()
    assert optimizer.state[x]["momentum_buffer"].is_meta


@pytest.mark.skipif(not _backend._HOST_TYPES, reason=OLD_TORCH)
def test_the_thread_count_changes_no_bit():
    def run(threads):
        torch.set_num_threads(threads)
        x = torch.linspace(0, 1, 1_000_003)
        optimizer = so.SASA.published([x], 0.1, steps_per_epoch=50)
        for _ in range(3):
            x.grad = x * x
            optimizer.step()
        return x.numpy().tobytes(), optimizer.state_dict()["statopt"]

    assert run(1) == run(2)


def test_autograd_learns_that_the_weights_changed():
    x = torch.ones(3, requires_grad=True)
    x.grad, stale = torch.ones(3), (x * x).sum()
    so.QHM([x], 0.1).step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        stale.backward()


def test_follows_a_parameter_whose_data_is_replaced():
    x = torch.ones(2, 2, requires_grad=True)
    x.grad = torch.ones(2, 2)
    optimizer = so.QHM([x], 1.0, momentum=0.5)
    optimizer.step()
    x.data = torch.tensor([[1.0, 2.0], [3.0, 4.0]]).T
    optimizer.step()
    assert x.tolist() == [[0.25, 2.25], [1.25, 3.25]]


@pytest.mark.parametrize("name", PACED)
def test_keeps_two_copies_in_the_warmup_and_none_after(name):
    model = network()
    model[0].requires_grad_(False)
    optimizer, paced = build(name, model.parameters(), total_steps=100)
    sizes = []
    for steps in range(5), range(5, 50):
        train(model, optimizer, steps)
        sizes.append(sum(x.numel() for c in paced._pacer.copies.values() for x in c.values()))
    assert sizes == [0 if name in ("SASA", "StationaryLR") else 2 * 9, 0]
