"""The one entry to every solver."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from . import _checks, _core, _methods
from ._arrays import Floats
from ._problem import Problem
from ._result import ConvergenceWarning, Iterate, Result

Observer = Callable[[dict[str, Any], Floats], bool]


def minimize(
    problem: Problem,
    x0: Any = None,
    *,
    method: str = "auto",
    tol: float = 1e-6,
    max_passes: float | None = None,
    seed: int = 0,
    n_threads: int | None = None,
    callback: Callable[[Iterate], bool | None] | None = None,
    progress: bool = False,
    options: Mapping[str, Any] | None = None,
) -> Result:
    """Minimise a problem of :mod:`statopt.problems`.

    Parameters
    ----------
    problem : Problem
        Its docstring lists the methods that fit it, with their options and default budgets.
    x0 : array_like or Result, optional
        Where to start. An earlier result brings its intercept too.
    method : str
        ``"auto"`` picks the fastest.
    tol : float
        The relative gap to prove for a built-in convex problem, and otherwise the
        stationarity to reach. Zero runs to the rounding floor.
    max_passes : float, optional
        The budget, in passes over the data. The step under way when it runs out is finished.
    seed : int
        The same seed and ``n_threads`` give the same bits.
    n_threads : int, optional
        By default the CPUs that this process may use, at most ``OMP_NUM_THREADS``.
    callback : callable, optional
        Called with an :class:`Iterate` at every measured point. It stops the run by returning
        ``True`` or raising ``StopIteration``.
    progress : bool
        Show a progress bar.
    options : mapping, optional
        The method's own parameters. None is needed; an unknown key is an error.

    Returns
    -------
    Result

    Warns
    -----
    ConvergenceWarning
        If the run ended without success, unless the callback stopped it.
    """
    result = _solve(
        problem, x0, method, tol, max_passes, seed, n_threads, callback, progress, options
    )
    if not result.success and result.status != "stopped":
        warnings.warn(f"{result.method}: {result.message}", ConvergenceWarning, stacklevel=2)
    return result


def _solve(
    problem: Problem,
    x0: Any,
    method: str,
    tol: float,
    max_passes: float | None,
    seed: int,
    n_threads: int | None,
    callback: Callable[[Iterate], bool | None] | None,
    progress: bool,
    options: Mapping[str, Any] | None,
) -> Result:
    """:func:`minimize`, leaving the warning to the caller."""
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must come from statopt.problems; got {type(problem).__name__}")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be callable; got {callback!r}")
    solve = _methods.find(problem, method)
    start = problem._start(x0)
    settings = (
        method,
        _checks.non_negative("tol", tol),
        None if max_passes is None else _checks.positive("max_passes", max_passes),
        _checks.integer("seed", seed, 0, 2**64 - 1),
        _checks.threads(n_threads),
        _plain_options(options),
    )
    with _observer(problem, method, callback, _checks.flag("progress", progress)) as observer:
        fields = solve(problem, start, _core.Run(*settings, observer))

    names, values = fields["history"]
    fields["history"] = values.view(_history_type(*names), np.recarray)
    fields["details"] = problem._details(fields["details"])
    return Result(*problem._split(fields.pop("point")), **fields)


@cache
def _history_type(*names: str) -> np.dtype[Any]:
    return np.dtype((np.record, [(name, np.float64) for name in names]))


def _plain_options(options: object) -> list[tuple[str, bool | str | float]]:
    if options is None:
        return []
    if not isinstance(options, Mapping):
        raise TypeError(f"options must be a mapping; got {options!r}")
    plain: list[tuple[str, bool | str | float]] = []
    for key, value in options.items():
        if isinstance(value, bool | np.bool_):
            value = bool(value)
        elif not isinstance(value, str):
            value = _checks.real(f"options[{key!r}]", value)
        plain.append((str(key), value))
    return plain


@contextmanager
def _observer(
    problem: Problem, method: str, callback: Callable[[Iterate], bool | None] | None, progress: bool
) -> Iterator[Observer | None]:
    """One function that draws the bar and calls the callback, if there is either."""

    def ask(record: dict[str, Any], point: Floats) -> bool:
        try:
            stop = callback and callback(Iterate(*problem._split(point), **record))
        except StopIteration:
            return True
        return isinstance(stop, bool | np.bool_) and bool(stop)

    if not progress:
        yield None if callback is None else ask
        return
    from tqdm.auto import tqdm

    with tqdm(desc=method, bar_format="{desc}: {n:.1f} passes [{elapsed}{postfix}]") as bar:

        def draw_and_ask(record: dict[str, Any], point: Floats) -> bool:
            shown = ("fun", "stationarity" if record["gap"] is None else "gap")
            bar.set_postfix({name: record[name] for name in shown}, refresh=False)
            bar.update(record["passes"] - bar.n)
            return ask(record, point)

        yield draw_and_ask
