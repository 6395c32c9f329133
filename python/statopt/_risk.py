"""Conversion of the data of a linear model: the matrix, the targets and their weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import Floats, as_array, as_floats, check_shape
from ._core import LARGEST
from ._matrix import Matrix, as_matrix

REGRESSION = ("squared", "huber")
LOSSES = (*REGRESSION, "logistic", "squared_hinge", "multinomial")


@dataclass(frozen=True, eq=False)
class Risk:
    """Checked data. Targets are reals, or -1 and 1, or class indices; weights sum to 1."""

    matrix: Matrix
    loss: str
    delta: float
    targets: Floats
    weights: Floats
    classes: NDArray[Any] | None
    fit_intercept: bool

    @property
    def outline(self) -> "Risk":
        """A risk with the same loss, classes and unknowns, which sharded data have too."""
        return self

    @property
    def n_outputs(self) -> int:
        """The number of margins in a row."""
        return len(self.classes) if self.loss == "multinomial" and self.classes is not None else 1

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the coefficients."""
        width = self.matrix.shape[1] + (self.matrix.constant is not None)
        return (width, self.n_outputs) if self.loss == "multinomial" else (width,)


def as_risk(
    X: Any, y: Any, *, loss: str, sample_weight: Any, fit_intercept: bool, delta: float
) -> Risk:
    """The scalar arguments are checked already."""
    matrix = as_matrix("X", X)
    count = matrix.shape[0]
    weights = as_weights(sample_weight, count)
    labels = as_array("y", y)
    if labels.shape == (count, 1):
        labels = labels[:, 0]
    check_shape("y", labels.shape, (count,))
    if loss in REGRESSION:
        return Risk(matrix, loss, delta, as_bounded("y", labels), weights, None, fit_intercept)
    classes, targets = encode_labels(labels)
    require_classes(classes, loss, count)
    if sample_weight is not None:
        require_two_weighted_classes(targets, weights)
    if loss != "multinomial":
        targets = 2 * targets - 1
    return Risk(matrix, loss, delta, targets, weights, classes, fit_intercept)


def require_classes(classes: NDArray[Any], loss: str, count: int) -> None:
    if len(classes) < 2 or (len(classes) > 2 and loss != "multinomial"):
        wanted = "at least two" if loss == "multinomial" else "two"
        raise ValueError(f"y must hold {wanted} classes for the {loss} loss; got {len(classes)}")
    refuse_continuous(classes, count)


def refuse_continuous(classes: NDArray[Any], count: int) -> None:
    if classes.dtype.kind == "f" and 2 * len(classes) > count > 20 and (classes % 1).any():
        raise ValueError(f"y must hold class labels; got {len(classes)} continuous values")


def require_two_weighted_classes(indices: Floats, weights: Floats) -> None:
    if np.ptp(indices[weights > 0]) == 0:
        raise ValueError("sample_weight must be positive in two classes or more; got one class")


def as_bounded(name: str, value: Any, shape: tuple[int | None, ...] | None = None) -> Floats:
    """Finite floats whose squares and products cannot overflow."""
    array = as_floats(name, value, shape)
    largest = max(array.max(initial=0), -array.min(initial=0))
    if largest > LARGEST:
        raise ValueError(f"{name} must be at most {LARGEST:g} in magnitude; got {largest:g}")
    return array


def as_weights(sample_weight: Any, count: int) -> Floats:
    """Weights that sum to 1."""
    if sample_weight is None:
        return np.full(count, 1 / count)
    weights = checked_weights("sample_weight", sample_weight, count)
    weights = weights / require_weight(float(weights.max()))  # The sum must not overflow.
    return weights / float(weights.sum())


def checked_weights(name: str, value: Any, count: int) -> Floats:
    weights = as_floats(name, value, (count,))
    if weights.min() < 0:
        raise ValueError(f"{name} must be non-negative; got {weights.min()}")
    return weights


def require_weight(largest: float) -> float:
    if largest == 0:
        raise ValueError("sample_weight must hold a positive weight; got all zero")
    return largest


def encode_labels(labels: NDArray[Any], name: str = "y") -> tuple[NDArray[Any], Floats]:
    """The sorted classes, and each row's index among them."""
    if labels.dtype.kind == "c":
        raise TypeError(f"{name} must hold class labels; got dtype {labels.dtype}")
    if labels.dtype.kind in "biuf":
        ends = np.array([labels.min(), labels.max()])
        if not np.isfinite(ends).all():
            as_floats(name, labels)  # Raises, naming the row.
        larger = labels == ends[1]
        if np.count_nonzero(larger) + np.count_nonzero(labels == ends[0]) == len(labels):
            return ends, larger.astype(np.float64)  # Two classes need no sort.
    try:
        classes, indices = np.unique(labels, return_inverse=True)
        complete = (classes == classes).all()
    except TypeError as error:
        raise TypeError(f"{name} must hold labels of one type, none missing; {error}") from None
    if not complete:
        raise ValueError(f"{name} must have no missing label; got NaN")
    return classes, indices.astype(np.float64)
