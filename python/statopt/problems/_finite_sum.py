"""The mean of the user's own terms."""

from typing import Any

from .. import _checks, _core
from .._arrays import Floats
from ..regularizers import Regularizer, _to_native
from ._callbacks import CallbackProblem, Function, function, optional_function, population, seeded


class FiniteSum(CallbackProblem):
    """Minimise ``mean_i f_i(x) + regularizer(x)``, convex or not, over finite data or a stream.

    Every function takes the vector ``x`` and a ``batch``, and returns a **mean** over the batch.
    For finite data the batch is an array of indices, which may repeat; for a stream it is
    whatever ``sample`` returned. A full pass is made in batches of bounded size.

    Parameters
    ----------
    fun : callable
        ``fun(x, batch) -> (value, gradient)``, or the value alone if ``grad`` is given.
    grad : callable, optional
        ``grad(x, batch)``, of shape (d,).
    n : int, optional
        The number of terms. Give either this or ``sample``.
    sample : callable, optional
        ``sample(rng, size)`` draws a batch from a stream; ``rng`` is a seeded
        ``numpy.random.Generator``. 10,000 samples count as one pass.
    dimension : int, optional
        The number of unknowns, d. With it ``x0`` may be left out, and is then zero.
    regularizer : Regularizer, optional
        A penalty or a constraint on ``x``.
    hess : callable, optional
        ``hess(x, batch)``, of shape (d, d), for the cubic methods.
    hessp : callable, optional
        ``hessp(x, v, batch)``, the Hessian times ``v``, for the cubic methods.
    lower_bound : float
        A number that no ``f_i`` goes below. Only ``truncated`` uses it.

    Notes
    -----
    ``auto`` is proximal L-BFGS on finite data and ``sarah`` on a stream. From 100,000 terms it runs
    ``sarah`` first, while that is quick. Both need smooth terms; ``truncated`` and ``rda`` do not.

    ``svrg``, ``sarah`` and ``spider`` take the options ``step_size``, ``batch_size``,
    ``epoch_length``, ``safeguards`` and, on a stream, ``sample_size``. Like ``auto``, they have a
    budget of 20 million terms, but at least 1,000 passes and at most 20,000.

    ``sgd`` and ``truncated`` take the first four of those; ``rda`` takes ``gamma`` in place of
    ``step_size``, and ``rho`` for early sparsity. ``Result.details["average"]`` is their average
    iterate. Their budget is a million terms, but at least 100 passes and at most 1,000.

    ``proxboost`` needs the options ``mu`` and ``L``, the least and the greatest curvature of the
    objective, and no regulariser but ``L2``. It takes ``trials`` a stage (5) or the
    ``failure_probability`` to derive them from. Its budget is 100 passes.

    Examples
    --------
    >>> import numpy as np, statopt
    >>> points = np.array([[0.0, 1.0], [2.0, 5.0], [4.0, 0.0]])
    >>> def fun(x, batch):
    ...     offsets = x - points[batch]
    ...     return np.mean(offsets**2), offsets.mean(axis=0)
    >>> statopt.minimize(FiniteSum(fun, n=3, dimension=2)).x.round(5)
    array([2., 2.])
    """

    def __init__(
        self,
        fun: Function,
        grad: Function | None = None,
        *,
        n: int | None = None,
        sample: Function | None = None,
        dimension: int | None = None,
        regularizer: Regularizer | None = None,
        hess: Function | None = None,
        hessp: Function | None = None,
        lower_bound: float = 0.0,
    ) -> None:
        super().__init__(dimension, regularizer)
        if n is None and sample is None:
            raise ValueError("n (the number of terms) or sample (for a stream) must be given")
        self.n, self.sample = population(n, sample)
        self.fun = function("fun", fun)
        self.grad = optional_function("grad", grad)
        self.hess = optional_function("hess", hess)
        self.hessp = optional_function("hessp", hessp)
        self.lower_bound = _checks.real("lower_bound", lower_bound)

    def _native(self, dimension: int, seed: int) -> _core.FiniteSum:
        return _core.FiniteSum(self.fun, self.grad, self.n, seeded(self.sample, seed), dimension)

    def _methods(self) -> tuple[str, ...]:
        return "auto", "sgd", "svrg", "sarah", "spider", "truncated", "rda", "proxboost"

    def _solve(self, start: Floats, run: _core.Run) -> dict[str, Any]:
        objective, regularizer = self._native(start.size, run.seed), _to_native(self.regularizer)
        return _core.solve_finite_sum(objective, regularizer, self.lower_bound, start, run)
