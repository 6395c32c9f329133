"""What :func:`statopt.minimize` asks of every problem."""

from typing import Any

from ._arrays import Floats, as_floats


class Problem:
    """Solvers see the unknowns as one flat vector; a problem translates to and from it."""

    def _start(self, x0: Any) -> Floats | None:
        """The flat, checked starting point; ``None`` leaves the choice to the method."""
        return None if x0 is None else as_floats("x0", getattr(x0, "x", x0), (None,))

    def _split(self, point: Floats) -> tuple[Floats, float | Floats]:
        """``x`` and ``intercept``."""
        return point, 0.0

    def _details(self, details: dict[str, Any]) -> dict[str, Any]:
        """``Result.details``, from the flat arrays that the method named."""
        return details
