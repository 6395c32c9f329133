"""The optimisers for torch."""

from ..optim._qhm import QHMRule
from ..optim._sasa import SASARule
from ..optim._search import SALSARule, SSLSRule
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


class SSLS(SSLSRule, Optimizer):
    """QHM that finds its rate by a smoothed line search, then holds and anneals it.

    A search on the gradient's own batch cannot see noise, so unlike the published method this one
    also asks each gradient whether the weights have already come too far, as ``AutoLR`` does. It
    stops searching after a warm-up, and does not depend on the rate that it starts from.

    Give ``step`` a closure or, more cheaply, ``evaluate``. Under a trainer that gives neither, it
    finds the rate by ``AutoLR``'s rule alone.

    Examples
    --------
    >>> import torch
    >>> x = torch.zeros(1, requires_grad=True)
    >>> optimizer = SSLS([x], total_steps=400)
    >>> def loss():
    ...     return 100 * (x - 3).square().sum()
    >>> for _ in range(400):
    ...     optimizer.zero_grad()
    ...     loss().backward()
    ...     optimizer.step(evaluate=loss)
    >>> round(x.item(), 2)
    3.0

    References
    ----------
    Zhang, Lang, Liu and Xiao (2020), Statistical adaptive stochastic gradient methods.
    """


class SALSA(SALSARule, Optimizer):
    """``SSLS`` to find the rate, then ``SASA`` to bring it down.

    It switches when the weights are stationary or the loss stops falling, and at the end of the
    warm-up at the latest. From then on ``evaluate`` is not called.

    Examples
    --------
    >>> import torch
    >>> x = torch.zeros(1, requires_grad=True)
    >>> optimizer = SALSA([x], total_steps=400)
    >>> def closure():
    ...     optimizer.zero_grad()
    ...     loss = 100 * (x - 3).square().sum()
    ...     loss.backward()
    ...     return loss
    >>> losses = [optimizer.step(closure) for _ in range(400)]
    >>> round(x.item(), 2)
    3.0

    References
    ----------
    Zhang, Lang, Liu and Xiao (2020), Statistical adaptive stochastic gradient methods.
    """
