from collections.abc import Callable, Sequence
from typing import Any, Self, final

import numpy as np
from numpy.typing import NDArray

from .._arrays import Floats
from .._matrix import Matrix
from .._risk import Risk
from ._run import Regularizer, Run
from ._training import Arrays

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

@final
class Level:
    def __new__(
        cls,
        name: str,
        fun: Callable[..., Any],
        jac: Callable[..., Any] | None,
        vjp: Callable[..., Any] | None,
        n: int | None,
        sample: Callable[..., Any] | None,
        shape: tuple[int, int],
    ) -> Self: ...

def solve_finite_sum(
    objective: FiniteSum, regularizer: Regularizer, lower_bound: float, start: Floats, run: Run
) -> dict[str, Any]: ...
def solve_composition(
    levels: list[Level],
    outer: str | None,
    fraction: float,
    regularizer: Regularizer,
    start: Floats,
    run: Run,
) -> dict[str, Any]: ...
def solve_portfolio(
    returns: Matrix,
    downside: bool,
    aversion: float,
    regularizer: Regularizer,
    start: Floats,
    run: Run,
) -> dict[str, Any]: ...
def solve_policy(
    features: Matrix,
    next_features: Matrix,
    rewards: Floats,
    discount: float,
    regularizer: Regularizer,
    start: Floats,
    run: Run,
) -> dict[str, Any]: ...
def solve_group_dro(
    risk: Risk,
    matrix: Matrix,
    members: NDArray[np.uintp],
    starts: NDArray[np.uintp],
    l2: float,
    start: Floats | None,
    run: Run,
) -> dict[str, Any]: ...
def truncated_share(excess: float, blocks: Sequence[Sequence[float]]) -> float: ...
def averaging_scalars(
    length: float, weights: Sequence[float], penalties: Sequence[float]
) -> list[float]: ...
def dual_averaging(arrays: Arrays, scalars: Sequence[float]) -> list[float]: ...
def robust_center(points: Floats, width: int, threads: int) -> int: ...
