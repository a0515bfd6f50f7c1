"""The log-normal distribution: positive amounts whose log is normal."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from formreg.families.distribution import Distribution, Parameter
from formreg.families.links import POSITIVE
from formreg.numerics.arrays import Array, Floats, Mask


class LogNormal(Distribution):
    """The linear predictor is the mean of log y, and σ its standard deviation.

    So the link gives the median, and the mean is larger by exp(σ² / 2).
    """

    name = "lognormal"
    links = ("log",)
    means = POSITIVE
    parameters = (Parameter("sigma"),)
    support = "positive"
    alternative = 'For numbers of either sign, use family="gaussian".'

    def in_support(self, y: Array) -> Mask:
        return y > 0

    def log_pdf(self, y: Array, median: Any, sigma: Any) -> Any:
        z = (np.log(y) - np.log(median)) / sigma
        return -(z**2) / 2 - np.log(sigma) - np.log(np.sqrt(2 * np.pi) * y)

    def expectation(self, median: Any, sigma: Any) -> Any:
        return median * np.exp(sigma**2 / 2)

    def cdf(self, y: Array, median: Any, sigma: Any) -> Floats:
        return np.asarray(special.ndtr(np.log(y / median) / sigma))

    def draw(self, rng: np.random.Generator, median: Floats, sigma: Any) -> Floats:
        return np.asarray(rng.lognormal(np.log(median), sigma))

    def start(self, mean: float, variance: float) -> list[float]:
        return [float(np.sqrt(np.log1p(variance / mean**2)))]

    @property
    def ratio_name(self) -> str | None:
        return "median"
