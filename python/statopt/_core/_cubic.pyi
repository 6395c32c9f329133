from collections.abc import Callable
from typing import Any

from .._arrays import Floats
from .._matrix import Matrix
from ..problems import ERM
from ._composite import FiniteSum as _FiniteSum
from ._run import Regularizer as _Regularizer
from ._run import Run as _Run

def cubic_dense(
    g: Floats, hessian: Floats, sigma: float, asymmetry: float
) -> tuple[Floats, float, float]: ...
def cubic_matrix_free(
    g: Floats,
    hessian: Matrix | Callable[[Floats], Floats],
    sigma: float,
    tol: float,
    max_steps: int,
    seed: int,
) -> tuple[tuple[Floats, float, float], float, bool]: ...
def cubic_finite_sum(
    sum: _FiniteSum,
    hess: Callable[..., Any] | None,
    hessp: Callable[..., Any] | None,
    regularizer: _Regularizer,
    x0: Floats,
    run: _Run,
) -> dict[str, Any]: ...
def cubic_erm(erm: ERM, x0: Floats | None, run: _Run) -> dict[str, Any]: ...
