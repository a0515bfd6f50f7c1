"""The gamma and inverse Gaussian distributions: positive amounts that are skewed, such as costs."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from formreg.families.exponential import ExponentialFamily
from formreg.numerics.arrays import Array, Floats, Mask
from formreg.numerics.jets import stirling_error


class Gamma(ExponentialFamily):
    """Positive numbers whose standard deviation is in proportion to their mean."""

    name = "gamma"
    links = ("inverse", "log", "identity", "sqrt", "inverse_squared")
    canonical = "inverse"
    estimates_scale = True
    support = "positive"
    alternative = (
        'For amounts with exact zeros, use hurdle= or family="tweedie", and for negative ones '
        'family="gaussian".'
    )

    def in_support(self, y: Array) -> Mask:
        return y > 0

    def variance(self, mean: Floats) -> Floats:
        return mean**2

    def variance_gradient(self, mean: Floats) -> Floats:
        return 2 * mean

    def unit_deviance(self, y: Array, mean: Any) -> Any:
        return 2 * (y / mean - 1 - np.log(y / mean))

    def log_pdf(self, y: Array, mean: Any, dispersion: Any) -> Any:
        return self._saddlepoint(y, mean, dispersion) - stirling_error(np.divide(1, dispersion))

    def cdf(self, y: Array, mean: Any, dispersion: Any) -> Floats:
        return np.asarray(special.gammainc(1 / dispersion, y / (mean * dispersion)))

    def draw(self, rng: np.random.Generator, mean: Floats, dispersion: Any) -> Floats:
        return np.asarray(rng.gamma(1 / dispersion, mean * dispersion))

    def _saddlepoint(self, y: Array, mean: Any, dispersion: Any) -> Any:
        spread = np.log(2 * np.pi * dispersion) + np.log(self.variance(y))
        return -(spread + self.unit_deviance(y, mean) / dispersion) / 2


class InverseGaussian(Gamma):
    """Positive numbers with a longer tail than the gamma's. The variance is the mean cubed."""

    name = "inverse_gaussian"
    links = ("inverse_squared", "inverse", "log", "identity", "sqrt")
    canonical = "inverse_squared"

    def variance(self, mean: Floats) -> Floats:
        return mean**3

    def variance_gradient(self, mean: Floats) -> Floats:
        return np.asarray(3 * mean**2)

    def unit_deviance(self, y: Array, mean: Any) -> Any:
        return (y / mean - 1) ** 2 / y

    def log_pdf(self, y: Array, mean: Any, dispersion: Any) -> Any:
        return self._saddlepoint(y, mean, dispersion)  # which is exact for this family

    def cdf(self, y: Array, mean: Any, dispersion: Any) -> Floats:
        root = 1 / np.sqrt(dispersion * y)
        mirrored = 2 / (mean * dispersion) + special.log_ndtr(-root * (y / mean + 1))
        return np.asarray(special.ndtr(root * (y / mean - 1)) + np.exp(mirrored))

    def draw(self, rng: np.random.Generator, mean: Floats, dispersion: Any) -> Floats:
        return np.asarray(rng.wald(mean, 1 / dispersion))
