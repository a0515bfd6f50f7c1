"""The Poisson distribution: counts whose variance equals their mean."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from formreg.families.exponential import ExponentialFamily
from formreg.numerics.arrays import Array, Floats, Mask


class Poisson(ExponentialFamily):
    """Counts. Numbers that are not whole are fitted too, but have no likelihood."""

    name = "poisson"
    links = ("log",)
    support = "zero or more"

    def in_support(self, y: Array) -> Mask:
        return y >= 0

    def variance(self, mean: Floats) -> Floats:
        return mean

    def variance_gradient(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def unit_deviance(self, y: Array, mean: Floats) -> Floats:
        return np.where(mean > 0, 2 * (xlogy(y, y / mean) - (y - mean)), np.inf)

    def log_pdf(self, y: Array, mean: Floats, dispersion: Any) -> Floats:
        return np.where(y == np.round(y), xlogy(y, mean) - mean - gammaln(y + 1), np.nan)

    @property
    def ratio_name(self) -> str | None:
        return "rate" if self.link.name == "log" else None
