"""The histories of runs."""

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from .. import _checks
from .._result import Result

_AXES = {"passes": "passes over the data", "rounds": "communication rounds", "seconds": "seconds"}


def convergence(*results: Result, against: str | None = None) -> Figure:
    """Draws how far each run was from its optimum as the work went on.

    A certified run shows its objective above the lower bound that it ended with, relative to its
    final objective, so the curve ends at the proven gap. Any other run shows its stationarity.

    Parameters
    ----------
    *results : Result
        Each is labelled by its method.
    against : {"passes", "rounds", "seconds"}, optional
        By default rounds if every run communicated, and otherwise passes.

    Returns
    -------
    matplotlib.figure.Figure
    """
    if not results or not all(isinstance(result, Result) for result in results):
        raise TypeError(f"results must be one or more results of minimize; got {results!r}")
    if against is None:
        against = "rounds" if all(result.rounds for result in results) else "passes"
    _checks.choice("against", against, _AXES)
    figure, axes = plt.subplots(layout="constrained")
    measures = {}
    for result in results:
        history = result.history
        if result.gap is None:
            measures["stationarity"] = distance = history.stationarity
        else:
            distance = (history.fun - result.fun + result.gap) / (abs(result.fun) or 1)
            measures["bound on the relative error"] = distance
        shown = np.isfinite(distance) & (distance > 0)
        label = result.method.replace("$", r"\$")
        axes.plot(history[against][shown], distance[shown], marker=".", label=label)
    axes.set(xlabel=_AXES[against], ylabel=", or ".join(measures), yscale="log")
    axes.grid(alpha=0.3)
    axes.legend()
    return figure
