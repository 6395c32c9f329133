"""The problems that :func:`statopt.minimize` solves."""

from ._composition import Composition, Level
from ._erm import ERM
from ._finite_sum import FiniteSum
from ._group_dro import GroupDRO
from ._policy import PolicyEvaluation
from ._portfolio import MeanSemideviation, MeanVariance

__all__ = [
    "ERM",
    "Composition",
    "FiniteSum",
    "GroupDRO",
    "Level",
    "MeanSemideviation",
    "MeanVariance",
    "PolicyEvaluation",
]
