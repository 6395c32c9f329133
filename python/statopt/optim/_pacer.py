"""The go-between of the Rust controller, which sees only scalars, and an optimiser's groups."""

import logging
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from .. import _checks, _core
from .._stored import check_fields, check_kind, check_size
from ._backend import Array, Backend, Group, Scalar, check_stored
from ._record import Decision, logger
from ._rule import Rows

Members = dict[int, Array]
"""Arrays, keyed by their parameter's position among those of all groups."""


Build = Callable[[float], _core.Controller]
"""Makes a controller, given the largest rate of the groups."""


def adaptive(
    total_steps: int | None,
    steps_per_epoch: int | None,
    *,
    statistic: str | None = "drift",
    warmup: bool = False,
    max_lr: float | None = None,
) -> Build:
    """The default controller. With no ``statistic`` it makes no cuts."""
    counts = {"total_steps": total_steps, "steps_per_epoch": steps_per_epoch}
    settings = {
        **{k: v if v is None else _checks.integer(k, v, highest=2**53) for k, v in counts.items()},
        "statistic": "norm" if statistic == "drift" else statistic,  # the drift telescopes
        "warmup": warmup,
        "max_rate": None if max_lr is None else _checks.positive("max_lr", max_lr),
    }
    return lambda rate: _core.Controller.adaptive(rate, settings)


def published(**settings: Any) -> Build:
    return lambda rate: _core.Controller.published(rate, settings)


class Pacer:
    """Writes the rates, measures what the controller asks for, and keeps any copies of the weights.

    The controller's rate is that of the group whose rate was largest at the start. Every other
    group keeps its ratio to it.
    """

    lent = False  # whether the parameters hold values that are about to be taken back

    def __init__(
        self,
        backend: Backend,
        groups: list[Group],
        build: Build,
        *,
        average: bool = False,
        center: bool = False,
    ) -> None:
        self.backend = backend
        self.average, self.center = _checks.flag("average", average), _checks.flag("center", center)
        self.reference = max(_checks.non_negative("lr", float(group["lr"])) for group in groups)
        self.controller = build(_checks.positive("lr", self.reference))
        self.ratios = [float(group["lr"]) / self.reference for group in groups]
        self.copies: dict[str, Members] = {}
        self.waiting: list[Scalar] = []  # measurements that the controller has not seen yet
        self.measured = 0  # how many arrays the last norm covered
        self._logged = 0
        self._written: list[float] = []
        self.publish(groups)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "lent"}

    def publish(self, groups: list[Group]) -> None:
        """Reads the controller's plan for the next step, and writes its rates."""
        self.rate, self.warming, self.statistic, self._due, made = self.controller.plan()
        self._written = [ratio * self.rate for ratio in self.ratios]
        for group, rate in zip(groups, self._written, strict=False):
            if type(group["lr"]) is not float and hasattr(group["lr"], "fill_"):
                group["lr"].fill_(rate)  # a tensor, which a captured graph may refer to
            else:
                group["lr"] = rate
        if made > self._logged:
            self._announce()

    def _announce(self) -> None:
        heard = not self.warming or logger.isEnabledFor(logging.INFO)
        new = self.decisions(self._logged) if heard else []
        self._logged = self.controller.thin()
        for decision in new:
            decision.log()
            if not decision.routine:
                self.copies.pop("center", None)
            if (decision.verdict, decision.phase) == ("overdue", "anneal"):
                warnings.warn(
                    f"the run has gone past total_steps={decision.step - 1}, and its learning "
                    "rate stays near zero. total_steps counts the optimiser's steps, not epochs.",
                    stacklevel=2,
                )

    def decisions(self, start: int = 0) -> list[Decision]:
        return [Decision.parse(fields) for fields in self.controller.decisions(start)]

    def before_step(self, groups: list[Group]) -> None:
        """Takes in new groups, and undoes any change that something else made to the rates."""
        if self.lent:
            raise RuntimeError("step must not be called inside averaged(), which would undo it")
        stale = len(groups) > len(self.ratios)
        for group, rate in zip(groups, self._written, strict=False):
            lr = group["lr"]
            if lr is not rate and not hasattr(lr, "fill_") and lr != rate:
                stale = True
                warnings.warn(
                    "statopt sets this optimiser's learning rates, and overrides a change made "
                    "elsewhere. Remove any other scheduler or, if a trainer must have one, give "
                    "it ConstantLR(optimizer, 1.0). When resuming, load every state_dict.",
                    stacklevel=2,
                )
        if stale:
            # A rate copied from another group means "as that group", not a rate to start from.
            known = dict(zip(self._written, self.ratios, strict=True))
            added = groups[len(self.ratios) :]
            rates = [_checks.non_negative("lr", float(group["lr"])) for group in added]
            self.ratios += [known.get(rate, rate / self.reference) for rate in rates]
            self.publish(groups)

    def compare(self, rows: list[Rows]) -> tuple[list[float], Members] | None:
        """Sets the new gradients against the last step and the whole path; ``None`` if they are
        not finite. The copies ``previous`` of the members returned now equal the weights."""
        # Groups that maximise have their gradients' signs turned.
        sides: dict[int, tuple[Members, list[Array]]] = {}
        end = 0
        for (group, params, gradients, _), ratio in zip(rows, self.ratios, strict=True):
            start, end = end, end + len(every := group["params"])
            if ratio and params:
                some, theirs = sides.setdefault(-1 if group.get("maximize") else 1, ({}, []))
                if len(params) == len(every):
                    some.update(enumerate(params, start))
                else:
                    position = {id(x): at for at, x in enumerate(every, start)}
                    some.update((position[id(x)], x) for x in params)
                theirs += gradients
        sums: list[Scalar] = [0.0] * 4
        members: Members = {}
        for sign, (some, gradients) in sides.items():
            written = [self.copies_of("previous", some)]
            read = [*some.values()], gradients, self.copies_of("start", some)
            last, path, moved, size = self.backend.run(_core.compare, written, read)
            sums = [sums[0] + sign * last, sums[1] + sign * path, sums[2] + moved, sums[3] + size]
            members |= some
        sums = self.backend.fetch(sums)
        return (sums, members) if math.isfinite(sum(sums)) else None

    def _calibrate(self, groups: list[Group]) -> None:
        """Takes back most of the first step, which was made at an arbitrary rate."""
        every, start = (
            [x for group in groups for x in group["params"]],
            self.copies.get("start", {}),
        )
        now, before = [every[at] for at in start], [*start.values()]
        sums = self.backend.run(_core.squared_norm, [], [before])
        sums += self.backend.run(_core.squared_distance, [], [now, before])
        if (share := self.controller.calibrate(*self.backend.fetch(sums))) < 1:
            self.backend.run(_core.blend, [now], [before], share, 1 - share)

    def after_step(self, groups: list[Group], gathered: Scalar = 0.0, covered: int = 0) -> None:
        """Ends a step, whose update ``gathered`` the statistic over ``covered`` arrays."""
        warming = self.warming
        if warming and self.controller.is_calibrating():
            self._calibrate(groups)
        if self.statistic == "norm":
            self._measure_norm(self.members(groups), gathered, covered)
        elif self.statistic:
            self.waiting.append(gathered)
        if self._due:
            self.controller.observe(self.backend.fetch(self.waiting))
            self.waiting = []
        self.controller.advance()
        if self.average:
            members, newest = self.members(groups), 9 / (self.controller.steps() + 8)
            columns = [self.copies_of("average", members)], [[*members.values()]]
            self.backend.run(_core.blend, *columns, 1 - newest, newest)
        self.publish(groups)
        if warming and not self.warming:
            self.copies = {name: kept for name, kept in self.copies.items() if name == "average"}

    def _measure_norm(self, members: Members, gathered: Scalar, covered: int) -> None:
        if len(members) != self.measured or (self.center and "center" not in self.copies):
            self.waiting.append(math.nan)  # the norms before and after do not compare
        self.measured, params = len(members), [*members.values()]
        if self.center:
            columns = [params, self.copies_of("center", members)]
            [gathered] = self.backend.run(_core.squared_distance, [], columns)
        elif covered != len(members):
            [gathered] = self.backend.run(_core.squared_norm, [], [params])
        self.waiting.append(gathered)

    def members(self, groups: list[Group]) -> Members:
        """The parameters that can move."""
        shares = zip(groups, self.ratios, strict=False)
        every = enumerate((x, ratio) for group, ratio in shares for x in group["params"])
        return {at: x for at, (x, ratio) in every if ratio and self.backend.trains(x)}

    def copies_of(self, name: str, members: Members) -> list[Array]:
        """The copies kept under ``name``. A missing one is made now."""
        kept, copy = self.copies.setdefault(name, {}), self.backend.copy
        return [
            kept[k] if k in kept else kept.setdefault(k, copy(x, x)) for k, x in members.items()
        ]

    def assign(self, targets: list[Array], sources: list[Array]) -> None:
        self.backend.run(_core.blend, [targets], [sources], 0.0, 1.0)

    @contextmanager
    def borrowed(self, params: list[Array]) -> Iterator[list[Array]]:
        """Yields copies of ``params``, and puts them back whatever happens."""
        saved = [self.backend.copy(x, x) for x in params]
        lent, self.lent = self.lent, True
        try:
            yield saved
        finally:
            self.lent = lent
            self.assign(params, saved)

    def dump(self) -> dict[str, Any]:
        return {
            "controller": self.controller.dump(),
            "reference": self.reference,
            "ratios": list(self.ratios),
            "average": self.average,
            "center": self.center,
            "measured": self.measured,
            "waiting": self.backend.fetch(self.waiting, local=True),
            "copies": {
                name: {at: self.backend.copy(x, x) for at, x in kept.items()}
                for name, kept in self.copies.items()
            },
        }

    def restored(self, saved: dict[str, Any], groups: list[Group]) -> Self:
        """A new pacer, from :meth:`dump`. It has not yet written its rates."""
        params = [x for group in groups for x in group["params"]]

        def adopt(at: object, copy: Any) -> Array:
            if not isinstance(at, int) or not 0 <= at < len(params):
                raise ValueError(f"state must fit the {len(params)} parameters; got one for {at!r}")
            check_stored(self.backend, copy, params[at])
            return self.backend.copy(copy, params[at])

        _check_dump(saved)
        if not 0 < len(saved["ratios"]) <= len(groups):
            raise ValueError(f"state must have {len(groups)} groups; got {len(saved['ratios'])}")
        new = object.__new__(type(self))
        new.backend, new.controller = self.backend, _core.Controller(saved["controller"])
        new.reference, new.measured = saved["reference"], saved["measured"]
        new.average, new.center = saved["average"], saved["center"]
        new.ratios, new.waiting = list(saved["ratios"]), list(saved["waiting"])
        new.copies = {
            name: {at: adopt(at, copy) for at, copy in kept.items()}
            for name, kept in saved["copies"].items()
        }
        new._logged = new.controller.plan()[-1]
        new.publish([])
        return new


def _check_dump(saved: Any) -> None:
    check_fields(saved, controller=dict, ratios=list, waiting=list, copies=dict)
    check_fields(saved, reference=float | int, measured=int, average=bool, center=bool)
    _checks.positive("state['reference']", saved["reference"])
    for ratio in saved["ratios"]:
        check_size("each of ratios", ratio)
    for measurement in saved["waiting"]:
        check_kind("each of waiting", measurement, float | int)
    for name, kept in saved["copies"].items():
        check_kind(f"copies[{name!r}]", kept, dict)


class Paced(ABC):
    """What every optimiser and scheduler with a controller shows its user."""

    _pacer: Pacer

    @abstractmethod
    def _groups(self) -> list[Group]: ...

    @property
    def decisions(self) -> list[Decision]:
        """The decisions so far, thinned once there are 20,000. All go to the logger ``statopt``."""
        return self._pacer.decisions()

    @property
    def rate(self) -> float:
        """The next step's rate, in the group whose rate was largest at the start."""
        return self._pacer.rate

    @property
    def steps(self) -> int:
        """The number of steps that the controller has seen."""
        return self._pacer.controller.steps()

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Inside this context the parameters hold their running average. Needs ``average=True``.

        Step ``t`` enters the average with weight ``9 / (t + 8)``. Batch-norm statistics are not
        averaged: refresh them before evaluating.
        """
        pacer = self._pacer
        if not pacer.average:
            raise ValueError("average must be True at construction for there to be an average")
        params = [x for group in self._groups() for x in group["params"]]
        averages = pacer.copies.get("average", {})
        with pacer.borrowed(members := [params[at] for at in averages]):
            pacer.assign(members, [*averages.values()])
            yield
