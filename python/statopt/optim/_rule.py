"""An update rule, written once for NumPy and torch.

A public optimiser is ``class Name(NameRule, Optimizer)``. The rule holds the options and the
mathematics; each library's ``Optimizer`` supplies ``step``, the arrays and the stored form.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any, NamedTuple

from .. import _checks
from .._stored import check_fields, check_kind
from ._backend import Array, Backend, Group, Scalar, check_stored

# Options of other optimisers, and of a whole run. Taken for a group's labels, they would silently
# do nothing.
_FOREIGN = (
    *("betas", "dampening", "learning_rate", "maximize", "nesterov", "qhm_nu", "wd"),
    *("average", "center", "statistic", "steps_per_epoch", "total_steps"),
)


class Rows(NamedTuple):
    """The parameters of one group that have a gradient, with their gradients and their state."""

    group: Group
    params: list[Array]
    gradients: list[Array]
    states: list[dict[str, Any]]


class Batch(NamedTuple):
    """What one step knows."""

    rows: list[Rows]
    """An entry for each group, in order."""
    loss: Scalar | None
    """The loss at the present parameters, if the caller supplied it."""
    evaluate: Callable[[], Scalar] | None
    """The batch's loss at whatever the parameters hold. It leaves no other trace."""


class Rule(ABC):
    param_groups: list[Group]
    _backend: Backend
    _OPTIONS: tuple[str, ...]
    """The options of a group."""
    _BUFFERS: tuple[str, ...] = ()
    """The arrays of a parameter's state, once it has any."""

    def __init__(self, params: Any, defaults: dict[str, Any]) -> None:
        """A rule's ``super().__init__`` reaches the library's ``Optimizer``, which calls this."""
        self._check_group(defaults)

    @abstractmethod
    def _check_group(self, options: Group) -> None:
        """Refuses bad options of a group, and makes the good ones plain Python values."""

    @abstractmethod
    def _update(self, batch: Batch) -> None:
        """Takes one step."""

    def _searching(self) -> bool:
        """Whether the next step will call ``batch.evaluate``."""
        return False

    def _dump(self) -> dict[str, Any]:
        """State that belongs to no one parameter, as plain data and arrays."""
        return {}

    def _restore(self, saved: dict[str, Any]) -> dict[str, Any]:
        """The attributes that ``saved``, from :meth:`_dump`, stands for. It changes nothing."""
        return {}

    def _restored_options(self, saved: Any) -> Group:
        """A checked copy of a stored group."""
        check_fields(saved, **dict.fromkeys(self._OPTIONS, object))
        options = dict(saved)
        self._check_group(options)
        return options

    def _check_states(self, states: list[Any], params: list[Array]) -> None:
        """Refuses the stored states of ``params`` unless they can be continued from."""
        for state, x in zip(states, params, strict=True):
            check_kind("each parameter's entry", state, dict)
            if state.keys() & self._BUFFERS:
                check_fields(state, **dict.fromkeys(self._BUFFERS, object))
                for name in self._BUFFERS:
                    check_stored(self._backend, state[name], x)

    def _buffers(self, rows: Rows, name: str) -> list[Array]:
        """Each parameter's state array of this name, zero at first."""
        try:
            return [state[name] for state in rows.states]
        except KeyError:
            zeros, pairs = self._backend.zeros_like, zip(rows.params, rows.states, strict=True)
            return [s[name] if name in s else s.setdefault(name, zeros(x)) for x, s in pairs]

    def _complete(self, group: object, defaults: dict[str, Any]) -> Group:
        """A checked copy of a new group. Keys that look like a misspelt option are refused."""
        if not isinstance(group, dict) or "params" not in group:
            raise TypeError(f"a group must be a dictionary with 'params'; got {group!r}")
        for key in group.keys() - defaults.keys():
            if key in _FOREIGN:
                raise ValueError(f"a group must keep to {', '.join(defaults)}; got {key!r}")
            if meant := get_close_matches(str(key).lower(), defaults, n=1, cutoff=0.85):
                raise ValueError(f"a group has no option {key!r}; did you mean {meant[0]!r}?")
        options = {**defaults, **group}
        self._check_group(options)
        return options


def plain_rate(lr: Any) -> float:
    """A checked rate, which torch allows to be a tensor of one element."""
    single = type(lr) is not float and hasattr(lr, "numel") and lr.numel() == 1
    return _checks.non_negative("lr", lr.item() if single else lr)


def check_callable(name: str, function: object) -> None:
    if function is not None and not callable(function):
        found = type(function).__name__
        raise TypeError(f"{name} must be a function that returns the loss; got {found}")


def kind_of(instance: object) -> str:
    """The name that state is stored under: ours, even for a user's subclass."""
    return next(c.__name__ for c in type(instance).__mro__ if c.__module__.startswith("statopt."))
