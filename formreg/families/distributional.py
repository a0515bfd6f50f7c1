"""The full likelihood of a distribution, in which any parameter can have a linear predictor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy import special

from formreg.families.distribution import Distribution, Parameter, log_ways
from formreg.families.exponential import ExponentialFamily
from formreg.families.family import Family
from formreg.families.integrals import unbounding_link
from formreg.families.links import IDENTITY, LOGIT, Link
from formreg.families.observation import Censored, Hurdle, Observed
from formreg.numerics import jets
from formreg.numerics.arrays import Array, Floats, weighted
from formreg.numerics.jets import Jet
from formreg.numerics.losses import AncillaryDerivatives, Derivatives, output_pairs

STEP = 3e-3  # of differences, for a density that has no exact derivatives


@dataclass(frozen=True)
class Distributional(Family):
    """The variables are the mean's linear predictor, then that of each part, and then the scalars.

    If the base has trials, `y` is (rows, 2): each share beside its trials.

    Attributes
    ----------
    parts : tuple of str
        Those of "zero" and "dispersion" that have a formula.
    scalars : tuple of float
        Each other parameter that is estimated, on the scale that it is fitted on.
    which : str
        What `mean` gives: the "mean" of the response, the "conditional" mean, the probability of
        a "zero" or the "linear" predictor.
    """

    observed: Observed
    parts: tuple[str, ...] = ()
    scalars: tuple[float, ...] = ()
    which: str = "mean"

    has_margins = False

    @classmethod
    def of(cls, observed: Observed, parts: Sequence[str] = ()) -> Self:
        family = cls(observed.base.link, observed, tuple(parts))
        return replace(family, scalars=(0.0,) * (len(family.estimated) - len(parts)))

    @property
    def base(self) -> Distribution:
        return self.observed.base

    @cached_property
    def name(self) -> str:  # type: ignore[override]
        return self.base.name

    @cached_property
    def counts(self) -> bool:  # type: ignore[override]
        return self.base.counts

    @cached_property
    def means(self) -> tuple[float, float]:  # type: ignore[override]
        others = {"zero": LOGIT.means, "linear": IDENTITY.means}
        return others.get(self.which, self.observed.means)

    @property
    def estimated(self) -> tuple[Parameter, ...]:
        """The parameter of each variable after the first."""
        found = (*self.observed.own_parameters, *self.base.estimated_parameters)
        return tuple(sorted(found, key=lambda parameter: parameter.part not in self.parts))

    @property
    def scalar_parameters(self) -> tuple[Parameter, ...]:
        return self.estimated[len(self.parts) :]

    @property
    def values(self) -> dict[str, float]:
        pairs = zip(self.scalar_parameters, self.scalars, strict=True)
        return {parameter.name: float(parameter.value(at)) for parameter, at in pairs}

    @property
    def fixed(self) -> dict[str, float]:
        return self.base.fixed

    @property
    def predictors(self) -> int:
        return 1 + len(self.parts)

    @property
    def ancillary(self) -> Floats:
        return np.array(self.scalars, float)

    def with_ancillary(self, values: Floats) -> Self:
        return replace(self, scalars=tuple(values.tolist()))

    @property
    def bounds(self) -> tuple[float, float]:
        return IDENTITY.means if self.which == "linear" else self.base.bounds

    @property
    def ratio_name(self) -> str | None:
        return self.base.ratio_name

    @property
    def settings(self) -> dict[str, str]:
        return self.base.settings

    @property
    def is_linear(self) -> bool:
        plain = type(self.observed) is Observed and self.link is IDENTITY
        return plain or self.which == "linear"

    @property
    def fixes_variance(self) -> bool:
        """With a part of its own for the zeros, the variance is not the base's."""
        return (held := self.in_submodels) is not self and held.fixes_variance

    @property
    def offset_link(self) -> Link | None:
        truncated = isinstance(self.observed, Hurdle) and self.base.discrete
        return None if truncated or isinstance(self.observed, Censored) else self.link

    @property
    def interval_link(self) -> Link:
        plain = type(self.observed) is Observed and self.which in ("mean", "conditional")
        return self.link if plain else unbounding_link(self.means)

    @property
    def in_submodels(self) -> Family:
        """A scalar that only shapes the variance function is held, and the rest is then a GLM."""
        base, plain = self.base, type(self.observed) is Observed and not self.parts
        if plain and isinstance(base, ExponentialFamily) and not base.estimates_scale:
            return base.holding(self.values)
        return self

    @property
    def predictions(self) -> tuple[str, ...]:
        return (*super().predictions, *["zero"] * ("zero" in self.parts))

    def _predicting(self, which: str) -> Family:
        return replace(self, which=which)

    @np.errstate(all="ignore")  # a trial step may overflow, and is then refused
    def derivatives(self, linear: Floats, y: Array, with_hessian: bool) -> Derivatives:
        count, size = self.predictors, self.predictors + len(self.scalars)
        loss = self._loss(linear, y, size)
        gradient = _stacked([loss.first.get(k, 0) for k in range(size)], len(y))
        second = {pair: loss.second.get(pair, 0) for pair in output_pairs(size)}
        hessian = list(_stacked([second[pair] for pair in output_pairs(count)], len(y)))
        ancillary = None
        if size > count:
            mixed = [second[k, j] for k in range(count) for j in range(count, size)]
            corner = partial(_corner, second, range(count, size), len(y))
            ancillary = AncillaryDerivatives(gradient[count:], _stacked(mixed, len(y)), corner)
        value = self._usable(linear, loss.value, sum(second.values()))
        return Derivatives(value, gradient[:count], hessian if with_hessian else [], ancillary)

    @np.errstate(all="ignore")
    def first_derivatives(self, linear: Floats, y: Array, count: int) -> Derivatives:
        loss = self._loss(linear, y, count)
        gradient = _stacked([loss.first.get(k, 0) for k in range(count)], len(y))
        hessian = list(_stacked([loss.second.get(at, 0) for at in output_pairs(count)], len(y)))
        return Derivatives(self._usable(linear, loss.value, sum(hessian)), gradient, hessian)

    @np.errstate(all="ignore")
    def log_density(self, linear: Floats, y: Array) -> Floats:
        """That of a single trial, if there are trials, so that it compares with the binomial's."""
        y, *trials = self.split(y)
        found = self.observed.log_pdf(y, *self.arguments(self._variables(linear)), *trials)
        if trials:
            found = (found - log_ways(y, trials[0])) / trials[0]
        return self.base.inside(linear, found, -np.inf)

    def losses(self, linear: Floats, y: Array) -> dict[str, Floats]:
        if (held := self.in_submodels) is not self:
            return held.losses(linear, y)
        self.observed.refuse(self.faults(y))
        return super().losses(linear, y)

    def faults(self, y: Array) -> Floats:
        """Counts of the rows that cannot be fitted. See `Observed.refuse`."""
        y, *trials = self.split(y)
        return self.observed.faults(y, trials[0] if trials else 1.0)

    @np.errstate(all="ignore")
    def cumulative(self, linear: Floats, y: Array, trials: Any) -> tuple[Floats, Floats]:
        y, *trials = self.split(y)
        return self.observed.cumulative(y, *self.arguments([*linear, *self.scalars]), *trials)

    @np.errstate(all="ignore")
    def draw_at(self, rng: np.random.Generator, linear: Floats, trials: Any) -> Floats:
        more = [trials] * (self.base.response == "shares")
        return self.observed.draw(rng, *self.arguments([*linear, *self.scalars]), *more)

    @np.errstate(all="ignore")
    def mean(self, linear: Floats) -> Floats:
        return _stacked([self._target(*linear, *self.scalars)], linear.shape[1])

    def mean_gradient(self, linear: Floats) -> Floats:
        first = self._mean_jet(linear).first
        return _stacked([first.get(k, 0) for k in self._places], linear.shape[1])[None]

    def mean_hessian(self, linear: Floats, direction: Floats) -> Floats:
        second = self._mean_jet(linear).second
        changes = [
            sum(second.get((min(k, j), max(k, j)), 0) * step for j, step in enumerate(direction))
            for k in self._places
        ]
        return _stacked(changes, linear.shape[1])[None]

    @np.errstate(all="ignore")
    def on_link_scale(self, linear: Floats) -> tuple[Floats, Floats]:
        link = self.interval_link
        centres = link.linear(self.mean(linear))
        return centres, self.mean_gradient(linear) / link.gradient(centres)

    def split(self, y: Array) -> Sequence[Array]:
        """The response, and then any trials."""
        return list(y.T) if self.base.response == "shares" else [y]

    def arguments(self, variables: Sequence[Any]) -> list[Any]:
        """The mean and the parameters, as the density takes them."""
        pairs = zip(self.estimated, variables[1:], strict=True)
        values = self.fixed | {parameter.name: parameter.value(at) for parameter, at in pairs}
        order = (*self.observed.own_parameters, *self.base.parameters)
        return [self.link.of_jet(variables[0]), *(values[parameter.name] for parameter in order)]

    @property
    def _places(self) -> range:
        return range(self.predictors + len(self.scalars))

    def _variables(self, linear: Floats) -> list[Any]:
        """A part that has one value in all rows becomes that value, which is far quicker."""
        rows = (row[0] if len(row) and row.min() == row.max() else row for row in linear)
        return [*rows, *map(np.float64, self.scalars)]

    def _loss(self, linear: Floats, y: Array, count: int) -> Jet:
        """Each row's loss, differentiated in the first so many variables."""
        y, *trials = self.split(y)

        def loss(*variables: Any) -> Any:
            found = self.observed.log_pdf(y, *self.arguments(variables), *trials)
            return found / -trials[0] if trials else -found  # a row's weight counts its trials

        return self._differentiated(loss, self._variables(linear), count)

    @np.errstate(all="ignore")
    def _mean_jet(self, linear: Floats) -> Jet:
        return self._differentiated(self._target, [*linear, *self.scalars], len(self._places))

    def _target(self, *variables: Any) -> Any:
        if self.which in ("linear", "zero"):
            return variables[0] if self.which == "linear" else special.expit(variables[1])
        conditional = self.which == "conditional"
        of = self.observed.conditional if conditional else self.observed.expectation
        return of(*self.arguments(variables))

    def _differentiated(self, function: Callable[..., Any], values: list[Any], count: int) -> Jet:
        given = [jets.variable(v, k) if k < count else v for k, v in enumerate(values)]
        try:
            return jets.as_jet(function(*given))
        except (TypeError, AttributeError):  # it calls something that has no rule for jets
            pairs = zip(self.estimated, values[1:], strict=True)
            spread = next((np.exp(at) for p, at in pairs if p.part == "dispersion"), 1.0)
            own = spread if self.link is IDENTITY else np.sqrt(np.minimum(spread, 1))
            return jets.by_differences(function, given, [STEP * own, *[STEP] * (len(given) - 1)])

    def _usable(self, linear: Floats, loss: Any, derivatives: Any) -> Floats:
        """A step is refused where the loss or any of its derivatives overflows."""
        loss = np.where(np.isfinite(loss + derivatives), loss, np.inf)
        return self.base.inside(linear, np.broadcast_to(loss, linear.shape[1]), np.inf)


def _stacked(rows: Sequence[Any], size: int) -> Floats:
    """Numbers and series as the rows of one array."""
    found = np.empty((len(rows), size))
    for row, values in zip(found, rows, strict=True):
        row[:] = values
    return found


def _corner(second: Any, places: range, size: int, weights: Floats | None) -> Floats:
    """The Hessian of the scalars, summed over the rows."""
    rows = [second[min(k, j), max(k, j)] for k in places for j in places]
    return np.asarray(weighted(_stacked(rows, size), weights).sum(axis=1).reshape(len(places), -1))
