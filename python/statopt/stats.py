"""Estimates and tests for correlated samples."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _checks, _core
from ._arrays import Floats, as_array, as_real, check_shape
from ._robust import robust_center
from ._stored import check_seal, seal

__all__ = [
    "Interval",
    "Slope",
    "StationarityTest",
    "StreamingOLBM",
    "mean_interval",
    "robust_center",
    "slope_test",
    "t_quantile",
]

_METHODS = "olbm", "bm", "iid"
_FLOAT64 = np.dtype(np.float64)


class Interval(NamedTuple):
    """A confidence interval for a mean.

    ``variance`` is the long-run variance: that of the mean, times the number of samples.
    """

    mean: float
    low: float
    high: float
    variance: float
    dof: float


class Slope(NamedTuple):
    """A fitted change per sample. ``decreasing`` means that its upper bound ``high`` is below 0."""

    decreasing: bool
    slope: float
    standard_error: float
    high: float
    dof: float


def t_quantile(p: float, dof: float) -> float:
    """The quantile of Student's t distribution, to a relative error of 1e-12.

    Parameters
    ----------
    p : float
        The probability below the quantile, in [1e-300, 1).
    dof : float
        Degrees of freedom: at least 1, not necessarily whole, possibly infinite.

    Examples
    --------
    >>> round(t_quantile(0.975, 10), 6)
    2.228139
    """
    infinite = isinstance(dof, float) and dof == math.inf
    return _core.t_quantile(_checks.real("p", p), dof if infinite else _checks.real("dof", dof))


def mean_interval(
    samples: ArrayLike,
    *,
    method: str = "olbm",
    confidence: float = 0.95,
    batch_size: int | None = None,
) -> Interval:
    """A confidence interval for the mean of a stationary, correlated series.

    The interval is ``mean +- t * sqrt(variance / n)``. The long-run variance comes from the
    spread of the means of batches, which must be long against the series' correlation time.

    Parameters
    ----------
    samples : array of shape (n,)
        At least two finite values, in order.
    method : {"olbm", "bm", "iid"}
        Overlapping batch means; batch means, on the newest whole batches; or the plain sample
        variance, which is right only for independent samples.
    confidence : float in (0, 1)
    batch_size : int, optional
        At most ``n / 2``. The default is ``floor(sqrt(n))``.

    Examples
    --------
    >>> interval = mean_interval([1, 3, 2, 5, 4, 6, 5, 7, 3])
    >>> interval.mean, round(interval.low, 2), round(interval.high, 2)
    (4.0, 1.02, 6.98)

    References
    ----------
    Flegal and Jones (2010), Batch means and spectral variance estimators in Markov chain Monte
    Carlo.
    """
    if _checks.choice("method", method, _METHODS) == "iid" and batch_size is not None:
        raise ValueError(f"batch_size must be None with method='iid'; got {batch_size!r}")
    confidence, batch_size = _checks.real("confidence", confidence), _size(batch_size)
    series = _series("samples", samples)
    return Interval(*_core.mean_interval(series, method, confidence, batch_size))


def slope_test(
    losses: ArrayLike, *, confidence: float = 0.95, batch_size: int | None = None
) -> Slope:
    """Tests, one-sided, whether a noisy series is still falling.

    A line is fitted to the means of the newest whole batches, whose errors are nearly independent
    even if those of single losses are not.

    Parameters
    ----------
    losses : array of shape (n,)
        At least three finite values, in order.
    confidence : float in (0, 1)
    batch_size : int, optional
        At most ``n / 3``. The default is ``floor(sqrt(n))``; 1 is ordinary regression.

    Examples
    --------
    >>> slope_test([9, 8, 8, 6, 7, 5, 4, 4, 2, 3, 1, 1]).decreasing
    True
    """
    confidence, batch_size = _checks.real("confidence", confidence), _size(batch_size)
    return Slope(*_core.slope_test(_series("losses", losses), confidence, batch_size))


class _Stream:
    """Samples that arrive one at a time or in runs. Pickles hold plain, versioned data."""

    _kind: str
    _inner: Any

    @property
    def count(self) -> int:
        """The number of samples taken."""
        return int(self._inner.count())

    def update(self, samples: ArrayLike) -> None:
        """Takes a number, or a one-dimensional array of them. If one is not finite, takes none."""
        if not isinstance(samples, float):
            if type(samples) is int:
                samples = _checks.real("samples", samples)
            else:
                samples = _series("samples", samples, lowest=0)
        self._inner.update(samples)

    def __getstate__(self) -> dict[str, Any]:
        return seal(self._kind, stream=self._inner.dump())

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_seal(self._kind, state, "stream")
        self._inner = getattr(_core, self._kind).load(state["stream"])


class StreamingOLBM(_Stream):
    """:func:`mean_interval` by overlapping batch means, at constant cost a sample.

    Parameters
    ----------
    batch_size : int, optional
        If given, memory is one batch and :meth:`interval` takes constant time. Otherwise batches
        grow as ``floor(sqrt(count))``: every sample is kept, and an interval takes one pass.

    Examples
    --------
    >>> stream = StreamingOLBM(batch_size=3)
    >>> for sample in [1, 3, 2, 5, 4, 6, 5, 7, 3]:
    ...     stream.update(sample)
    >>> round(stream.interval().high, 2)
    6.98
    """

    _kind = "StreamingOLBM"

    def __init__(self, batch_size: int | None = None) -> None:
        self._inner = _core.StreamingOLBM(_size(batch_size))

    def interval(self, *, confidence: float = 0.95) -> Interval:
        """The interval of all samples so far, which must fill two batches."""
        return Interval(*self._inner.interval(_checks.real("confidence", confidence)))


class StationarityTest(_Stream):
    """The test of SASA+: is zero a plausible mean of the newest samples?

    Feed it a statistic whose mean is zero at stationarity, such as the change of some quantity
    from each step to the next.

    Parameters
    ----------
    method : {"olbm", "bm", "iid"}
    confidence : float in (0, 1)
    fraction : float in (0, 1]
        The share of the samples, the newest, that is tested. Older ones are forgotten.
    min_samples : int
        There is no verdict until that share holds more samples than this.

    Examples
    --------
    >>> test = StationarityTest(min_samples=20)
    >>> test.update(np.linspace(5, 4, 100))
    >>> test.is_stationary()
    False
    >>> test.update(np.sin(np.arange(300)))
    >>> test.is_stationary()
    True
    """

    _kind = "StationarityTest"

    def __init__(
        self,
        *,
        method: str = "olbm",
        confidence: float = 0.95,
        fraction: float = 0.25,
        min_samples: int = 100,
    ) -> None:
        self._inner = _core.StationarityTest(
            _checks.choice("method", method, _METHODS),
            _checks.real("confidence", confidence),
            _checks.real("fraction", fraction),
            _checks.integer("min_samples", min_samples),
        )

    def interval(self) -> Interval | None:
        """The interval for the mean of the newest samples; ``None`` while they are too few."""
        fields = self._inner.interval()
        return None if fields is None else Interval(*fields)

    def is_stationary(self) -> bool:
        """Whether there is an interval and it contains zero."""
        interval = self.interval()
        return interval is not None and interval.low <= 0 <= interval.high

    def reset(self) -> None:
        """Forgets every sample."""
        self._inner.reset()


def _series(name: str, values: Any, lowest: int = 1) -> Floats:
    """A vector, or with ``lowest=0`` also a number. Finiteness is left to the core, which learns
    it in the pass that it makes anyway."""
    plain = type(values) is np.ndarray and values.dtype is _FLOAT64 and values.strides == (8,)
    if plain and values.flags.aligned:
        return values  # type: ignore[no-any-return]
    array = as_array(name, values)
    if not lowest <= array.ndim <= 1:
        check_shape(name, array.shape, (None,))
    floats = array if array.dtype.kind == "f" else as_real(name, array)
    return (
        np.ascontiguousarray(floats, np.float64) if floats.flags.aligned else floats.astype(float)
    )


def _size(batch_size: int | None) -> int | None:
    return None if batch_size is None else _checks.integer("batch_size", batch_size)
