"""The optimisers for NumPy arrays."""

from ._numpy import Optimizer
from ._qhm import QHMRule
from ._sasa import SASARule
from ._search import SALSARule, SSLSRule


class QHM(QHMRule, Optimizer):
    """Quasi-hyperbolic momentum, which covers SGD, heavy ball and Nesterov's method.

    With ``h`` starting at zero, a step is::

        h = (1 - momentum) * g + momentum * h
        x -= lr * ((1 - nu) * g + nu * h)

    Examples
    --------
    >>> import numpy as np
    >>> x = np.array([4.0, -2.0])
    >>> optimizer = QHM(x, lr=0.5, momentum=0.5)
    >>> optimizer.step(2 * x)
    >>> x
    array([ 2., -1.])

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
    >>> import numpy as np
    >>> rng, x = np.random.default_rng(0), np.full(10, 5.0)
    >>> optimizer = SASA(x, lr=0.4)
    >>> for _ in range(4000):
    ...     optimizer.step(x + rng.normal(size=10))
    >>> optimizer.rate
    0.1

    References
    ----------
    Zhang, Lang, Liu and Xiao (2020), Statistical adaptive stochastic gradient methods.
    """


class SSLS(SSLSRule, Optimizer):
    """QHM that finds its rate by a smoothed line search, then holds and anneals it.

    A search on the gradient's own batch cannot see noise, so unlike the published method this one
    also asks each gradient whether the weights have already come too far, as ``AutoLR`` does. It
    stops searching after a warm-up, and does not depend on the rate that it starts from.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.zeros(3)
    >>> optimizer = SSLS(x, total_steps=400)
    >>> for _ in range(400):
    ...     optimizer.step(200 * (x - 3), evaluate=lambda: 100 * np.sum((x - 3) ** 2))
    >>> x.round(2)
    array([3., 3., 3.])

    References
    ----------
    Zhang, Lang, Liu and Xiao (2020), Statistical adaptive stochastic gradient methods.
    """


class SALSA(SALSARule, Optimizer):
    """``SSLS`` to find the rate, then ``SASA`` to bring it down.

    It switches when the weights are stationary or the loss stops falling, and at the end of the
    warm-up at the latest.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.zeros(3)
    >>> optimizer = SALSA(x, total_steps=400)
    >>> for _ in range(400):
    ...     optimizer.step(200 * (x - 3), evaluate=lambda: 100 * np.sum((x - 3) ** 2))
    >>> x.round(2)
    array([3., 3., 3.])

    References
    ----------
    Zhang, Lang, Liu and Xiao (2020), Statistical adaptive stochastic gradient methods.
    """
