"""What follows from the sums over the rows at risk: the hazard in each slot, and its derivatives.

With d tied events, Efron's method takes them one after another. Before the one of number l, a
share l / d of their total risk has left. Breslow's method takes that share for zero.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from formreg.numerics.arrays import Floats
from formreg.numerics.risk_sets.slot_sums import Exposure, SlotSums, still_at_risk
from formreg.numerics.risk_sets.timeline import CENSORED, COMPETING, EVENT, Timeline

MOST_TIED = 1_000_000  # the events that are taken apart at one time


@dataclass(frozen=True)
class Hazards:
    """The first column of the sums is that of ones, and so has the total risk.

    Attributes
    ----------
    at_risk : (slots, columns) array
    ending : (slots, statuses, columns) array
    logs : (slots,) array
        The events' weight times the mean log of the risk that each of them met.
    first, second : (2, slots) and (3, slots) arrays
        The same mean of one over that risk, and over its square, times each power of the share.
    """

    timeline: Timeline
    at_risk: Floats
    ending: Floats
    logs: Floats
    first: Floats
    second: Floats

    @classmethod
    def of(cls, timeline: Timeline, sums: SlotSums, efron: bool) -> Hazards:
        at_risk, ending = sums.totals(timeline)
        if timeline.statuses > COMPETING:
            at_risk = at_risk + timeline.uncensored[:, None] * still_at_risk(timeline, ending)
        weights, counts = timeline.weights[:, EVENT], timeline.counts[:, EVENT]
        total, means = np.where(weights > 0, at_risk[:, 0], 1.0), np.zeros((6, len(weights)))
        means[0], means[1], means[3] = np.log(total), 1 / total, total**-2.0
        tied = np.flatnonzero(counts > 1) if efron else np.zeros(0, int)
        for some in np.split(tied, np.flatnonzero(np.diff(counts[tied].cumsum() // MOST_TIED)) + 1):
            if len(some):
                means[:, some] = _in_turn(total[some], ending[some, EVENT, 0], counts[some])
        means *= weights
        return cls(timeline, at_risk, ending, means[0], means[1:3], means[3:])

    @property
    def increments(self) -> Floats:
        """The baseline hazard in each slot."""
        return np.asarray(self.first[0])

    def exposure(self, factors: Floats | float = 1.0) -> Exposure:
        """Each row's cumulative baseline hazard, with a factor for each slot if those are given."""
        return Exposure.of(self.timeline, *(self.first * factors)[:, :, None])

    def mean_squares(self, factors: Floats | float = 1.0) -> Floats:
        """The sum over the events of the outer product of the mean row at risk."""
        with_events = self.timeline.weights[:, EVENT] > 0
        at = slice(None) if with_events.all() else np.flatnonzero(with_events)
        risk, (plain, once, twice) = self.at_risk[at], (self.second * factors)[:, at]
        squares = risk.T @ (plain[:, None] * risk)
        if once.any():
            own = self.ending[at, EVENT]
            mixed = own.T @ (twice[:, None] / 2 * own - once[:, None] * risk)
            squares += mixed + mixed.T
        return np.asarray(squares)

    @property
    def mean_rows(self) -> Floats:
        """(slots, columns): the mean row at risk, which is zero where there is no event."""
        weights = self.timeline.weights[:, EVENT]
        return self._mixed(*self.first / np.where(weights > 0, weights, 1))

    @property
    def slopes(self) -> Floats:
        """(slots, columns): how fast each increment falls as each coefficient rises."""
        return self._mixed(*self.second[:2])

    def slope_exposure(self, columns: Floats) -> Exposure:
        """The same for each row's cumulative hazard, for some combinations of the columns."""
        spared = self._mixed(*self.second[1:]) @ columns
        return Exposure.of(self.timeline, self.slopes @ columns, spared)

    def own_scores(self, columns: Floats) -> Floats:
        """The part of a row's score that depends only on its `Places.ends`."""
        timeline = self.timeline
        found = np.zeros((*timeline.counts.shape, columns.shape[1]))
        found[:, EVENT] = -self.mean_rows @ columns
        if timeline.statuses > COMPETING:
            found += self._through_censoring(columns)
        return found.reshape(-1, columns.shape[1])

    def _through_censoring(self, columns: Floats) -> Floats:
        """A row also moves Fine and Gray's scores through the estimated chances of censoring."""
        timeline, uncensored = self.timeline, self.timeline.uncensored[:, None]
        earlier = still_at_risk(timeline, self.ending)
        later = timeline.onward(uncensored * np.c_[self.increments, self.slopes @ columns])
        at_risk = timeline.onward(timeline.weights.sum(axis=1))[:, None]
        pull = ((earlier @ columns) * later[:, :1] - earlier[:, :1] * later[:, 1:]) / at_risk
        expected = timeline.through(pull * timeline.weights[:, [CENSORED]] / at_risk)
        found = np.repeat(-expected[:, None], timeline.statuses, axis=1)
        found[:, CENSORED] += pull
        return found

    def _mixed(self, of_risk: Floats, of_own: Floats) -> Floats:
        return np.asarray(of_risk[:, None] * self.at_risk - of_own[:, None] * self.ending[:, EVENT])


def _in_turn(total: Floats, own: Floats, counts: Floats) -> Floats:
    """The means of `Hazards` over the tied events of some slots."""
    whole = counts.round().astype(np.intp)
    starts = np.cumsum(whole) - whole
    shares = (np.arange(whole.sum()) - starts.repeat(whole)) / whole.repeat(whole)
    risks = total.repeat(whole) - shares * own.repeat(whole)
    once, twice = 1 / risks, risks**-2.0
    terms = (np.log(risks), once, shares * once, twice, shares * twice, shares**2 * twice)
    return np.asarray(np.array([np.add.reduceat(term, starts) for term in terms]) / whole)
