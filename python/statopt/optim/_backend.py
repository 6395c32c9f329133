"""The few things that a method needs from an array library."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from .. import _core
from .._arrays import check_shape

Array = Any
"""A NumPy array or a torch tensor."""

Scalar = Any
"""A float, or a number that is still on its device. Either takes part in arithmetic."""

Group = dict[str, Any]
Columns = Sequence[list[Array]]

Kernel = Callable[..., list[float]]
"""A function of ``statopt._core`` that takes ``Arrays`` and scalars, and returns its sums."""


class Backend(Protocol):
    def run(self, kernel: Kernel, written: Columns, read: Columns, *scalars: Any) -> list[Scalar]:
        """Applies ``kernel`` to lists of corresponding arrays, and returns its sums."""

    def fetch(self, scalars: Sequence[Scalar], *, local: bool = False) -> list[float]:
        """Waits for the values. Unless ``local``, all processes of a job call it and agree."""

    def trains(self, x: Array) -> bool:
        """Whether ``x`` can have a gradient."""

    def holds_floats(self, value: object) -> bool:
        """Whether ``value`` is a dense floating-point array of this library."""

    def zeros_like(self, x: Array) -> Array: ...

    def copy(self, source: Array, like: Array) -> Array:
        """A new array with the values of ``source`` and the type, layout and device of ``like``."""


def check_stored(backend: Backend, stored: Any, x: Array) -> None:
    """Refuses an array from a checkpoint unless it fits the parameter ``x`` and is finite."""
    if not backend.holds_floats(stored):
        found = getattr(stored, "dtype", type(stored).__name__)
        raise TypeError(f"state must hold arrays like the parameters; got {found}")
    check_shape("state", tuple(stored.shape), tuple(x.shape))
    # Its distance from itself cannot overflow, and is NaN if any entry is not finite.
    sums = backend.run(_core.squared_distance, [], [[backend.copy(stored, x)] for _ in range(2)])
    if math.isnan(backend.fetch(sums, local=True)[0]):
        raise ValueError(
            f"state must hold no NaN or infinity as {x.dtype}; got some, as a diverged run does"
        )
