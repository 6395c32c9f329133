"""What the problems that take the user's functions share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .. import _checks
from .._arrays import Floats, as_floats, as_real
from ..regularizers import Regularizer, _to_native
from ._composite import CompositeProblem

Function = Callable[..., Any]


def function(name: str, value: object) -> Function:
    if not callable(value):
        raise TypeError(f"{name} must be callable; got {value!r}")
    return value


def optional_function(name: str, value: object) -> Function | None:
    return None if value is None else function(name, value)


def population(n: object, sample: object) -> tuple[int | None, Function | None]:
    """The checked ``n`` and ``sample``, which exclude each other."""
    if n is not None and sample is not None:
        raise ValueError("n and sample must not both be given: n is for finite data")
    terms = None if n is None else _checks.integer("n", n, highest=2**53)
    return terms, optional_function("sample", sample)


def seeded(sample: Function | None, *seed: int) -> Function | None:
    """``sample`` as a function of the size alone."""
    return None if sample is None else partial(sample, np.random.default_rng(seed))


def returned_array(name: str, value: Any) -> Floats:
    """What a callback returned, in the form that the core reads. The core calls this."""
    if value is None:
        raise TypeError(f"{name} must hold real numbers; got None")
    dense = value.toarray() if hasattr(value, "toarray") else value
    return np.require(as_real(name, dense), np.float64, ["C", "A"])


class CallbackProblem(CompositeProblem):
    """A problem that knows the number of unknowns only from ``dimension`` or ``x0``."""

    def __init__(self, dimension: int | None, regularizer: Regularizer | None) -> None:
        _to_native(regularizer)
        self.dimension = None if dimension is None else _checks.integer("dimension", dimension)
        self.regularizer = regularizer

    def _start(self, x0: Any) -> Floats:
        if x0 is None:
            if self.dimension is None:
                raise ValueError("x0 must be given, since the problem was made without dimension")
            return np.zeros(self.dimension)
        start = as_floats("x0", getattr(x0, "x", x0), (self.dimension,))
        if not start.size:
            raise ValueError("x0 must have at least one entry; got none")
        return start
