"""Harrell's concordance: how often the row that has the event had the higher risk of a pair."""

from __future__ import annotations

import numpy as np

from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.risk_sets.timeline import COMPETING, EVENT, Places, Timeline


def concordant_pairs(
    timeline: Timeline, places: Places, risks: Floats, weights: Floats
) -> tuple[float, float]:
    """The weight of the concordant pairs, with half of the tied ones, and that of all pairs.

    An event is paired with the others who are at risk then, but not with events at the same time.
    A competing event leaves its row at risk for good.
    """
    slots, status = np.divmod(places.ends, timeline.statuses)
    stratum_ends = timeline.bounds[np.searchsorted(timeline.bounds, slots, "right")]
    leaving = np.where(status == COMPETING, 2 * stratum_ends - 1, 2 * slots + (status != EVENT))
    ranks, events = np.unique(risks, return_inverse=True)[1], places.events
    spans, own = (2 * slots[events] + 1, 2 * stratum_ends[events]), ranks[events]
    found = _lower_and_all(leaving, ranks, weights, spans, own)
    if places.entries is not None:  # those who enter later were counted too
        found -= _lower_and_all(2 * places.entries, ranks, weights, spans, own)
    concordant, pairs = found @ weights[events]
    return float(concordant), float(pairs)


def _lower_and_all(
    keys: Ints, ranks: Ints, weights: Floats, spans: tuple[Ints, Ints], own: Ints
) -> Floats:
    """For each span of keys, the weight of its rows that rank below `own`, and of all of them.

    The rows are split by each bit of their rank in turn, and a span follows the bits of its own
    rank. That is a wavelet matrix, which takes n log n steps and no loop over the rows.
    """
    order = np.argsort(keys, kind="stable")
    low, high = (np.searchsorted(keys[order], end) for end in spans)
    ranks, weights = ranks[order], weights[order]

    def within(values: Floats) -> Floats:
        totals = np.r_[0, np.cumsum(values)]
        return np.asarray(totals[high] - totals[low])

    every, lower = within(weights), np.zeros(len(own))
    for bit in reversed(range(int(ranks.max()).bit_length())):
        clear, above = (ranks >> bit) & 1 == 0, (own >> bit) & 1 == 1
        lower += above * within(weights * clear)
        zeros = np.r_[0, np.cumsum(clear)]
        low, high = (np.where(above, zeros[-1] + at - zeros[at], zeros[at]) for at in (low, high))
        ranks, weights = (np.concatenate([v[clear], v[~clear]]) for v in (ranks, weights))
    return np.array([lower + within(weights) / 2, every])
