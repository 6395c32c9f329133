"""Quasi-hyperbolic momentum."""

from typing import Any

from .. import _checks, _core
from ._backend import Group, Scalar
from ._rule import Batch, Rows, Rule


class QHMRule(Rule):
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
        lr : float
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
        for name in "lr", "momentum", "nu", "weight_decay":
            options[name] = _checks.non_negative(name, options[name])
        if options["momentum"] >= 1:
            raise ValueError(f"momentum must be below 1; got {options['momentum']}")
        if options["nu"] > 1:
            raise ValueError(f"nu must be at most 1; got {options['nu']}")

    def _update(self, batch: Batch) -> None:
        for rows in batch.rows:
            self._descend(rows, None)

    def _descend(self, rows: Rows, statistic: str | None) -> Scalar:
        """Updates one group, and returns the statistic that the same pass gathered."""
        group, written = rows.group, [rows.params]
        momentum, nu = group["momentum"], group["nu"]
        if momentum and nu:
            written.append(self._buffers(rows, "momentum_buffer"))
        scalars = group["lr"], momentum, nu, group["weight_decay"], statistic
        return self._backend.run(_core.qhm, written, [rows.gradients], *scalars)[0]
