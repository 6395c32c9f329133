"""SSLS and SALSA: find the rate by a smoothed line search."""

import math
from typing import Any, Self

from .. import _checks, _core
from ._backend import Array
from ._pacer import adaptive, published
from ._record import logger
from ._rule import Batch
from ._sasa import PacedRule, published_test


class SearchRule(PacedRule):
    def _searching(self) -> bool:
        return self._pacer.warming

    def _update(self, batch: Batch) -> None:
        self._pacer.before_step(self.param_groups)
        if self._pacer.warming and not self._find_rate(batch):
            logger.warning("skipped a step: the loss or a gradient is not finite")
        else:
            self._step_and_measure(batch)

    def _find_rate(self, batch: Batch) -> bool:
        """Sets this step's rate. Returns whether the loss and the gradients were finite."""
        pacer, controller = self._pacer, self._pacer.controller
        comparison = found = None
        self._scalars()  # bad options are refused before anything changes
        if controller.is_published():
            if batch.evaluate is None:
                raise TypeError(
                    "evaluate must be given, or a closure: the line search needs losses"
                )
            moving = (rows for rows, ratio in zip(batch.rows, pacer.ratios, strict=True) if ratio)
            saved = [self._backend.copy(x, x) for rows in moving for x in rows.params]
        elif compared := pacer.compare(batch.rows):
            comparison, members = compared
            saved = pacer.copies_of("previous", members)
        else:
            return False
        if batch.evaluate is not None and not controller.is_calibrating():
            found = self._search(batch, saved)
            if found is None:
                return False
        controller.judge(comparison, found)
        pacer.publish(self.param_groups)
        return True

    def _search(self, batch: Batch, saved: list[Array]) -> tuple[float, float] | None:
        """The step length along the gradient that the search ends with, and the objective here.

        The objective includes the weight decay, whose part is worked out in closed form.
        ``saved`` holds copies of the moving parameters.
        """
        backend, pacer = self._backend, self._pacer
        moving = [(rows, r) for rows, r in zip(batch.rows, pacer.ratios, strict=True) if r]
        params = [x for rows, _ in moving for x in rows.params]

        def evaluate() -> Any:
            return as_loss(batch.evaluate() if batch.evaluate else None)

        penalty = linear = quadratic = slope = 0.0
        for rows, ratio in moving:
            xx, xg, gg = backend.run(_core.products, [], [rows.params, rows.gradients])
            decay = rows.group["weight_decay"]
            squares = gg + decay * (2 * xg + decay * xx)
            slope = slope + ratio * squares
            penalty = penalty + decay / 2 * xx
            linear = linear - decay * ratio * (xg + decay * xx)
            quadratic = quadratic + decay / 2 * ratio**2 * squares
        here = evaluate() if batch.loss is None else as_loss(batch.loss)
        here, penalty, linear, quadratic, slope = backend.fetch(
            [here, penalty, linear, quadratic, slope]
        )
        if not math.isfinite(here + slope):
            return None

        def change(eta: float) -> float:
            try:
                for rows, ratio in moving:
                    keep = 1 - eta * ratio * rows.group["weight_decay"]
                    backend.run(_core.blend, [rows.params], [rows.gradients], keep, -eta * ratio)
                [there] = backend.fetch([evaluate()])
            finally:
                pacer.assign(params, saved)
            return there - here + eta * (linear + eta * quadratic)

        return pacer.controller.search(slope, change), here + penalty


def as_loss(value: Any) -> Any:
    """One number, left on its device."""
    if hasattr(value, "reshape") and math.prod(value.shape) == 1:
        return value.reshape(())
    if isinstance(value, float | int):
        return value
    raise TypeError(f"evaluate, or the closure, must return the loss as one number; got {value!r}")


def published_search(
    steps_per_epoch: int, smoothing: float | None, decrease: float, tries: int
) -> dict[str, Any]:
    """The settings of Algorithm 2, checked and with the talk's defaults filled in."""
    default = _checks.integer("steps_per_epoch", steps_per_epoch) ** -0.5
    return {
        "smoothing": default if smoothing is None else _checks.real("smoothing", smoothing),
        "armijo": {
            "decrease": _checks.real("decrease", decrease),
            "tries": _checks.integer("tries", tries, highest=100),
        },
    }


class SSLSRule(SearchRule):
    def __init__(
        self,
        params: Any,
        lr: float = 1.0,
        *,
        momentum: float = 0.9,
        nu: float = 1.0,
        weight_decay: float = 0.0,
        total_steps: int | None = None,
        steps_per_epoch: int | None = None,
        max_lr: float | None = None,
        average: bool = False,
    ) -> None:
        """
        Parameters
        ----------
        params, momentum, nu, weight_decay
            As for ``QHM``.
        lr : float
            Matters only in ratio to the rates of other groups.
        total_steps : int, optional
            The length of the run. If given, the run ends with an anneal.
        steps_per_epoch : int, optional
            Without ``total_steps``, lets the search last for an epoch.
        max_lr : float, optional
            A ceiling on the rate.
        average : bool
            Keep a running average of the weights, for :meth:`averaged`. Costs a copy of them.
        """
        build = adaptive(total_steps, steps_per_epoch, statistic=None, warmup=True, max_lr=max_lr)
        self._begin(params, (lr, momentum, nu, weight_decay), build, average=average)

    @classmethod
    def published(
        cls,
        params: Any,
        lr: float = 1e-3,
        *,
        steps_per_epoch: int,
        momentum: float = 0.9,
        nu: float = 1.0,
        weight_decay: float = 0.0,
        smoothing: float | None = None,
        decrease: float = 0.1,
        tries: int = 2,
    ) -> Self:
        """Algorithm 2 of the talk, as printed. It searches at every step, and depends on ``lr``.

        It tries twice the rate along the gradient, and halves that, up to ``tries`` times, until
        the objective falls by ``decrease`` times the first-order prediction. The rate then moves
        the share ``smoothing`` (``1 / sqrt(steps_per_epoch)``) of the way to the result.
        """
        build = published(search=published_search(steps_per_epoch, smoothing, decrease, tries))
        return cls.__new__(cls)._begin(params, (lr, momentum, nu, weight_decay), build)


class SALSARule(SearchRule):
    def __init__(
        self,
        params: Any,
        lr: float = 1.0,
        *,
        momentum: float = 0.9,
        nu: float = 1.0,
        weight_decay: float = 0.0,
        total_steps: int | None = None,
        steps_per_epoch: int | None = None,
        max_lr: float | None = None,
        statistic: str = "drift",
        average: bool = False,
        center: bool = False,
    ) -> None:
        """
        Parameters
        ----------
        params, momentum, nu, weight_decay
            As for ``QHM``.
        lr, max_lr
            As for ``SSLS``: ``lr`` matters only in ratio to the rates of other groups.
        total_steps, steps_per_epoch, statistic, average, center
            As for ``SASA``.
        """
        options: dict[str, Any] = {"statistic": statistic, "warmup": True, "max_lr": max_lr}
        build = adaptive(total_steps, steps_per_epoch, **options)
        qhm = lr, momentum, nu, weight_decay
        self._begin(params, qhm, build, statistic, average=average, center=center)

    @classmethod
    def published(
        cls,
        params: Any,
        lr: float = 1e-3,
        *,
        steps_per_epoch: int,
        momentum: float = 0.9,
        nu: float = 1.0,
        weight_decay: float = 0.0,
        smoothing: float | None = None,
        decrease: float = 0.1,
        tries: int = 2,
        statistic: str = "drift",
        method: str = "bm",
        confidence: float = 0.95,
        fraction: float = 0.25,
        cut_factor: float = 0.1,
        min_samples: int | None = None,
        test_every: int | None = None,
    ) -> Self:
        """Algorithm 3 of the talk, as printed, with the options of the other two.

        It is ``SSLS.published`` until the stationarity test passes or a regression on the same
        steps' losses shows no fall, and ``SASA.published`` from then on.
        """
        options = method, confidence, fraction, cut_factor, min_samples, test_every
        build = published(
            search=published_search(steps_per_epoch, smoothing, decrease, tries),
            test=published_test(steps_per_epoch, statistic, *options),
        )
        return cls.__new__(cls)._begin(params, (lr, momentum, nu, weight_decay), build, statistic)
