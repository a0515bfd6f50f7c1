"""Student's t distribution: numbers of either sign, of which some lie far from the rest."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from formreg.families.distribution import Distribution, Parameter
from formreg.numerics.arrays import Array, Floats
from formreg.numerics.jets import log_rising


class StudentT(Distribution):
    """The centre plus σ times a t variable. The normal is the limit as its `df` grow."""

    name = "student_t"
    links = ("identity", "log")
    parameters = (Parameter("sigma"), Parameter("df", "shape", limit=(np.inf, "gaussian")))

    def log_pdf(self, y: Array, mean: Any, sigma: Any, df: Any) -> Any:
        constant = log_rising(df / 2, 0.5) - np.log(np.sqrt(2 * np.pi) * sigma)
        return constant - (df + 1) / 2 * np.log1p(((y - mean) / sigma) ** 2 / df)

    def cdf(self, y: Array, mean: Any, sigma: Any, df: Any) -> Floats:
        return np.asarray(special.stdtr(df, (y - mean) / sigma))

    def draw(self, rng: np.random.Generator, mean: Floats, sigma: Any, df: Any) -> Floats:
        return np.asarray(mean + sigma * rng.standard_t(df, len(mean)))

    def start(self, mean: float, variance: float) -> list[float]:
        return [variance**0.5, 5.0]
