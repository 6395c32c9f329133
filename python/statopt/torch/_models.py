"""Truncated steps and dual averaging for torch."""

import torch

from .. import _core
from ..optim._backend import Scalar
from ..optim._models import RDARule, TruncatedRule
from ._base import Optimizer
from ._foreach import Tensors, twin_of


@twin_of(_core.dual_averaging)
def dual_averaging(columns: list[Tensors], scalars: list[float]) -> list[Scalar]:
    (x, sums, centers, g), (weight, step, threshold, shrink) = columns, scalars
    torch._foreach_add_(sums, g, alpha=weight)
    torch._foreach_copy_(x, centers)
    torch._foreach_add_(x, sums, alpha=-step)
    if threshold:
        clipped = list(torch._foreach_clamp_min(x, -threshold))
        torch._foreach_clamp_max_(clipped, threshold)
        torch._foreach_sub_(x, clipped)
    torch._foreach_mul_(x, shrink)
    return []


class TruncatedSGD(TruncatedRule, Optimizer):
    """SGD that never steps past the point where its linear model meets a bound on the loss.

    A step is ``x -= min(lr, (loss - lower_bound) / |g|^2) * g``, so ``step`` needs a closure or
    ``loss=``. It converges at almost any rate, and fast where one point fits every batch. A batch
    whose loss or gradient is not finite is skipped.

    Examples
    --------
    >>> import torch
    >>> x = torch.tensor([4.0, -2.0], requires_grad=True)
    >>> optimizer = TruncatedSGD([x])
    >>> loss = x.square().sum()
    >>> loss.backward()
    >>> _ = optimizer.step(loss=loss)
    >>> x.tolist()
    [2.0, -1.0]

    References
    ----------
    Asi and Duchi (2019), The importance of better models in stochastic optimization.
    """


class RDA(RDARule, Optimizer):
    """Regularised dual averaging, whose iterates have exact zeros although gradients are noisy.

    Step t sets ``x`` to the minimiser of
    ``mean(gradients) @ x + penalty(x) + |x - start|^2 / (2 * lr * sqrt(t))``.

    Examples
    --------
    >>> import torch
    >>> x = torch.zeros(2, requires_grad=True)
    >>> optimizer = RDA([x], lr=1.0, l1=0.5)
    >>> (x - torch.tensor([1.0, 0.1])).square().sum().backward()
    >>> optimizer.step()
    >>> x.tolist()
    [1.5, 0.0]

    References
    ----------
    Xiao (2010), Dual averaging methods for regularized stochastic learning and online
    optimization. The automatic rate is not in that paper.
    """
