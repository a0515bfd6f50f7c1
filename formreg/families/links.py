"""Link functions, which tie a mean to the linear predictor."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from formreg.base.errors import check_choice
from formreg.numerics.arrays import Floats
from formreg.numerics.jets import applied

Function = Callable[[Any], Floats]


@dataclass(frozen=True)
class Link:
    """A link with its inverse, and that inverse's first two derivatives."""

    name: str
    linear: Function  # of the mean
    mean: Function  # this and the rest are functions of the linear predictor
    gradient: Function
    hessian: Function
    means: tuple[float, float]  # the open interval of means that it can give

    def of_jet(self, linear: Any) -> Any:
        """The mean, with any derivatives that the linear predictor has."""
        return applied(self.mean, self._derivatives, linear)

    def _derivatives(self, linear: Floats, mean: Floats) -> tuple[Floats, Floats]:
        return (mean, mean) if self is LOG else (self.gradient(linear), self.hessian(linear))

    @np.errstate(divide="ignore")
    def limits(self, centres: Floats, margins: Floats) -> Floats:
        """The means at the two ends of intervals of the linear predictor, the lower one first."""
        ends = centres + margins
        if self in WITH_UNITS and self is not IDENTITY:  # at zero, the mean is zero or infinite
            ends = np.where(np.sign(ends) == -np.sign(centres), 0 * centres, ends)
        return np.sort(self.mean(ends), axis=0)

    def __reduce__(self) -> tuple[Any, ...]:
        """A link travels to a worker by name, since its functions cannot be pickled."""
        return link_named, (self.name,)


def link_named(name: str) -> Link:
    """The link of this name."""
    check_choice("link", name, LINKS)
    return LINKS[name]


def _exp(linear: Floats) -> Floats:
    """Never zero or infinite, so that a ratio of two such means is always defined."""
    return np.asarray(np.exp(np.clip(linear, -700.0, 700.0)))


def _logistic_density(linear: Floats) -> Floats:
    return np.asarray(special.expit(linear) * special.expit(-linear))


def normal_density(linear: Floats) -> Floats:
    return np.asarray(np.exp(-(linear**2) / 2) / np.sqrt(2 * np.pi))


def _gumbel_density(linear: Floats) -> Floats:
    return np.asarray(np.exp(linear - _exp(linear)))


def _power(name: str, power: float) -> Link:
    """The link that raises the mean to a power. Only a positive linear predictor has a mean."""

    def derivative(factor: float, exponent: float) -> Function:
        quiet = np.errstate(divide="ignore", over="ignore")
        return quiet(lambda linear: factor * np.where(linear < 0, np.nan, linear) ** exponent)

    root = 1 / power
    inverses = derivative(1, root), derivative(root, root - 1)
    return Link(
        name, derivative(1, power), *inverses, derivative(root * (root - 1), root - 2), POSITIVE
    )


ANY, POSITIVE, PROBABILITY = (-np.inf, np.inf), (0.0, np.inf), (0.0, 1.0)

IDENTITY = Link("identity", np.positive, np.positive, np.ones_like, np.zeros_like, ANY)
LOG = Link("log", np.log, _exp, _exp, _exp, POSITIVE)
LOGIT = Link(
    "logit",
    special.logit,
    special.expit,
    _logistic_density,
    lambda linear: -np.tanh(linear / 2) * _logistic_density(linear),
    PROBABILITY,
)
PROBIT = Link(
    "probit",
    special.ndtri,
    special.ndtr,
    normal_density,
    lambda linear: -linear * normal_density(linear),
    PROBABILITY,
)
CLOGLOG = Link(
    "cloglog",
    lambda mean: np.log(-np.log1p(-mean)),
    lambda linear: -np.expm1(-_exp(linear)),
    _gumbel_density,
    lambda linear: (1 - _exp(linear)) * _gumbel_density(linear),
    PROBABILITY,
)
INVERSE = Link(
    "inverse",
    lambda mean: np.divide(1.0, mean),
    lambda linear: np.divide(1.0, linear),
    lambda linear: -1 / linear**2,
    lambda linear: 2 / linear**3,
    ANY,
)
# Under these links, the size of the linear predictor depends on the units of the response.
WITH_UNITS = (IDENTITY, INVERSE, _power("inverse_squared", -2.0), _power("sqrt", 0.5))

LINKS = {link.name: link for link in (*WITH_UNITS, LOG, LOGIT, PROBIT, CLOGLOG)}
POWER_LINKS = tuple(link.name for link in (*WITH_UNITS, LOG))
