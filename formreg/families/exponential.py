"""The families of generalised linear models, which follow from a variance function and a link."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from formreg.families.distribution import Distribution, Parameter
from formreg.families.links import POSITIVE
from formreg.families.observation import Observed
from formreg.numerics.arrays import Array, Floats, ratio
from formreg.numerics.losses import SATURATED_LOG_ODDS, Derivatives, Loss, Margin


@dataclass(frozen=True)
class ExponentialFamily(Distribution):
    """A family whose variance is `dispersion` times a function of the mean.

    A subclass sets `name` and `links`, and writes `log_pdf` and the three methods that come first
    here. Each of its `parameters` is a field too, with the value that a fit by deviance uses.

    Attributes
    ----------
    dispersion : float
        What `log_density` uses. It stays 1 unless the family sets `estimates_scale`.
    with_deviance : bool
        Whether the metrics include `mean_deviance`.
    """

    dispersion: float = 1.0
    with_deviance: bool = False

    means = POSITIVE
    canonical: ClassVar[str] = ""  # the link under which the observed Hessian is the expected one

    def __init_subclass__(cls) -> None:
        if cls.estimates_scale and not cls.parameters:
            cls.parameters = (Parameter("dispersion", written="phi"),)

    def variance(self, mean: Floats) -> Floats:
        """The variance function."""
        raise NotImplementedError

    def variance_gradient(self, mean: Floats) -> Floats:
        """Its derivative."""
        raise NotImplementedError

    def unit_deviance(self, y: Array, mean: Floats) -> Floats:
        """Twice the gap between the log-likelihoods at y and at the mean, for dispersion 1."""
        raise NotImplementedError

    def start(self, mean: float, variance: float) -> list[float]:
        pearson = variance / float(self.variance(np.array(mean)))
        return [pearson, *self.held[1:]] if self.estimates_scale else self.held

    @property
    def held(self) -> list[float]:
        """The values of the parameters."""
        return [getattr(self, parameter.name) for parameter in self.parameters]

    def holding(self, values: Mapping[str, Any]) -> Self:
        """The family at these values of its parameters."""
        return replace(self, **values)

    @property
    def is_glm(self) -> bool:
        return len(self.estimated_parameters) <= 1

    @property
    def values(self) -> dict[str, float]:
        own = self.estimated_parameters[self.estimates_scale :]
        return {parameter.name: getattr(self, parameter.name) for parameter in own}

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

    @np.errstate(all="ignore")  # a trial step may leave the range of the mean, and is then refused
    def derivatives(self, linear: Floats, y: Array, with_hessian: bool) -> Derivatives:
        mean, slope = self.link.mean(linear[0]), self.link.gradient(linear[0])
        variance, residual, hessian = self.variance(mean), y - mean, []
        factor = slope / variance  # constant for the canonical link
        if with_hessian:
            change = self.link.hessian(linear[0]) / variance
            change -= factor**2 * self.variance_gradient(mean)
            hessian = [factor * slope - residual * change]
        loss = self.inside(linear, self.unit_deviance(y, mean) / 2, np.inf)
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
        densities = self.log_pdf(y, *self._arguments(linear, 1.0))
        return self.inside(linear, densities, -np.inf)

    @np.errstate(all="ignore")
    def log_likelihood(self, linear: Floats, y: Array, precisions: Any) -> Floats:
        """Each row's log-likelihood. A precision divides the dispersion, if there is one."""
        if self.estimates_scale:
            return np.asarray(self.log_pdf(y, *self._arguments(linear, precisions)))
        return np.asarray(precisions * self.log_density(linear, y))

    def losses(self, linear: Floats, y: Array) -> dict[str, Floats]:
        self.check_support(int((~self.in_support(y)).sum()))
        deviances = {"mean_deviance": self.deviances(linear, y)} if self.with_deviance else {}
        return super().losses(linear, y) | deviances

    @np.errstate(all="ignore")
    def cumulative(self, linear: Floats, y: Array, trials: Any) -> tuple[Floats, Floats]:
        return Observed(self).cumulative(y, *self._arguments(linear, trials))

    def draw_at(self, rng: np.random.Generator, linear: Floats, trials: Any) -> Array:
        return self.draw(rng, *self._arguments(linear, trials))

    def _arguments(self, linear: Floats, precisions: Any) -> list[Any]:
        """Those of the density. A precision counts the trials, or divides the dispersion."""
        mean, held = self.link.mean(linear[0]), self.held
        if self.response == "shares":
            return [mean, precisions]
        return [mean, held[0] / precisions, *held[1:]] if self.estimates_scale else [mean, *held]


@dataclass(frozen=True)
class Expected(Loss):
    """A family's loss with the expected Hessian in place of the observed one."""

    family: ExponentialFamily

    def derivatives(self, linear: Floats, y: Array, with_hessian: bool) -> Derivatives:
        hessian = [self.family.information(linear)] if with_hessian else []
        return self.family.derivatives(linear, y, False)._replace(hessian=hessian)
