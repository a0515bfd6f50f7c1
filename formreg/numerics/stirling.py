"""What Stirling's formula leaves of log Γ(z). With it, densities keep their digits at large z."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from formreg.numerics.arrays import Floats

SERIES_FROM = 10
# Stirling's series is the sum of each coefficient over z to its power.
COEFFICIENTS = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156])
POWERS = np.arange(1, 2 * len(COEFFICIENTS), 2)


def stirling_error(z: Any) -> Floats:
    """log Γ(z) less (z − ½) log z − z + ½ log 2π."""
    exact = special.gammaln(z) - (z - 0.5) * np.log(z) + z - np.log(2 * np.pi) / 2
    inverse = 1 / np.maximum(z, SERIES_FROM)
    series = inverse * _polynomial(COEFFICIENTS, inverse**2)
    return np.asarray(np.where(z < SERIES_FROM, exact, series))


def stirling_error_slopes(z: Any) -> tuple[Floats, Floats]:
    """Its first two derivatives."""
    digamma, trigamma = log_gamma_slopes(z)
    first, second = _series_slopes(1 / np.maximum(z, SERIES_FROM))
    return (
        np.where(z < SERIES_FROM, digamma - np.log(z) + 0.5 / z, first),
        np.where(z < SERIES_FROM, trigamma - (1 + 0.5 / z) / z, second),
    )


def log_gamma_slopes(z: Any) -> tuple[Floats, Floats]:
    """The digamma and trigamma functions. SciPy's trigamma alone takes ten times as long.

    Γ(z + 1) = z Γ(z) carries z up to where the series holds.
    """
    inverse = 1 / (z + SERIES_FROM)
    digamma, trigamma = _series_slopes(inverse)
    digamma -= np.log(inverse) + inverse / 2
    trigamma += inverse * (1 + inverse / 2)
    for step in range(SERIES_FROM):
        inverse = 1 / (z + step)
        digamma -= inverse
        inverse *= inverse
        trigamma += inverse
    return digamma, trigamma


def _series_slopes(inverse: Any) -> tuple[Any, Any]:
    square = inverse * inverse
    first = square * _polynomial(-COEFFICIENTS * POWERS, square)
    return first, square * inverse * _polynomial(COEFFICIENTS * POWERS * (POWERS + 1), square)


def _polynomial(coefficients: Floats, x: Any) -> Any:
    """Horner's rule, in place. The coefficients start with the constant."""
    total = coefficients[-1] * x
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    return total + coefficients[0]
