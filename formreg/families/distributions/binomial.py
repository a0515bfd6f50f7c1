"""The binomial distribution: an event and its opposite, or the share of trials with the event."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from formreg.families.distribution import log_ways
from formreg.families.exponential import ExponentialFamily
from formreg.families.links import LOG, LOGIT, PROBABILITY
from formreg.families.tails import lower_tail, upper_tail
from formreg.numerics.arrays import Array, Floats
from formreg.numerics.losses import Derivatives

RATIOS = {"logit": "odds", "log": "risk", "cloglog": "hazard"}


class Binomial(ExponentialFamily):
    """`y` is the event's share of a row, and a row's precision is its number of trials.

    A probability near 1 rounds to 1, so everything here works from the linear predictor.
    """

    name = "binomial"
    links = ("logit", "probit", "cloglog", "log", "identity", "sqrt")
    canonical = "logit"
    means = PROBABILITY
    response = "shares"

    def variance(self, mean: Floats) -> Floats:
        return np.asarray(mean * (1 - mean))

    def variance_gradient(self, mean: Floats) -> Floats:
        return np.asarray(1 - 2 * mean)

    def log_pdf(self, y: Array, mean: Any, trials: Any = 1.0) -> Any:
        successes = np.where(y > 0, y * np.log(mean), 0)
        failures = np.where(y < 1, (1 - y) * np.log1p(-mean), 0)
        return log_ways(y, trials) + trials * (successes + failures)

    def cdf(self, y: Array, mean: Any, trials: Any) -> Floats:
        return np.where(y < 1, special.betainc((1 - y) * trials, y * trials + 1, 1 - mean), 1)

    def draw(self, rng: np.random.Generator, mean: Floats, trials: Any) -> Floats:
        return np.asarray(rng.binomial(np.round(trials).astype(np.int64), mean) / trials)

    @property
    def overdispersion_advice(self) -> str:
        return 'The families "quasibinomial" and "beta_binomial" expect it.'

    @property
    def ratio_name(self) -> str | None:
        return RATIOS.get(self.link.name)

    @np.errstate(all="ignore")
    def derivatives(self, linear: Floats, y: Array, with_hessian: bool) -> Derivatives:
        if self.link is LOGIT:
            return _logistic(linear[0], y, with_hessian)
        tails = zip(lower_tail(self.link, linear[0]), upper_tail(self.link, linear[0]), strict=True)
        loss, gradient, hessian = (-y * event - (1 - y) * other for event, other in tails)
        loss = self.inside(linear, loss, np.inf)
        return Derivatives(loss, gradient[None], [hessian] if with_hessian else [])

    def information(self, linear: Floats) -> Floats:
        event, other = lower_tail(self.link, linear[0]), upper_tail(self.link, linear[0])
        return np.asarray(-event.gradient * other.gradient)

    @np.errstate(all="ignore")
    def pearson_residuals(self, linear: Floats, y: Array) -> Floats:
        log_odds = lower_tail(self.link, linear[0]).log - upper_tail(self.link, linear[0]).log
        root_odds = LOG.mean(log_odds / 2)
        return np.asarray(y / root_odds - (1 - y) * root_odds)

    def log_density(self, linear: Floats, y: Array) -> Floats:
        return -self.derivatives(linear, y, False).loss

    def deviances(self, linear: Floats, y: Array) -> Floats:
        saturated = special.entr(y) + special.entr(1 - y)
        return np.asarray(np.maximum(2 * (self.derivatives(linear, y, False).loss - saturated), 0))

    def log_likelihood(self, linear: Floats, y: Array, precisions: Any) -> Floats:
        return np.asarray(log_ways(y, precisions) + precisions * self.log_density(linear, y))


class QuasiBinomial(Binomial):
    """The binomial's variance times an estimated dispersion. It has no likelihood."""

    name = "quasibinomial"
    estimates_scale = True

    @property
    def has_likelihood(self) -> bool:
        return False

    def log_density(self, linear: Floats, y: Array) -> Floats:
        return np.full(len(y), np.nan)


def _logistic(log_odds: Floats, y: Array, with_hessian: bool) -> Derivatives:
    """The most common case, with one exponential and one logarithm for each row."""
    # Working with the less likely outcome keeps small probabilities from rounding to zero.
    odds = np.exp(-np.abs(log_odds))
    likely = 1 / (1 + odds)
    unlikely, against = odds * likely, (~np.signbit(log_odds)) - y
    gradient = against - np.copysign(unlikely, log_odds)
    hessian = [unlikely * likely] if with_hessian else []
    return Derivatives(np.log1p(odds) + against * log_odds, gradient[None], hessian)
