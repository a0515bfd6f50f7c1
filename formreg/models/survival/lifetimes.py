"""Accelerated failure times: the log of the time is the linear predictor, plus σ times an error."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from formreg.base.errors import DataError, counted
from formreg.families.distribution import Distribution, Parameter
from formreg.families.distributional import Distributional
from formreg.families.distributions.gaussian import Gaussian
from formreg.families.links import ANY, IDENTITY
from formreg.families.observation import Observed
from formreg.numerics.arrays import Array, Floats
from formreg.numerics.risk_sets.timeline import EVENT, START, STATUS, STOP, STRATUM
from formreg.storage.codec import FLOAT, named, sequence
from formreg.storage.schema import LINK, OTHER_FAMILIES


class Extreme(Distribution):
    """The smallest extreme value distribution, which is that of the log of a Weibull time."""

    name = "weibull"
    means = ANY
    parameters = (Parameter("sigma"),)

    def log_pdf(self, y: Array, mean: Any, sigma: Any) -> Any:
        z = (y - mean) / sigma
        return z - np.exp(z) - np.log(sigma)

    def log_tail(self, y: Any, side: float, mean: Any, sigma: Any) -> Any:
        """As for `Gaussian`."""
        above = -np.exp((y - mean) / sigma)
        return above if side > 0 else np.log(-np.expm1(above))

    def draw(self, rng: np.random.Generator, mean: Floats, sigma: Any) -> Floats:
        return np.asarray(mean - sigma * rng.gumbel(size=len(mean)))


class Exponential(Extreme):
    """The same with a σ of 1, under which the hazard is constant."""

    name = "exponential"

    @property
    def fixed(self) -> dict[str, float]:
        return {"sigma": 1.0}


class Logistic(Distribution):
    """That of the log of a log-logistic time."""

    name = "loglogistic"
    means = ANY
    parameters = (Parameter("sigma"),)

    def log_pdf(self, y: Array, mean: Any, sigma: Any) -> Any:
        z = (y - mean) / sigma
        return z - 2 * np.logaddexp(0, z) - np.log(sigma)

    def log_tail(self, y: Any, side: float, mean: Any, sigma: Any) -> Any:
        """As for `Gaussian`."""
        return -np.logaddexp(0, side * (y - mean) / sigma)

    def draw(self, rng: np.random.Generator, mean: Floats, sigma: Any) -> Floats:
        return np.asarray(rng.logistic(mean, sigma))


@dataclass(frozen=True)
class Lifetimes(Observed):
    """Times whose logs follow the base, which has `log_tail` as for a tobit model.

    The prediction is the median, or with a `time` the chance of lying on that `side` of it.
    """

    base: Any
    time: float | None = None
    side: float = 1.0

    def log_pdf(self, y: Array, mean: Any, *parameters: Any) -> Any:
        start, stop, exact = y[:, START], y[:, STOP], y[:, STATUS] == EVENT
        logs, intervals = self.roughly(y, False), np.isnan(start).any()
        if isinstance(self.base, Extreme) and not intervals and stop.all():
            # The density is the hazard times the chance of lasting, so the two share their work.
            z = (logs - mean) / parameters[0]
            found = exact * (z - (np.log(parameters[0]) + logs)) - np.exp(z)
        else:
            beyond = self._beyond(stop, mean, *parameters)
            if intervals:
                bounded = np.isfinite(y[:, STRATUM]) & ~exact
                after = self._beyond(np.where(bounded, y[:, STRATUM], 0), mean, *parameters)
                beyond = beyond + np.where(bounded, np.log(-np.expm1(after - beyond)), 0)
            found = np.where(exact, self.base.log_pdf(logs, mean, *parameters) - logs, beyond)
        # A row that enters late is only seen because it lasted until then.
        return found - self._beyond(start, mean, *parameters) if (start > 0).any() else found

    def expectation(self, mean: Any, *parameters: Any) -> Any:
        if self.time is None:
            skewed = isinstance(self.base, Extreme)
            return np.exp(mean + parameters[0] * np.log(np.log(2)) if skewed else mean)
        return np.exp(
            self.base.log_tail(np.log(max(self.time, 1e-300)), self.side, mean, *parameters)
        )

    def draw(self, rng: np.random.Generator, mean: Floats, *parameters: Any) -> Floats:
        return np.exp(super().draw(rng, mean, *parameters))

    def roughly(self, y: Array, by_high: bool = True) -> Array:
        """The log of each time. An interval from zero has only its high end."""
        if y[:, STOP].min() > 0:
            return np.log(y[:, STOP])
        high = np.where(np.isfinite(y[:, STRATUM]), y[:, STRATUM], 0) * by_high
        times = np.where(y[:, STOP] > 0, y[:, STOP], high)
        return np.log(np.where(times > 0, times, times.max() or 1.0))

    @property
    def means(self) -> tuple[float, float]:
        return (0.0, np.inf if self.time is None else 1.0)

    def faults(self, y: Array, trials: Any) -> Floats:
        return np.array([np.count_nonzero((y[:, STOP] == 0) & (y[:, STATUS] == EVENT))])

    def refuse(self, faults: Floats) -> None:
        if faults[0]:
            raise DataError(
                f"The event is at time zero in {counted(faults[0], 'row')}, which these "
                "distributions cannot give. If it came within the first day, say, write that "
                'interval with type="interval2", or use coxph.'
            )

    def _beyond(self, times: Floats, mean: Any, *parameters: Any) -> Any:
        """The log of the chance of lasting longer, which is certain at zero."""
        logs = self.base.log_tail(np.log(np.where(times > 0, times, 1)), 1.0, mean, *parameters)
        return logs if (times > 0).all() else np.where(times > 0, logs, 0)


class Accelerated(Distributional):
    """The family of `survreg`."""

    own_metric = "cross_entropy"

    @property
    def ratio_name(self) -> str:
        return "time"

    @property
    def settings(self) -> dict[str, str]:
        return {"Distribution": self.dist}

    @property
    def dist(self) -> str:
        """The distribution of the times."""
        return "lognormal" if isinstance(self.base, Gaussian) else self.base.name

    @property
    def predicts(self) -> str:  # type: ignore[override]
        observed: Any = self.observed
        chance = "Survival probability" if observed.side > 0 else "Risk of the event"
        return "Median time" if observed.time is None else chance

    @property
    def predictions(self) -> tuple[str, ...]:
        return "mean", "linear"

    @property
    def in_submodels(self) -> Accelerated:
        return self


LIFETIMES = {
    "weibull": Lifetimes(Extreme(IDENTITY)),
    "exponential": Lifetimes(Exponential(IDENTITY)),
    "lognormal": Lifetimes(Gaussian(IDENTITY)),
    "loglogistic": Lifetimes(Logistic(IDENTITY)),
}
OTHER_FAMILIES["accelerated"] = (
    Accelerated,
    {"link": LINK, "observed": named(LIFETIMES), "scalars": sequence(FLOAT)},
)
