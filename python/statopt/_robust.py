"""The most central of several points."""

from numpy.typing import ArrayLike

from . import _checks, _core
from ._arrays import Floats, as_floats


def robust_center(points: ArrayLike) -> Floats:
    """The point whose ball must grow least to hold more than half of all the points.

    If most of the points lie within ``e`` of some target, the result lies within ``3 e`` of it,
    wherever the others are. So a few runs of a method that is usually right give one answer that
    almost always is. The time grows as the square of the number of points.

    Parameters
    ----------
    points : array of shape (m, ...)
        Finite numbers, vectors or arrays of any one shape. Distance is Euclidean.

    Returns
    -------
    A copy of ``points[k]``, in float64; among equals, the first.

    Examples
    --------
    >>> float(robust_center([0, 1, 2, 100, 101]))
    1.0

    References
    ----------
    Davis, Drusvyatskiy, Xiao and Zhang (2021), From low probability to high confidence in
    stochastic convex optimization.
    """
    array = as_floats("points", points)
    if not array.ndim or not array.size:
        raise ValueError(f"points must hold at least one point; got shape {array.shape}")
    threads = _checks.threads(None) if len(array) > 100 else 1
    at = _core.robust_center(array.ravel(), array.size // len(array), threads)
    center: Floats = array[at].copy()
    return center
