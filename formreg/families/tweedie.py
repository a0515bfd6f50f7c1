"""The Tweedie distributions, whose variance is a power of the mean."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count
from numbers import Real
from typing import Any

import numpy as np

from formreg.base.errors import FormregError
from formreg.families.exponential import ExponentialFamily
from formreg.families.gamma import Gamma, InverseGaussian
from formreg.families.poisson import Poisson, QuasiPoisson
from formreg.numerics.arrays import Array, Floats, Mask
from formreg.numerics.stirling import stirling_error

NAMED = {1.0: QuasiPoisson, 2.0: Gamma, 3.0: InverseGaussian}
NEGLIGIBLE = 1e-17


@dataclass(frozen=True)
class Tweedie(ExponentialFamily):
    """With a power between 1 and 2, amounts that are positive or exactly zero, such as claims.

    The density is known here for those powers, and for 2 and 3.
    """

    power: float = 1.5

    name = "tweedie"
    links = Poisson.links
    estimates_scale = True
    support = "positive, or zero if the power is below 2"
    alternative = Poisson.alternative

    def __post_init__(self) -> None:
        if not isinstance(self.power, Real) or not 1 <= self.power < np.inf:
            raise FormregError(
                f"power must be a number of 1 or more, not {self.power!r}. Amounts with exact "
                "zeros need one between 1 and 2, such as 1.5."
            )

    @property
    def settings(self) -> dict[str, str]:
        return super().settings | {"Variance power": f"{self.power:g}"}

    def in_support(self, y: Array) -> Mask:
        return y >= 0 if self.power < 2 else y > 0

    def variance(self, mean: Floats) -> Floats:
        return np.asarray(mean**self.power)

    def variance_gradient(self, mean: Floats) -> Floats:
        return np.asarray(self.power * mean ** (self.power - 1))

    def unit_deviance(self, y: Array, mean: Floats) -> Floats:
        if self.power in NAMED:
            return np.asarray(NAMED[self.power](self.link).unit_deviance(y, mean))
        # In this form no digits are lost when the power is close to 1 or to 2.
        first, second, log = 1 - self.power, 2 - self.power, np.log(np.where(y > 0, y / mean, 1))
        positive = y / mean * np.expm1(first * log) / first - np.expm1(second * log) / second
        return np.asarray(2 * mean**second * np.where(y > 0, positive, 1 / second))

    def log_pdf(self, y: Array, mean: Floats, dispersion: Any) -> Floats:
        if self.power in NAMED:
            return np.asarray(NAMED[self.power](self.link).log_pdf(y, mean, dispersion))
        dispersion, at_y = np.broadcast_to(dispersion, y.shape), np.zeros(len(y))
        if self.power > 2 or not (dispersion > 0).all():
            return np.full(len(y), np.nan)
        at_y[y > 0] = _log_density_at_mean(y[y > 0], dispersion[y > 0], self.power)
        return np.asarray(at_y - self.unit_deviance(y, mean) / (2 * dispersion))


def _log_density_at_mean(y: Floats, dispersion: Floats, power: float) -> Floats:
    """The log-density of a positive y whose mean is y, by Dunn and Smyth's (2005) series.

    Such a y is the sum of a Poisson number of gamma amounts. The series runs over that number,
    outward from its mean, until the terms no longer count.
    """
    rate, shape = y ** (2 - power) / (dispersion * (2 - power)), (2 - power) / (power - 1)
    # A wide, smooth peak has the same sum at coarser steps, which bounds the work.
    step = np.maximum(np.sqrt(rate * (power - 1)) // 3, 1)
    centre = np.maximum(np.round(rate), 1)
    total = _log_term(centre, rate, shape)
    for direction in (1, -1):
        rows = np.arange(len(y))
        for distance in count(1):
            number = centre[rows] + direction * distance * step[rows]
            rows, number = rows[number >= 1], number[number >= 1]
            term = _log_term(number, rate[rows], shape)
            total[rows] = np.logaddexp(total[rows], term)
            if not len(rows := rows[term - total[rows] > np.log(NEGLIGIBLE)]):
                break
    return np.asarray(total + np.log(step / y))


def _log_term(number: Floats, rate: Floats, shape: float) -> Floats:
    """The log of the chance of this number of amounts, times y and the density of their sum."""
    gap = number * np.log1p((number - rate) / rate) - (number - rate)
    errors = stirling_error(number) + stirling_error(number * shape)
    return np.asarray(np.log(shape) / 2 - np.log(2 * np.pi) - (1 + shape) * gap - errors)
