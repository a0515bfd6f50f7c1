"""The density of the errors at a quantile, on which that quantile's standard errors depend.

The kernels and the rules for the bandwidth are those of statsmodels and Stata, under their names.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special

from formreg.families.links import normal_density
from formreg.numerics.arrays import Floats
from formreg.numerics.quantiles import quantile

Z = float(special.ndtri(0.975))
NORMAL_IQR = 1.34


def _hall_sheather(n: float, q: float) -> float:
    z = special.ndtri(q)
    return float((1.5 * Z**2 * normal_density(z) ** 2 / (2 * z**2 + 1) / n) ** (1 / 3))


def _bofinger(n: float, q: float) -> float:
    z = special.ndtri(q)
    # statsmodels takes the density at 2z, where Bofinger's paper and R take it at z.
    return float((4.5 * normal_density(2 * z) ** 4 / (2 * z**2 + 1) ** 2 / n) ** (1 / 5))


KERNELS: dict[str, Callable[[Floats], Floats]] = {  # functions of a distance, in bandwidths
    "epa": lambda u: 3 / 4 * (1 - u**2).clip(0),
    "biw": lambda u: 15 / 16 * (1 - u**2).clip(0) ** 2,
    "cos": lambda u: 1 + np.cos(2 * np.pi * u.clip(max=0.5)),
    "gau": normal_density,
    "par": lambda u: 8 / 3 * (1 - u).clip(0) ** 3 - 4 / 3 * (1 - 2 * u).clip(0) ** 3,
}
BANDWIDTHS: dict[str, Callable[[float, float], float]] = {  # on the scale of q, given n and q
    "hsheather": _hall_sheather,
    "bofinger": _bofinger,
    "chamberlain": lambda n, q: float(Z * np.sqrt(q * (1 - q) / n)),
}


def residual_bandwidth(
    residuals: Floats, counts: Floats | None, deviation: float, q: float, reach: float
) -> float:
    """The distance from quantile q − reach to q + reach, for normal errors of this spread.

    `deviation` is the response's standard deviation, which caps the spread.
    """
    if not reach < q < 1 - reach:
        return np.nan
    iqr = quantile(residuals, 0.75, counts) - quantile(residuals, 0.25, counts)
    width = special.ndtri(q + reach) - special.ndtri(q - reach)
    return float(min(deviation, iqr / NORMAL_IQR) * width)
