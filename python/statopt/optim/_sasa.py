"""SASA+: hold the rate until a test finds the weights stationary, then cut it."""

from typing import Any, Self

from .. import _checks
from ._backend import Group
from ._pacer import Build, Paced, Pacer, adaptive, published
from ._qhm import QHMRule
from ._rule import Batch


class PacedRule(QHMRule, Paced):
    """QHM at a controller's rate."""

    _yaida = False

    def _begin(
        self,
        params: Any,
        qhm: tuple[float, float, float, float],
        build: Build,
        statistic: str = "drift",
        **copies: bool,
    ) -> Self:
        self._yaida = _checks.choice("statistic", statistic, ("drift", "yaida")) == "yaida"
        if self._yaida and copies.get("center"):
            raise ValueError("center must be False with statistic='yaida'; got True")
        lr, momentum, nu, weight_decay = qhm
        QHMRule.__init__(self, params, lr, momentum=momentum, nu=nu, weight_decay=weight_decay)
        self._pacer = Pacer(self._backend, self.param_groups, build, **copies)
        return self

    def _groups(self) -> list[Group]:
        return self.param_groups

    def _check_group(self, options: Group) -> None:
        super()._check_group(options)
        options["lr"] = float(options["lr"])  # groups may share a tensor, and here they differ
        if self._yaida and options["momentum"] and options["nu"] != 1:
            raise ValueError(f"nu must be 1 with statistic='yaida'; got {options['nu']}")

    def _update(self, batch: Batch) -> None:
        self._pacer.before_step(self.param_groups)
        self._step_and_measure(batch)

    def _step_and_measure(self, batch: Batch) -> None:
        pacer, gathered, covered = self._pacer, 0.0, 0
        for rows, own, ratio in zip(batch.rows, self._scalars(), pacer.ratios, strict=True):
            if ratio and pacer.statistic:
                # Drifts add up across groups once each is weighted by its rate.
                weight = 1.0 if pacer.statistic == "norm" else ratio
                gathered = gathered + weight * self._descend(rows, own, pacer.statistic)
                covered += len(rows.params)
            else:
                self._descend(rows, own, None)
        pacer.after_step(self.param_groups, gathered, covered)

    def _dump(self) -> dict[str, Any]:
        return self._pacer.dump()

    def _restore(self, saved: dict[str, Any]) -> dict[str, Any]:
        return {"_pacer": self._pacer.restored(saved, self.param_groups)}


def published_test(
    steps_per_epoch: int,
    statistic: str,
    method: str,
    confidence: float,
    fraction: float,
    cut_factor: float,
    min_samples: int | None,
    test_every: int | None,
) -> dict[str, Any]:
    """The settings of Algorithm 1, checked and with the talk's defaults filled in."""
    epoch = _checks.integer("steps_per_epoch", steps_per_epoch)
    min_samples = min(1000, epoch) if min_samples is None else min_samples
    test_every = min(100, epoch) if test_every is None else test_every
    return {
        "statistic": statistic,
        "method": _checks.choice("method", method, ("bm", "olbm", "iid")),
        "confidence": _checks.real("confidence", confidence),
        "fraction": _checks.real("fraction", fraction),
        "cut_factor": _checks.real("cut_factor", cut_factor),
        "min_samples": _checks.integer("min_samples", min_samples),
        "test_every": _checks.integer("test_every", test_every),
    }


class SASARule(PacedRule):
    def __init__(
        self,
        params: Any,
        lr: float,
        *,
        momentum: float = 0.9,
        nu: float = 1.0,
        weight_decay: float = 0.0,
        total_steps: int | None = None,
        steps_per_epoch: int | None = None,
        statistic: str = "drift",
        average: bool = False,
        center: bool = False,
    ) -> None:
        """
        Parameters
        ----------
        params, lr, momentum, nu, weight_decay
            As for ``QHM``. At momentum 0.9, a rate of 1 is ``torch.optim.SGD``'s 0.1.
        total_steps : int, optional
            The length of the run. If given, the rate falls to zero over its second half.
        steps_per_epoch : int, optional
            Lets the test wait for about an epoch of samples.
        statistic : {"drift", "yaida"}
            ``<x, d> - lr/2 |d|^2``, or Yaida's relation, which needs ``nu=1``.
        average : bool
            Keep a running average of the weights, for :meth:`averaged`. Costs a copy of them.
        center : bool
            Measure drift from where the rate was last changed, not from zero. It avoids needless
            cuts when the weights start far from zero, as in fine-tuning. Costs a copy of them.
        """
        build = adaptive(total_steps, steps_per_epoch, statistic=statistic)
        qhm = lr, momentum, nu, weight_decay
        self._begin(params, qhm, build, statistic, average=average, center=center)

    @classmethod
    def published(
        cls,
        params: Any,
        lr: float,
        *,
        steps_per_epoch: int,
        momentum: float = 0.9,
        nu: float = 1.0,
        weight_decay: float = 0.0,
        statistic: str = "drift",
        method: str = "bm",
        confidence: float = 0.95,
        fraction: float = 0.25,
        cut_factor: float = 0.1,
        min_samples: int | None = None,
        test_every: int | None = None,
    ) -> Self:
        """Algorithm 1 of the talk, as printed. In a long run its rate collapses to nothing.

        Every ``test_every`` steps (``min(100, steps_per_epoch)``) it takes the newest ``fraction``
        of the samples since the last cut. If they are more than ``min_samples``
        (``min(1000, steps_per_epoch)``) and their ``confidence`` interval, by ``method`` as in
        :func:`statopt.stats.mean_interval`, contains zero, it multiplies the rate by
        ``cut_factor``.
        """
        options = method, confidence, fraction, cut_factor, min_samples, test_every
        build = published(test=published_test(steps_per_epoch, statistic, *options))
        return cls.__new__(cls)._begin(params, (lr, momentum, nu, weight_decay), build, statistic)
