"""A panel as tables of periods by units, with the period in which each unit is first treated."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, DataWarning, Note, counted, listed
from formreg.data.columns.column import Column
from formreg.data.groups import Grouping
from formreg.data.sample import Choice, Piece, Sample
from formreg.design.rows import DesignRows
from formreg.models.repeated.schedule import Schedule
from formreg.numerics.arrays import Floats, Ints, Mask, weighted

IN_MEMORY = "did"


class Roles(NamedTuple):
    """The names of a panel's columns."""

    unit: str
    time: str
    treated: str


@dataclass(frozen=True)
class Panel:
    """The units that were ever seen untreated.

    Attributes
    ----------
    rows : (periods, units) int array
        The place of each among the fitted rows, or -1.
    starts : (units,) int array
        The first treated period, or the number of periods for a unit that is never treated.
    x : (columns, periods, units) array
        The design, with roughly centred columns.
    y, weights : (periods, units) arrays
        Like `x`, they mean nothing where there is no row.
    always : int
        The number of units that are treated from the start, and so left out.
    """

    periods: pd.Index
    rows: Ints
    starts: Ints
    x: Floats
    y: Floats
    weights: Floats
    always: int

    @classmethod
    def of(cls, rows: DesignRows, roles: Roles) -> Panel:
        """A row with no outcome still tells when its unit's treatment starts."""
        sample, encoded = rows.sample, rows.encoded(IN_MEMORY)
        choice = Choice((roles.unit, roles.time), subset=sample.choice.subset)
        every = Sample(sample.source, choice, (roles.treated,)).piece("")
        units, times = (every.column(name).labels() for name in (roles.unit, roles.time))
        schedule = Schedule.of(roles.time, times, True)
        seen, periods = _used(schedule.places(times), len(schedule.labels))
        status = np.full((len(seen), len(units.levels)), -1, np.int8)
        status[periods, units.values] = _flags(roles.treated, every.column(roles.treated))
        if np.count_nonzero(status >= 0) < every.size:
            _refuse_repeats(roles, every, periods * len(units.levels) + units.values)
        starts = _starts(roles, status, units.levels)

        places = np.full(every.chunk.size, -1)
        places[encoded.piece.places] = np.arange(rows.size)
        table = np.full(status.shape, -1)
        table[periods, units.values] = places[every.places]
        present, before = (table >= 0).any(axis=0), (status == 0).any(axis=0)
        kept = np.flatnonzero(present & before)
        x = rows.coding.columns(encoded.block(slice(None), shifted=True))
        assert encoded.y is not None
        y = encoded.y if encoded.offset is None else encoded.y - encoded.offset
        weights, always = (
            weighted(np.ones(rows.size), encoded.piece.weights),
            int((present & ~before).sum()),
        )
        table = table.take(kept, axis=1)
        x, y, weights = (own.take(table, axis=-1) for own in (x, y, weights))
        return cls(schedule.labels[seen], table, starts[kept], x, y, weights, always)

    @cached_property
    def first(self) -> tuple[Ints, Ints]:
        """The place in a table of each unit's first fitted row."""
        return (self.rows >= 0).argmax(axis=0), np.arange(len(self.starts))

    @property
    def steady(self) -> bool:
        """Whether each unit has the same covariates and weight in every period."""
        first, seen = self.first, self.rows >= 0
        varying = (own for own in (*self.x, self.weights) if own.min() < own.max())
        return not any(((own != own[first]) & seen).any() for own in varying)

    @property
    def have_bases(self) -> Mask:
        """The units that are seen just before their start. No other treated one is in any cell."""
        return np.asarray(self.rows[self.starts - 1, np.arange(len(self.starts))] >= 0)

    @property
    def clock(self) -> Floats:
        """What event times are differences of: the periods if they are numbers, or else steps."""
        numeric = self.periods.dtype.kind in "iuf"
        return (
            self.periods.to_numpy(np.result_type(self.periods.dtype, int))
            if numeric
            else np.arange(len(self.periods))
        )

    def notes(self, roles: Roles) -> list[Note]:
        always = (
            f"Dropped {counted(self.always, 'unit')} in which {roles.treated} is 1 from the start. "
            "Such a unit has no earlier period to compare with."
        )
        count = int((~self.have_bases & (self.starts < len(self.periods))).sum())
        baseless = (
            f"The effects leave out {counted(count, 'treated unit')} with no complete row in the "
            f"period just before {roles.treated} is first 1."
        )
        return [
            Note(DataWarning, text) for text, n in ((always, self.always), (baseless, count)) if n
        ]

    def clusters(self, sample: Sample) -> Ints | None:
        """Each unit's cluster, if the sample has groups."""
        if not sample.groups:
            return None
        codes = Grouping.of(sample, sample.groups[0]).codes(sample.piece(""))
        own = codes[self.rows[self.first]]
        if len(sample.groups) > 1 or ((codes[self.rows] != own) & (self.rows >= 0)).any():
            raise DataError("groups= must be one column, which holds each unit whole.")
        return _used(own, own.max() + 1)[1]


def _used(codes: Ints, count: int) -> tuple[Ints, Ints]:
    """The codes that occur, and each one's place among those."""
    seen = np.bincount(codes, minlength=count) > 0
    return np.flatnonzero(seen), (np.cumsum(seen) - 1)[codes]


def _flags(name: str, column: Column) -> Mask:
    labels = column.labels()
    if labels.missing is not None and labels.missing.any():
        raise DataError(
            f"{name} is missing in {counted(labels.missing.sum(), 'row')}. It must be 0 wherever "
            "a unit is not yet treated, or is never treated, so fill it."
        )
    levels = labels.levels.tolist()
    if others := [
        levels[code] for code in _used(labels.values, len(levels))[0] if levels[code] not in (0, 1)
    ]:
        raise DataError(
            f"{name} must be 0 or 1 in each row, and has {listed(others)}. From the period of "
            "the first treatment, make it as in df['year'] >= df['first']."
        )
    return np.array([level == 1 for level in levels])[labels.values]


def _refuse_repeats(roles: Roles, piece: Piece, keys: Ints) -> None:
    twice = pd.Index(keys).duplicated()
    unit, time = (piece.column(name).labels() for name in roles[:2])
    first = np.argmax(twice)
    raise DataError(
        f"A unit has a period twice in {counted(twice.sum(), 'row')}, as {roles.unit} = "
        f"{unit.levels[unit.values[first]]} has at {roles.time} = "
        f"{time.levels[time.values[first]]}. Keep one row for each, or average them."
    )


def _starts(roles: Roles, status: Ints, labels: pd.Index) -> Ints:
    since = np.logical_or.accumulate(status == 1, axis=0)
    if (reverses := (since & (status == 0)).any(axis=0)).any():
        raise DataError(
            f"{roles.treated} reverses, from 1 back to 0, in {counted(reverses.sum(), 'unit')}, "
            f"such as {labels[reverses][0]}. did needs a treatment that stays. For the effect of "
            "ever having been treated, carry the 1 forward."
        )
    return np.asarray(len(status) - since.sum(axis=0))
