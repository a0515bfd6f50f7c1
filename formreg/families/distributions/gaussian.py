"""The normal distribution, whose variance does not depend on its mean."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from formreg.families.distribution import Parameter
from formreg.families.exponential import ExponentialFamily
from formreg.families.links import ANY, IDENTITY, POWER_LINKS
from formreg.numerics.arrays import Array, Floats


def _log_of_root(variance: Any) -> Any:
    return np.log(variance) / 2


class Gaussian(ExponentialFamily):
    """Any real numbers. With the identity link, the fit is least squares."""

    name = "gaussian"
    links = POWER_LINKS
    canonical = "identity"
    means = ANY
    estimates_scale = True
    # The dispersion is the variance, but a formula for it gives the log of its root.
    parameters = (
        Parameter(
            "dispersion", value=lambda x: np.exp(2 * x), linear=_log_of_root, written="sigma"
        ),
    )

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def variance_gradient(self, mean: Floats) -> Floats:
        return np.zeros_like(mean)

    def unit_deviance(self, y: Array, mean: Floats) -> Floats:
        return np.asarray((y - mean) ** 2)

    def log_pdf(self, y: Array, mean: Any, variance: Any) -> Any:
        return -(np.log(2 * np.pi * variance) + (y - mean) ** 2 / variance) / 2

    def cdf(self, y: Array, mean: Any, variance: Any) -> Floats:
        return np.asarray(special.ndtr((y - mean) / np.sqrt(variance)))

    def draw(self, rng: np.random.Generator, mean: Floats, variance: Any) -> Floats:
        return np.asarray(rng.normal(mean, np.sqrt(variance)))

    def log_tail(self, y: Any, side: Any, mean: Any, variance: Any) -> Any:
        """The log of the probability above y where `side` is 1, and below it where that is −1."""
        return special.log_ndtr(side * (mean - y) / np.sqrt(variance))

    def excess(self, limit: float, mean: Any, variance: Any) -> Any:
        """The mean amount by which the response is above a limit, with zero where it is not."""
        z = (mean - limit) / np.sqrt(variance)
        return np.sqrt(variance) * (z * special.ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))

    @property
    def quadratic(self) -> bool:
        return self.link is IDENTITY

    def prediction_variance(self, scale: float) -> float | None:
        return scale
