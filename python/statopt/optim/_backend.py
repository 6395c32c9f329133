"""The few things that a method needs from an array library."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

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

    def zeros_like(self, x: Array) -> Array: ...

    def copy(self, source: Array, like: Array) -> Array:
        """A new array with the values of ``source`` and the type, layout and device of ``like``."""
