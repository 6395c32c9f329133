"""Optimisers and schedulers for PyTorch. Needs the ``torch`` extra."""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("statopt.torch needs PyTorch: pip install torch") from error

from ..optim import Decision
from ._optimizers import QHM, SASA

__all__ = ["QHM", "SASA", "Decision"]
