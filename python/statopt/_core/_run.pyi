from collections.abc import Callable
from typing import Any, Self, final

import numpy as np
from numpy.typing import NDArray

@final
class Run:
    def __new__(
        cls,
        method: str,
        tol: float,
        max_passes: float | None,
        seed: int,
        n_threads: int,
        options: list[tuple[str, bool | str | float]],
        observer: Callable[[dict[str, Any], NDArray[np.float64]], bool] | None,
    ) -> Self: ...
    @property
    def method(self) -> str: ...
    @property
    def seed(self) -> int: ...
    @property
    def n_threads(self) -> int: ...

@final
class Regularizer:
    @staticmethod
    def elastic_net(l1: float, l2: float) -> Regularizer: ...
    @staticmethod
    def bounds(lower: NDArray[np.float64], upper: NDArray[np.float64]) -> Regularizer: ...
    @staticmethod
    def simplex(total: float) -> Regularizer: ...
    @staticmethod
    def ball(radius: float) -> Regularizer: ...
    @staticmethod
    def geman_mcclure(strength: float) -> Regularizer: ...
    def prox(self, x: NDArray[np.float64], step: float) -> NDArray[np.float64]: ...
