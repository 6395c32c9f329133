"""The schedulers for NumPy optimisers."""

from typing import Any

from ._backend import Backend
from ._numpy import Optimizer
from ._schedule import AutoLRSchedule, Schedule, StationarySchedule


class Scheduler(Schedule):
    def _accept(self, optimizer: Any) -> tuple[Any, Backend]:
        if not isinstance(optimizer, Optimizer):
            found = type(optimizer).__name__
            raise TypeError(f"optimizer must come from statopt.optim; got {found}")
        return optimizer, optimizer._backend

    def _attach(self) -> None:
        self.optimizer._scheduler = self


class AutoLR(AutoLRSchedule, Scheduler):
    """Finds an optimiser's learning rate, cuts it when the weights are stationary, and anneals it.

    During a warm-up each new gradient ``g`` votes on the way that the weights have come: the rate
    rises while ``<g, x - x_0>`` and ``<g, x - x_previous>`` are negative often enough.

    Examples
    --------
    >>> import numpy as np
    >>> from statopt.optim import QHM
    >>> rng, x = np.random.default_rng(0), np.zeros(10)
    >>> optimizer = QHM(x, lr=1.0)
    >>> scheduler = AutoLR(optimizer, total_steps=1000)
    >>> for _ in range(1000):
    ...     optimizer.step(1e4 * (x - 3 + 0.1 * rng.normal(size=10)))
    >>> bool(abs(x - 3).max() < 0.1)
    True
    """


class StationaryLR(StationarySchedule, Scheduler):
    """The cuts and the anneal of ``SASA``, around any optimiser, from the rate that it has.

    Examples
    --------
    >>> import numpy as np
    >>> from statopt.optim import QHM
    >>> rng, x = np.random.default_rng(0), np.full(10, 5.0)
    >>> optimizer = QHM(x, lr=0.4)
    >>> scheduler = StationaryLR(optimizer)
    >>> for _ in range(4000):
    ...     optimizer.step(x + rng.normal(size=10))
    >>> scheduler.get_last_lr()
    [0.1]
    """
