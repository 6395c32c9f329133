"""Problems whose derivatives come from torch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import _checks
from .._arrays import Floats
from ..problems import FiniteSum, Level
from ..problems._callbacks import function


class _Bridge:
    """Calls a torch function on the core's arrays. What it returns is on the CPU."""

    def __init__(
        self, fun: Callable[..., Tensor], indexed: bool, dtype: torch.dtype, device: Any
    ) -> None:
        if not isinstance(dtype, torch.dtype) or not dtype.is_floating_point:
            raise TypeError(f"dtype must be a floating-point type of torch; got {dtype!r}")
        self._fun, self._indexed = function("fun", fun), indexed
        self._dtype, self._device = dtype, torch.device(device)

    def _tensor(self, x: Floats) -> Tensor:
        return torch.from_numpy(x).to(self._device, self._dtype)

    def _call(self, x: Tensor, batch: tuple[Any, ...]) -> Tensor:
        if self._indexed:
            batch = (torch.from_numpy(batch[0]).to(self._device),)
        value = self._fun(x, *batch)
        if not isinstance(value, Tensor):
            raise TypeError(f"the result of fun must be a tensor; got {type(value).__name__}")
        return value

    def _traced(self, x: Floats, batch: tuple[Any, ...]) -> tuple[Tensor, Tensor]:
        point = self._tensor(x).requires_grad_()
        value = self._call(point, batch)
        if not value.requires_grad:
            raise ValueError("the result of fun must be computed from x by torch; got a constant")
        return point, value

    @torch.no_grad()
    def value(self, x: Floats, *batch: Any) -> Tensor:
        return self._call(self._tensor(x), batch).cpu()

    @torch.enable_grad()
    def value_and_gradient(self, x: Floats, batch: Any) -> tuple[Tensor, Tensor]:
        point, value = self._traced(x, (batch,))
        return value.detach().cpu(), torch.autograd.grad(value.sum(), point)[0].cpu()

    @torch.enable_grad()
    def vjp(self, x: Floats, u: Floats, *batch: Any) -> Tensor:
        point, value = self._traced(x, batch)
        return torch.autograd.grad(value, point, self._tensor(u).view(value.shape))[0].cpu()

    @torch.enable_grad()
    def hessp(self, x: Floats, v: Floats, batch: Any) -> Tensor:
        point, value = self._traced(x, (batch,))
        (gradient,) = torch.autograd.grad(value.sum(), point, create_graph=True)
        if not gradient.requires_grad:
            return torch.zeros(len(x))
        return torch.autograd.grad(gradient, point, self._tensor(v), materialize_grads=True)[
            0
        ].cpu()

    def value_and_jacobian(self, x: Floats, *batch: Any) -> tuple[Tensor, Tensor]:
        value = self.value(x, *batch)
        sweep = torch.func.jacfwd if value.numel() > len(x) else torch.func.jacrev
        jacobian: Tensor = sweep(lambda point: self._call(point, batch))(self._tensor(x))
        return value, jacobian.detach().cpu()


def finite_sum(
    fun: Callable[[Tensor, Any], Tensor],
    *,
    dtype: torch.dtype = torch.float64,
    device: Any = "cpu",
    **options: Any,
) -> FiniteSum:
    """A :class:`~statopt.problems.FiniteSum` with gradients and Hessian products from autograd.

    Parameters
    ----------
    fun : callable
        ``fun(x, batch)`` returns the mean over the batch, as a tensor. On finite data ``batch`` is
        a tensor of indices.
    dtype, device
        Of the ``x`` that ``fun`` receives.
    **options
        ``n`` or ``sample``, and any other keyword of ``FiniteSum``.

    Examples
    --------
    >>> import statopt, torch
    >>> data = torch.tensor([1.0, 2.0, 6.0])
    >>> problem = finite_sum(lambda x, batch: (x - data[batch]).square().mean(), n=3)
    >>> statopt.minimize(problem, [0.0]).x.round(5)
    array([3.])
    """
    bridge = _Bridge(fun, options.get("n") is not None, dtype, device)
    return FiniteSum(bridge.value_and_gradient, **{"hessp": bridge.hessp, **options})


def level(
    fun: Callable[..., Tensor],
    *,
    n: int | None = None,
    sample: Callable[..., Any] | None = None,
    jacobian: bool = False,
    dtype: torch.dtype = torch.float64,
    device: Any = "cpu",
) -> Level:
    """A :class:`~statopt.problems.Level` of a composition, with derivatives from autograd.

    Parameters
    ----------
    fun : callable
        ``fun(x, batch)`` returns the mean over the batch, a tensor with at most one axis. Without
        ``n`` and ``sample`` it is ``fun(x)``.
    n, sample
        As in ``Level``.
    jacobian : bool
        Form the Jacobian, by ``torch.func``, rather than products with it. That is faster for
        ``prox_linear`` with many outputs.
    dtype, device
        Of the ``x`` that ``fun`` receives.

    Examples
    --------
    >>> import statopt, torch
    >>> data = torch.tensor([1.0, 2.0, 6.0])
    >>> mean = level(lambda x, batch: (x * data[batch]).mean(), n=3)
    >>> problem = statopt.problems.Composition([mean, level(lambda y: (y - 6).square())])
    >>> statopt.minimize(problem, [0.0], method="civr").x.round(5)
    array([2.])
    """
    bridge = _Bridge(fun, n is not None, dtype, device)
    if _checks.flag("jacobian", jacobian):
        return Level(bridge.value_and_jacobian, n=n, sample=sample)
    return Level(bridge.value, vjp=bridge.vjp, n=n, sample=sample)
