"""Kaplan and Meier's, and Aalen and Johansen's, estimates in each slot, and their variances.

A row's influence on an estimate P(t) is A - P(t) B, and on the area R(t) under the curve it is
t A - R(t) B - C. Each of A, B and C is a sum over the slots up to t. So the covariance of those
three sums gives the errors of the curve and of its restricted mean at every time.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.risk_sets.slot_sums import SlotSums
from formreg.numerics.risk_sets.timeline import COMPETING, EVENT, Timeline

RiskSums = tuple[SlotSums, SlotSums]


def risk_sums(
    timeline: Timeline, y: Floats, counts: Floats | None, weights: Floats | None
) -> RiskSums:
    """Some rows' copies and weights, by the slots in which they enter and end."""
    places, ones = timeline.places(y), np.ones(len(y))
    return (
        SlotSums.of(timeline, places, weighted(ones, counts), None),
        SlotSums.of(timeline, places, weighted(ones, weights), None),
    )


@dataclass(frozen=True)
class Steps:
    """The curves of each stratum: one of survival, or one for each of several causes.

    Attributes
    ----------
    at_risk, surviving : (slots,) array
        The weight at risk, and the part of it that has no event in the slot.
    """

    timeline: Timeline
    at_risk: Floats
    surviving: Floats

    @classmethod
    def of(cls, timeline: Timeline, sums: RiskSums | None) -> Steps:
        """`sums` are needed only if some rows enter late."""
        if sums is None:
            ending = (timeline.counts, timeline.weights)
            copies, at_risk = (timeline.onward(own.sum(axis=1)) for own in ending)
        else:
            copies, at_risk = (own.totals(timeline)[0][:, 0] for own in sums)
        # Counts are exact, where a difference of weights may leave a trace.
        anyone = copies > timeline.counts[:, EVENT:].sum(axis=1)
        return cls(timeline, at_risk, anyone * (at_risk - timeline.weights[:, EVENT:].sum(axis=1)))

    @property
    def competing(self) -> bool:
        return self.timeline.statuses > COMPETING

    @cached_property
    def hazards(self) -> Floats:
        """(slots, causes)."""
        return np.asarray(self.timeline.weights[:, EVENT:] / self.at_risk[:, None])

    @cached_property
    def survival(self) -> Floats:
        """The chance of no event of any cause."""
        return self.timeline.product(np.where(self.surviving > 0, self.hazards.sum(axis=1), 1.0))

    @cached_property
    def estimates(self) -> Floats:
        """(slots, curves)."""
        if not self.competing:
            return self.survival[:, None]
        reaching = self.timeline.before(self.survival, 1.0)
        return self.timeline.through(reaching[:, None] * self.hazards).clip(0, 1)

    @cached_property
    def areas(self) -> Floats:
        """The areas under the curves from time zero."""
        timeline = self.timeline
        widths = timeline.times - timeline.before(timeline.times)
        heights = timeline.before(self.estimates, 1.0 - self.competing)
        return timeline.through(widths[:, None] * heights)

    @cached_property
    def jumps(self) -> Floats:
        """(slots, statuses, curves, 3): what a unit of weight adds to A, B and C as it ends."""
        timeline = self.timeline
        jumps = np.zeros((len(self.at_risk), timeline.statuses, self.estimates.shape[1], 3))
        a, b, c = np.moveaxis(jumps[:, EVENT:], -1, 0)
        b += (1 / np.where(self.surviving > 0, self.surviving, np.inf))[:, None, None]
        if self.competing:
            share = timeline.before(self.survival, 1.0) / self.at_risk
            a += b * self.estimates[:, None] + share[:, None, None] * np.eye(a.shape[1])
        c += a * timeline.times[:, None, None] - b * self.areas[:, None]
        return jumps

    @cached_property
    def expected(self) -> Floats:
        """(slots, curves, 3): the mean jump of those at risk, which each of them gives back."""
        return np.asarray(np.einsum("js,jsck->jck", self.hazards, self.jumps[:, EVENT:]))

    def greenwood(self) -> Floats:
        """The (slots, curves, 3, 3) covariances of the sums, if weights count independent rows."""
        own = np.einsum("js,jsck,jscl->jckl", self.timeline.weights, self.jumps, self.jumps)
        mean = np.einsum("j,jck,jcl->jckl", self.at_risk, self.expected, self.expected)
        return self.timeline.through(own - mean)

    def variances(self, covariances: Floats) -> Floats:
        """(slots, curves, 3): the estimate's variance, its covariance with the area, the area's."""
        ones = np.ones_like(self.estimates)
        height = np.stack([ones, -self.estimates, 0 * ones], axis=-1)
        area = np.stack([self.timeline.times[:, None] * ones, -self.areas, -ones], axis=-1)
        pairs = ((height, height), (height, area), (area, area))
        return np.stack([np.einsum("jck,jckl,jcl->jc", u, covariances, v) for u, v in pairs], -1)
