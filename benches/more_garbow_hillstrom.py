"""The 35 least-squares test functions of Moré, Garbow and Hillstrom (ACM TOMS 7, 1981).

Each is the sum of squares of its residuals. They are written for `Jet`, which carries exact first
and second derivatives. Problems of variable size have about ten unknowns.
"""

from typing import NamedTuple

import numpy as np


class Jet:
    """Values of any shape, with their gradients and Hessians in trailing axes."""

    __array_ufunc__ = None  # so that `array * jet` comes here

    def __init__(self, value, gradient, hessian):
        self.parts = np.asarray(value), gradient, hessian

    def chain(self, value, slope, curvature):
        _, g, H = self.parts
        slope, curvature = np.asarray(slope)[..., None], np.asarray(curvature)[..., None, None]
        return Jet(value, slope * g, slope[..., None] * H + curvature * outer(g, g))

    def constant(self, other):
        if isinstance(other, Jet):
            return other
        d = self.parts[1].shape[-1]
        return Jet(other, np.zeros((*np.shape(other), d)), np.zeros((*np.shape(other), d, d)))

    def __add__(self, other):
        return Jet(*(a + b for a, b in zip(self.parts, self.constant(other).parts, strict=True)))

    def __mul__(self, other):
        (a, g, H), (b, h, K) = self.parts, self.constant(other).parts
        hessian = a[..., None, None] * K + b[..., None, None] * H + outer(g, h) + outer(h, g)
        return Jet(a * b, a[..., None] * h + b[..., None] * g, hessian)

    def __pow__(self, p):
        v = self.parts[0]
        return self.chain(v**p, p * v ** (p - 1), p * (p - 1) * v ** (p - 2))

    def __rmatmul__(self, matrix):
        return Jet(*(np.tensordot(matrix, part, 1) for part in self.parts))

    def __getitem__(self, index):
        return Jet(*(part[index] for part in self.parts))

    def sum(self):
        return Jet(*(part.sum(0) for part in self.parts))

    def __neg__(self):
        return self * -1.0

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    def __truediv__(self, other):
        return self * other**-1.0

    def __rtruediv__(self, other):
        return self**-1.0 * other

    __radd__, __rmul__ = __add__, __mul__


def outer(g, h):
    return g[..., :, None] * h[..., None, :]


def exp(x):
    return x.chain(*[np.exp(x.parts[0])] * 3)


def log_abs(x):
    v = x.parts[0]
    return x.chain(np.log(abs(v)), 1 / v, -1 / v**2)


def cos(x):
    v = x.parts[0]
    return x.chain(np.cos(v), -np.sin(v), -np.cos(v))


def arctan(x):
    v = x.parts[0]
    return x.chain(np.arctan(v), 1 / (1 + v**2), -2 * v / (1 + v**2) ** 2)


def numbers(text):
    return np.array(text.split(), float)


def upto(m):
    return np.arange(1.0, m + 1)


def rosenbrock(x):
    return 10 * (x[1::2] - x[::2] ** 2), 1 - x[::2]


def freudenstein_roth(x):
    a, b = x
    return a - 13 + ((5 - b) * b - 2) * b, a - 29 + ((b + 1) * b - 14) * b


def powell_badly_scaled(x):
    return 1e4 * x[0] * x[1] - 1, exp(-x).sum() - 1.0001


def brown_badly_scaled(x):
    return x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2


def beale(x):
    a, b = x
    return 1.5 - a * (1 - b), 2.25 - a * (1 - b**2), 2.625 - a * (1 - b**3)


def jennrich_sampson(x):
    i = upto(10)
    return (2 + 2 * i - exp(i * x[0]) - exp(i * x[1]),)


def helical_valley(x):
    a, b, c = x
    turn = arctan(b / a) / (2 * np.pi) + 0.5 * (a.parts[0] < 0)
    return 10 * (c - 10 * turn), 10 * ((a**2 + b**2) ** 0.5 - 1), c


def bard(x):
    y = numbers(".14 .18 .22 .25 .29 .32 .35 .39 .37 .58 .73 .96 1.34 2.10 4.39")
    u = upto(15)
    return (y - x[0] - u / ((16 - u) * x[1] + np.minimum(u, 16 - u) * x[2]),)


def gaussian(x):
    half = numbers(".0009 .0044 .0175 .0540 .1295 .2420 .3521 .3989")
    t = (8 - upto(15)) / 2
    return (x[0] * exp(-x[1] * (t - x[2]) ** 2 / 2) - np.append(half, half[-2::-1]),)


def meyer(x):
    y = numbers(
        "34780 28610 23650 19630 16370 13720 11540 9744 8261 7030 6005 5147 4427 3820 3307 2872"
    )
    return (x[0] * exp(x[1] / (45 + 5 * upto(16) + x[2])) - y,)


def gulf(x):
    t = upto(99) / 100
    y = 25 + (-50 * np.log(t)) ** (2 / 3)
    return (exp(-exp(x[2] * log_abs(y - x[1])) / x[0]) - t,)


def box_3d(x):
    t = upto(10) / 10
    return (exp(-t * x[0]) - exp(-t * x[1]) - x[2] * (np.exp(-t) - np.exp(-10 * t)),)


def powell_singular(x):
    a, b, c, d = (x[k::4] for k in range(4))
    return a + 10 * b, 5**0.5 * (c - d), (b - 2 * c) ** 2, 10**0.5 * (a - d) ** 2


def wood(x):
    a, b, c, d = x
    pairs = 10 * (b - a**2), 1 - a, 90**0.5 * (d - c**2), 1 - c
    return *pairs, 10**0.5 * (b + d - 2), (b - d) / 10**0.5


def kowalik_osborne(x):
    y = numbers(".1957 .1947 .1735 .1600 .0844 .0627 .0456 .0342 .0323 .0235 .0246")
    u = numbers("4 2 1 .5 .25 .167 .125 .1 .0833 .0714 .0625")
    return (y - x[0] * (u**2 + u * x[1]) / (u**2 + u * x[2] + x[3]),)


def brown_dennis(x):
    t = upto(20) / 5
    return ((x[0] + t * x[1] - np.exp(t)) ** 2 + (x[2] + x[3] * np.sin(t) - np.cos(t)) ** 2,)


def osborne_1(x):
    y = numbers(
        "844 908 932 936 925 908 881 850 818 784 751 718 685 658 628 603 580 558 538 522 506 490 "
        "478 467 457 448 438 431 424 420 414 411 406"
    )
    t = 10.0 * np.arange(33)
    return (y / 1000 - x[0] - x[1] * exp(-t * x[3]) - x[2] * exp(-t * x[4]),)


def biggs_exp6(x):
    t = upto(13) / 10
    y = np.exp(-t) - 5 * np.exp(-10 * t) + 3 * np.exp(-4 * t)
    return (x[2] * exp(-t * x[0]) - x[3] * exp(-t * x[1]) + x[5] * exp(-t * x[4]) - y,)


def osborne_2(x):
    y = numbers(
        "1366 1191 1112 1013 991 885 831 847 786 725 746 679 608 655 616 606 602 626 651 724 649 "
        "649 694 644 624 661 612 558 533 495 500 423 395 375 372 391 396 405 428 429 523 562 607 "
        "653 672 708 633 668 645 632 591 559 597 625 739 710 729 720 636 581 428 292 162 98 54"
    )
    t = np.arange(65) / 10
    bumps = sum(x[k] * exp(-((t - x[k + 7]) ** 2) * x[k + 4]) for k in (1, 2, 3))
    return (y / 1000 - x[0] * exp(-t * x[4]) - bumps,)


def watson(x):
    t, j = upto(29)[:, None] / 29, np.arange(9.0)
    return (j * t ** (j - 1)) @ x - (t**j @ x) ** 2 - 1, x[0], x[1] - x[0] ** 2 - 1


def penalty_1(x):
    return 1e-5**0.5 * (x - 1), (x**2).sum() - 0.25


def penalty_2(x):
    e, y = exp(x / 10), np.exp(upto(10) / 10)
    small = e[1:] + e[:-1] - y[1:] - y[:-1], e[1:] - np.exp(-0.1)
    return x[0] - 0.2, *(1e-5**0.5 * r for r in small), upto(10)[::-1] @ x**2 - 1


def variably_dimensioned(x):
    total = upto(10) @ (x - 1)
    return x - 1, total, total**2


def trigonometric(x):
    return (10 - cos(x).sum() + upto(10) * (1 - cos(x)) - cos(x - np.pi / 2),)


def brown_almost_linear(x):
    product = x[0]
    for factor in x[1:]:
        product = product * factor
    return x[:-1] + x.sum() - 11, product - 1


GRID = upto(10) / 11
BELOW, ABOVE = np.eye(10, k=-1), np.eye(10, k=1)


def boundary_value(x):
    return (2 * x - (BELOW + ABOVE) @ x + (x + GRID + 1) ** 3 / 242,)


def integral_equation(x):
    kernel = np.minimum.outer(GRID, GRID) * (1 - np.maximum.outer(GRID, GRID))
    return (x + kernel @ (x + GRID + 1) ** 3 / 22,)


def broyden_tridiagonal(x):
    return ((3 - 2 * x) * x - (BELOW + 2 * ABOVE) @ x + 1,)


def broyden_banded(x):
    band = np.tri(10, k=1) - np.tri(10, k=-6) - np.eye(10)
    return (x * (2 + 5 * x**2) + 1 - band @ (x * (1 + x)),)


def linear_full_rank(x):
    return ((np.eye(20, 10) - 0.1) @ x - 1,)


def linear_rank_1(x):
    return (np.outer(upto(20), upto(10)) @ x - 1,)


def linear_rank_1_with_zeros(x):
    return (np.outer(np.arange(20) % 19, np.r_[0, 2:10, 0]) @ x - 1,)


def chebyquad(x):
    residuals, before, now = [], 0 * x + 1, 2 * x - 1
    for i in range(1, 9):
        residuals.append(now.sum() / 8 + (0 if i % 2 else 1 / (i * i - 1)))
        before, now = now, 2 * (2 * x - 1) * now - before
    return residuals


class Problem(NamedTuple):
    residuals: object
    start: object
    minima: tuple  # as published, local ones included

    @property
    def name(self):
        return f"{self.residuals.__name__}-{len(self.start)}"

    def derivatives(self, x):
        """The value, gradient and Hessian."""
        d = len(x)
        with np.errstate(all="ignore"):
            squares = [r * r for r in self.residuals(Jet(x, np.eye(d), np.zeros((d, d, d))))]
            return sum(r.sum() if r.parts[0].ndim else r for r in squares).parts

    def functions(self):
        """`fun`, `jac` and `hess`, as keywords for SciPy."""
        latest = {}

        def part(k):
            def call(x):
                if not np.array_equal(x, latest.get("x")):
                    latest.update(x=x.copy(), parts=self.derivatives(x))
                return latest["parts"][k]

            return call

        return {"fun": part(0), "jac": part(1), "hess": part(2)}

    def is_solved(self, value):
        """Whether the value is a published minimum, to the six digits that those have."""
        return any(abs(value - minimum) <= 1e-5 * minimum + 1e-11 for minimum in self.minima)


ONES = np.ones(10)
PROBLEMS = [
    Problem(rosenbrock, [-1.2, 1], (0,)),
    Problem(freudenstein_roth, [0.5, -2], (0, 48.9842)),
    Problem(powell_badly_scaled, [0, 1], (0,)),
    Problem(brown_badly_scaled, [1, 1], (0,)),
    Problem(beale, [1, 1], (0,)),
    Problem(jennrich_sampson, [0.3, 0.4], (124.362,)),
    Problem(helical_valley, [-1, 0, 0], (0,)),
    Problem(bard, [1, 1, 1], (8.21487e-3, 17.4286)),
    Problem(gaussian, [0.4, 1, 0], (1.12793e-8,)),
    Problem(meyer, [0.02, 4000, 250], (87.9458,)),
    Problem(gulf, [5, 2.5, 0.15], (0,)),
    Problem(box_3d, [0, 10, 20], (0,)),
    Problem(powell_singular, [3, -1, 0, 1], (0,)),
    Problem(wood, [-3, -1, -3, -1], (0,)),
    Problem(kowalik_osborne, [0.25, 0.39, 0.415, 0.39], (3.07505e-4, 1.02734e-3)),
    Problem(brown_dennis, [25, 5, -5, -1], (85822.2,)),
    Problem(osborne_1, [0.5, 1.5, -1, 0.01, 0.02], (5.46489e-5,)),
    Problem(biggs_exp6, [1, 2, 1, 1, 1, 1], (0, 5.65565e-3)),
    Problem(osborne_2, [1.3, 0.65, 0.65, 0.7, 0.6, 3, 5, 7, 2, 4.5, 5.5], (4.01377e-2,)),
    Problem(watson, np.zeros(9), (1.39976e-6,)),
    Problem(rosenbrock, [-1.2, 1] * 5, (0,)),
    Problem(powell_singular, [3, -1, 0, 1] * 3, (0,)),
    Problem(penalty_1, upto(10), (7.08765e-5,)),
    Problem(penalty_2, ONES / 2, (2.93660e-4,)),
    Problem(variably_dimensioned, 1 - upto(10) / 10, (0,)),
    Problem(trigonometric, ONES / 10, (0, 2.79506e-5)),  # the second is not in the paper
    Problem(brown_almost_linear, ONES / 2, (0, 1)),
    Problem(boundary_value, GRID * (GRID - 1), (0,)),
    Problem(integral_equation, GRID * (GRID - 1), (0,)),
    Problem(broyden_tridiagonal, -ONES, (0,)),
    Problem(broyden_banded, -ONES, (0,)),
    Problem(linear_full_rank, ONES, (10,)),
    Problem(linear_rank_1, ONES, (20 * 19 / (2 * 41),)),
    Problem(linear_rank_1_with_zeros, ONES, ((400 + 60 - 6) / (2 * 37),)),
    Problem(chebyquad, upto(8) / 9, (3.51687e-3,)),
]
