"""Optimisers and schedulers for PyTorch. Needs the ``torch`` extra."""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("statopt.torch needs PyTorch: pip install torch") from error

from ..optim import Decision
from ._autograd import finite_sum, level
from ._models import RDA, TruncatedSGD
from ._optimizers import QHM, SALSA, SASA, SSLS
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
    "finite_sum",
    "level",
]
