"""Pictures of a run. Needs the ``plot`` extra."""

try:
    import matplotlib as _matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("statopt.plot needs Matplotlib: pip install matplotlib") from error

from ._convergence import convergence
from ._learning_rate import learning_rate

__all__ = ["convergence", "learning_rate"]
