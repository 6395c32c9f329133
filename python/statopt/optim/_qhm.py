"""Quasi-hyperbolic momentum."""

import math
from operator import itemgetter
from typing import Any

from .. import _checks, _core
from ._backend import Group, Scalar
from ._rule import Batch, Rows, Rule, plain_rate

Scalars = tuple[float, ...]


class QHMRule(Rule):
    _OPTIONS = "lr", "momentum", "nu", "weight_decay"
    _BUFFERS = ("momentum_buffer",)

    def __init__(
        self,
        params: Any,
        lr: float,
        *,
        momentum: float = 0.9,
        nu: float = 1.0,
        weight_decay: float = 0.0,
    ) -> None:
        """
        Parameters
        ----------
        params : parameters, or groups of them
        lr : float, or for torch a tensor
            The learning rate. The momentum is an average, so at momentum 0.9 a rate of 1 here
            is a rate of 0.1 in ``torch.optim.SGD``.
        momentum : float in [0, 1)
        nu : float in [0, 1]
            The average's share of the step: 1 is heavy ball, ``momentum`` is Nesterov's method
            and 0 is plain SGD.
        weight_decay : float
            The gradient of ``weight_decay / 2 * |x|^2`` is added to the loss's.
        """
        options = {"lr": lr, "momentum": momentum, "nu": nu, "weight_decay": weight_decay}
        super().__init__(params, options)

    def _check_group(self, options: Group) -> None:
        rate = plain_rate(options["lr"])
        if not hasattr(options["lr"], "fill_"):  # a tensor stays, for its owner to write to
            options["lr"] = rate
        for name in "momentum", "nu", "weight_decay":
            options[name] = _checks.non_negative(name, options[name])
        if options["momentum"] >= 1:
            raise ValueError(f"momentum must be below 1; got {options['momentum']}")
        if options["nu"] > 1:
            raise ValueError(f"nu must be at most 1; got {options['nu']}")

    def _update(self, batch: Batch) -> None:
        for rows, scalars in zip(batch.rows, self._scalars(), strict=True):
            self._descend(rows, scalars, None)

    def _scalars(self) -> list[Scalars]:
        """Every group's options, checked anew: schedulers and users write to them."""
        every = []
        for group in self.param_groups:
            lr, momentum, nu, decay = scalars = _read(group)
            plain = type(lr) is type(momentum) is type(nu) is type(decay) is float
            if not (plain and min(scalars) >= 0 and sum(scalars) < math.inf and momentum < 1 >= nu):
                self._check_group(checked := dict(group))
                scalars = tuple(map(float, _read(checked)))
            every.append(scalars)
        return every

    def _descend(self, rows: Rows, scalars: Scalars, statistic: str | None) -> Scalar:
        """Updates one group, and returns the statistic that the same pass gathered."""
        written, (_, momentum, nu, _) = [rows.params], scalars
        if momentum and nu:
            written.append(self._buffers(rows, "momentum_buffer"))
        return self._backend.run(_core.qhm, written, [rows.gradients], *scalars, statistic)[0]


_read = itemgetter(*QHMRule._OPTIONS)
