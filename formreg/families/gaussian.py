"""The normal distribution, whose variance does not depend on its mean."""

from __future__ import annotations

from typing import Any

import numpy as np

from formreg.families.exponential import ExponentialFamily
from formreg.families.links import ANY, IDENTITY, POWER_LINKS
from formreg.numerics.arrays import Array, Floats


class Gaussian(ExponentialFamily):
    """Any real numbers. With the identity link, the fit is least squares."""

    name = "gaussian"
    links = POWER_LINKS
    canonical = "identity"
    means = ANY
    estimates_scale = True

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def variance_gradient(self, mean: Floats) -> Floats:
        return np.zeros_like(mean)

    def unit_deviance(self, y: Array, mean: Floats) -> Floats:
        return np.asarray((y - mean) ** 2)

    def log_pdf(self, y: Array, mean: Floats, dispersion: Any) -> Floats:
        return np.asarray(-(np.log(2 * np.pi * dispersion) + (y - mean) ** 2 / dispersion) / 2)

    @property
    def quadratic(self) -> bool:
        return self.link is IDENTITY

    def prediction_variance(self, scale: float) -> float | None:
        return scale
