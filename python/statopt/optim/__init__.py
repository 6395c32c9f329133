"""Optimisers for NumPy arrays, which they update in place."""

from ._models import RDA, TruncatedSGD
from ._optimizers import QHM, SALSA, SASA, SSLS
from ._record import Decision
from ._schedulers import AutoLR, StationaryLR

__all__ = [
    "QHM",
    "RDA",
    "SALSA",
    "SASA",
    "SSLS",
    "AutoLR",
    "Decision",
    "StationaryLR",
    "TruncatedSGD",
]
