"""A quantile regression near a known fit, from only the rows that may change side.

This is Portnoy and Koenker's preprocessing. The loss is linear on each side of the fit, so all the
rows that stay above it count as their sum, and likewise those below.
"""

from __future__ import annotations

import numpy as np

from formreg.models.robust.interior_point import nearly_optimal_residuals
from formreg.models.robust.simplex import exact_minimum, nearest_rows
from formreg.numerics.arrays import Floats
from formreg.numerics.matrix.triangles import forced_cholesky, solved

LEAST_THINNING = 5  # a subsample that is a larger share of the rows saves nothing


def starting_residuals(x: Floats, y: Floats, q: float) -> Floats:
    """Residuals at or near the minimum. With many rows, a subsample's fit shows which matter."""
    rank, count = x.shape
    size = int(np.sqrt(rank) * count ** (2 / 3))
    if size * LEAST_THINNING > count:
        return nearly_optimal_residuals(x, y, q)
    chosen = np.random.default_rng(0).choice(count, size, replace=False)
    some = x[:, chosen]
    fitted = y[chosen] - nearly_optimal_residuals(some, y[chosen], q)
    residuals = y - solved(forced_cholesky(some @ some.T), some @ fitted) @ x
    residuals[nearest_rows(x, np.linalg.norm(x, axis=0), residuals)] = 0
    return np.asarray(y - nearby_minimum(x, y, q, residuals, 2 * np.sqrt(rank / size)) @ x)


def nearby_minimum(x: Floats, y: Floats, q: float, residuals: Floats, share: float) -> Floats:
    """The coordinates at q, given the residuals of a fit through as many rows as there are columns.

    At first it keeps about this `share` of the rows on either side of the quantile.
    """
    while True:
        low, high = np.quantile(residuals, np.clip([q - share, q + share], 0, 1))
        # The rows on the known fit are always kept, so the smaller problem has full rank.
        sides = np.where(residuals == 0, 0, 1.0 * (residuals > high) - (residuals < low))
        for _ in range(4):
            coordinates = _with_sums(x, y, q, sides)
            if not (crossed := sides * (y - coordinates @ x) < 0).any():
                return coordinates
            if crossed.mean() > share:
                break
            sides[crossed] = 0
        share *= 2


def _with_sums(x: Floats, y: Floats, q: float, sides: Floats) -> Floats:
    summed = np.array([flags for flags in (sides > 0, sides < 0) if flags.any()], float)
    summed, kept = summed.reshape(-1, len(y)).T, sides == 0
    problem = (np.hstack([x[:, kept], x @ summed]), np.r_[y[kept], y @ summed], q)
    return exact_minimum(*problem, nearly_optimal_residuals(*problem)).coordinates
