"""Columns and targets far from zero, which shards move there as one machine does."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .. import _core
from .._arrays import Floats
from .._matrix import Matrix

Candidates = dict[int, tuple[float, float]]
"""The mean and the variance of each column that may be far from zero."""


def pooled(masses: Sequence[float], moments: Any) -> Floats:
    """The means and the variances of a whole, from those of each part."""
    shares, (means, variances) = np.divide(masses, sum(masses)), np.swapaxes(moments, 0, 1)
    first = means[shares.argmax()]  # so that equal means leave no variance
    mean = first + shares @ (means - first)
    return np.stack([mean, shares @ (variances + (means - mean) ** 2)])


def common(parts: Iterable[tuple[float, Candidates]]) -> Candidates:
    """The candidates of a whole, from the mass and the candidates of each part."""
    masses, found = [], []
    for mass, candidates in parts:
        if not candidates:
            return {}
        masses.append(mass)
        found.append(candidates)
    shared = [j for j in found[0] if all(j in own for own in found)] if found else []
    return {j: tuple(pooled(masses, [own[j] for own in found])) for j in shared}


@dataclass(frozen=True, eq=False)
class Levels:
    """What is taken from some columns, and from the targets."""

    columns: dict[int, float] = field(default_factory=dict)
    targets: float = 0.0

    @classmethod
    def of(cls, candidates: Candidates, targets: Floats | None) -> "Levels":
        """``targets`` holds the mean and the variance of real targets."""
        far = {j: level for j, own in candidates.items() if (level := _core.far_level(*own))}
        return cls(far, 0.0 if targets is None else _core.far_level(*targets))

    def vector(self, width: int) -> Floats:
        levels = np.zeros(width)
        levels[[*self.columns]] = [*self.columns.values()]
        return levels

    def taken_from(self, matrix: Matrix) -> Matrix:
        if not self.columns:
            return matrix
        levels = self.vector(matrix.shape[1])
        if matrix.pattern is None:
            return replace(matrix, values=(matrix.values.reshape(matrix.shape) - levels).ravel())
        return replace(matrix, values=matrix.values - levels[matrix.pattern[1]])
