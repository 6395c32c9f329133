"""NIST's 27 nonlinear regressions (Statistical Reference Datasets), with certified answers."""

import re
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy import arctan, cos, exp, pi, sin

import corpora


def _chwirut(b: Any, x: Any) -> Any:
    return exp(-b[0] * x) / (b[1] + b[2] * x)


def _gauss(b: Any, x: Any) -> Any:
    return b[0] * exp(-b[1] * x) + sum(
        b[k] * exp(-(((x - b[k + 1]) / b[k + 2]) ** 2)) for k in (2, 5)
    )


def _lanczos(b: Any, x: Any) -> Any:
    return sum(b[k] * exp(-b[k + 1] * x) for k in (0, 2, 4))


def _rational(b: Any, x: Any) -> Any:
    top, bottom = np.split(b, [len(b) // 2 + 1])
    return np.polyval(top[::-1], x) / (1 + x * np.polyval(bottom[::-1], x))


def _enso(b: Any, x: Any) -> Any:
    waves = (12, b[1], b[2]), (b[3], b[4], b[5]), (b[6], b[7], b[8])
    return b[0] + sum(c * cos(2 * pi * x / t) + s * sin(2 * pi * x / t) for t, c, s in waves)


MODELS: dict[str, Callable[[Any, Any], Any]] = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": lambda b, x: b[0] * (1 - exp(-b[1] * x)),
    "Chwirut1": _chwirut,
    "Chwirut2": _chwirut,
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": _enso,
    "Eckerle4": lambda b, x: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1": _gauss,
    "Gauss2": _gauss,
    "Gauss3": _gauss,
    "Hahn1": _rational,
    "Kirby2": _rational,
    "Lanczos1": _lanczos,
    "Lanczos2": _lanczos,
    "Lanczos3": _lanczos,
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1a": lambda b, x: b[0] * (1 - exp(-b[1] * x)),
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, x: b[0] - b[1] * x[0] * exp(-b[2] * x[1]),
    "Rat42": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi,
    "Thurber": _rational,
}


@dataclass
class Regression:
    name: str
    x: Any
    y: Any
    starts: Any
    certified: Any

    def residuals(self, b: Any) -> Any:
        with np.errstate(all="ignore"):
            return MODELS[self.name](b, self.x) - self.y

    def jacobian(self, b: Any) -> Any:
        """By complex steps, which are exact to rounding."""
        steps = b + 1e-100j * np.eye(len(b))
        with np.errstate(all="ignore"):
            return 1e100 * np.stack([self.residuals(step).imag for step in steps], axis=1)

    def digits(self, b: Any) -> float:
        """The correct digits of the worst parameter."""
        return -np.log10(np.max(np.abs(b / self.certified - 1)) + 1e-12)


@cache
def regressions() -> list[Regression]:
    found = []
    with tarfile.open(corpora.locate("nist_strd_nls.tar.gz")) as archive:
        for name in MODELS:
            lines = archive.extractfile(f"{name}.dat").read().decode().splitlines()
            table = [line.split()[2:5] for line in lines[:60] if re.match(r"\s*b\d+ =", line)]
            *starts, certified = np.array(table, float).T
            y, *x = np.loadtxt(lines[60:]).T
            y = np.log(y) if name == "Nelson" else y
            found.append(Regression(name, np.squeeze(x), y, starts, certified))
    return found
