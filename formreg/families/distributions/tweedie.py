"""The Tweedie distributions, whose variance is a power of the mean."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from formreg.base.errors import FormregError
from formreg.families.distribution import Parameter
from formreg.families.distributions.gamma import Gamma, InverseGaussian
from formreg.families.distributions.poisson import Poisson, QuasiPoisson, of_distinct
from formreg.families.exponential import ExponentialFamily
from formreg.numerics.arrays import Array, Floats, Ints, Mask
from formreg.numerics.jets import composed, has_jets, value_of
from formreg.numerics.stirling import stirling_error, stirling_error_slopes

NAMED: dict[float, Any] = {1.0: QuasiPoisson, 2.0: Gamma, 3.0: InverseGaussian}
NEGLIGIBLE = 1e-17
NEAR_GAMMA = 1e-4  # this close to a power of 2 the series loses its digits, and a line replaces it
MOST_TERMS = 200  # to each side. Only a trial step to a rate beyond float64's digits needs more.


@dataclass(frozen=True)
class Tweedie(ExponentialFamily):
    """With a power between 1 and 2, amounts that are positive or exactly zero, such as claims.

    The density is known here for those powers, and for 2 and 3. `estimated` says whether the power
    comes from the data, or was given.
    """

    power: float = 1.5
    estimated: bool = False

    name = "tweedie"
    links = Poisson.links
    estimates_scale = True
    parameters = (
        Parameter("dispersion", written="phi"),
        Parameter(
            "power",
            "shape",
            lambda x: 1 + special.expit(x),
            lambda power: special.logit(power - 1),
            limit=(np.inf, "gamma"),
        ),
    )
    support = "positive, or zero if the power is below 2"
    alternative = Poisson.alternative
    no_maximum = (
        "Whole numbers can leave no maximum at all, as the power falls to 1. Give power=, or for "
        'counts use family="poisson" or "negative_binomial".'
    )

    def __post_init__(self) -> None:
        if not isinstance(self.power, Real) or not 1 <= self.power < np.inf:
            raise FormregError(
                f"power must be a number of 1 or more, not {self.power!r}. Amounts with exact "
                "zeros need one between 1 and 2, such as 1.5."
            )

    @property
    def settings(self) -> dict[str, str]:
        return super().settings | ({} if self.estimated else {"Variance power": f"{self.power:g}"})

    @property
    def fixed(self) -> dict[str, float]:
        return {} if self.estimated else {"power": self.power}

    @property
    def has_likelihood(self) -> bool:
        return 1 < self.power <= 2 or self.power == 3

    def in_support(self, y: Array) -> Mask:
        return y >= 0 if self.power < 2 else y > 0

    def variance(self, mean: Floats) -> Floats:
        return np.asarray(mean**self.power)

    def variance_gradient(self, mean: Floats) -> Floats:
        return np.asarray(self.power * mean ** (self.power - 1))

    def unit_deviance(self, y: Array, mean: Floats) -> Floats:
        if self.power in NAMED:
            return np.asarray(NAMED[self.power](self.link).unit_deviance(y, mean))
        return np.asarray(_deviance(y, mean, self.power))

    @np.errstate(all="ignore")  # a table of the terms starts at no amounts, which is not used
    def log_pdf(self, y: Array, mean: Any, dispersion: Any, power: Any) -> Any:
        if not self.estimated and power in NAMED:
            return NAMED[power](self.link).log_pdf(y, mean, dispersion)
        if not (self.has_likelihood and np.all(dispersion > 0) and np.all(_between(power))):
            return np.full(len(y), np.nan)
        positive = np.where(y > 0, y, 1)
        if (share := (2 - power) / NEAR_GAMMA) < 1:
            at_y = share * _at_mean(positive, dispersion, 2 - NEAR_GAMMA, y > 0)
            at_y = at_y + (1 - share) * Gamma(self.link).log_pdf(positive, positive, dispersion)
        else:
            at_y = _at_mean(positive, dispersion, power, y > 0)
        return np.where(y > 0, at_y, 0) - _deviance(y, mean, power) / (2 * dispersion)

    def atom(self, mean: Any, dispersion: Any, power: Any) -> Any:
        return np.exp(-_rate(mean, dispersion, power)) if power < 2 else 0.0

    def cdf(self, y: Array, mean: Any, dispersion: Any, power: Any) -> Floats:
        if power in NAMED:
            return np.asarray(NAMED[power](self.link).cdf(y, mean, dispersion))
        rate, shape = _rate(mean, dispersion, power) + 0 * y, (2 - power) / (power - 1)
        scaled, total = y * rate * shape / mean, np.exp(-rate)
        # The number of amounts is Poisson, and the sum of so many is a gamma.
        steps = np.maximum(np.sqrt(rate * (power - 1)) // 3, 1)
        first = np.maximum(np.round(rate - 9 * np.sqrt(rate)), 1)
        for at in range(int(np.max((rate + 9 * np.sqrt(rate) + 12 - first) / steps)) + 1):
            number = first + at * steps
            chance = np.exp(number * np.log(rate) - rate - special.gammaln(number + 1))
            total += steps * chance * special.gammainc(number * shape, scaled)
        return np.asarray(total)

    def draw(self, rng: np.random.Generator, mean: Floats, dispersion: Any, power: Any) -> Floats:
        if power in NAMED:
            return np.asarray(NAMED[power](self.link).draw(rng, mean, dispersion))
        rate, shape = _rate(mean, dispersion, power), (2 - power) / (power - 1)
        return np.asarray(rng.gamma(rng.poisson(rate) * shape, mean / (rate * shape)))


def _between(power: Any) -> Any:
    return (power > 1) & (power < 2)


def _deviance(y: Array, mean: Any, power: Any) -> Any:
    """In this form no digits are lost when the power is close to 1 or to 2."""
    first, second, log = 1 - power, 2 - power, np.log(np.where(y > 0, y / mean, 1))
    positive = y / mean * np.expm1(first * log) / first - np.expm1(second * log) / second
    return 2 * mean**second * np.where(y > 0, positive, 1 / second)


def _rate(mean: Any, dispersion: Any, power: Any) -> Any:
    """The response is the sum of a Poisson number of gamma amounts. This is that number's mean."""
    return mean ** (2 - power) / (dispersion * (2 - power))


def _at_mean(y: Array, dispersion: Any, power: Any, wanted: Mask) -> Any:
    """The log-density of each positive y, if it is the mean too."""
    return _log_series(_rate(y, dispersion, power), (2 - power) / (power - 1), wanted) - np.log(y)


def _log_series(given_rate: Any, given_shape: Any, wanted: Mask) -> Any:
    """The log of y times its density where it is the mean, by Dunn and Smyth's (2005) series.

    The derivatives of the log of a sum are the mean and the variance of those of the terms' logs.
    """
    rate, shape = value_of(given_rate) * np.ones(len(wanted)), float(value_of(given_shape))
    differentiated = has_jets(given_rate, given_shape)
    # A wide, smooth peak has the same sum at coarser steps, which bounds the work.
    step = np.maximum(np.sqrt(rate / (1 + shape)) // 3, 1)
    top, sums = _log_peak(rate, shape), np.zeros((6 if differentiated else 1, len(rate)))
    for rows, number, size in _terms(rate, shape, step, top, wanted & np.isfinite(top)):
        sums[:, rows] += size * (_moments(number, rate[rows], shape) if differentiated else 1)
    value = top + np.log(np.where(sums[0] > 0, sums[0] * step, np.nan))
    if not differentiated:
        return value
    gap, pull, squares, both, curve = sums[1:] / sums[0]
    in_rate = (1 + shape) * gap / rate
    second = {
        (0, 0): (1 + shape) * ((1 + shape) * (squares - gap**2) - gap - rate) / rate**2,
        (0, 1): (gap + (1 + shape) * (both - gap * pull)) / rate,
        (1, 1): curve - pull**2,
    }
    return composed(value, [given_rate, given_shape], [in_rate, pull], second)


def _log_peak(rate: Floats, shape: float) -> Floats:
    """The largest term is at one of the whole numbers beside the rate."""
    below = np.maximum(np.floor(rate), 1)
    return np.asarray(np.maximum(_log_term(below, rate, shape), _log_term(below + 1, rate, shape)))


def _terms(
    rate: Floats, shape: float, step: Floats, top: Floats, wanted: Mask
) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Some rows with a number of amounts and its term over the largest, outward from the mean."""
    centre = np.maximum(np.floor(rate), 1)
    for direction in (1, -1):
        rows = np.flatnonzero(wanted)
        for distance in count(int(direction > 0)):
            number = centre[rows] + direction * distance * step[rows]
            rows, number = rows[number >= 1], number[number >= 1]
            size = np.exp(_log_term(number, rate[rows], shape) - top[rows])
            yield rows, number, size
            if not len(rows := rows[size > NEGLIGIBLE]) or distance > MOST_TERMS:
                break


def _moments(number: Floats, rate: Floats, shape: float) -> Floats:
    """For one term: 1, its number's gap from the rate, its slope in the shape, and products."""
    first, second = (of_distinct(partial(_error_slope, k, shape), number) for k in (0, 1))
    gap = number - rate
    pull = 0.5 / shape - (number * np.log1p(gap / rate) - gap) - number * first
    curve = pull**2 - 0.5 / shape**2 - number**2 * second
    return np.array([np.ones(len(gap)), gap, pull, gap**2, gap * pull, curve])


def _error_slope(order: int, shape: float, number: Floats) -> Floats:
    return stirling_error_slopes(number * shape)[order]


def _log_term(number: Floats, rate: Floats, shape: float) -> Floats:
    """The log of the chance of this number of amounts, times y and the density of their sum."""
    gap = number * np.log1p((number - rate) / rate) - (number - rate)
    errors = of_distinct(lambda n: stirling_error(n) + stirling_error(n * shape), number)
    return np.asarray(np.log(shape) / 2 - np.log(2 * np.pi) - (1 + shape) * gap - errors)
