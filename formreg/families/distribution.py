"""A distribution: a density in a mean and some further parameters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from formreg.base.errors import DataError, counted
from formreg.families.family import Family
from formreg.families.integrals import quantile, share_below
from formreg.families.links import ANY, IDENTITY, LOG
from formreg.numerics.arrays import Array, Floats, Mask


class Parameter(NamedTuple):
    """A parameter beyond the mean. It is fitted on a scale that has no bounds, by default its log.

    Attributes
    ----------
    name : str
        The field's word for it, such as "sigma".
    part : str
        "dispersion" for the spread, which must rise with the scale that it is fitted on. That one
        can have a formula. Any other is a "shape", with one value.
    value, linear : function
        From that scale to the value that the density takes, and back.
    limit : (float, str) or None
        An end of that scale at which the distribution becomes a simpler one, with that one's name.
    written : str
        What that scale is the log of, if that is not the parameter itself.
    """

    name: str
    part: str = "dispersion"
    value: Callable[[Any], Any] = np.exp
    linear: Callable[[Any], Any] = np.log
    limit: tuple[float, str] | None = None
    written: str = ""


@dataclass(frozen=True)
class Distribution(Family):
    """What users name as `family=`. A subclass sets `name`, `links` and `parameters`, and writes
    `log_pdf`. The rest follows from that, unless it is written out for speed.

    The methods take the mean, then a value for each of the `parameters`, and last the number of
    trials if the response is a share of some. Each is a number, or has a value for each row.
    """

    links: ClassVar[tuple[str, ...]]  # the names of those that suit the family, the default first
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    response: ClassVar[str] = "numbers"  # or "shares", for two classes or successes out of trials
    support: ClassVar[str] = "finite"  # completes "The response must be ..."
    alternative: ClassVar[str] = ""  # what to use for a response outside the support
    no_maximum: ClassVar[str] = (
        "There is no maximum at all if some rows can be fitted exactly, with no dispersion."
    )

    def log_pdf(self, y: Array, mean: Any, *parameters: Any, **_: Any) -> Any:
        """The textbook's log-density or log-probability, with every constant."""
        raise NotImplementedError

    def in_support(self, y: Array) -> Mask:
        """Which responses the family can fit, as `support` says in words."""
        return np.isfinite(y)

    def expectation(self, mean: Any, *parameters: Any, **_: Any) -> Any:
        """The mean of the response, where what the link gives is only some other centre."""
        return mean

    def cdf(self, y: Array, mean: Any, *parameters: Any, **_: Any) -> Floats:
        """The probability of y or less."""
        return share_below(self, y, mean, *parameters)

    def draw(self, rng: np.random.Generator, mean: Floats, *parameters: Any, **_: Any) -> Floats:
        """A random response for each mean."""
        return quantile(self, rng.random(len(mean)), mean, *parameters)

    def atom(self, mean: Any, *parameters: Any, **_: Any) -> Any:
        """The probability of exactly zero, for a distribution that is otherwise continuous."""
        return 0.0

    def start(self, mean: float, variance: float) -> list[float]:
        """Rough values of the parameters, for a response with these moments."""
        spread = variance**0.5 if self.link is IDENTITY else 1.0
        return [spread if p.part == "dispersion" else p.value(0.0) for p in self.parameters]

    @property
    def has_likelihood(self) -> bool:
        """False if only the mean and the variance are specified."""
        return True

    @property
    def is_glm(self) -> bool:
        """Whether R's `glm` or `glm.nb` would fit it, and not by the full likelihood."""
        return False

    @property
    def estimated_parameters(self) -> tuple[Parameter, ...]:
        return tuple(p for p in self.parameters if p.name not in self.fixed)

    @property
    def discrete(self) -> bool:
        """Whether the response is a count, or a count out of some trials."""
        return self.counts or self.response == "shares"

    @property
    def ratio_name(self) -> str | None:
        return "mean" if self.link is LOG else None

    @cached_property
    @np.errstate(all="ignore")
    def bounds(self) -> tuple[float, float]:
        means = np.array(self.means).clip(*self.link.means)
        if np.isinf(means).all():
            return ANY
        low, high = np.sort(self.link.linear(means)).tolist()
        return low, high

    def check_support(self, outside: int) -> None:
        """Refuse a response that the family cannot fit in this many rows."""
        if outside:
            raise DataError(
                f"The response fails in {counted(outside, 'row')}: "
                f"for the {self.name} family it must be {self.support}. {self.alternative}".strip()
            )

    def inside(self, linear: Any, values: Floats, otherwise: float) -> Floats:
        """The values, but only for the rows that have a valid mean."""
        if self.bounds == ANY:
            return values
        low, high = self.bounds
        return np.where((low < linear[0]) & (linear[0] < high), values, otherwise)


def log_ways(y: Array, trials: Any) -> Floats:
    """The log of the binomial coefficient, for a share of some trials."""
    return np.asarray(-special.betaln(trials * y + 1, trials * (1 - y) + 1) - np.log1p(trials))


def is_whole(counts: Array) -> Mask:
    """A share times its trials is a count only to within rounding."""
    return np.asarray(np.abs(counts - np.round(counts)) <= 1e-8 * (1 + np.abs(counts)))


# The beta's precision, whose reciprocal is the dispersion.
PRECISION = Parameter(
    "phi", value=lambda x: np.exp(-x), linear=lambda phi: -np.log(phi), written="1 / phi"
)
