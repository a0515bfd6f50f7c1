"""How a distribution's values reach the data: as they are, with more zeros, or cut at limits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from formreg.base.errors import DataError, FormregError, counted
from formreg.families.distribution import Distribution, Parameter, is_whole
from formreg.families.integrals import quantile
from formreg.numerics.arrays import Array, Floats

# The wrappers take the log-odds of a zero as they are, which keeps the digits at both ends.
ZERO = Parameter("zero", "zero", lambda odds: odds, lambda odds: odds)


@dataclass(frozen=True)
class Observed:
    """The values as they are. The methods are those of a `Distribution`, and so are a subclass's,
    which may put a parameter of its own first."""

    base: Distribution

    own_parameters: ClassVar[tuple[Parameter, ...]] = ()
    argument: ClassVar[str] = ""  # the one that asks for this
    title: ClassVar[str] = "{}"

    def log_pdf(self, y: Array, mean: Any, *parameters: Any) -> Any:
        return self.base.log_pdf(y, mean, *parameters)

    def expectation(self, mean: Any, *parameters: Any) -> Any:
        return self.base.expectation(mean, *parameters)

    def conditional(self, mean: Any, *parameters: Any) -> Any:
        """The mean of the rows that the zero part, or a limit, leaves to the base."""
        return self.expectation(mean, *parameters)

    def cumulative(self, y: Array, mean: Any, *parameters: Any) -> tuple[Floats, Floats]:
        """The probabilities of less than y, and of y at most."""
        base, at_most = self.base, self.base.cdf(y, mean, *parameters)
        if base.discrete:
            return (at_most - np.exp(base.log_pdf(y, mean, *parameters))).clip(0), at_most
        return at_most - (y == 0) * base.atom(mean, *parameters), at_most

    def draw(self, rng: np.random.Generator, mean: Floats, *parameters: Any) -> Floats:
        return self.base.draw(rng, mean, *parameters)

    def roughly(self, y: Array) -> Array:
        """A value of the base for each row, from which a fit takes its start."""
        return y

    @property
    def means(self) -> tuple[float, float]:
        return self.base.means

    def faults(self, y: Array, trials: Any) -> Floats:
        """Counts of the rows that cannot be fitted, for `refuse`."""
        # Fractional counts have a meaning where only their mean and variance matter.
        whole = self.base.response == "shares" or (self.base.counts and self.own_parameters)
        broken = ~is_whole(y * trials) if whole else False
        outside = ~self.base.in_support(y) & ((y != 0) | (not self.own_parameters))
        kinds = (outside, outside & (y == 0), outside & (y == 1), broken)
        return np.array(list(map(np.count_nonzero, kinds)))

    def refuse(self, faults: Floats) -> None:
        """Say what is wrong with the response, if anything is."""
        outside, zeros, ones, broken = faults.tolist()
        base, hurdle = self.base, ' For the zeros, add hurdle="~ 1".' * bool(zeros)
        if zeros or ones:
            exact = [f"{n:,} exactly {v}" for v, n in enumerate((zeros, ones)) if n]
            raise DataError(
                f"The response fails in {counted(outside, 'row')} ({' and '.join(exact)}): for the "
                f"{base.name} family it must be {base.support}.{hurdle} {base.alternative}".strip()
            )
        base.check_support(outside)
        if broken:
            what = "a whole number" if base.counts else "whole successes out of its trials"
            advice = "For a rate, give the count and exposure=." if base.counts else _GIVE_TRIALS
            raise DataError(
                f"The response fails in {counted(broken, 'row')}: this likelihood needs {what}. "
                f"{advice}"
            )


_GIVE_TRIALS = (
    'Write cbind(successes, failures), or for a proportion of no trials use family="beta".'
)


@dataclass(frozen=True)
class ZeroInflated(Observed):
    """A row is an extra zero, or else comes from the base, which has zeros of its own."""

    own_parameters = (ZERO._replace(limit=(-np.inf, "")),)
    argument = "zero"
    title = "zero-inflated {}"

    def __post_init__(self) -> None:
        if not self.base.discrete:
            advice = " Use hurdle=." * (not self.base.in_support(np.zeros(1))[0])
            raise FormregError(
                f"zero= adds to the zeros of counts, and the {self.base.name} family is not of "
                f"counts.{advice}"
            )

    def log_pdf(self, y: Array, mean: Any, *parameters: Any) -> Any:
        odds, own = parameters[0], self.base.log_pdf(y, mean, *parameters[1:])
        return np.logaddexp(np.where(y == 0, odds, -np.inf), own) - np.logaddexp(0, odds)

    def expectation(self, mean: Any, *parameters: Any) -> Any:
        return special.expit(-parameters[0]) * self.conditional(mean, *parameters)

    def conditional(self, mean: Any, *parameters: Any) -> Any:
        return self.base.expectation(mean, *parameters[1:])

    def cumulative(self, y: Array, mean: Any, *parameters: Any) -> tuple[Floats, Floats]:
        zero = special.expit(parameters[0])
        below, at_most = self._conditional_cumulative(y, mean, *parameters[1:])
        return np.where(y > 0, zero + (1 - zero) * below, 0), zero + (1 - zero) * at_most

    def draw(self, rng: np.random.Generator, mean: Floats, *parameters: Any) -> Floats:
        zero = rng.random(len(mean)) < special.expit(parameters[0])
        return np.where(zero, 0, self._conditional_draw(rng, mean, *parameters[1:]))

    def _conditional_cumulative(self, y: Array, *arguments: Any) -> tuple[Floats, Floats]:
        return Observed.cumulative(self, y, *arguments)

    def _conditional_draw(self, rng: np.random.Generator, *arguments: Any) -> Floats:
        return self.base.draw(rng, *arguments)


@dataclass(frozen=True)
class Hurdle(ZeroInflated):
    """A row is zero, or else comes from the base less any zeros of its own."""

    own_parameters = (ZERO,)
    argument = "hurdle"
    title = "hurdle {}"

    def __post_init__(self) -> None:
        if not self.base.discrete and self.base.in_support(np.zeros(1))[0]:
            raise FormregError(
                f"hurdle= is for counts, or for a family that has no zeros, and the "
                f"{self.base.name} family has zero among its values."
            )

    def log_pdf(self, y: Array, mean: Any, *parameters: Any) -> Any:
        odds, *others = parameters
        above = self.base.log_pdf(self._positive(y), mean, *others)
        if self.base.discrete:
            above = above - np.log(self._above_zero(mean, *others))
        return np.where(y == 0, odds, above) - np.logaddexp(0, odds)

    def conditional(self, mean: Any, *parameters: Any) -> Any:
        return super().conditional(mean, *parameters) / self._above_zero(mean, *parameters[1:])

    def _conditional_cumulative(self, y: Array, *arguments: Any) -> tuple[Floats, Floats]:
        found = super()._conditional_cumulative(self._positive(y), *arguments)
        below, at_most = (1 - (1 - share) / self._above_zero(*arguments) for share in found)
        return below.clip(0), np.where(y > 0, at_most, 0)

    def _conditional_draw(self, rng: np.random.Generator, *arguments: Any) -> Floats:
        if not self.base.discrete:
            return self.base.draw(rng, *arguments)
        shares = 1 - rng.random(len(arguments[0])) * self._above_zero(*arguments)
        return np.asarray(np.maximum(quantile(self.base, shares, *arguments), 1))

    def _positive(self, y: Array) -> Array:
        """The zeros give way to a value at which the base is defined, and that is not used."""
        return np.where(y > 0, y, 1.0 if self.base.discrete else 0.5)

    def _above_zero(self, *arguments: Any) -> Any:
        return -np.expm1(self.base.log_pdf(np.zeros(1), *arguments)) if self.base.discrete else 1.0


@dataclass(frozen=True)
class Censored(Observed):
    """A value beyond a limit is recorded as that limit. The base has `log_tail` and `excess`.

    `totals` counts the fitted rows at each limit, for a summary.
    """

    base: Any
    left: float = -np.inf
    right: float = np.inf
    totals: tuple[float, ...] = (0.0, 0.0)

    title = "censored {}"

    def log_pdf(self, y: Array, mean: Any, *parameters: Any) -> Any:
        side = 1.0 * (y >= self.right) - (y <= self.left)
        beyond = self.base.log_tail(y, side, mean, *parameters)
        return np.where(side == 0, self.base.log_pdf(y, mean, *parameters), beyond)

    def expectation(self, mean: Any, *parameters: Any) -> Any:
        total = mean
        if self.left > -np.inf:
            total = self.left + self.base.excess(self.left, mean, *parameters)
        if self.right < np.inf:
            total = total - self.base.excess(self.right, mean, *parameters)
        return total

    def conditional(self, mean: Any, *parameters: Any) -> Any:
        total, inside = self.expectation(mean, *parameters), 1.0
        for limit, side in ((self.left, -1), (self.right, 1)):
            if np.isfinite(limit):
                beyond = np.exp(self.base.log_tail(limit, side, mean, *parameters))
                total, inside = total - limit * beyond, inside - beyond
        return total / inside

    def cumulative(self, y: Array, mean: Any, *parameters: Any) -> tuple[Floats, Floats]:
        share = self.base.cdf(y, mean, *parameters)
        return np.where(y <= self.left, 0, share), np.where(y >= self.right, 1, share)

    def draw(self, rng: np.random.Generator, mean: Floats, *parameters: Any) -> Floats:
        return super().draw(rng, mean, *parameters).clip(self.left, self.right)

    @property
    def means(self) -> tuple[float, float]:
        return self.left, self.right

    def faults(self, y: Array, trials: Any) -> Floats:
        return np.array([np.count_nonzero(y < self.left), np.count_nonzero(y > self.right)])

    def refuse(self, faults: Floats) -> None:
        sides = (("below", "left", self.left), ("above", "right", self.right))
        for count, (where, name, limit) in zip(faults.tolist(), sides, strict=True):
            if count:
                raise DataError(
                    f"The response is {where} the limit {name}={limit:g} in {counted(count, 'row')}"
                    f", though a censored row is recorded at its limit. Give the true limit as "
                    f"{name}=, or None if there is none, or clip the response to it."
                )
