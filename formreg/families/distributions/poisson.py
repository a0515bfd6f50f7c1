"""The Poisson distribution: counts whose variance equals their mean."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import gammaincc

from formreg.families.exponential import ExponentialFamily
from formreg.families.links import LOG
from formreg.numerics.arrays import Array, Floats, Mask
from formreg.numerics.losses import Derivatives
from formreg.numerics.stirling import stirling_error


@dataclass(frozen=True)
class Poisson(ExponentialFamily):
    """Counts. Numbers that are not whole are fitted too, but have no likelihood.

    `risks` says that the response is 0 or 1 with no offset, so that its mean is a risk.
    """

    risks: bool = False

    name = "poisson"
    links = ("log", "identity", "sqrt", "inverse", "inverse_squared")
    canonical = "log"
    counts = True
    support = "zero or more"
    alternative = 'For numbers of either sign, use ols or family="gaussian".'

    def in_support(self, y: Array) -> Mask:
        return y >= 0

    def variance(self, mean: Floats) -> Floats:
        return mean

    def variance_gradient(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def unit_deviance(self, y: Array, mean: Any) -> Any:
        return 2 * (y * np.log(np.where(y > 0, y, 1) / mean) - (y - mean))

    def log_pdf(self, y: Array, mean: Any) -> Any:
        return of_distinct(saturated, y) - self.unit_deviance(y, mean) / 2

    def cdf(self, y: Array, mean: Any) -> Floats:
        return np.asarray(gammaincc(y + 1, mean))

    def draw(self, rng: np.random.Generator, mean: Floats) -> Floats:
        return np.asarray(rng.poisson(mean), float)

    def log_density(self, linear: Floats, y: Array) -> Floats:
        return np.where(y == np.round(y), super().log_density(linear, y), np.nan)

    @property
    def ratio_name(self) -> str | None:
        return None if self.link is not LOG else "risk" if self.risks else "rate"

    @property
    def overdispersion_advice(self) -> str:
        return 'The families "quasipoisson" and "negative_binomial" expect it.'

    def for_indicator(self) -> Self:
        return replace(self, risks=True)

    @np.errstate(all="ignore")
    def derivatives(self, linear: Floats, y: Array, with_hessian: bool) -> Derivatives:
        if self.link is not LOG:
            return super().derivatives(linear, y, with_hessian)
        mean = LOG.mean(linear[0])  # the canonical link leaves much less to compute
        hessian = [mean] if with_hessian else []
        return Derivatives(self.unit_deviance(y, mean) / 2, (mean - y)[None], hessian)


class QuasiPoisson(Poisson):
    """A variance that is the mean times an estimated dispersion. It has no likelihood."""

    name = "quasipoisson"
    estimates_scale = True

    @property
    def has_likelihood(self) -> bool:
        return False

    def log_pdf(self, y: Array, mean: Any, *dispersion: Any) -> Floats:
        return np.full(len(y), np.nan)


def saturated(y: Array) -> Floats:
    """The Poisson's log-probability of a count whose mean is itself."""
    positive = np.where(y > 0, y, 1)
    return np.where(y > 0, -np.log(2 * np.pi * positive) / 2 - stirling_error(positive), 0)


def of_distinct(function: Callable[[Array], Floats], y: Array) -> Floats:
    """Counts have few distinct values, so a costly function is taken of those alone."""
    top = y.max(initial=0)
    if top < len(y) and y.min() >= 0 and ((codes := y.astype(np.intp)) == y).all():
        return function(np.arange(top + 1.0)).take(codes, axis=-1)
    return function(y)
