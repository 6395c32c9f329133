"""A small regression and its training loop, for the tests of statopt.torch."""

import torch
from torch import nn

import statopt.torch as so

SCHEDULERS = "AutoLR", "StationaryLR"
SEARCHES = "SSLS", "SALSA"
PACED = "SASA", *SEARCHES, *SCHEDULERS

_rng = torch.Generator().manual_seed(0)
INPUTS = torch.randn(64, 16, 6, generator=_rng)
TARGETS = INPUTS[..., :1].tanh() - INPUTS[..., 1:2] + 0.3 * torch.randn(64, 16, 1, generator=_rng)


def network(*middle):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(6, 8), *middle, nn.Tanh(), nn.Linear(8, 1))


def batch_loss(model, step, rows=slice(None)):
    x, y = INPUTS[step % 64, rows], TARGETS[step % 64, rows]
    return (model(x.to(next(model.parameters()).dtype)).float() - y).square().mean()


@torch.no_grad()
def full_loss(model):
    """About 1.5 at the start, and 0.09 at best."""
    x = INPUTS.flatten(0, 1).to(next(model.parameters()).dtype)
    return float((model(x).float() - TARGETS.flatten(0, 1)).square().mean())


def build(name, params, inner=torch.optim.AdamW, **options):
    """The optimiser, and the object that sets its rate."""
    if name in SCHEDULERS:
        optimizer = inner(params, lr=0.03)
        return optimizer, getattr(so, name)(optimizer, **options)
    return (getattr(so, name)(params, 0.3, weight_decay=1e-3, **options),) * 2


def evaluator(optimizer, function):
    return {"evaluate": function} if isinstance(optimizer, so.SSLS | so.SALSA) else {}


def train(model, optimizer, steps, rows=slice(None), closure=False):
    """Returns the first group's rate after each step."""
    rates = []
    for step in range(steps) if isinstance(steps, int) else steps:

        def forward(step=step):
            return batch_loss(model, step, rows)

        def backward():
            optimizer.zero_grad()
            loss = forward()
            loss.backward()
            return loss

        if closure:
            optimizer.step(backward)
        else:
            backward()
            optimizer.step(**evaluator(optimizer, forward))
        rates.append(float(optimizer.param_groups[0]["lr"]))
    return rates


def weights(model):
    return torch.cat([x.detach().flatten() for x in model.parameters()])
