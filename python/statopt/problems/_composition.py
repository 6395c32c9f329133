"""A function of averages, given by the user's own levels."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import _checks, _core
from .._arrays import Floats
from ..regularizers import Regularizer, _to_native
from ._callbacks import (
    CallbackProblem,
    Function,
    function,
    optional_function,
    population,
    returned_array,
    seeded,
)

OUTER = ("max", "l1", "l2", "hinge", "cvar")

# The terms that are evaluated to learn a level's number of outputs.
_PROBE = 257


class Level:
    """One level of a :class:`Composition`: ``g(x) = mean_i g_i(x)``, from d numbers to p.

    With ``n`` or ``sample`` each function takes a ``batch`` as its last argument, as those of
    :class:`FiniteSum` do, and returns a **mean** over it. With neither, the level is a plain
    function. ``x`` is always a vector, even when the level before returns one number.

    Parameters
    ----------
    fun : callable
        ``fun(x, batch)``, of shape (p,). Without ``jac`` or ``vjp`` it returns
        ``(value, Jacobian)``.
    jac : callable, optional
        ``jac(x, batch)``, of shape (p, d); for one output, (d,) will do.
    vjp : callable, optional
        ``vjp(x, u, batch)``, which is ``u @ jac(x, batch)``. The Jacobian is then never formed.
    n : int, optional
        The number of terms.
    sample : callable, optional
        ``sample(rng, size)`` draws a batch from a stream.
    """

    def __init__(
        self,
        fun: Function,
        jac: Function | None = None,
        *,
        vjp: Function | None = None,
        n: int | None = None,
        sample: Function | None = None,
    ) -> None:
        if jac is not None and vjp is not None:
            raise ValueError("jac and vjp must not both be given")
        self.fun = function("fun", fun)
        self.jac = optional_function("jac", jac)
        self.vjp = optional_function("vjp", vjp)
        self.n, self.sample = population(n, sample)

    def _native(self, name: str, x: Floats, *seed: int) -> tuple[_core.Level, Floats]:
        """The core's form, and a rough value at ``x``, which tells its size."""
        sample = seeded(self.sample, *seed)
        batch: tuple[Any, ...] = ()
        if sample is not None:
            batch = (sample(_PROBE),)
        elif self.n is not None:
            batch = (np.linspace(0, self.n - 1, min(self.n, _PROBE)).round().astype(np.int64),)
        returned = self.fun(x.copy(), *batch)
        if self.jac is None and self.vjp is None:
            if not isinstance(returned, tuple | list) or len(returned) != 2:
                raise TypeError(
                    f"the result of {name} must be (value, Jacobian), or jac or vjp be given; "
                    f"got {type(returned).__name__}"
                )
            returned = returned[0]
        value = returned_array(f"the value of {name}", returned)
        if value.size == 0 or value.size not in (1, *value.shape):
            raise ValueError(
                f"the value of {name} must be a vector, a mean over the batch; "
                f"got shape {value.shape}"
            )
        shape = value.size, x.size
        native = _core.Level(name, self.fun, self.jac, self.vjp, self.n, sample, shape)
        # The core reports values that are not finite; the next level must not meet them here.
        return native, np.where(np.isfinite(value), value, 1.0).ravel()


class Composition(CallbackProblem):
    """Minimise ``outer(g_m(...g_1(x))) + regularizer(x)``, where each level may be an average.

    A batch mean put into a nonlinear function is biased, so plain SGD converges to the wrong
    point. The methods here track each level's value instead.

    Parameters
    ----------
    levels : Level or sequence of Level
        Innermost first. Errors call them ``levels[0]``, ``levels[1]``, ...
    outer : {"max", "l1", "l2", "hinge", "cvar"}, optional
        A nonsmooth function of the last level's outputs: the largest, the sum of magnitudes, the
        Euclidean norm, the sum of positive parts, or the mean of the largest ``fraction``.
        Without it the last level must return one number.
    fraction : float, optional
        For ``cvar``, in (0, 1].
    dimension : int, optional
        The number of unknowns. With it ``x0`` may be left out, and is then zero.
    regularizer : Regularizer, optional
        A penalty or a constraint on ``x``.

    Notes
    -----
    Without ``outer`` the methods are ``civr`` and ``nested_spider``; ``auto`` is proximal L-BFGS
    on finite data and ``civr`` on a stream. With it the method is ``prox_linear``, whose option
    ``estimator`` is ``"full"``, ``"svrg"`` or ``"sarah"``; ``auto`` adds BFGS curvature to the
    full one. ``Result.details`` then holds the last level's ``values`` and their dual ``weights``.
    ``prox_linear`` needs the Jacobian of the whole composition, which costs a ``vjp`` an output.
    From 100,000 terms, ``auto`` samples first, for as long as that is quick.

    The sampling methods take the options ``step_size``, ``batch_size``, ``epoch_length``,
    ``safeguards`` and, on a stream, ``sample_size``. The default budget is 20 million terms, but
    at least 1,000 passes and at most 20,000.

    Examples
    --------
    ``(mean(a * x - b))^2 / 2`` is least at 1. SGD on single terms goes to 0.6.

    >>> import statopt
    >>> a, b = np.array([1.0, 3.0]), np.array([3.0, 1.0])
    >>> inner = Level(lambda x, i: (np.mean(a[i] * x - b[i]), np.mean(a[i])), n=2)
    >>> square = Level(lambda y: (y**2 / 2, y))
    >>> result = statopt.minimize(Composition([inner, square]), [0.0], method="civr")
    >>> result.x.round(5)
    array([1.])

    References
    ----------
    Zhang and Xiao: A stochastic composite gradient method with incremental variance reduction
    (2019); Multi-level composite stochastic optimization via nested variance reduction (2019);
    Stochastic variance-reduced prox-linear algorithms for nonconvex composite optimization (2020).
    Here the step and batch sizes adapt, and an epoch that raises the objective is undone.
    """

    def __init__(
        self,
        levels: Level | Iterable[Level],
        *,
        outer: str | None = None,
        fraction: float | None = None,
        dimension: int | None = None,
        regularizer: Regularizer | None = None,
    ) -> None:
        super().__init__(dimension, regularizer)
        self.levels = tuple(levels) if isinstance(levels, Iterable) else (levels,)
        if not self.levels:
            raise ValueError("levels must hold at least one Level; got none")
        for at, level in enumerate(self.levels):
            if not isinstance(level, Level):
                raise TypeError(f"levels[{at}] must be a statopt.problems.Level; got {level!r}")
        self.outer = None if outer is None else _checks.choice("outer", outer, OUTER)
        if (fraction is not None) != (outer == "cvar"):
            raise ValueError("fraction must be given with outer='cvar', and only with it")
        self.fraction = None if fraction is None else _checks.positive("fraction", fraction)
        if self.fraction is not None and self.fraction > 1:
            raise ValueError(f"fraction must be at most 1; got {fraction!r}")

    def _methods(self) -> tuple[str, ...]:
        return ("auto", "prox_linear") if self.outer else ("auto", "civr", "nested_spider")

    def _solve(self, start: Floats, run: _core.Run) -> dict[str, Any]:
        regularizer = _to_native(self.regularizer)
        levels, value = [], self.regularizer.prox(start, 0.0) if self.regularizer else start.copy()
        for at, level in enumerate(self.levels):
            native, value = level._native(f"levels[{at}]", value, run.seed, at)
            levels.append(native)
        fraction = self.fraction or 1.0
        return _core.solve_composition(levels, self.outer, fraction, regularizer, start, run)
