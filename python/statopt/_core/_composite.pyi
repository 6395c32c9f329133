from collections.abc import Callable
from typing import Any, Self, final

@final
class FiniteSum:
    def __new__(
        cls,
        fun: Callable[..., Any],
        grad: Callable[..., Any] | None,
        n: int | None,
        sample: Callable[..., Any] | None,
        dimension: int,
    ) -> Self: ...
