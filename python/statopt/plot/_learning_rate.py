"""The decisions of a learning-rate controller."""

from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..optim import Decision
from ..optim._pacer import Paced

_SHADES = {"warmup": "tab:orange", "anneal": "tab:green"}
_MARKERS = {"stationary": "v", "flat": "s", "overdue": "x"}


def learning_rate(optimizer_or_scheduler: Any) -> Figure:
    """Draws the rate against the step and, below it, the interval of every stationarity test.

    Parameters
    ----------
    optimizer_or_scheduler : SASA, SSLS, SALSA, AutoLR or StationaryLR
        From ``statopt.optim`` or ``statopt.torch``.

    Returns
    -------
    matplotlib.figure.Figure
    """
    source = optimizer_or_scheduler
    if not isinstance(source, Paced):
        raise TypeError(
            "optimizer_or_scheduler must be the statopt object that sets the rate; "
            f"got {type(source).__name__}"
        )
    decisions = source.decisions
    tested = any(decision.interval for decision in decisions)
    figure, axes = plt.subplots(1 + tested, sharex=True, squeeze=False, layout="constrained")
    _draw_rate(axes[0, 0], decisions, source.steps, source.rate)
    if tested:
        _draw_tests(axes[1, 0], decisions)
    axes[-1, 0].set_xlabel("step")
    return figure


def _draw_rate(axes: Axes, decisions: list[Decision], steps: int, rate: float) -> None:
    ends = [decision.step for decision in decisions[1:]] + [steps]
    points: list[Any] = []
    for decision, end in zip(decisions, ends, strict=True):
        if decision.phase == "anneal":  # a line, which is a curve on a logarithmic axis
            points += np.linspace((decision.step, decision.rate), (end, rate), 200).tolist()
        else:
            points += [(decision.step, decision.rate), (end, decision.rate)]
    axes.plot(*np.transpose(points), color="tab:blue")
    for phase, shade in _SHADES.items():
        spans = [(d.step, end) for d, end in zip(decisions, ends, strict=True) if d.phase == phase]
        if spans:
            axes.axvspan(spans[0][0], spans[-1][1], color=shade, alpha=0.12, label=phase)
    for verdict, marker in _MARKERS.items():
        if marked := [(d.step, d.rate) for d in decisions if d.verdict == verdict]:
            axes.plot(*np.transpose(marked), marker, color="tab:red", label=verdict)
    axes.set(yscale="log", ylabel="learning rate")
    if axes.get_legend_handles_labels()[0]:
        axes.legend()


def _draw_tests(axes: Axes, decisions: list[Decision]) -> None:
    step, mean, low, high = np.transpose(
        [(d.step, *d.interval[:3]) for d in decisions if d.interval]
    )
    colors = np.where((low <= 0) & (high >= 0), "tab:red", "tab:gray").tolist()
    axes.vlines(step, low, high, colors=colors)
    axes.scatter(step, mean, s=6, c=colors)
    axes.axhline(0, color="black", linewidth=0.5)
    axes.set_ylabel("drift of the weights")
