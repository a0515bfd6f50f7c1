"""The families of generalised linear models, which follow from a variance function and a link."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from formreg.base.errors import DataError, counted
from formreg.families.family import Family
from formreg.families.links import ANY, LOG, POSITIVE
from formreg.numerics.arrays import Array, Floats, Mask, ratio
from formreg.numerics.losses import SATURATED_LOG_ODDS, Derivatives, Loss, Margin


@dataclass(frozen=True)
class ExponentialFamily(Family):
    """A family whose variance is `dispersion` times a function of the mean.

    A subclass sets `name` and `links`, and writes the four methods that come first here.

    Attributes
    ----------
    dispersion : float
        What `log_density` uses. It stays 1 unless the family sets `estimates_scale`.
    with_deviance : bool
        Whether the metrics include `mean_deviance`.
    """

    dispersion: float = 1.0
    with_deviance: bool = False

    links: ClassVar[tuple[str, ...]]  # the names of those that suit the family, the default first
    means = POSITIVE
    response: ClassVar[str] = "numbers"  # or "shares", for two classes or proportions
    support: ClassVar[str] = "finite"  # completes "The response must be ..."
    alternative: ClassVar[str] = ""  # what to use for a response outside the support
    canonical: ClassVar[str] = ""  # the link under which the observed Hessian is the expected one

    def variance(self, mean: Floats) -> Floats:
        """The variance function."""
        raise NotImplementedError

    def variance_gradient(self, mean: Floats) -> Floats:
        """Its derivative."""
        raise NotImplementedError

    def unit_deviance(self, y: Array, mean: Floats) -> Floats:
        """Twice the gap between the log-likelihoods at y and at the mean, for dispersion 1."""
        raise NotImplementedError

    def log_pdf(self, y: Array, mean: Floats, dispersion: Any) -> Floats:
        """The textbook's log-density or log-probability, with every constant."""
        raise NotImplementedError

    def in_support(self, y: Array) -> Mask:
        """Which responses the family can fit, as `support` says in words."""
        return np.isfinite(y)

    @property
    def ratio_name(self) -> str | None:
        return "mean" if self.link is LOG else None

    @property
    def fixes_variance(self) -> bool:
        return not self.estimates_scale

    @property
    def overdispersion_advice(self) -> str:
        """What to use if the response varies more than the family allows, if that is a risk."""
        return ""

    def for_indicator(self) -> Self:
        """The family for a response that turns out to be only 0 and 1."""
        return self

    @cached_property
    @np.errstate(all="ignore")
    def bounds(self) -> tuple[float, float]:
        means = np.array(self.means).clip(*self.link.means)
        if np.isinf(means).all():
            return ANY
        low, high = np.sort(self.link.linear(means)).tolist()
        return low, high

    @np.errstate(all="ignore")  # a trial step may leave the range of the mean, and is then refused
    def derivatives(self, linear: Floats, y: Array, with_hessian: bool) -> Derivatives:
        mean, slope = self.link.mean(linear[0]), self.link.gradient(linear[0])
        variance, residual, hessian = self.variance(mean), y - mean, []
        factor = slope / variance  # constant for the canonical link
        if with_hessian:
            change = self.link.hessian(linear[0]) / variance
            change -= factor**2 * self.variance_gradient(mean)
            hessian = [factor * slope - residual * change]
        loss = self._inside(linear, self.unit_deviance(y, mean) / 2, np.inf)
        return Derivatives(loss, -(residual * factor)[None], hessian)

    @np.errstate(all="ignore")
    def information(self, linear: Floats) -> Floats:
        """The expected value of each row's Hessian, which is the weight that R's `glm` gives it."""
        slope = self.link.gradient(linear[0])
        return np.asarray(slope * (slope / self.variance(self.link.mean(linear[0]))))

    def working_residuals(self, linear: Floats, y: Array) -> Floats:
        """Each residual on the scale of the link."""
        return np.asarray(ratio(y - self.link.mean(linear[0]), self.link.gradient(linear[0])))

    @np.errstate(all="ignore")
    def margins(self, linear: Floats, y: Array) -> Iterator[Margin]:
        # A response that the link sends to infinity, such as a count of zero, is never reached.
        limit = self.link.linear(y)
        close = self.derivatives(linear, y, False).loss < np.exp(-SATURATED_LOG_ODDS)
        return iter([Margin(np.where(limit < 0, -1.0, 1.0)[None], np.isinf(limit) & close)])

    @np.errstate(all="ignore")
    def deviances(self, linear: Floats, y: Array) -> Floats:
        """Each row's unit deviance."""
        return np.asarray(np.maximum(2 * self.derivatives(linear, y, False).loss, 0))

    def deviance_residuals(self, linear: Floats, y: Array) -> Floats:
        """The root of each unit deviance, with the sign of the residual."""
        return np.asarray(
            np.copysign(np.sqrt(self.deviances(linear, y)), y - self.link.mean(linear[0]))
        )

    @np.errstate(all="ignore")
    def pearson_residuals(self, linear: Floats, y: Array) -> Floats:
        """Each residual over the root of the variance function."""
        mean = self.link.mean(linear[0])
        return np.where(y == mean, 0.0, (y - mean) / np.sqrt(self.variance(mean)))

    @np.errstate(all="ignore")
    def log_density(self, linear: Floats, y: Array) -> Floats:
        densities = self.log_pdf(y, self.link.mean(linear[0]), self.dispersion)
        return self._inside(linear, densities, -np.inf)

    @np.errstate(all="ignore")
    def log_likelihood(self, linear: Floats, y: Array, precisions: Any) -> Floats:
        """Each row's log-likelihood. A precision divides the dispersion, if there is one."""
        if self.estimates_scale:
            return self.log_pdf(y, self.link.mean(linear[0]), self.dispersion / precisions)
        return np.asarray(precisions * self.log_density(linear, y))

    def losses(self, linear: Floats, y: Array) -> dict[str, Floats]:
        self.check_support(int((~self.in_support(y)).sum()))
        deviances = {"mean_deviance": self.deviances(linear, y)} if self.with_deviance else {}
        return super().losses(linear, y) | deviances

    def check_support(self, outside: int) -> None:
        """Refuse a response that the family cannot fit in this many rows."""
        if outside:
            raise DataError(
                f"The response fails in {counted(outside, 'row')}: "
                f"for the {self.name} family it must be {self.support}. {self.alternative}".strip()
            )

    def _inside(self, linear: Floats, values: Floats, otherwise: float) -> Floats:
        """The values, but only for the rows that have a valid mean."""
        if self.bounds == ANY:
            return values
        low, high = self.bounds
        return np.where((low < linear[0]) & (linear[0] < high), values, otherwise)


@dataclass(frozen=True)
class Expected(Loss):
    """A family's loss with the expected Hessian in place of the observed one."""

    family: ExponentialFamily

    def derivatives(self, linear: Floats, y: Array, with_hessian: bool) -> Derivatives:
        hessian = [self.family.information(linear)] if with_hessian else []
        return self.family.derivatives(linear, y, False)._replace(hessian=hessian)
