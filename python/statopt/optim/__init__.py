"""Optimisers for NumPy arrays, which they update in place."""

from ._optimizers import QHM, SASA
from ._record import Decision

__all__ = ["QHM", "SASA", "Decision"]
