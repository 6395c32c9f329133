"""The record of a controller's decisions."""

import logging
from typing import Any, NamedTuple, Self

from ..stats import Interval

logger = logging.getLogger("statopt")


class Decision(NamedTuple):
    """One decision about the learning rate.

    Attributes
    ----------
    step : int
        The number of steps taken before it.
    rate : float
        The rate that follows from it, in the group whose rate was largest at the start.
    interval : Interval or None
        The confidence interval of the stationarity test, if it was run.
    verdict : str
        ``began`` (a phase); ``raised`` or ``lowered`` (in the warm-up); ``drifting`` or
        ``stationary`` (the interval excludes or contains zero); ``flat`` (the loss no longer
        falls); ``overdue`` (the rate has been held for as long as it may be, or the run has gone
        past ``total_steps``).
    phase : str
        The phase that follows from it: ``warmup``, ``hold`` or ``anneal``.
    """

    step: int
    rate: float
    interval: Interval | None
    verdict: str
    phase: str

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> Self:
        interval = fields["interval"] and Interval(**fields["interval"])
        return cls(fields["step"], fields["rate"], interval, fields["verdict"], fields["phase"])

    @property
    def routine(self) -> bool:
        """Whether it neither cuts the rate nor changes the phase."""
        return self.verdict in ("raised", "lowered", "drifting")

    def __str__(self) -> str:
        text = f"step {self.step}: {self.verdict}; {self.phase} at rate {self.rate:.3g}"
        if self.interval is None:
            return text
        return f"{text}; interval [{self.interval.low:.3g}, {self.interval.high:.3g}]"

    def log(self) -> None:
        level = logging.DEBUG if self.routine else logging.INFO
        logger.log(level, "%s", self, extra={"decision": self})
