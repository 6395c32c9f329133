"""AutoLR and StationaryLR: the controller around someone else's update rule.

They act inside the optimiser's ``step``, so it does not matter how often their own is called.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from .._stored import check_seal, seal
from ._backend import Backend, Group
from ._pacer import Build, Paced, Pacer, adaptive
from ._rule import Rows, kind_of


class Schedule(Paced):
    optimizer: Any
    _counts = False  # whether the step under way is a sample

    def _begin(self, optimizer: Any, build: Build, **copies: bool) -> None:
        optimizer, backend = self._accept(optimizer)
        if isinstance(optimizer, Paced):
            name = type(optimizer).__name__
            raise TypeError(f"optimizer must not set its own rate; got {name}: use QHM")
        self._pacer = Pacer(backend, optimizer.param_groups, build, **copies)
        self.optimizer = optimizer
        self._attach()

    @abstractmethod
    def _accept(self, optimizer: Any) -> tuple[Any, Backend]:
        """The optimiser that really takes the steps, and a backend for its arrays."""

    @abstractmethod
    def _attach(self) -> None:
        """Has the optimiser call the two methods below, in place of any earlier scheduler's."""

    def _before_step(self, rows: Callable[[], list[Rows]]) -> None:
        pacer, groups = self._pacer, self.optimizer.param_groups
        pacer.before_step(groups)
        self._counts = not pacer.warming
        if pacer.warming and (compared := pacer.compare(rows())):
            self._counts = True
            pacer.controller.judge(compared[0], None)
            pacer.publish(groups)

    def _after_step(self) -> None:
        if self._counts:
            self._counts = False
            self._pacer.after_step(self.optimizer.param_groups)

    def _groups(self) -> list[Group]:
        return list(self.optimizer.param_groups)

    def step(self, epoch: int | None = None) -> None:
        """Does nothing: the rate was set when the optimiser stepped."""
        if epoch is not None:
            raise ValueError(f"epoch must be None, as steps are counted; got {epoch!r}")

    def get_last_lr(self) -> list[Any]:
        """The rate of each group."""
        return [float(group["lr"]) for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        """Arrays and plain data. Store it beside the optimiser's."""
        return seal(kind_of(self), method=self._pacer.dump())

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Continues from :meth:`state_dict`. Its options replace this scheduler's."""
        check_seal(kind_of(self), state_dict, "method")
        self._pacer = self._pacer.restored(state_dict["method"], self._groups())
        self._pacer.publish(self._groups())


class AutoLRSchedule(Schedule):
    def __init__(
        self,
        optimizer: Any,
        *,
        total_steps: int | None = None,
        steps_per_epoch: int | None = None,
        max_lr: float | None = None,
        average: bool = False,
        center: bool = False,
    ) -> None:
        """
        Parameters
        ----------
        optimizer
            Its rates matter only in ratio to each other.
        total_steps : int, optional
            The number of the optimiser's steps in the run. Give it if you can: the run then ends
            with an anneal.
        steps_per_epoch : int, optional
            Lets the test wait for about an epoch of samples.
        max_lr : float, optional
            A ceiling on the largest group's rate.
        average : bool
            Keep a running average of the weights, for :meth:`averaged`. Costs a copy of them.
        center : bool
            Measure drift from where the rate was last changed, not from zero. It avoids needless
            cuts when the weights start far from zero, as in fine-tuning. Costs a copy of them.
        """
        build = adaptive(total_steps, steps_per_epoch, warmup=True, max_lr=max_lr)
        self._begin(optimizer, build, average=average, center=center)


class StationarySchedule(Schedule):
    def __init__(
        self,
        optimizer: Any,
        *,
        total_steps: int | None = None,
        steps_per_epoch: int | None = None,
        average: bool = False,
        center: bool = False,
    ) -> None:
        """
        Parameters
        ----------
        optimizer
            The run starts at its rates.
        total_steps, steps_per_epoch, average, center
            As for ``AutoLR``.
        """
        self._begin(
            optimizer, adaptive(total_steps, steps_per_epoch), average=average, center=center
        )
