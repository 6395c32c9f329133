"""The schedulers for torch. They work through the optimiser's step hooks."""

from typing import Any

import torch
from torch.optim.lr_scheduler import LRScheduler

from ..optim._backend import Backend
from ..optim._rule import Rows
from ..optim._schedule import AutoLRSchedule, Schedule, StationarySchedule
from ._backend import TorchBackend
from ._base import Distributed, with_gradients

Call = tuple[tuple[Any, ...], dict[str, Any]]


class Scheduler(Schedule, Distributed, LRScheduler):
    _open = False  # a subclass that calls its parent's step runs the hooks twice

    def _accept(self, optimizer: Any) -> tuple[Any, Backend]:
        # Lightning and Accelerate hand out wrappers that have no hooks of their own.
        while isinstance(getattr(optimizer, "optimizer", None), torch.optim.Optimizer):
            optimizer = optimizer.optimizer
        if not isinstance(optimizer, torch.optim.Optimizer):
            found = type(optimizer).__name__
            raise TypeError(f"optimizer must be a torch.optim.Optimizer; got {found}")
        if isinstance(optimizer, torch.optim.LBFGS):
            raise TypeError("optimizer must not choose its own step lengths; got LBFGS")
        if not all(group.get("lr") is not None for group in optimizer.param_groups):
            raise ValueError("optimizer must have an 'lr' in every group; got a group without")
        self._backend = TorchBackend()
        return optimizer, self._backend

    def _attach(self) -> None:
        LRScheduler.__init__(self, self.optimizer)
        for handle in getattr(self.optimizer, "_statopt_hooks", ()):
            handle.remove()
        self.optimizer._statopt_hooks = (
            self.optimizer.register_step_pre_hook(self._pre_hook),
            self.optimizer.register_step_post_hook(self._post_hook),
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._attach()  # a copied optimiser has lost its hooks

    def _pre_hook(self, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        by_position = len(args) > 1 and callable(args[1])
        closure = args[1] if by_position else kwargs.get("closure")
        if closure is None:
            self._see_gradients()
            return None

        def observed() -> Any:  # the gradients do not exist until the closure has run
            loss = closure()
            self._see_gradients()
            return loss

        if by_position:
            return (args[0], observed, *args[2:]), kwargs
        return args, {**kwargs, "closure": observed}

    def _see_gradients(self) -> None:
        if self._open:
            return
        # torch.distributed.checkpoint has the state made by a step at a rate of zero.
        if not self.optimizer.state and not any(g["lr"] for g in self.optimizer.param_groups):
            return
        # GradScaler steps a fused optimiser even after an overflow, and tells it to do nothing.
        # After the warm-up that is not worth waiting for a device to find out.
        overflow = getattr(self.optimizer, "found_inf", None)
        if overflow is None or not (self._pacer.warming or overflow.is_cpu) or not overflow.item():
            self._before_step(self._rows)
        self._open = True

    def _rows(self) -> list[Rows]:
        groups = self.optimizer.param_groups
        return [Rows(group, *with_gradients(group["params"]), []) for group in groups]

    def _post_hook(self, *_: Any) -> None:
        self._open = False
        self._after_step()
        torch.clear_autocast_cache()

    def step(self, epoch: int | None = None) -> None:
        """Changes no rate: that was done when the optimiser stepped."""
        super().step(epoch)
        self.last_epoch, self._last_lr = self.steps, self.get_last_lr()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Continues from :meth:`state_dict`. Its options replace this scheduler's."""
        super().load_state_dict(state_dict)
        self.step()

    def get_lr(self) -> list[Any]:
        return self.get_last_lr()


class AutoLR(AutoLRSchedule, Scheduler):
    """Finds an optimiser's learning rate, cuts it when the weights are stationary, and anneals it.

    During a warm-up each new gradient ``g`` votes on the way that the weights have come: the rate
    rises while ``<g, x - x_0>`` and ``<g, x - x_previous>`` are negative often enough. That needs
    no closure and no extra forward pass, and two copies of the weights until the warm-up ends.

    Examples
    --------
    >>> import torch
    >>> x = torch.zeros(1, requires_grad=True)
    >>> optimizer = torch.optim.AdamW([x], weight_decay=0)
    >>> scheduler = AutoLR(optimizer, total_steps=400)
    >>> for _ in range(400):
    ...     optimizer.zero_grad()
    ...     (x - 30).square().sum().backward()
    ...     optimizer.step()
    ...     scheduler.step()
    >>> round(x.item(), 1)
    30.0
    """


class StationaryLR(StationarySchedule, Scheduler):
    """The cuts and the anneal of ``SASA``, around any optimiser, from the rate that it has.

    Examples
    --------
    >>> import torch
    >>> x, noise = torch.ones(10, requires_grad=True), torch.Generator().manual_seed(0)
    >>> optimizer = torch.optim.Adam([x], lr=0.1)
    >>> scheduler = StationaryLR(optimizer)
    >>> for _ in range(2000):
    ...     x.grad = x.detach() + torch.randn(10, generator=noise)
    ...     optimizer.step()
    >>> scheduler.get_last_lr()
    [0.05]
    """
