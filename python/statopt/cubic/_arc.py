"""Adaptive cubic regularisation as a method of ``scipy.optimize.minimize``."""

import inspect
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _checks, _core
from .._arrays import Floats, as_floats, as_real, check_shape
from .._result import ConvergenceWarning
from ..problems._callbacks import Function, function, optional_function
from ..regularizers import _to_native

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

# As SciPy's trust-region methods number them, with 99 for a stop by the callback.
_STATUS = {"stationary": 0, "budget": 1, "stalled": 2, "unbounded": 3, "stopped": 99}


def arc(
    fun: Function,
    x0: Any,
    args: tuple[Any, ...] = (),
    *,
    jac: Function | None = None,
    hess: Function | None = None,
    hessp: Function | None = None,
    bounds: None = None,
    constraints: Any = (),
    callback: Function | None = None,
    tol: float = 1e-6,
    gtol: float | None = None,
    maxiter: int | None = None,
    sigma: float | None = None,
    seed: int = 0,
    disp: bool = False,
) -> "OptimizeResult":
    """Adaptive cubic regularisation, for ``scipy.optimize.minimize(..., method=arc)``.

    It succeeds only where the gradient's norm is at most ``tol`` and the Hessian's lowest
    eigenvalue is at least ``-sqrt(tol)``, so it leaves a strict saddle even if it starts on one.
    The parameters from ``gtol`` on go in SciPy's ``options``; any other key is an error.

    Parameters
    ----------
    fun, x0, args, jac, hess, hessp
        As in SciPy. ``jac`` is needed, and one of ``hess`` and ``hessp``. ``hess`` may return an
        array, a sparse matrix or a LinearOperator. ``fun`` may return NaN or infinity outside
        its domain.
    bounds, constraints
        Refused.
    callback : callable, optional
        ``callback(intermediate_result)`` or ``callback(x)``, after each step. It stops the run by
        raising ``StopIteration``.
    tol, gtol : float
        The gradient norm to reach. ``gtol`` takes precedence.
    maxiter : int, optional
        The most accepted steps; by default ``200 * len(x0)``, and at least 5000.
    sigma : float, optional
        The first weight of ``|s|^3 / 6``. It adapts from any value.
    seed : int
        Of the random vector from which products find the lowest eigenvalue.
    disp : bool
        Print the final message.

    Returns
    -------
    scipy.optimize.OptimizeResult
        With ``x``, ``fun``, ``jac``, ``lowest_eigenvalue``, ``success``, ``message``, ``nit``,
        ``nfev``, ``njev``, ``nhev`` and ``status``: 0 for success, 1 if ``maxiter`` was reached,
        2 if no step makes progress, 3 if ``fun`` seems unbounded, 99 if the callback stopped it.

    Warns
    -----
    ConvergenceWarning
        If the run ended without success, unless the callback stopped it.

    Examples
    --------
    >>> from scipy.optimize import minimize, rosen, rosen_der, rosen_hess
    >>> from statopt.cubic import arc
    >>> minimize(rosen, [-1.2, 1], method=arc, jac=rosen_der, hess=rosen_hess).x.round(5)
    array([1., 1.])
    """
    if bounds is not None:
        raise ValueError(f"bounds must be None, as arc is unconstrained; got {bounds!r}")
    if constraints:
        raise ValueError(f"constraints must be empty, as arc is unconstrained; got {constraints!r}")
    if jac is None:
        raise ValueError("jac must be given, as a function or as True: arc takes no differences")
    if hess is None and hessp is None:
        raise ValueError("hess or hessp must be given")
    start = as_floats("x0", x0, (None,))
    if not start.size:
        raise ValueError("x0 must have at least one entry; got none")
    tol = _checks.non_negative(*(("tol", tol) if gtol is None else ("gtol", gtol)))
    limit = max(200 * start.size, 5000) if maxiter is None else _count("maxiter", maxiter)
    seed = _checks.integer("seed", seed, 0, 2**64 - 1)
    options: list[tuple[str, bool | str | float]]
    options = [] if sigma is None else [("sigma", _checks.positive("sigma", sigma))]

    calls = _Calls(function("fun", fun), function("jac", jac), args)
    watcher = _Watcher(optional_function("callback", callback), limit, start)
    fields = _core.cubic_finite_sum(
        _core.FiniteSum(calls.evaluate, None, 1, None, start.size),
        calls.second_order(optional_function("hess", hess)),
        calls.second_order(optional_function("hessp", hessp)),
        _to_native(None),
        start,
        _core.Run("arc", tol, np.inf, seed, 1, options, watcher.observe),
    )

    x, status, message = fields["point"], fields["status"], fields["message"]
    if status == "stopped" and not watcher.stopped:
        status, message = "budget", f"maxiter = {limit} was reached before tol was met."
    if status not in ("stationary", "stopped"):
        warnings.warn(f"arc: {message}", ConvergenceWarning, stacklevel=3)
    if disp:
        print(message)
    value, gradient = calls.latest[1:] if np.array_equal(x, calls.latest[0]) else calls.evaluate(x)
    return _result(
        x=x,
        fun=value,
        jac=np.array(gradient, np.float64),
        lowest_eigenvalue=fields["details"]["lowest_eigenvalue"].item(),
        success=status == "stationary",
        status=_STATUS[status],
        message=message,
        nit=watcher.steps,
        nfev=calls.nfev,
        njev=calls.njev,
        nhev=calls.nhev,
    )


def _result(**fields: Any) -> "OptimizeResult":
    from scipy.optimize import OptimizeResult

    return OptimizeResult(fields)  # type: ignore[call-arg]  # the stubs omit that it is a dict


def _count(name: str, value: object) -> int:
    """SciPy's users write 1e4 for a count."""
    whole = isinstance(value, float) and value.is_integer()
    return _checks.integer(name, int(value) if whole else value, 0)  # type: ignore[call-overload]


class _Calls:
    """The user's functions as a finite sum of one term, counted."""

    def __init__(self, fun: Function, jac: Function, args: tuple[Any, ...]) -> None:
        self.fun, self.jac, self.args = fun, jac, args
        self.nfev = self.njev = self.nhev = 0
        self.latest: tuple[Any, float, Any] = None, np.nan, None

    def evaluate(self, x: Floats, batch: object = None) -> tuple[float, Any]:
        self.nfev += 1
        value = as_real("the result of fun", self.fun(x.copy(), *self.args))
        if value.size != 1:
            raise ValueError(f"the result of fun must be a scalar; got shape {value.shape}")
        if not np.isfinite(value.item()):
            return value.item(), x
        self.njev += 1
        gradient = np.atleast_1d(as_real("the result of jac", self.jac(x.copy(), *self.args)))
        check_shape("the result of jac", gradient.shape, x.shape)
        self.latest = x, value.item(), gradient.copy()
        return self.latest[1:]

    def second_order(self, derivative: Function | None) -> Function | None:
        if derivative is None:
            return None

        def call(*vectors_and_batch: Any) -> Any:
            self.nhev += 1
            return derivative(*vectors_and_batch[:-1], *self.args)

        return call


class _Watcher:
    """Counts the steps and shows each to the callback, in either of SciPy's conventions."""

    def __init__(self, callback: Function | None, limit: int, start: Floats) -> None:
        self.callback, self.limit, self.x = callback, limit, start
        self.wants_result = callback is not None and _parameters(callback) == {
            "intermediate_result"
        }
        self.steps, self.stopped = 0, False

    def observe(self, record: dict[str, Any], x: Floats) -> bool:
        if not np.array_equal(x, self.x):
            self.steps, self.x = self.steps + 1, x.copy()
            try:
                if self.callback is not None and self.wants_result:
                    self.callback(intermediate_result=_result(x=x, fun=record["fun"]))
                elif self.callback is not None:
                    self.callback(x)
            except StopIteration:
                self.stopped = True
        return self.stopped or self.steps >= self.limit


def _parameters(callback: Callable[..., Any]) -> set[str]:
    try:
        return set(inspect.signature(callback).parameters)
    except ValueError:  # some built-ins have no signature
        return set()
