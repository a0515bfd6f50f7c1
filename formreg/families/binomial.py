"""The binomial distribution: an event and its opposite, or the share of trials with the event."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from formreg.families.exponential import ExponentialFamily
from formreg.numerics.arrays import Array, Floats
from formreg.numerics.losses import Derivatives


class Binomial(ExponentialFamily):
    """`y` is the event's share of a row, and a row's precision is its number of trials.

    A probability near 1 rounds to 1, so everything here works from the linear predictor.
    """

    name = "binomial"
    links = ("logit",)
    response = "shares"

    def variance(self, mean: Floats) -> Floats:
        return np.asarray(mean * (1 - mean))

    def derivatives(self, linear: Floats, y: Array, with_hessian: bool) -> Derivatives:
        # Working with the less likely outcome keeps small probabilities from rounding to zero.
        log_odds = linear[0]
        odds = np.exp(-np.abs(log_odds))
        likely = 1 / (1 + odds)
        unlikely, against = odds * likely, (~np.signbit(log_odds)) - y
        gradient = against - np.copysign(unlikely, log_odds)
        hessian = [unlikely * likely] if with_hessian else []
        return Derivatives(np.log1p(odds) + against * log_odds, gradient[None], hessian)

    def log_density(self, linear: Floats, y: Array) -> Floats:
        return -self.derivatives(linear, y, False).loss

    def deviances(self, linear: Floats, y: Array) -> Floats:
        saturated = -special.entr(y) - special.entr(1 - y)
        return np.asarray(np.maximum(2 * (saturated - self.log_density(linear, y)), 0))

    def log_likelihood(self, linear: Floats, y: Array, precisions: Any) -> Floats:
        successes, failures = precisions * y, precisions * (1 - y)
        ways = -special.betaln(successes + 1, failures + 1) - np.log1p(precisions)
        return np.asarray(ways + precisions * self.log_density(linear, y))
