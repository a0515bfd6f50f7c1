"""Sample quantiles, and the loss that they minimise."""

from __future__ import annotations

import numpy as np

from formreg.numerics.arrays import Floats


def check_loss(residuals: Floats, q: float) -> Floats:
    """q times each positive residual, and 1 − q times the size of each negative one."""
    return np.asarray(residuals * (q - (residuals < 0)))


def quantile(values: Floats, q: float, counts: Floats | None = None) -> float:
    """NumPy's interpolated quantile of the values, each repeated by its count."""
    if counts is None:
        return float(np.quantile(values, q))
    order = np.argsort(values)
    ends = np.cumsum(counts[order])
    place, share = divmod(q * (np.rint(ends[-1]) - 1), 1)
    # Looking up the middle of each copy is safe from rounding where counts are fractions.
    low, high = values[order[np.searchsorted(ends[:-1], [place + 0.5, place + 1.5])]]
    return float(low + share * (high - low))
