"""The cubic subproblem."""

import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _checks, _core
from .._arrays import Floats, as_floats, as_real, check_shape
from .._matrix import Matrix, as_matrix, unwrap_sparse
from .._result import ConvergenceWarning

# Up to this dimension a sparse matrix is solved faster, and exactly, as a dense one.
_DENSE_UP_TO = 200

# By the bytes of a number: the relative asymmetry that is still rounding, and the least residual.
_ASYMMETRY = {4: 3e-4, 8: 1e-8}
_LEAST_TOL = {4: 1e-5, 8: 1e-13}


class Solution(NamedTuple):
    """The minimiser of a cubic model.

    Attributes
    ----------
    x : ndarray of shape (d,)
        The step, in float64.
    fun : float
        The model's value there.
    multiplier : float
        ``sigma * norm(x) / 2``.
    """

    x: Floats
    fun: float
    multiplier: float


def solve_subproblem(
    g: Any, H: Any, sigma: float, *, tol: float = 1e-10, max_steps: int = 20_000, seed: int = 0
) -> Solution:
    """The global minimiser of ``g's + s'Hs/2 + sigma/6 |s|^3``.

    A step is one exactly when ``(H + multiplier I) s = -g`` and that matrix is positive
    semidefinite. For a dense ``H`` both hold to rounding, in the hard case too. Any other ``H`` is
    solved by Lanczos' method, which keeps 8 vectors of length d and up to 128 MB of its basis. It
    looks for the hard case from a random vector, and misses it with a chance below 1e-6.

    Parameters
    ----------
    g : array_like or CPU tensor of shape (d,)
    H : array_like, CPU tensor, sparse matrix or LinearOperator of shape (d, d), or callable
        Symmetric, and of any inertia. A function maps ``v`` to ``H @ v``. It is given tensors of
        the type of ``g`` if that is a tensor, and otherwise float64 arrays.
    sigma : float
        Positive. Papers and libraries that write ``weight/3 |s|^3`` have ``weight = sigma/2``.
    tol : float
        Lanczos' residual, relative to ``|g| + max(|H|, multiplier) |s|``. It is raised to 1e-13,
        or to 1e-5 for products in float32.
    max_steps : int
        The most steps, of one product each, in any of the three Lanczos runs. Up to d = 2048 the
        limit is d instead, and a run that reaches it forms the matrix and solves exactly.
    seed : int
        Of the random vector.

    Returns
    -------
    Solution
        The named tuple ``(x, fun, multiplier)``.

    Warns
    -----
    ConvergenceWarning
        If Lanczos' method did not meet ``tol`` or could not rule out the hard case.

    References
    ----------
    Nesterov and Polyak (2006), Cubic regularization of Newton method and its global performance.

    Examples
    --------
    >>> from statopt.cubic import solve_subproblem
    >>> x, fun, multiplier = solve_subproblem([-12, -28], [[-1, 0], [0, 2]], 2.0)
    >>> x.round(12), round(multiplier, 12)
    (array([3., 4.]), 5.0)
    """
    sigma = _checks.positive("sigma", sigma)
    tol = _checks.non_negative("tol", tol)
    max_steps = _checks.integer("max_steps", max_steps)
    seed = _checks.integer("seed", seed, 0, 2**64 - 1)
    gradient = as_real("g", g)
    if gradient.ndim != 1 or not gradient.size:
        raise ValueError(f"g must be 1-dimensional and not empty; got shape {gradient.shape}")
    gradient = np.ascontiguousarray(gradient, np.float64)
    d = gradient.size

    if type(H) is not np.ndarray:
        H = unwrap_sparse(H)
        if hasattr(H, "shape"):
            check_shape("H", tuple(H.shape), (d, d))
        sparse = sys.modules.get("scipy.sparse")
        if sparse is not None and sparse.issparse(H):
            stored = as_matrix("H", H)
            if d > _DENSE_UP_TO:
                tol = max(tol, _LEAST_TOL[8])
                return _from_products(gradient, _symmetric(stored), sigma, tol, max_steps, seed)
            H = H.toarray()
        elif callable(H):
            product = _in_the_type_of(g, H)
            tol = max(tol, _LEAST_TOL[_probe(product, d)])

            def multiply(v: Floats) -> Floats:
                return as_floats("H's product", product(v), (d,))

            return _from_products(gradient, multiply, sigma, tol, max_steps, seed)

    matrix = as_real("H", H)
    if matrix.shape != (d, d):
        check_shape("H", matrix.shape, (d, d))
    asymmetry = _ASYMMETRY[matrix.itemsize]
    matrix = np.ascontiguousarray(matrix.T if matrix.flags.f_contiguous else matrix, np.float64)
    return Solution(*_core.cubic_dense(gradient, matrix, sigma, asymmetry))


def _symmetric(stored: Matrix) -> tuple[Matrix, float]:
    """The symmetric part of a matrix that is so but for rounding, and a floor to its spectrum."""
    if (bound := _core.cubic_lowest_disc(stored)) is not None:
        return stored, bound
    from scipy.sparse import csr_array

    assert stored.pattern is not None
    starts, columns = (part.view(f"i{part.itemsize}") for part in stored.pattern)
    H = csr_array((stored.values.astype(np.float64, copy=False), columns, starts), stored.shape)
    mirrored = H.T.tocsr()
    gap, largest = abs(mirrored - H).max(), abs(H).max()
    if gap > _ASYMMETRY[stored.values.itemsize] * largest:
        raise ValueError(
            f"H must be symmetric; got mirrored entries {gap:.3e} apart, "
            f"in entries up to {largest:.3e}"
        )
    return _symmetric(as_matrix("H", (H + mirrored) / 2))


def _in_the_type_of(g: Any, H: Callable[[Any], Any]) -> Callable[[Floats], Any]:
    """A function of tensors is given tensors. A LinearOperator always takes arrays."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(g, torch.Tensor) or hasattr(H, "matvec"):
        return H
    dtype = g.dtype if g.is_floating_point() else torch.float64
    return lambda v: H(torch.from_numpy(v).to(dtype))


def _probe(product: Callable[[Floats], Any], d: int) -> int:
    """Checks that ``u'Hv = v'Hu`` for random vectors, and returns a product's itemsize."""
    u, v = np.random.default_rng(0).standard_normal((2, d))
    images: list[NDArray[Any]] = []
    for vector in (u, v):
        image = as_real("H's product", product(vector.copy()))
        images.append(as_floats("H's product", image, (d,)).copy())
    unit = max(np.abs(images[0]).max(), np.abs(images[1]).max()) or 1.0
    Hu, Hv = images[0] / unit, images[1] / unit
    if abs(v @ Hu - u @ Hv) > _ASYMMETRY[image.itemsize] * np.linalg.norm([Hu, Hv]):
        raise ValueError(
            f"H must be symmetric and linear; got u'Hv = {u @ Hv * unit:.9g} "
            f"and v'Hu = {v @ Hu * unit:.9g} for random u and v"
        )
    return image.itemsize


def _from_products(
    g: Floats,
    H: tuple[Matrix, float] | Callable[[Floats], Floats],
    sigma: float,
    tol: float,
    steps: int,
    seed: int,
) -> Solution:
    answer, residual, settled = _core.cubic_matrix_free(g, H, sigma, tol, steps, seed)
    if not (residual <= tol and settled):
        fault = "could not rule out the hard case"
        if not residual <= tol:
            fault = f"ended at a residual of {residual:.1e}, above tol = {tol:.1e}"
        message = f"Lanczos' method {fault}. Raise max_steps or tol, or pass H as a dense array."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return Solution(*answer)
