"""Evaluates the loss at trial weights, leaving no trace on the model."""

import math
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn


class Trials:
    """Calls ``function`` with the random numbers that were due when this object was made.

    So dropout drops the same units at every trial. Afterwards the generators, the gradients and
    the buffers (such as batch norm's statistics) of every module that ran are as they were.
    ``backward`` says that ``function`` is a closure, which computes gradients.
    """

    def __init__(self, function: Callable[[], Any], params: list[Tensor], backward: bool) -> None:
        self._function, self._params, self._backward = function, params, backward
        self._devices = list({x.device for x in params if not x.is_cpu})
        self._start = self._generators()

    def __call__(self) -> Any:
        now = self._generators()
        try:
            self._set_generators(self._start)
            torch.clear_autocast_cache()  # it holds casts of other weights
            with self._untouched(), torch.set_grad_enabled(self._backward):
                loss = self._function()
        finally:
            self._set_generators(now)
            torch.clear_autocast_cache()
        if loss is None and self._backward:
            return math.nan  # how a training step under Lightning rejects a loss
        return loss.detach() if isinstance(loss, Tensor) else loss

    def _generators(self) -> list[Tensor]:
        states = (torch.get_device_module(device).get_rng_state(device) for device in self._devices)
        return [torch.get_rng_state(), *states]

    def _set_generators(self, states: list[Tensor]) -> None:
        torch.set_rng_state(states[0])
        for device, state in zip(self._devices, states[1:], strict=True):
            torch.get_device_module(device).set_rng_state(state, device)

    @contextmanager
    def _untouched(self) -> Iterator[None]:
        thread = threading.get_ident()
        seen: set[nn.Module] = set()
        buffers: list[tuple[nn.Module, str, Tensor]] = []
        gradients: dict[Tensor, Tensor | None] = {}
        values: list[tuple[Tensor, Tensor]] = []

        def set_aside(x: Tensor) -> None:
            if self._backward and x not in gradients:
                gradients[x], x.grad = (g := x.grad), None
                if g is not None and g._base is not None:  # a view of a bucket that DDP reuses
                    values.append((g, g.clone()))

        def remember(root: nn.Module, _: Any) -> None:
            if root in seen or threading.get_ident() != thread:
                return
            for module in root.modules():
                if module not in seen:
                    seen.add(module)
                    for name, buffer in module.named_buffers(recurse=False):
                        buffers.append((module, name, buffer))
                        values.append((buffer, buffer.clone()))
                    for x in module.parameters(recurse=False):
                        set_aside(x)

        # An optimiser knows no modules, so a hook finds them. Compiled code would trace the hook.
        hook = nn.modules.module.register_module_forward_pre_hook(remember)
        try:
            for x in self._params:
                set_aside(x)
            with torch.compiler.set_stance("force_eager"), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Using `torch.compile.*global hooks")
                yield
        finally:
            hook.remove()
            # After a forward pass FSDP2 keeps the weights that it gathered, and would reuse them.
            if fsdp := sys.modules.get("torch.distributed.fsdp"):
                for module in seen:
                    if isinstance(module, fsdp.FSDPModule):
                        module.reshard()
            with torch.no_grad():
                for tensor, value in reversed(values):
                    if tensor.layout != torch.strided or not torch.equal(tensor, value):
                        tensor.copy_(value)
            for module, name, buffer in buffers:
                setattr(module, name, buffer)
            for x, gradient in gradients.items():
                x.grad = gradient
