"""What goes wrong with optimisers that set their own rate."""

import copy
import io
import math
from functools import partial

import pytest
import torch
from torch import nn

import statopt.torch as so
from torch_runs import (
    PACED,
    SCHEDULERS,
    SEARCHES,
    batch_loss,
    build,
    evaluator,
    full_loss,
    network,
    train,
    weights,
)

each = pytest.mark.parametrize("name", PACED)
each_search = pytest.mark.parametrize("name", SEARCHES)
GOOD = 0.15  # a loss that only a sound run reaches


@each
def test_resumes_bit_for_bit_in_every_phase_through_a_default_load(name):
    def fresh():
        model = network()
        return model, *build(name, model.parameters(), total_steps=1300, steps_per_epoch=64)

    parts, files = fresh(), {}
    pauses = [0, 1, 37, 385, 445, 700]
    for start, stop in zip([0, *pauses], pauses, strict=False):
        train(*parts[:2], range(start, stop))
        torch.save([part.state_dict() for part in parts], files.setdefault(stop, io.BytesIO()))
    train(*parts[:2], range(700, 730))
    assert {d.phase for d in parts[2].decisions} >= {"hold", "anneal"}

    # Each leg starts from a file, and must arrive at the next file.
    resumed = None
    for start, stop in zip(pauses, [*pauses[1:], 730], strict=True):
        states = torch.load(io.BytesIO(files[start].getvalue()))
        if resumed:
            torch.testing.assert_close(resumed[0].state_dict(), states[0], rtol=0, atol=0)
        resumed = fresh()
        for part, state in zip(resumed, states, strict=True):
            part.load_state_dict(state)
        train(*resumed[:2], range(start, stop))
    assert torch.equal(weights(resumed[0]), weights(parts[0]))
    assert resumed[2].decisions == parts[2].decisions


@each
@pytest.mark.parametrize("inner", [torch.optim.AdamW, so.QHM])
def test_a_deep_copy_carries_on_alike(name, inner):
    model = network()
    parts = model, *build(name, model.parameters(), inner, total_steps=60)
    train(*parts[:2], 10)
    twin = copy.deepcopy(parts)
    assert train(*twin[:2], 40) == train(*parts[:2], 40)
    assert torch.equal(weights(twin[0]), weights(model))


@each
def test_groups_keep_their_ratios_and_a_frozen_one_stays_frozen(name):
    model = network()
    first, bias, *head = model.parameters()
    groups = [
        {"params": [first], "lr": 0.01},
        {"params": [bias], "lr": 0},
        {"params": head, "lr": 0.1},
    ]
    optimizer, paced = build(name, groups, total_steps=100)
    frozen = bias.detach().clone()
    for step in range(100):
        train(model, optimizer, [step])
        rates = [group["lr"] for group in optimizer.param_groups]
        assert rates == pytest.approx([paced.rate / 10, 0, paced.rate], rel=1e-12)
    assert torch.equal(bias, frozen)


@each
@pytest.mark.parametrize("when", [0, 10, 60])
@pytest.mark.parametrize("rate", ["default", "copied", "half"])
def test_a_group_added_in_mid_run_joins_in(name, when, rate):
    model = network()
    optimizer, paced = build(name, model[2].parameters(), total_steps=140)
    train(model, optimizer, when)
    given = {"copied": optimizer.param_groups[0]["lr"], "half": optimizer.defaults["lr"] / 2}
    group = {"params": model[0].parameters()} | ({"lr": given[rate]} if rate in given else {})
    optimizer.add_param_group(group)
    train(model, optimizer, range(when, 140))
    assert optimizer.param_groups[1]["lr"] == paced.rate * (0.5 if rate == "half" else 1)
    assert full_loss(model) < 2 * GOOD


@each
def test_the_groups_lr_is_the_rate_in_use(name):
    x = torch.ones(1, dtype=torch.float64, requires_grad=True)
    options = {} if name in SCHEDULERS else {"momentum": 0}
    optimizer, paced = build(name, [x], torch.optim.SGD, total_steps=60, **options)
    optimizer.param_groups[0]["weight_decay"] = 0.0
    for step in range(60):
        before, x.grad = x.item(), torch.tensor([math.sin(step) + 0.5], dtype=torch.float64)
        made, announced = len(paced.decisions), optimizer.param_groups[0]["lr"]
        optimizer.step()
        # In the warm-up a step's own gradient adjusts its rate, and the record says to what.
        adjusted = [d.rate for d in paced.decisions[made:] if d.verdict in ("raised", "lowered")]
        assert before - x.item() == pytest.approx([announced, *adjusted][-1] * x.grad.item())
        assert optimizer.param_groups[0]["lr"] == paced.rate


@each
def test_a_rate_written_from_outside_is_overridden_with_a_warning(name):
    model, other = network(), network()
    expected = train(other, build(name, other.parameters())[0], 3)
    optimizer, _ = build(name, model.parameters())
    optimizer.param_groups[0]["lr"] = 100.0
    with pytest.warns(UserWarning, match="overrides a change"):
        assert train(model, optimizer, 3) == expected


@pytest.mark.parametrize(
    ("name", "inner"),
    [(name, torch.optim.AdamW) for name in PACED]
    + [("AutoLR", partial(kind, fused=True)) for kind in (torch.optim.AdamW, torch.optim.SGD)],
)
def test_with_a_grad_scaler_a_skipped_step_is_no_sample(name, inner):
    plain, model = network(), network()
    expected = train(plain, build(name, plain.parameters(), inner, total_steps=60)[0], 60)
    optimizer, paced = build(name, model.parameters(), inner, total_steps=60)
    scaler, rates = torch.amp.GradScaler("cpu", init_scale=2.0**12), []
    for step in range(60):
        for overflow in [math.inf] * (step in (0, 1, 7, 45)) + [1.0]:
            optimizer.zero_grad()
            scaler.scale(batch_loss(model, step) * overflow).backward()
            scaler.step(optimizer, **evaluator(optimizer, partial(batch_loss, model, step)))
            scaler.update()
        rates.append(optimizer.param_groups[0]["lr"])
    assert (rates, paced.steps) == (expected, 60)
    assert torch.equal(weights(model), weights(plain))


@each
@pytest.mark.parametrize("closure", [False, True])
def test_steps_inside_autocast(name, closure):
    model = network()
    optimizer, _ = build(name, model.parameters(), total_steps=250)
    with torch.autocast("cpu", torch.bfloat16):
        train(model, optimizer, 250, closure=closure)
    assert full_loss(model) < GOOD


@each
def test_accumulation_and_clipping_equal_one_clipped_batch(name):
    def run(parts):
        model = network().double()
        optimizer, paced = build(name, model.parameters(), total_steps=60)
        for step in range(60):
            optimizer.zero_grad()
            for rows in torch.arange(16).chunk(parts):
                (batch_loss(model, step, rows) / parts).backward()
                if name in SCHEDULERS:
                    paced.step()  # how often does not matter
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step(**evaluator(optimizer, partial(batch_loss, model, step)))
        return weights(model)

    torch.testing.assert_close(run(4), run(1), rtol=1e-4, atol=1e-6)


@each_search
@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_a_trial_loss_that_is_not_finite_is_a_failure(name, bad):
    x = torch.ones(2, requires_grad=True)
    optimizer = getattr(so, name).published([x], 0.1, steps_per_epoch=4, momentum=0)
    x.grad = torch.ones(2)
    optimizer.step(evaluate=lambda: 1.0 if (x == 1).all() else bad)
    assert optimizer.rate == pytest.approx(0.075)
    assert x.tolist() == pytest.approx([0.925, 0.925])


@each_search
@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_an_exception_in_a_trial_leaves_everything_as_it_was(name, error):
    model = network(nn.BatchNorm1d(8))
    optimizer, _ = build(name, model.parameters())
    train(model, optimizer, 20)
    before, decisions, calls = weights(model), optimizer.decisions, []

    def closure():
        optimizer.zero_grad()
        (loss := batch_loss(model, 0)).backward()
        calls.append((model[0].weight.grad.clone(), model[1].running_mean.clone()))
        if len(calls) == 2:
            assert not torch.equal(weights(model), before)
            raise error
        return loss

    with pytest.raises(error):
        optimizer.step(closure)
    assert torch.equal(weights(model), before)
    torch.testing.assert_close(
        (model[0].weight.grad, model[1].running_mean), calls[0], rtol=0, atol=0
    )
    assert optimizer.decisions == decisions
    assert not nn.modules.module._global_forward_pre_hooks


@each_search
@pytest.mark.parametrize("closure", [False, True])
def test_the_search_leaves_no_trace_on_the_model_or_the_generator(name, closure):
    def noisy():
        return network(nn.BatchNorm1d(8), nn.Dropout(0.3))

    model = noisy()
    optimizer = getattr(so, name).published(model.parameters(), 0.01, steps_per_epoch=64)
    rates, generator = train(model, optimizer, 15, closure=closure), torch.get_rng_state()
    replay = noisy()
    plain = so.QHM(replay.parameters(), 1.0)
    for step, rate in enumerate(rates):
        plain.param_groups[0]["lr"] = rate
        train(replay, plain, [step])
    torch.testing.assert_close(model.state_dict(), replay.state_dict(), rtol=0, atol=0)
    assert torch.equal(model[0].weight.grad, replay[0].weight.grad)
    assert torch.equal(generator, torch.get_rng_state())
    assert model.training


@pytest.mark.parametrize("closure", [False, True])
def test_all_losses_of_a_search_see_the_same_dropout(closure):
    model, masks = network(nn.Dropout(0.5)), []
    model[1].register_forward_hook(lambda _, __, output: masks.append(output != 0))
    train(model, so.SSLS.published(model.parameters(), steps_per_epoch=9), 1, closure=closure)
    compared = masks if closure else masks[1:]
    assert len(compared) >= 2
    assert all(torch.equal(mask, compared[0]) for mask in compared)


@each
@pytest.mark.parametrize("when", [0, 5, 395])
def test_a_gradient_that_is_not_finite_never_corrupts_the_controller(name, when):
    model = network()
    optimizer, paced = build(name, model.parameters(), total_steps=1300, steps_per_epoch=64)
    train(model, optimizer, when)
    saved = copy.deepcopy((model.state_dict(), dict(enumerate(optimizer.state.values()))))
    for _ in range(12):
        (batch_loss(model, 0) * math.nan).backward()
        optimizer.step(**evaluator(optimizer, lambda: math.nan))
    assert all(math.isfinite(d.rate + sum(d.interval or [])) for d in paced.decisions)

    # Any optimiser would have spoilt the weights and its own averages. The user puts them back.
    model.load_state_dict(saved[0])
    optimizer.state.clear()
    optimizer.state.update(zip(model.parameters(), saved[1].values(), strict=False))
    train(model, optimizer, 250)
    assert full_loss(model) < 2 * GOOD


class Awkward(nn.Module):
    """Tied weights, a sparse gradient, channels-last, and parameters with zero or no gradient."""

    def __init__(self, sparse):
        super().__init__()
        torch.manual_seed(0)
        self.conv = nn.Conv2d(3, 8, (2, 1)).to(memory_format=torch.channels_last)
        self.first, self.second, self.head = nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(8, 1)
        self.second.weight = self.first.weight
        self.table = nn.Embedding(5, 8, sparse=sparse)
        self.unused, self.idle = nn.Parameter(torch.ones(2)), nn.Parameter(torch.ones(2))

    def forward(self, x):
        hidden = self.conv(x.view(-1, 3, 2, 1)).flatten(1) + self.table((x[:, 5] > 0).long())
        return self.head(hidden + self.second(self.first(hidden).tanh())) + 0 * self.idle.sum()


@each
def test_awkward_parameters_train_and_sparse_gradients_equal_dense_ones(name):
    def run(sparse):
        model = Awkward(sparse).double()
        train(model, build(name, model.parameters(), torch.optim.SGD, total_steps=200)[0], 200)
        assert full_loss(model) < GOOD
        assert (model.unused == 1).all()
        return weights(model)

    torch.testing.assert_close(run(True), run(False), rtol=1e-4, atol=1e-6)


@each
def test_steps_with_no_gradient_or_a_zero_one_change_nothing(name):
    model = network()
    options = {} if name in SCHEDULERS else {"momentum": 0}
    optimizer, paced = build(name, model.parameters(), torch.optim.SGD, **options)
    optimizer.param_groups[0]["weight_decay"] = 0.0
    before, rate = weights(model), paced.rate
    for step in range(30):
        if step == 15:
            (0 * batch_loss(model, 0)).backward()
        optimizer.step(**evaluator(optimizer, lambda: 0.0))
    assert torch.equal(weights(model), before)
    assert paced.rate == rate


@each
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_weights_train(name, dtype):
    model = network().to(dtype)
    inner = partial(torch.optim.SGD, momentum=0.9)
    train(model, build(name, model.parameters(), inner, total_steps=300)[0], 300)
    assert full_loss(model) < GOOD


@pytest.mark.parametrize(
    "call",
    [
        lambda p: so.SASA(p, 0.1, statistic="yaidah"),
        lambda p: so.SASA.published(p, 0.1, steps_per_epoch=9, method="mb"),
        lambda p: so.SALSA(p, total_step=10),
        lambda p: so.QHM([{"params": p, "momentun": 0.5}], 0.1),
        lambda p: so.QHM([{"params": p, "momentum": 1.5}], 0.1),
        lambda p: so.AutoLR(torch.optim.SGD(p), max_lr=-1),
        lambda p: so.AutoLR(so.SASA(p, 0.1)),
        lambda p: so.AutoLR(p),
        lambda p: so.AutoLR(torch.optim.LBFGS(p)),
        lambda p: so.QHM([{"params": p, "nesterov": True}], 0.1),
        lambda p: so.QHM(p, 0.1).load_state_dict(torch.optim.SGD(p).state_dict()),
    ],
)
def test_a_misspelt_or_bad_option_is_an_error(call):
    with pytest.raises((ValueError, TypeError), match=r"must|did you mean|unexpected keyword"):
        call(list(network().parameters()))


def test_a_gradient_that_is_negated_lazily():
    x = torch.zeros(1, requires_grad=True)
    x.grad = torch.tensor([1 - 2j]).conj().imag
    assert x.grad.is_neg()
    so.QHM([x], 1.0, momentum=0).step()
    assert x.item() == -2
