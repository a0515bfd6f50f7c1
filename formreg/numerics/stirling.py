"""What Stirling's formula leaves of log Γ(z). With it, densities keep their digits at large z."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from formreg.numerics.arrays import Floats, Ints

SERIES_FROM = 20.0
# Stirling's series is the sum of each coefficient over z to its power.
COEFFICIENTS = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188])
POWERS = np.array([1, 3, 5, 7, 9])


def stirling_error(z: Any) -> Floats:
    """log Γ(z) less (z − ½) log z − z + ½ log 2π."""
    exact = special.gammaln(z) - (z - 0.5) * np.log(z) + z - np.log(2 * np.pi) / 2
    return np.where(z < SERIES_FROM, exact, _series(z, COEFFICIENTS, POWERS))


def stirling_error_gradient(z: Any) -> Floats:
    """Its derivative."""
    exact = special.digamma(z) - np.log(z) + 0.5 / z
    return np.where(z < SERIES_FROM, exact, _series(z, -COEFFICIENTS * POWERS, POWERS + 1))


def stirling_error_hessian(z: Any) -> Floats:
    """Its second derivative."""
    exact = special.zeta(2, z) - 1 / z - 0.5 / z**2
    coefficients = COEFFICIENTS * POWERS * (POWERS + 1)
    return np.where(z < SERIES_FROM, exact, _series(z, coefficients, POWERS + 2))


def _series(z: Any, coefficients: Floats, powers: Ints) -> Floats:
    inverse = 1 / np.maximum(z, SERIES_FROM)
    return np.asarray(inverse ** powers[0] * np.polyval(coefficients[::-1], inverse**2))
