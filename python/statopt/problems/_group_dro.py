"""A linear model that does well on its worst group."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._arrays import Floats, as_array, check_shape
from ._composite import CompositeProblem
from ._erm import ERM

Indices = NDArray[np.intp]


class GroupDRO(CompositeProblem):
    """Minimise the worst group's mean loss of a linear model, plus ``l2/2 |x|^2``.

    Parameters
    ----------
    X, y, loss, fit_intercept, delta
        As in :class:`ERM`. The intercept is not penalised.
    groups : labels, or a list of index arrays
        Either a label for each row, of any sortable type, or the rows of each group as indices or
        a mask. Such groups may overlap and repeat rows, as bootstrap samples do. The columns of a
        DataFrame are crossed, as are those of an array of shape (n, k) with k < n.
    l2 : float
        Non-negative.

    Attributes
    ----------
    labels : ndarray
        The sorted labels, or the groups' positions in the list.

    Notes
    -----
    ``Result.details`` holds, in one order, the ``groups``' labels, their mean ``losses`` and their
    worst-case ``weights``, which sum to one and are zero on all but the worst groups.

    ``auto`` takes prox-linear steps in the metric of a sampled Hessian, and may visit each group
    5,000 times. ``prox_linear`` has the options and budget of :class:`Composition`; up to 500
    unknowns it measures steps by a Hessian, renewed every 20 passes. Both end with a certified gap.

    With ``l2=0``, rows that are separable from the rest may leave the loss an infimum but no
    minimum. The gap is then the distance to that infimum.

    Examples
    --------
    The mean of these targets is 1.5, but the lone one matters as much as the others:

    >>> import statopt
    >>> problem = GroupDRO(np.ones((4, 1)), [0, 0, 0, 6], list("aaab"), loss="squared", l2=0)
    >>> result = statopt.minimize(problem)
    >>> result.x.round(6), result.details["weights"].round(6)
    (array([3.]), array([0.5, 0.5]))
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        groups: Any,
        *,
        loss: str,
        l2: float,
        fit_intercept: bool = False,
        delta: float = 1.0,
    ) -> None:
        self._model = ERM(X, y, loss=loss, l2=l2, fit_intercept=fit_intercept, delta=delta)
        rows = self._model._risk.matrix.shape[0]
        split = _from_indices if _holds_indices(groups, rows) else _from_labels
        self.labels, self._members, sizes = split(groups, rows)
        self._starts = np.append(0, np.cumsum(sizes))

    @property
    def classes(self) -> NDArray[Any] | None:
        """The sorted labels of ``y``; ``None`` for a regression."""
        return self._model.classes

    def _start(self, x0: Any) -> Floats | None:
        return self._model._start(x0)

    def _split(self, point: Floats) -> tuple[Floats, float | Floats]:
        return self._model._split(point)

    def _details(self, details: dict[str, Any]) -> dict[str, Any]:
        return {"groups": self.labels.copy(), **details}

    def _methods(self) -> tuple[str, ...]:
        return "auto", "prox_linear"

    def _solve(self, start: Floats | None, run: _core.Run) -> dict[str, Any]:
        risk, groups = (
            self._model._risk,
            (self._members.view(np.uintp), self._starts.view(np.uintp)),
        )
        return _core.solve_group_dro(risk, *groups, self._model.l2, start, run)


def _holds_indices(groups: Any, rows: int) -> bool:
    """A tuple for each row is a label, such as ``(sex, race)``."""
    if isinstance(groups, list | tuple):
        crossed = len(groups) == rows and isinstance(groups[0], tuple)
        return bool(groups) and not crossed and np.ndim(groups[0]) > 0
    shape: tuple[int, ...] = getattr(groups, "shape", ())
    if len(shape) != 2 or hasattr(groups, "columns"):
        return False
    return shape[0] != rows or shape[1] >= max(rows, 2)


def _from_indices(groups: Any, rows: int) -> tuple[NDArray[Any], Indices, Indices]:
    members = []
    for at, group in enumerate(groups):
        name = f"groups[{at}]"
        indices = as_array(name, group)
        check_shape(name, indices.shape, (rows if indices.dtype == bool else None,))
        indices = np.flatnonzero(indices) if indices.dtype == bool else indices
        if not indices.size:
            raise ValueError(f"{name} must hold at least one row; got none")
        if indices.dtype.kind not in "iu":
            raise TypeError(f"{name} must hold row indices or be a mask; got dtype {indices.dtype}")
        indices = np.sort(indices)
        if indices[0] < 0 or indices[-1] >= rows:
            found = indices[0] if indices[0] < 0 else indices[-1]
            raise ValueError(f"{name} must hold indices from 0 to {rows - 1}; got {found}")
        members.append(indices.astype(np.intp, copy=False))
    if not members:
        raise ValueError("groups must hold at least one group; got none")
    return np.arange(len(members)), np.concatenate(members), np.array([len(m) for m in members])


def _from_labels(groups: Any, rows: int) -> tuple[NDArray[Any], Indices, Indices]:
    shape: tuple[int, ...] = getattr(groups, "shape", ())
    if len(shape) == 2 and shape[1] > 1:
        frame = hasattr(groups, "columns")
        table = groups.to_numpy(object) if frame else as_array("groups", groups)
        groups = [tuple(row) for row in table.tolist()]
    if isinstance(groups, list | tuple) and groups and isinstance(groups[0], tuple):
        labels = np.fromiter(groups, object)
    else:
        labels = as_array("groups", groups)
    labels = labels[:, 0] if labels.shape == (rows, 1) else labels
    check_shape("groups", labels.shape, (rows,))
    names, codes = _encode(labels)
    # NumPy sorts integers of one or two bytes in linear time.
    members = np.argsort(codes.astype(np.min_scalar_type(len(names))), kind="stable")
    return names, members, np.bincount(codes)


def _encode(labels: NDArray[Any]) -> tuple[NDArray[Any], Indices]:
    """The sorted labels and each row's position among them, without sorting the rows."""
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < len(labels):
        present = np.bincount(labels.astype(np.intp, copy=False)) > 0
        return np.flatnonzero(present).astype(labels.dtype), (present.cumsum() - 1)[labels]
    try:
        if labels.dtype.kind in "OU":
            values = labels.tolist()
            positions = {name: at for at, name in enumerate(sorted(set(values)))}
            names = np.fromiter(positions, labels.dtype)
            codes = np.fromiter(map(positions.__getitem__, values), np.intp, len(values))
        else:
            names, codes = np.unique(labels, return_inverse=True)
        parts = [part for name in names for part in (name if isinstance(name, tuple) else [name])]
        complete = all(part is not None and part == part for part in parts)
    except TypeError as error:
        raise TypeError(f"groups must hold labels of one type, none missing; {error}") from None
    if not complete:
        raise ValueError("groups must have no missing label; got one")
    return names, codes
