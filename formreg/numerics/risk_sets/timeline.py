"""The distinct times of each stratum. Each is a slot, and a row is at risk in a run of slots.

The rows are never sorted. They are summed by slot, which merges across batches, and the sums over
the rows at risk are then running totals of that table.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, counted
from formreg.numerics.arrays import Floats, Ints, Mask

# The columns of a response of times. A row is at risk after its start, up to and at its stop.
START, STOP, STATUS, STRATUM = range(4)
CENSORED, EVENT, COMPETING = range(3)
ROUNDING = 1.5e-8  # times that differ by this share of a typical one are tied, as in R
MOST_LOOKED_UP = 8  # the entries for each slot in a table of all strata by all times


@dataclass(frozen=True)
class Endings:
    """The rows that end at each stratum and time, as (slots, 2, statuses) copies and weights."""

    strata: Ints
    times: Floats
    totals: Floats

    @classmethod
    def of(cls, y: Floats, counts: Floats | None, weights: Floats | None, statuses: int) -> Endings:
        """Any later statuses are joined to the last one."""
        slots, strata, times = _distinct(y[:, STRATUM].astype(np.intp), y[:, STOP])
        codes = slots * statuses + np.minimum(y[:, STATUS], statuses - 1).astype(np.intp)
        sums = [np.bincount(codes, own, len(times) * statuses) for own in (counts, weights)]
        return cls(strata, times, np.reshape(sums, (2, -1, statuses)).swapaxes(0, 1).astype(float))

    def __add__(self, other: Endings) -> Endings:
        parts = zip(vars(self).values(), vars(other).values(), strict=True)
        return _regrouped(*map(np.concatenate, parts))


class Places(NamedTuple):
    """Where some rows are. `ends` is the last slot times the number of statuses, plus the status.

    `entries` is the first slot, or None if every row is at risk from the beginning.
    """

    ends: Ints
    entries: Ints | None
    events: Mask
    strata: Ints


@dataclass(frozen=True)
class Timeline:
    """Slots in the order of their strata, and then of their times.

    Attributes
    ----------
    counts, weights : (slots, statuses) array
        The number of rows that end in each way, and their weight.
    """

    strata: Ints
    times: Floats
    counts: Floats
    weights: Floats
    tolerance: float

    @classmethod
    def of(cls, endings: Endings) -> Timeline:
        """Times that differ only by rounding become the earliest of them."""
        distinct = np.unique(endings.times)
        # Dates as seconds are huge, so their range is then a better measure than their size.
        tolerance = ROUNDING * min(np.median(np.abs(distinct)), np.ptp(distinct) or np.inf)
        if not (apart := np.diff(distinct, prepend=-np.inf) > tolerance).all():
            earliest = distinct[apart]
            times = earliest[np.searchsorted(earliest, endings.times, "right") - 1]
            endings = _regrouped(endings.strata, times, endings.totals)
        counts, weights = endings.totals.swapaxes(0, 1)
        return cls(endings.strata, endings.times, counts, weights, float(tolerance))

    @property
    def statuses(self) -> int:
        return int(self.counts.shape[1])

    @cached_property
    def bounds(self) -> Ints:
        """Where each stratum's slots start, and then where the last one's end."""
        return np.flatnonzero(np.diff(self.strata, prepend=-1, append=-1))

    def places(self, y: Floats) -> Places:
        """Those of some of the rows that the timeline was made from."""
        strata = y[:, STRATUM].astype(np.intp)
        last = self.slots_through(strata, y[:, STOP]) - 1
        status = np.minimum(y[:, STATUS], self.statuses - 1).astype(np.intp)
        entries = None
        if y[:, START].max() > -np.inf:
            entries = self.slots_through(strata, y[:, START] + self.tolerance)
            if empty := int(np.count_nonzero(entries > last)):
                raise DataError(
                    f"The start and the stop differ only by rounding in {counted(empty, 'row')}, "
                    "which are then never at risk. Drop those rows, or give them a length."
                )
        return Places(last * self.statuses + status, entries, status == EVENT, strata)

    def slots_through(self, strata: Ints, times: Floats) -> Ints:
        """The number of slots in earlier strata, and in these ones up to these times."""
        distinct, keys = self._keys
        # Times are often whole days, and a search for each row would cost more than a Newton step.
        codes, own = pd.factorize(times)
        ranks = np.asarray(np.searchsorted(distinct, own, "right")[codes])
        if len(self.bounds) == 2:
            return ranks
        wanted = strata * (len(distinct) + 1) + ranks
        if keys[-1] > MOST_LOOKED_UP * len(keys):
            return np.asarray(np.searchsorted(keys, wanted))
        return np.asarray(self._keys_below.take(wanted, mode="clip"))

    def through(self, values: Floats) -> Floats:
        """The running total of (slots, ...) values within each stratum, up to and with a slot."""
        return _running(values, self.bounds)

    def onward(self, values: Floats) -> Floats:
        """The same from a slot to the stratum's end."""
        return _running(values[::-1], len(values) - self.bounds[::-1])[::-1]

    def before(self, totals: Floats, first: float = 0.0) -> Floats:
        """The totals of each slot's predecessor in its stratum."""
        moved = np.roll(totals, 1, axis=0)
        moved[self.bounds[:-1]] = first
        return moved

    def after(self, totals: Floats) -> Floats:
        """Those of its successor."""
        moved = np.roll(totals, -1, axis=0)
        moved[self.bounds[1:] - 1] = 0
        return moved

    @np.errstate(divide="ignore")
    def product(self, hazards: Floats) -> Floats:
        """The running product of one less each hazard, which is Kaplan and Meier's estimate."""
        return np.exp(self.through(np.log1p(-hazards.clip(0, 1))))

    @cached_property
    def uncensored(self) -> Floats:
        """The chance of not having been censored before each slot, by Kaplan and Meier."""
        hazards = self.weights[:, CENSORED] / self.onward(self.weights.sum(axis=1))
        return self.before(self.product(hazards), 1.0)

    @cached_property
    def _keys(self) -> tuple[Floats, Ints]:
        """The distinct times, and a number for each slot that rises with the stratum and time."""
        distinct, ranks = np.unique(self.times, return_inverse=True)
        return distinct, self.strata * (len(distinct) + 1) + ranks

    @cached_property
    def _keys_below(self) -> Ints:
        """The number of keys below each whole number."""
        return np.cumsum(np.bincount(self._keys[1] + 1))


def _distinct(strata: Ints, times: Floats) -> tuple[Ints, Ints, Floats]:
    """Each row's slot, with each slot's stratum and time."""
    codes, distinct = pd.factorize(times, sort=True)
    if not strata.any():
        return codes, np.zeros(len(distinct), np.intp), distinct
    slots, keys = pd.factorize(strata * len(distinct) + codes, sort=True)
    return slots, keys // len(distinct), distinct[keys % len(distinct)]


def _regrouped(strata: Ints, times: Floats, totals: Floats) -> Endings:
    slots, strata, times = _distinct(strata, times)
    sums = [np.bincount(slots, column) for column in totals.reshape(len(totals), -1).T]
    return Endings(strata, times, np.transpose(sums).reshape(-1, *totals.shape[1:]))


def _running(values: Floats, bounds: Ints) -> Floats:
    """One total over all strata would lose a small stratum's digits to those before it.

    So long strata are summed one by one, and the short ones together, a slot at a time.
    """
    if len(bounds) > len(values):  # each has one slot, as matched sets do
        return values
    totals, lengths = values.copy(), np.diff(bounds)
    long = lengths**2 > len(values)
    for start, stop in zip(bounds[:-1][long], bounds[1:][long], strict=True):
        np.cumsum(values[start:stop], axis=0, out=totals[start:stop])
    starts, lengths = bounds[:-1][~long], lengths[~long]
    for step in range(1, lengths.max(initial=0)):
        starts, lengths = starts[lengths > step], lengths[lengths > step]
        totals[starts + step] += totals[starts + step - 1]
    return totals
