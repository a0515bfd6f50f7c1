"""Sums of the rows by slot, and of the slots by row. Each is the transpose of the other."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.blocks import Block
from formreg.numerics.risk_sets.timeline import COMPETING, EVENT, Places, Timeline


@dataclass(frozen=True)
class Table:
    """Sums with `size` rows, of which each part fills some.

    A batch may meet few of many slots. The parts are added up only once they are as large as the
    table, so that the work grows with the rows, and not with the batches times the slots.
    """

    size: int
    parts: tuple[tuple[slice | Ints, Floats], ...]

    @classmethod
    def of(cls, x: Block | None, values: Floats, codes: Ints, size: int) -> Table:
        """The sums of the values, times the block's columns if there is one."""
        low, high = codes.min(), codes.max() + 1
        if high - low > 2 * len(codes):
            return cls(size, ((codes, (values[None] if x is None else x.expanded() * values).T),))
        if x is None:
            return cls(size, ((slice(low, high), np.bincount(codes - low, values)[:, None]),))
        return cls(size, ((slice(low, high), x.grouped(values, codes - low, high - low)),))

    def __add__(self, other: Table) -> Table:
        both = Table(self.size, self.parts + other.parts)
        if sum(len(sums) for _, sums in both.parts) < 4 * self.size:
            return both
        return Table(self.size, ((slice(None), both.whole()),))

    def whole(self) -> Floats:
        """The (size, columns) sums."""
        totals = np.zeros((self.size, self.parts[0][1].shape[1]))
        scattered = [(codes, sums) for codes, sums in self.parts if not isinstance(codes, slice)]
        if scattered:  # a column at a time, which fits in the processor's cache
            by_column = np.zeros(totals.T.shape)
            for column, total in enumerate(by_column):
                for codes, sums in scattered:
                    np.add.at(total, codes, sums[:, column])
            totals += by_column.T
        for place, sums in self.parts:
            if isinstance(place, slice):
                totals[place] += sums
        return totals


class SlotSums(NamedTuple):
    """Sums of the rows by how they end, and by where they enter if any are late."""

    ending: Table
    entering: Table | None

    @classmethod
    def of(cls, timeline: Timeline, places: Places, values: Floats, x: Block | None) -> SlotSums:
        slots, entries = len(timeline.times), places.entries
        ending = Table.of(x, values, places.ends, slots * timeline.statuses)
        return cls(ending, None if entries is None else Table.of(x, values, entries, slots))

    def totals(self, timeline: Timeline) -> tuple[Floats, Floats]:
        """The (slots, columns) sums at risk, and the (slots, statuses, columns) ones that end."""
        ending = self.ending.whole().reshape(len(timeline.times), timeline.statuses, -1)
        leaving = np.einsum("ijk->ik", ending)
        if self.entering is not None:
            leaving -= timeline.after(self.entering.whole())
        return timeline.onward(leaving), ending


def still_at_risk(timeline: Timeline, ending: Floats) -> Floats:
    """Fine and Gray keep a row at risk after a competing event, until it would be censored.

    This gives the sums of such rows before each slot, over their chance of being uncensored.
    """
    return timeline.before(timeline.through(ending[:, COMPETING] / timeline.uncensored[:, None]))


class Exposure(NamedTuple):
    """Some values of the slots, ready to be summed over those in which a row is at risk."""

    by_end: Floats
    by_entry: Floats

    @classmethod
    def of(cls, timeline: Timeline, values: Floats, spared: Floats) -> Exposure:
        """Both are (slots, k). A row is `spared` that much of the slot of its own event."""
        through = timeline.through(values)
        by_end = np.repeat(through[:, None], timeline.statuses, axis=1)
        by_end[:, EVENT] -= spared
        if timeline.statuses > COMPETING:
            uncensored = timeline.uncensored[:, None]
            by_end[:, COMPETING] += (
                timeline.after(timeline.onward(values * uncensored)) / uncensored
            )
        return cls(by_end.reshape(-1, values.shape[1]), timeline.before(through))

    def of_rows(self, places: Places) -> Floats:
        """The (rows, k) sums."""
        sums = self.by_end.take(places.ends, axis=0)
        if places.entries is not None:
            sums -= self.by_entry.take(places.entries, axis=0)
        return sums
