from collections.abc import Callable

from .._arrays import Floats

def cubic_dense(
    g: Floats, hessian: Floats, sigma: float, asymmetry: float
) -> tuple[Floats, float, float]: ...
def cubic_matrix_free(
    g: Floats,
    product: Callable[[Floats], Floats],
    sigma: float,
    tol: float,
    max_steps: int,
    seed: int,
) -> tuple[tuple[Floats, float, float], float, bool]: ...
