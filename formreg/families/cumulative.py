"""Ordered classes, by the cumulative link model P(Y ≤ j) = F(threshold j − linear predictor)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from formreg.families.family import Family
from formreg.families.links import LOGIT, Link
from formreg.families.tails import Tail, log_complement, lower_tail
from formreg.numerics.arrays import Array, Floats, weighted
from formreg.numerics.losses import SATURATED_LOG_ODDS, AncillaryDerivatives, Derivatives, Margin


@dataclass(frozen=True)
class Cumulative(Family):
    """`y` holds the codes of classes, and F is the inverse of the link.

    The first threshold is zero, and the design's intercept takes its place, so that columns can be
    centred as in any model. The later thresholds are the ancillary parameters. A cutpoint, which
    is what users see, is a threshold less the intercept.
    """

    later: tuple[float, ...] = ()

    name = "cumulative"
    ordered = True

    @property
    def thresholds(self) -> Floats:
        return np.array([0.0, *self.later])

    @property
    def ancillary(self) -> Floats:
        return np.array(self.later, float)

    def with_ancillary(self, values: Floats) -> Self:
        return replace(self, later=tuple(values.tolist()))

    @property
    def ratio_name(self) -> str | None:
        return "odds" if self.link is LOGIT else None

    @property
    def interval_link(self) -> Link:
        return LOGIT

    def derivatives(self, linear: Floats, y: Array, with_hessian: bool) -> Derivatives:
        return self._derivatives(linear, y, with_hessian, bool(self.later))

    def first_derivatives(self, linear: Floats, y: Array, count: int) -> Derivatives:
        return self._derivatives(linear, y, True, False)

    @np.errstate(all="ignore")  # a trial step may put the thresholds out of order, and is refused
    def _derivatives(
        self, linear: Floats, y: Array, with_hessian: bool, in_thresholds: bool
    ) -> Derivatives:
        upper, lower = self._tails(linear[0], y)
        # The class's probability is F(upper) − F(lower), which is F(upper) / (1 + odds).
        odds = 1 / np.expm1(upper.log - lower.log)
        loss = np.where(odds >= 0, np.log1p(odds) - upper.log, np.inf)
        at_upper, at_lower = -(1 + odds) * upper.gradient, odds * lower.gradient
        both = at_upper * at_lower
        twice_upper = -odds * upper.gradient * at_upper - (1 + odds) * upper.hessian
        twice_lower = (1 + odds) * lower.gradient * at_lower + odds * lower.hessian
        hessian = [twice_upper + twice_lower + 2 * both] if with_hessian else []
        gradient = -(at_upper + at_lower)[None]
        if not in_thresholds:
            return Derivatives(loss, gradient, hessian)
        ancillary = AncillaryDerivatives(
            self._by_threshold(y, at_upper, at_lower),
            self._by_threshold(y, -(twice_upper + both), -(twice_lower + both)),
            partial(self._threshold_hessian, y, np.stack([twice_upper, twice_lower, both])),
        )
        return Derivatives(loss, gradient, hessian, ancillary)

    def margins(self, linear: Floats, y: Array) -> Iterator[Margin]:
        """A row gains from being below the threshold above its class, and above the one below."""
        above, below = (1.0 * (y <= len(self.later)), 1.0 * (y > 0))
        upper, lower = self._tails(linear[0], y)
        beyond_upper = upper.log > -np.exp(-SATURATED_LOG_ODDS)
        yield Margin(-above[None], beyond_upper & (above > 0), self._by_threshold(y, above, 0))
        beyond_lower = lower.log < -SATURATED_LOG_ODDS
        yield Margin(below[None], beyond_lower & (below > 0), self._by_threshold(y, 0, -below))

    def log_density(self, linear: Floats, y: Array) -> Floats:
        return _log_between(*(tail.log for tail in self._tails(linear[0], y)))

    def cumulative(self, linear: Floats, y: Array, trials: Any) -> tuple[Floats, Floats]:
        upper, lower = self._tails(linear[0], y)
        return np.exp(lower.log), np.exp(upper.log)

    def draw_at(self, rng: np.random.Generator, linear: Floats, trials: Any) -> Array:
        at_most = np.exp(self._log_cumulative(linear)[1:-1])
        return np.asarray((rng.random(linear.shape[1]) >= at_most).sum(axis=0))

    def mean(self, linear: Floats) -> Floats:
        logs = self._log_cumulative(linear)
        return np.exp(_log_between(logs[1:], logs[:-1]))

    def mean_gradient(self, linear: Floats) -> Floats:
        return self._by_class(self.link.gradient(self.thresholds[:, None] - linear))

    def mean_hessian(self, linear: Floats, direction: Floats) -> Floats:
        return self._by_class(-direction * self.link.hessian(self.thresholds[:, None] - linear))

    @np.errstate(all="ignore")
    def on_link_scale(self, linear: Floats) -> tuple[Floats, Floats]:
        logs = self._log_cumulative(linear)
        own = _log_between(logs[1:], logs[:-1])
        rest = np.logaddexp(logs[:-1], log_complement(logs[1:]))
        spread = np.maximum(np.exp(own + rest), 1e-300)
        return own - rest, self.mean_gradient(linear) / spread[:, None]

    def latent(self, linear: Floats) -> tuple[Floats, Floats]:
        """As in emmeans, zero is the mean of the cutpoints."""
        gradient = np.r_[1, np.full(len(self.later), -1 / len(self.thresholds))]
        return linear - self.thresholds.mean(), gradient[None, :, None] * np.ones(linear.shape[1])

    def _tails(self, linear: Floats, y: Array) -> tuple[Tail, Tail]:
        """F at the threshold above each row's class, and at the one below it."""
        padded, inner = np.r_[0.0, self.thresholds, 0.0], y <= len(self.later)
        upper = lower_tail(self.link, padded[1:].take(y) - linear)
        lower = lower_tail(self.link, padded.take(y) - linear)
        lowest = np.where(y > 0, lower.log, -np.inf)
        return Tail(*(part * inner for part in upper)), lower._replace(log=lowest)

    def _log_cumulative(self, linear: Floats) -> Floats:
        """(classes + 1, rows): log P(Y < j), from the first class to one beyond the last."""
        logs = lower_tail(self.link, self.thresholds[:, None] - linear).log
        return np.vstack([0 * linear - np.inf, logs, 0 * linear])

    def _by_threshold(self, y: Array, upper: Any, lower: Any) -> Floats:
        """(later thresholds, rows): each row's two values, at the thresholds around its class."""
        values, rows = np.zeros((len(self.later) + 3, len(y))), np.arange(len(y))
        values[1:][y, rows], values[y, rows] = upper, lower
        return values[2:-1]

    def _threshold_hessian(self, y: Array, parts: Floats, weights: Floats | None) -> Floats:
        """A class ties only the two thresholds around it, so this is tridiagonal."""
        classes = len(self.later) + 2
        upper, lower, both = (np.bincount(y, part, classes) for part in weighted(parts, weights))
        beside = np.diag(both[2:-1], 1)
        return np.asarray(np.diag(upper[1:-1] + lower[2:]) + beside + beside.T)

    def _by_class(self, changes: Floats) -> Floats:
        """The gradient of each class's probability, from the change of F at each threshold."""
        count = len(changes)
        signs = np.eye(count + 1, count) - np.eye(count + 1, count, -1)
        gradient = signs[:, :, None] * changes
        gradient[:, 0] = -gradient.sum(axis=1)  # the linear predictor lowers every threshold
        return np.asarray(gradient)


@np.errstate(invalid="ignore")
def _log_between(upper: Floats, lower: Floats) -> Floats:
    """log(F(upper) − F(lower)), from the logs of the two."""
    return upper + log_complement(lower - upper)
