"""A quantile regression near one that is already solved, from only the rows that may change side.

This is Portnoy and Koenker's preprocessing. The loss is linear on each side of the fit, so all the
rows that stay above it count as their sum, and likewise those below.
"""

from __future__ import annotations

import numpy as np

from formreg.numerics.arrays import Floats
from formreg.numerics.interior_point import nearly_optimal_residuals
from formreg.numerics.simplex import exact_minimum


def nearby_minimum(x: Floats, y: Floats, q: float, residuals: Floats, reach: float) -> Floats:
    """The coordinates at q, given the residuals of the exact fit at a quantile `reach` below it."""
    rank, count = x.shape
    middle, half = np.mean(residuals < 0) + reach, abs(reach) + 2 * np.sqrt(rank / count)
    while True:
        low, high = np.quantile(residuals, np.clip([middle - half, middle + half], 0, 1))
        # The rows on the known fit are always kept, so the smaller problem has full rank.
        sides = np.where(residuals == 0, 0, 1.0 * (residuals > high) - (residuals < low))
        for _ in range(4):
            coordinates = _with_sums(x, y, q, sides)
            if not (crossed := sides * (y - coordinates @ x) < 0).any():
                return coordinates
            if crossed.mean() > half:
                break
            sides[crossed] = 0
        half *= 2


def _with_sums(x: Floats, y: Floats, q: float, sides: Floats) -> Floats:
    summed = np.array([flags for flags in (sides > 0, sides < 0) if flags.any()], float)
    summed, kept = summed.reshape(-1, len(y)).T, sides == 0
    problem = (np.hstack([x[:, kept], x @ summed]), np.r_[y[kept], y @ summed], q)
    return exact_minimum(*problem, nearly_optimal_residuals(*problem)).coordinates
