"""The negative binomial distribution: counts whose variance is μ + αμ²."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from formreg.families.distribution import Parameter
from formreg.families.distributions.poisson import Poisson, of_distinct, saturated
from formreg.families.exponential import ExponentialFamily
from formreg.families.links import LOG
from formreg.numerics.arrays import Array, Floats
from formreg.numerics.jets import Jet, composed, has_jets, value_of
from formreg.numerics.losses import Derivatives
from formreg.numerics.stirling import stirling_error, stirling_error_slopes

LEAST_ALPHA = 1e-100  # stands in for zero, at which theta would be infinite


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """Counts that vary more than the Poisson's, which is the limit at an `alpha` of zero.

    `estimated` says whether `alpha` comes from the data, or was given.
    """

    alpha: float = 0.0
    estimated: bool = True

    name = "negative_binomial"
    canonical = ""
    parameters = (Parameter("alpha", limit=(-np.inf, "poisson")),)

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 + self.alpha * mean)

    def variance_gradient(self, mean: Floats) -> Floats:
        return 1 + 2 * self.alpha * mean

    def unit_deviance(self, y: Array, mean: Any) -> Any:
        theta = 1 / max(self.alpha, LEAST_ALPHA)
        return 2 * (_own_ratio(y, mean, theta) - theta * _log_ratio(y, mean, theta))

    def log_pdf(self, y: Array, mean: Any, alpha: Any) -> Any:  # type: ignore[override]
        """The derivatives are written out, since the forms that keep their digits are long."""
        given = [mean, 1 / (alpha + LEAST_ALPHA)]
        mean, theta = map(value_of, given)
        at_y = partial(_saturated, theta, isinstance(given[1], Jet))
        value, *slopes = at_y(y) if np.ndim(theta) else of_distinct(at_y, y)
        log_ratio = _log_ratio(y, mean, theta)
        value = value + theta * log_ratio - _own_ratio(y, mean, theta)
        if not has_jets(*given):
            return value
        inverse = 1 / (mean + theta)
        relative = (y - mean) * inverse
        first = [theta * relative / mean, 0]
        second = {(0, 0): -(theta * inverse * (1 + relative) + first[0]) / mean}
        if slopes:
            first[1] = slopes[0] + log_ratio - relative
            second |= {(0, 1): relative * inverse, (1, 1): slopes[1] + relative**2 / (y + theta)}
        return composed(value, given, first, second)

    def cdf(self, y: Array, mean: Any, alpha: Any) -> Floats:  # type: ignore[override]
        odds = np.maximum(alpha, LEAST_ALPHA) * mean
        exact = 1 - special.betainc(y + 1, mean / odds, odds / (1 + odds))
        return np.where(odds < 1e-9, super().cdf(y, mean), exact)

    def draw(self, rng: np.random.Generator, mean: Floats, alpha: Any) -> Floats:  # type: ignore[override]
        alpha = np.maximum(alpha, LEAST_ALPHA)
        return super().draw(rng, rng.gamma(1 / alpha, alpha * mean))

    def start(self, mean: float, variance: float) -> list[float]:
        return [max((variance - mean) / mean**2, 0.05)]

    @property
    def fixed(self) -> dict[str, float]:
        return {} if self.estimated else {"alpha": self.alpha}

    @property
    def settings(self) -> dict[str, str]:
        return super().settings | ({} if self.estimated else {"Alpha (fixed)": f"{self.alpha:g}"})

    @property
    def fixes_variance(self) -> bool:
        """Alpha heeds the large counts most, so it can be zero though the small ones vary more."""
        return not (self.estimated and self.alpha)

    @property
    def overdispersion_advice(self) -> str:
        return "" if self.estimated else 'Estimate alpha, with family="negative_binomial".'

    @np.errstate(all="ignore")
    def derivatives(self, linear: Floats, y: Array, with_hessian: bool) -> Derivatives:
        if self.link is not LOG:
            return ExponentialFamily.derivatives(self, linear, y, with_hessian)
        mean = LOG.mean(linear[0])
        shrinkage = 1 / (1 + self.alpha * mean)
        hessian = [mean * shrinkage * (1 + self.alpha * y) * shrinkage] if with_hessian else []
        return Derivatives(self.unit_deviance(y, mean) / 2, ((mean - y) * shrinkage)[None], hessian)


def _own_ratio(y: Array, mean: Floats, theta: Any) -> Floats:
    """y · log(y (μ + θ) / (μ (y + θ))), with all its digits however large θ or the counts are."""
    gap = y - mean
    base = np.where(y > 0, np.minimum(y, mean), 1) * (1 + np.maximum(y, mean) / theta)
    return np.asarray(y * np.copysign(np.log1p(np.abs(gap) / base), gap))


def _log_ratio(y: Array, mean: Floats, theta: Any) -> Floats:
    """log((y + θ) / (μ + θ)), likewise."""
    gap = y - mean
    return np.asarray(np.copysign(np.log1p(np.abs(gap) / (np.minimum(y, mean) + theta)), gap))


def _saturated(theta: Any, with_slopes: bool, y: Array) -> Floats:
    """The log-probability of a count whose mean is itself, and its two derivatives in theta."""
    total = y + theta
    value = saturated(y) + stirling_error(total) - stirling_error(theta) - np.log1p(y / theta) / 2
    if not with_slopes:
        return np.array([value])
    gap = y / (theta * total)  # 1 / θ − 1 / (y + θ)
    first, second = (
        a - b for a, b in zip(*map(stirling_error_slopes, (total, theta)), strict=True)
    )
    return np.array([value, first + gap / 2, second - gap * (1 / theta + 1 / total) / 2])
