"""Checks of scalar arguments. Each returns the value as a plain Python type."""

import math
import numbers
import os
from collections.abc import Collection

import numpy as np

MAX_THREADS = 1024


def real(name: str, value: object) -> float:
    """A finite real number."""
    if type(value) is not float and (
        isinstance(value, bool) or not isinstance(value, numbers.Real)
    ):
        raise TypeError(f"{name} must be a real number; got {value!r}")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite; got {number}")
    return number


def positive(name: str, value: object) -> float:
    number = real(name, value)
    if number <= 0:
        raise ValueError(f"{name} must be positive; got {value!r}")
    return number


def non_negative(name: str, value: object) -> float:
    number = real(name, value)
    if number < 0:
        raise ValueError(f"{name} must be non-negative; got {value!r}")
    return number


def integer(name: str, value: object, lowest: int = 1, highest: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer; got {value!r}")
    if value < lowest:
        raise ValueError(f"{name} must be at least {lowest}; got {value!r}")
    if value > highest:
        raise ValueError(f"{name} must be at most {highest}; got {value!r}")
    return int(value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}")
    return bool(value)


def choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}; got {value!r}")
    return value


def threads(n_threads: object) -> int:
    """The number of threads; by default, the CPUs that this process may use.

    ``OMP_NUM_THREADS`` caps the default. Joblib and Dask set it in their worker processes.
    """
    if n_threads is not None:
        return integer("n_threads", n_threads, highest=MAX_THREADS)
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cpus, max(int(limit), 1)) if limit.isdecimal() else cpus
