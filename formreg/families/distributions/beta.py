"""The beta distribution: proportions that are no count of trials, such as a share of an area."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from formreg.families.distribution import PRECISION, Distribution
from formreg.families.links import LOGIT, PROBABILITY
from formreg.numerics.arrays import Array, Floats, Mask


class Beta(Distribution):
    """Numbers strictly between 0 and 1, whose variance is μ(1 − μ) / (1 + φ)."""

    name = "beta"
    links = ("logit", "probit", "cloglog")
    means = PROBABILITY
    parameters = (PRECISION,)
    support = "strictly between 0 and 1"
    alternative = (
        "Moving rows inward would let that arbitrary step decide the fit. The family "
        '"quasibinomial" takes 0 and 1, and "beta_binomial" takes successes out of trials.'
    )

    def in_support(self, y: Array) -> Mask:
        return (y > 0) & (y < 1)

    def log_pdf(self, y: Array, mean: Any, phi: Any) -> Any:
        a, log, other = mean * phi, np.log(y), np.log1p(-y)
        constant = special.gammaln(phi) - special.gammaln(a) - special.gammaln(phi - a)
        return constant + a * (log - other) + phi * other - (log + other)

    def cdf(self, y: Array, mean: Any, phi: Any) -> Floats:
        return np.asarray(special.betainc(mean * phi, (1 - mean) * phi, y))

    def draw(self, rng: np.random.Generator, mean: Floats, phi: Any) -> Floats:
        # A draw can round to 0 or 1, which no beta response is.
        return np.asarray(rng.beta(mean * phi, (1 - mean) * phi).clip(1e-300, 1 - 2.0**-53))

    def start(self, mean: float, variance: float) -> list[float]:
        return [max(mean * (1 - mean) / variance - 1, 0.1)]

    @property
    def ratio_name(self) -> str | None:
        return "odds" if self.link is LOGIT else None
