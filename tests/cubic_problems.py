"""Cubic subproblems of every awkward kind."""

from functools import cache

import numpy as np

# With sigma = 2: the diagonal of H, g, the minimiser and the minimum.
KNOWN = [
    ([-1, 2], [-12, -28], [3, 4], -569 / 6),
    ([-2, 1], [0, 3], [3**0.5, -1], -17 / 6),
    ([-2, 1], [0, 0], [2, 0], -4 / 3),
]

_SPECTRA = {
    "definite": lambda d: np.linspace(1, 3, d),
    "indefinite": lambda d: np.linspace(-1, 1, d),
    "negative": lambda d: np.linspace(-3, -1, d),
    "singular": lambda d: np.linspace(-1, 1, d).clip(0),
    "repeated": lambda d: np.linspace(-2, 1, d).clip(-1),
    "clustered": lambda d: np.logspace(-14, 0.3, d) - 1,
    "ill-conditioned": lambda d: np.logspace(-14, 0, d),
    "barely indefinite": lambda d: np.logspace(-9, 0, d) - 1e-6,
    "one value": lambda d: -np.ones(d),
    "zero": np.zeros,
}
SPECTRA = list(_SPECTRA)


def rotated(d, rng):
    return np.linalg.qr(rng.standard_normal((d, d)))[0]


@cache
def _basis(d, seed):
    return rotated(d, np.random.default_rng(seed))


def subproblem(d, spectrum, overlap, seed, *, rotate=True):
    """``g`` and ``H``. ``overlap`` scales the part of ``g`` in the lowest eigenspace."""
    w = _SPECTRA[spectrum](d)
    c = np.random.default_rng([seed, 1]).standard_normal(d) / np.sqrt(d)
    c[w == w[0]] *= overlap
    Q = _basis(d, seed) if rotate else np.eye(d)[::-1]
    H = (Q * w) @ Q.T
    return Q @ c, (H + H.T) / 2
