"""The negative binomial distribution: counts whose variance is μ + αμ²."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from formreg.families.exponential import ExponentialFamily
from formreg.families.links import LOG
from formreg.families.poisson import Poisson
from formreg.numerics.arrays import Array, Floats, weighted
from formreg.numerics.losses import AncillaryDerivatives, Derivatives, Margin
from formreg.numerics.stirling import (
    stirling_error,
    stirling_error_gradient,
    stirling_error_hessian,
)


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """Counts that vary more than the Poisson's, which is the limit at an `alpha` of zero.

    `estimated` says whether `alpha` comes from the data, or was given.
    """

    alpha: float = 0.0
    estimated: bool = True

    name = "negative_binomial"
    canonical = ""

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 + self.alpha * mean)

    def variance_gradient(self, mean: Floats) -> Floats:
        return 1 + 2 * self.alpha * mean

    def unit_deviance(self, y: Array, mean: Floats) -> Floats:
        if not self.alpha:
            return super().unit_deviance(y, mean)
        # In this form no digits are lost, however large theta or the counts are.
        gap, theta = y - mean, self.theta
        base = np.where(y > 0, np.minimum(y, mean), 1) * (1 + np.maximum(y, mean) / theta)
        own = y * np.copysign(np.log1p(np.abs(gap) / base), gap)
        return np.asarray(2 * (own - theta * _log_ratio(y, mean, theta)))

    def saturated(self, y: Array) -> Floats:
        return super().saturated(y) + (_saturated(y, self.theta) if self.alpha else 0)

    def cdf(self, y: Array, mean: Floats) -> Floats:
        if not self.alpha:
            return super().cdf(y, mean)
        return np.asarray(special.betainc(self.theta, y + 1, 1 / (1 + self.alpha * mean)))

    @property
    def estimates_ancillary(self) -> bool:
        return self.estimated

    @property
    def estimated_alpha(self) -> float | None:
        return self.alpha if self.estimated else None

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

    @property
    def theta(self) -> float:
        return 1 / self.alpha if self.alpha else np.inf

    @np.errstate(all="ignore")
    def derivatives(self, linear: Floats, y: Array, with_hessian: bool) -> Derivatives:
        if self.link is not LOG:
            return ExponentialFamily.derivatives(self, linear, y, with_hessian)
        mean = LOG.mean(linear[0])
        shrinkage = 1 / (1 + self.alpha * mean)
        hessian = [mean * shrinkage * (1 + self.alpha * y) * shrinkage] if with_hessian else []
        return Derivatives(self.unit_deviance(y, mean) / 2, ((mean - y) * shrinkage)[None], hessian)


class JointNegativeBinomial(NegativeBinomial):
    """The same family with log(1 + alpha) as an ancillary parameter, which no mean depends on.

    In log(alpha) itself the likelihood is too flat for Newton's method when alpha is near zero.
    """

    @property
    def ancillary(self) -> Floats:
        return np.log1p([self.alpha])

    @property
    def in_submodels(self) -> NegativeBinomial:
        return NegativeBinomial(**{field.name: getattr(self, field.name) for field in fields(self)})

    def with_ancillary(self, values: Floats) -> Self:
        return replace(self, alpha=float(np.expm1(values[0])) if 0 < values[0] < 100 else np.nan)

    @np.errstate(all="ignore")
    def derivatives(self, linear: Floats, y: Array, with_hessian: bool) -> Derivatives:
        plain, theta = super().derivatives(linear, y, with_hessian), self.theta
        mean = self.link.mean(linear[0])
        # Counts have few distinct values, so the costly functions are taken of those alone.
        codes, counts = pd.factorize(y)
        saturated, first, second = _saturated_derivatives(counts, theta).take(codes, axis=1)
        relative = (y - mean) / (mean + theta)
        first = relative - _log_ratio(y, mean, theta) - first  # the loss's, in theta
        second = -(relative**2) / (y + theta) - second
        slope = -theta * (theta + 1)  # that of theta in the ancillary parameter
        hessian = slope * (slope * second - (2 * theta + 1) * first)
        ancillary = AncillaryDerivatives(
            slope * first[None],
            -plain.gradient * mean * (theta + 1) / (mean + theta),
            lambda weights: weighted(hessian, weights).sum().reshape(1, 1),
        )
        return plain._replace(loss=plain.loss - saturated, ancillary=ancillary)

    def margins(self, linear: Floats, y: Array) -> Iterator[Margin]:
        for margin in self.in_submodels.margins(linear, y):
            yield margin._replace(ancillary=np.zeros_like(linear))
        # This one is never saturated, so that no separating direction can move alpha.
        yield Margin(np.zeros_like(linear), np.zeros(len(y), bool), np.ones_like(linear))

    def deviances(self, linear: Floats, y: Array) -> Floats:
        return self.in_submodels.deviances(linear, y)

    def mean_gradient(self, linear: Floats) -> Floats:
        return _with_zeros(super().mean_gradient(linear))

    def mean_hessian(self, linear: Floats, direction: Floats) -> Floats:
        return _with_zeros(super().mean_hessian(linear, direction))

    def on_link_scale(self, linear: Floats) -> tuple[Floats, Floats]:
        centres, gradient = super().on_link_scale(linear)
        return centres, _with_zeros(gradient)


def _log_ratio(y: Array, mean: Floats, theta: float) -> Floats:
    """log((y + θ) / (μ + θ)), with all its digits however large θ or μ is."""
    gap = y - mean
    return np.asarray(np.copysign(np.log1p(np.abs(gap) / (np.minimum(y, mean) + theta)), gap))


def _saturated(y: Array, theta: float) -> Floats:
    """The log-probability of a count whose mean is itself, less the Poisson's."""
    return np.asarray(stirling_error(y + theta) - stirling_error(theta) - np.log1p(y / theta) / 2)


def _saturated_derivatives(y: Array, theta: float) -> Floats:
    """`_saturated`, and under it its first two derivatives in theta."""
    total = y + theta
    gap = y / (theta * total)  # 1 / θ − 1 / (y + θ)
    first = gap / 2 + stirling_error_gradient(total) - stirling_error_gradient(theta)
    second = stirling_error_hessian(total) - stirling_error_hessian(theta)
    return np.stack([_saturated(y, theta), first, second - gap * (1 / theta + 1 / total) / 2])


def _with_zeros(gradient: Floats) -> Floats:
    return np.concatenate([gradient, np.zeros_like(gradient)], axis=1)
