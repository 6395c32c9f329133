"""The optimisers for torch."""

from ..optim._qhm import QHMRule
from ..optim._sasa import SASARule
from ._base import Optimizer


class QHM(QHMRule, Optimizer):
    """Quasi-hyperbolic momentum, which covers SGD, heavy ball and Nesterov's method.

    With ``h`` starting at zero, a step is::

        h = (1 - momentum) * g + momentum * h
        x -= lr * ((1 - nu) * g + nu * h)

    So ``QHM(lr=1, momentum=0.9)`` is ``torch.optim.SGD(lr=0.1, momentum=0.9)``.

    Examples
    --------
    >>> import torch
    >>> x = torch.tensor([4.0, -2.0], requires_grad=True)
    >>> optimizer = QHM([x], lr=0.5, momentum=0.5)
    >>> x.square().sum().backward()
    >>> optimizer.step()
    >>> x.tolist()
    [2.0, -1.0]

    References
    ----------
    Ma and Yarats (2019), Quasi-hyperbolic momentum and Adam for deep learning.
    """


class SASA(SASARule, Optimizer):
    """QHM that halves its rate whenever a test finds the weights stationary.

    The published method divides by ten at every verdict, and its rate collapses. This one waits
    at least twice as long before each cut as before the last. With ``total_steps`` it ends with
    an anneal; without, it also cuts once the run has grown fourfold since the last cut.

    Examples
    --------
    >>> import torch
    >>> x, noise = torch.ones(10, requires_grad=True), torch.Generator().manual_seed(0)
    >>> optimizer = SASA([x], lr=0.4)
    >>> for _ in range(2000):
    ...     x.grad = x.detach() + torch.randn(10, generator=noise)
    ...     optimizer.step()
    >>> optimizer.param_groups[0]["lr"]
    0.2

    References
    ----------
    Zhang, Lang, Liu and Xiao (2020), Statistical adaptive stochastic gradient methods.
    """
