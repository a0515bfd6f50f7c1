"""One group's finished curve, which can be read at any time."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from formreg.models.survival.curves.steps import Steps
from formreg.numerics.arrays import Floats, Ints, Mask, ratio
from formreg.numerics.risk_sets.timeline import COMPETING, ROUNDING, Timeline


class Estimate(NamedTuple):
    """Estimates, with their errors and limits in the same shape."""

    estimate: Floats
    std_error: Floats
    conf_low: Floats
    conf_high: Floats


@dataclass(frozen=True)
class Curve:
    """A step function of survival, or one of the cumulative incidence of each cause.

    Attributes
    ----------
    ended : (times, statuses) array
        The weight that is censored at each time, and that has each cause's event.
    estimates, variances : array
        As in `Steps`.
    starts, entered : array
        The times at which rows come to be at risk, and their weights.
    tolerance : float
        Times that differ by no more are the same.
    """

    times: Floats
    ended: Floats
    estimates: Floats
    variances: Floats
    starts: Floats
    entered: Floats
    tolerance: float

    @property
    def competing(self) -> bool:
        return bool(self.ended.shape[1] > COMPETING)

    @property
    def exhausted(self) -> float:
        """The time at which nobody is left free of an event, or infinity."""
        if self.competing:
            return float(self.times[self.estimates.sum(axis=1) > 1 - 1e-12].min(initial=np.inf))
        return float(self.times[self.estimates[:, 0] == 0].min(initial=np.inf))

    def known(self, times: Floats) -> Mask:
        """Whether follow-up says anything of these times. An exhausted curve is final."""
        return np.asarray((times <= self.times[-1] + self.tolerance) | (self.exhausted < np.inf))

    def at(self, times: Floats, alpha: float) -> Estimate:
        """(times, curves) estimates with intervals on the log scale. NaN beyond follow-up."""
        passed = self._passed(times)
        estimate = np.where(self.known(times)[:, None], self._heights[passed], np.nan)
        error = np.sqrt(_from(0.0, self.variances[..., 0])[passed].clip(0))
        # Once nobody is left, the formula's zero would claim a certainty that is not there.
        error[np.isnan(estimate) | ((estimate == 0) & (not self.competing))] = np.nan
        spread = np.exp(-ndtri(alpha / 2) * np.where(error == 0, 0.0, ratio(error, estimate)))
        return Estimate(estimate, error, estimate / spread, np.minimum(estimate * spread, 1))

    def at_risk(self, times: Floats) -> Floats:
        """The weight at risk. At time zero, that is of the rows that start there."""
        entered = np.searchsorted(self.starts, (times - self.tolerance).clip(0), "right")
        gone = np.searchsorted(self.times, times - self.tolerance)
        ending, waiting = _onward(self.ended.sum(axis=1))[gone], _onward(self.entered)[entered]
        return np.where(ending - waiting > 1e-12 * ending, ending - waiting, 0.0)

    def events(self, times: Floats) -> Floats:
        """(times, causes): the events up to each of some rising times, since the one before."""
        bins = np.searchsorted(times + self.tolerance, self.times)
        sums = [np.bincount(bins, own, len(times) + 1)[:-1] for own in self.ended.T[1:]]
        return np.transpose(sums)

    def medians(self, alpha: float) -> Floats:
        """(3, curves): when the curves reach a half, and when the limits of their bands do."""
        estimate, _, low, high = self.at(self.times, alpha)
        falling = 1 - np.array([estimate, high, low]) if self.competing else (estimate, low, high)
        return np.array([[_halfway(self.times, own) for own in part.T] for part in falling])

    def area(self, horizon: float, alpha: float) -> Estimate:
        """The area under each curve up to a time, with a symmetric interval."""
        edges = np.append(_from(0.0, self.times).clip(max=horizon), horizon)
        area = np.diff(edges) @ self._heights
        passed = np.searchsorted(self.times, horizon, "right")
        rest = horizon - edges[passed]
        error = np.sqrt((_from(0.0, self.variances)[passed] @ [rest**2, 2 * rest, 1]).clip(0))
        area, error = np.where(self.known(np.array(horizon)), [area, error], np.nan)
        reach = -ndtri(alpha / 2) * error
        return Estimate(area, error, (area - reach).clip(0), (area + reach).clip(max=horizon))

    @property
    def _heights(self) -> Floats:
        return _from(1.0 - self.competing, self.estimates)

    def _passed(self, times: Floats) -> Ints:
        return np.searchsorted(self.times, times + self.tolerance, "right")


def curves_of(steps: Steps, covariances: Floats, entries: Timeline | None) -> tuple[Curve, ...]:
    """Each stratum's curve. `entries` is the timeline of the rows' starts, if they have any."""
    timeline, variances, curves = steps.timeline, steps.variances(covariances), []
    for group, bounds in enumerate(pairwise(timeline.bounds)):
        own = slice(*bounds)
        starts, entered = np.zeros(1), timeline.weights[own].sum().reshape(1)
        if entries is not None:
            late = slice(*entries.bounds[group : group + 2])
            starts, entered = entries.times[late], entries.weights[late, 0]
        parts = (timeline.times, timeline.weights, steps.estimates, variances)
        times, ended, estimates, spread = (part[own] for part in parts)
        curves.append(Curve(times, ended, estimates, spread, starts, entered, timeline.tolerance))
    return tuple(curves)


def _from(first: float, values: Floats) -> Floats:
    """The values, after the one that holds before the first time."""
    return np.concatenate([np.full_like(values[:1], first), values])


def _onward(values: Floats) -> Floats:
    return np.append(values[::-1].cumsum()[::-1], 0.0)


def _halfway(times: Floats, falling: Floats) -> float:
    """Where a curve stays at exactly a half and then falls, this is the middle of that stretch."""
    reached, passed = (times[falling < 0.5 + slack] for slack in (ROUNDING, -ROUNDING))
    if not len(reached):
        return np.nan
    return float((reached[0] + passed[0]) / 2 if len(passed) else reached[0])
