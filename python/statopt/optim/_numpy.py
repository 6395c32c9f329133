"""What all optimisers for NumPy arrays share."""

import math
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _checks, _core
from .._arrays import as_floats, as_real, check_shape
from .._stored import check_fields, check_kind, check_seal, seal
from ._backend import Array, Columns, Group, Kernel, Scalar
from ._rule import Batch, Rows, Rule, check_callable, kind_of


class NumpyBackend:
    def __init__(self) -> None:
        self._threads = _checks.threads(None)

    def run(self, kernel: Kernel, written: Columns, read: Columns, *scalars: Any) -> list[Scalar]:
        arrays = _core.Arrays([*written, *read], len(written), self._threads)
        if arrays.misfits:
            raise ValueError("params must keep their shape and type, and stay writable")
        return kernel(arrays, *scalars)

    def fetch(self, scalars: Sequence[Scalar], *, local: bool = False) -> list[float]:
        return [float(scalar) for scalar in scalars]

    def trains(self, x: Array) -> bool:
        return True

    def holds_floats(self, value: object) -> bool:
        return isinstance(value, np.ndarray) and value.dtype.kind == "f"

    def zeros_like(self, x: Array) -> Array:
        return np.zeros_like(x)

    def copy(self, source: Array, like: Array) -> Array:
        target = np.empty_like(like)
        with np.errstate(over="ignore"):
            target[...] = source
        return target


class Optimizer(Rule):
    """Updates NumPy arrays in place.

    ``params`` is an array, a list of arrays, or a list of groups: dictionaries that hold
    ``"params"`` and any options of their own. The arrays are float16, float32 or float64.
    """

    _backend: NumpyBackend

    def __init__(self, params: Any, defaults: dict[str, Any]) -> None:
        super().__init__(params, defaults)
        self.defaults = defaults
        self.param_groups = []
        self._backend = NumpyBackend()
        self._states: list[list[dict[str, Any]]] = []
        self._scheduler: Any = None
        entries = _listed("params", params)
        if not entries:
            raise ValueError("params must hold at least one array; got none")
        for group in entries if isinstance(entries[0], dict) else [{"params": entries}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Group) -> None:
        """Adds parameters, with options of their own. Their gradients come after the others'."""
        group = self._complete(param_group, self.defaults)
        group["params"] = _listed("params", group["params"])
        _check_params(self._params() + group["params"])
        self.param_groups.append(group)
        self._states.append([{} for _ in group["params"]])

    def step(
        self,
        gradients: Any,
        *,
        loss: float | None = None,
        evaluate: Callable[[], float] | None = None,
    ) -> None:
        """Takes one step. If an argument is refused, nothing has changed.

        Parameters
        ----------
        gradients : array or list of arrays
            One for each parameter, in order, and finite. ``None`` leaves a parameter alone.
        loss : float, optional
            The batch's loss at the present parameters. It saves a call of ``evaluate``.
        evaluate : callable, optional
            Returns the batch's loss at whatever the parameters hold. Methods that search need it.
        """
        check_callable("evaluate", evaluate)
        loss = None if loss is None else _checks.real("loss", loss)
        batch = Batch(self._rows(gradients), loss, evaluate)
        if self._scheduler is not None:
            self._scheduler._before_step(lambda: batch.rows)
        self._update(batch)
        if self._scheduler is not None:
            self._scheduler._after_step()

    def state_dict(self) -> dict[str, Any]:
        """A copy of everything but the parameters, as arrays and plain data."""
        groups = [{k: v for k, v in g.items() if k != "params"} for g in self.param_groups]
        states = self._copied(self._states)
        return seal(kind_of(self), param_groups=groups, state=states, method=self._dump())

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Continues from :meth:`state_dict`. Its options replace this optimiser's."""
        check_seal(kind_of(self), state_dict)
        check_fields(state_dict, param_groups=list, state=list, method=dict)
        for states in state_dict["state"]:
            check_kind("each group's entry", states, list)
        sizes = [len(group["params"]) for group in self.param_groups]
        saved = [len(states) for states in state_dict["state"]]
        if saved != sizes or len(state_dict["param_groups"]) != len(sizes):
            found = f"{saved}, with options for {len(state_dict['param_groups'])}"
            raise ValueError(f"state must have groups of {sizes} parameters; got {found}")
        groups = [
            self._restored_options(options) | {"params": group["params"]}
            for options, group in zip(state_dict["param_groups"], self.param_groups, strict=True)
        ]
        self._check_states([s for states in state_dict["state"] for s in states], self._params())
        states = self._copied(state_dict["state"])
        vars(self).update(self._restore(state_dict["method"]), param_groups=groups, _states=states)

    def _params(self) -> list[NDArray[Any]]:
        params = []
        for group in self.param_groups:
            params += group["params"]
        return params

    def _copied(self, states: list[list[dict[str, Any]]]) -> list[list[dict[str, Any]]]:
        def copied(value: Any, x: NDArray[Any]) -> Any:
            if not isinstance(value, np.ndarray):
                return value
            check_shape("state", value.shape, x.shape)
            return self._backend.copy(value, x)

        return [
            [{k: copied(v, x) for k, v in s.items()} for s, x in zip(ss, g["params"], strict=True)]
            for ss, g in zip(states, self.param_groups, strict=True)
        ]

    def _rows(self, gradients: Any) -> list[Rows]:
        params, given = self._params(), _listed("gradients", gradients)
        if len(given) != len(params):
            raise ValueError(
                f"gradients must hold an array for each of {len(params)} parameters; "
                f"got {len(given)}"
            )
        ready = _core.are_ready(params, given, self._backend._threads)
        given, rows, end = given if ready else self._conformed(params, given), [], 0
        for group, states in zip(self.param_groups, self._states, strict=True):
            start, end = end, end + len(states)
            row = Rows(group, group["params"], given[start:end], states)
            if not ready:
                present = [gradient is not None for gradient in row.gradients]
                row = Rows(group, *([*compress(column, present)] for column in row[1:]))
            rows.append(row)
        return rows

    def _conformed(self, params: list[NDArray[Any]], given: list[Any]) -> list[Any]:
        """The gradients, finite, each laid out as its parameter is and sharing no memory."""
        present = [at for at, gradient in enumerate(given) if gradient is not None]
        converted = {}
        for at in present:
            x, g = params[at], given[at]
            if type(g) is not np.ndarray or g.dtype != x.dtype or g.shape != x.shape:
                g = g.toarray() if hasattr(g, "toarray") else g  # SciPy's sparse formats
                g = converted[at] = as_real(f"gradients[{at}]", g)
                check_shape(f"gradients[{at}]", g.shape, x.shape)
                given[at] = self._backend.copy(g, x)
        columns = [params[at] for at in present], [given[at] for at in present]
        for row in _core.Arrays([*columns], 1, 1).misfits:
            x, g = (column[row] for column in columns)
            _check_params([x])
            given[present[row]] = columns[1][row] = self._backend.copy(g, x)
        if not math.isfinite(self._backend.run(_core.squared_norm, [], columns[1:])[0]):
            for at in present:
                g = as_floats(f"gradients[{at}]", converted.get(at, given[at]))
                if not np.isfinite(given[at]).all():
                    raise ValueError(
                        f"gradients[{at}] must be within the range of its parameter's "
                        f"{params[at].dtype}; got a value of size {abs(g).max():g}"
                    )
        return given


def _listed(name: str, arrays: Any) -> list[Any]:
    if type(arrays) is list:
        return arrays.copy()
    if hasattr(arrays, "shape"):
        return [arrays]
    if isinstance(arrays, dict | set | str) or not hasattr(arrays, "__iter__"):
        raise TypeError(f"{name} must be an array or a list; got {type(arrays).__name__}")
    return list(arrays)


def _check_params(params: list[Any]) -> None:
    for x in params:
        if not isinstance(x, np.ndarray) or x.dtype not in (np.float16, np.float32, np.float64):
            found = f"dtype {x.dtype}" if isinstance(x, np.ndarray) else type(x).__name__
            raise TypeError(f"params must be NumPy arrays of floats; got {found}")
        if not x.flags.writeable or not x.flags.aligned:
            raise ValueError("params must be writable and aligned; got an array that is not")
        if not np.isfinite(x).all():
            as_floats("params", x)
    if _core.Arrays([params], 1, 1).misfits:
        raise ValueError(
            "params must each fill a block of memory of their own; got a strided view, or "
            "arrays that overlap"
        )
