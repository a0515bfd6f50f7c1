"""The beta-binomial distribution: successes out of trials whose chance varies from row to row."""

from __future__ import annotations

from typing import Any

import numpy as np

from formreg.families.distribution import PRECISION, Distribution
from formreg.families.distributions.binomial import RATIOS, Binomial
from formreg.families.links import PROBABILITY
from formreg.numerics.arrays import Array, Floats
from formreg.numerics.jets import log_rising


class BetaBinomial(Distribution):
    """A row's chance is a beta with precision φ. The binomial is the limit as φ grows."""

    name = "beta_binomial"
    links = ("logit", "probit", "cloglog")
    means = PROBABILITY
    response = "shares"
    parameters = (PRECISION._replace(limit=(-np.inf, "binomial")),)

    def log_pdf(self, y: Array, mean: Any, phi: Any, trials: Any) -> Any:
        extra = log_rising(mean * phi, y * trials) + log_rising((1 - mean) * phi, (1 - y) * trials)
        return Binomial(self.link).log_pdf(y, mean, trials) + extra - log_rising(phi, trials)

    def draw(self, rng: np.random.Generator, mean: Floats, phi: Any, trials: Any) -> Floats:
        return Binomial(self.link).draw(rng, rng.beta(mean * phi, (1 - mean) * phi), trials)

    def start(self, mean: float, variance: float) -> list[float]:
        return [max(mean * (1 - mean) / variance, 2.0)]

    @property
    def ratio_name(self) -> str | None:
        return RATIOS.get(self.link.name)
