"""The tail of a weighted sum of chi-squared variables."""

from __future__ import annotations

import numpy as np

from formreg.numerics.arrays import Array, Floats

STEP, REACH = 0.04, 40.0  # of the trapezoid rule


def weighted_tail(statistic: float, weights: Floats, df_denom: float | None = None) -> float:
    """The chance that the weighted sum of independent χ²(1) variables exceeds the statistic.

    With `df_denom`, the sum is divided by an independent estimate of its scale, as in an F test.
    The moment generating function is inverted along a path through its saddle point, which keeps
    the digits of the smallest p-values.
    """
    if not statistic > 0 or not weights.max() > 0:
        return np.nan if np.isnan(statistic) else 1.0
    statistic, weights = statistic / weights.max(), weights / weights.max()

    def log_integrand(s: Array) -> Array:
        own = -s * statistic
        if df_denom is not None and df_denom < 1e7:
            own = -df_denom / 2 * np.log1p(2 * s * statistic / df_denom)
        return np.asarray(own - np.log1p(-2 * np.outer(s, weights)).sum(axis=1) / 2 - np.log(s))

    places = 0.5 / (1 + np.exp(np.arange(-25, 10, 0.02)))  # between the poles at 0 and 1/2
    saddle = places[np.argmin(log_integrand(places))]
    width = (saddle**-2 + 2 * ((weights / (1 - 2 * saddle * weights)) ** 2).sum()) ** -0.5
    along = np.arange(STEP / 2, REACH, STEP)
    path = saddle + width * ((np.cosh(along) - 1) / 2 + 1j * np.sinh(along))
    speed = width * (np.sinh(along) / 2 + 1j * np.cosh(along))
    with np.errstate(under="ignore"):
        return float(np.clip((np.exp(log_integrand(path)) * speed).imag.sum() * STEP / np.pi, 0, 1))
