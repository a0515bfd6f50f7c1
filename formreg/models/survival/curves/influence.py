"""Robust covariances of curves: the squares of each row's or cluster's influence, at every time.

A unit's influence is what it has settled, less its weight at risk times the expected jumps so far.
Those two change only where one of its rows enters or ends, so no table of units by times is built.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from formreg.models.survival.curves.steps import Steps
from formreg.numerics.arrays import Floats, Ints, weighted
from formreg.numerics.blocks import Cells
from formreg.numerics.risk_sets.slot_sums import Table
from formreg.numerics.risk_sets.timeline import Timeline

BLOCK = 100_000  # changes whose squares are in memory at once


@dataclass(frozen=True)
class Changes:
    """What changes in each cluster and slot. A key is cluster × slots + slot."""

    parts: tuple[tuple[Ints, Floats], ...]

    def __add__(self, other: Changes) -> Changes:
        """They are added up only when they have doubled, so that the work grows with the rows."""
        both = Changes(self.parts + other.parts)
        sizes = [len(keys) for keys, _ in both.parts]
        return both if sum(sizes) < 2 * sizes[0] else Changes((both.whole(),))

    def whole(self) -> tuple[Ints, Floats]:
        """The distinct keys in order, and their sums."""
        keys, values = map(np.concatenate, zip(*self.parts, strict=True))
        distinct, codes = np.unique(keys, return_inverse=True)
        return distinct, np.asarray(Cells(codes, len(distinct)).transposed(None) @ values)


class Influence(NamedTuple):
    """What a unit of weight changes as it enters a slot, and as it ends in one with a status.

    The last axis has the three sums of `Steps`, and then the weight at risk.
    """

    timeline: Timeline
    expected: Floats
    entering: Floats
    ending: Floats

    @classmethod
    def of(cls, steps: Steps) -> Influence:
        timeline = steps.timeline
        expected = timeline.through(steps.expected)
        ending = _beside(steps.jumps - expected[:, None], -1.0)
        entering = _beside(timeline.before(expected), 1.0)
        return cls(timeline, expected, entering, ending.reshape(-1, *entering.shape[1:]))

    def of_rows(self, y: Floats, counts: Floats | None, weights: Floats | None) -> Table:
        """The changes in the sum of squares by slot, where each copy of a row is a unit."""
        slots, entering, ending = self._changes(y)
        copies = weighted(np.ones(len(y)), counts)
        scale = copies if weights is None else weights**2 / copies
        first = _squares(entering) * scale[:, None]
        last = _squares(entering + ending) * scale[:, None] - first
        return Table(len(self.timeline.times), ((slots, np.concatenate([first, last])),))

    def of_clusters(self, y: Floats, weights: Floats | None, clusters: Ints) -> Changes:
        """These rows' part in the changes of their clusters."""
        slots, *changes = self._changes(y)
        values = [weighted(own.reshape(len(y), -1).T, weights).T for own in changes]
        keys = np.tile(clusters.astype(np.int64), 2) * len(self.timeline.times) + slots
        return Changes(((keys, np.concatenate(values)),))

    def covariances(self, found: Table | Changes) -> Floats:
        """Those of the three sums, as (slots, curves, 3, 3)."""
        table = found if isinstance(found, Table) else self._squared(found)
        squares = self.timeline.through(table.whole()).reshape(*self.entering.shape, 4)
        identity = np.broadcast_to(np.eye(3), (*self.expected.shape, 3))
        settle = np.concatenate([identity, -self.expected[..., None]], axis=-1)
        return np.asarray(settle @ squares @ settle.swapaxes(-1, -2))

    def _changes(self, y: Floats) -> tuple[Ints, Floats, Floats]:
        """The rows' first slots and then their last ones, and what changes in each."""
        timeline = self.timeline
        places = timeline.places(y)
        first = timeline.bounds[places.strata] if places.entries is None else places.entries
        slots = np.concatenate([first, places.ends // timeline.statuses])
        return slots, self.entering[first], self.ending[places.ends]

    def _squared(self, changes: Changes) -> Table:
        size, (keys, values) = len(self.timeline.times), changes.whole()
        clusters, slots = np.divmod(keys, size)
        runs = clusters * len(self.timeline.bounds) + self.timeline.strata[slots]
        after = pd.DataFrame(values).groupby(runs).cumsum().to_numpy()
        states = [own.reshape(len(keys), -1, 4) for own in (after, after - values)]
        table = Table(size, ())
        for start in range(0, len(keys), BLOCK):
            now, before = (_squares(own[start : start + BLOCK]) for own in states)
            table += Table(size, ((slots[start : start + BLOCK], now - before),))
        return table


def _beside(sums: Floats, weight: float) -> Floats:
    return np.concatenate([sums, np.full_like(sums[..., :1], weight)], axis=-1)


def _squares(states: Floats) -> Floats:
    return np.asarray(states[..., None] * states[..., None, :]).reshape(len(states), -1)
