"""A frame's columns as numbers or codes, and which of them can inform an imputation."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from formreg.base.errors import DataError
from formreg.numerics.arrays import Floats, Ints

MOST_LEVELS = 50  # unless the column is asked for by name
NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")
TIMES = ("datetime64", "datetime", "date", "timedelta64", "timedelta", "period")
NAMED_AS_ID = re.compile(r"(\b|_)(?i:id)$|[a-z]I[Dd]$")


@dataclass(frozen=True)
class Variable:
    """A column with one value for each unit, which is a row or a subject.

    Attributes
    ----------
    values : array
        Numbers, or the codes of `levels` labels. NaN is missing.
    units, rows : int arrays
        Each row's unit, or -1 for a row of another visit, and the row that has each unit's value.
    visit : str or None
        Words for the visit, if the variable is a column at just one.
    """

    name: str
    values: Floats
    levels: int
    units: Ints
    rows: Ints
    visit: str | None = None

    @classmethod
    def of(cls, name: str, values: Floats, levels: int = 0) -> Variable:
        return cls(name, values, levels, np.arange(len(values)), np.arange(len(values)))

    def at(self, rows: Ints, units: Ints, visit: str | None = None) -> Variable:
        """The variable of other units, whose values are in these rows, or are missing at -1."""
        values = np.where(rows < 0, np.nan, self.values[rows])
        if self.levels:  # a level that none of them has cannot be drawn
            seen = ~np.isnan(values)
            values[seen] = np.unique(values[seen], return_inverse=True)[1]
        levels = self.levels and int(np.nanmax(values, initial=0)) + 1
        return replace(self, values=values, levels=levels, units=units, rows=rows, visit=visit)

    @cached_property
    def seen(self) -> Ints:
        return np.flatnonzero(~np.isnan(self.values))

    @cached_property
    def gaps(self) -> Ints:
        return np.flatnonzero(np.isnan(self.values))

    @cached_property
    def coded(self) -> Floats:
        """(columns, units): the standardised number, or centred dummies of all but one level."""
        coded = self.values[None]
        if self.levels:
            coded = 1.0 * (coded == np.arange(1, self.levels)[:, None])
        elif not np.ptp(self.values[self.seen]):
            return coded[:0]
        seen = coded[:, self.seen]
        return np.asarray((coded - seen.mean(1)[:, None]) / (1 if self.levels else seen.std()))

    @property
    def title(self) -> str:
        return f"{self.name!r} at {self.visit}" if self.visit else repr(self.name)


def as_variable(name: str, series: pd.Series) -> Variable:
    """Dates count as numbers. Codes follow the labels' order, so that the rows' does not matter."""
    seen, values = series.notna().to_numpy(), np.full(len(series), np.nan)
    observed = series[seen]
    if not _is_quantity(observed):
        values[seen] = codes_of(observed)
        return Variable.of(name, values, int(np.nanmax(values, initial=0)) + 1)
    if infer_dtype(observed) in TIMES:
        codes, times = pd.factorize(observed, sort=True)
        values[seen] = pd.Index(times.tolist()).map(_seconds).to_numpy(float)[codes]
    else:
        values[seen] = observed.to_numpy(float)
    if np.isinf(values).any():
        raise DataError(f"{name!r} has infinite values. Replace them with NaN to impute them.")
    return Variable.of(name, values)


def codes_of(labels: pd.Series) -> Ints:
    """Codes from 0 with none unused, in the order of the labels' text."""
    codes, levels = pd.factorize(labels)
    return np.asarray(np.argsort(np.argsort([repr(level) for level in levels]))[codes])


def cause_to_leave_out(name: str, series: pd.Series, asked_for: bool) -> str:
    """Why a column can say nothing of the others, or "" if it can."""
    observed = series.dropna()
    try:
        count = observed.nunique()
    except TypeError:
        return "holds lists or other objects"
    if _is_quantity(observed):
        unique = count == len(series) > 10 and infer_dtype(observed) in ("integer", "floating")
        if unique and not asked_for and not ((numbers := observed.to_numpy(float)) % 1).any():
            return "an identifier" * bool(np.ptp(numbers) < count or NAMED_AS_ID.search(name))
        return ""
    if count > max(len(observed) / 2, 4):
        return "an identifier or free text"
    return f"has {count:,} levels" * (count > MOST_LEVELS and not asked_for)


def _is_quantity(observed: pd.Series) -> bool:
    return infer_dtype(observed) in (*NUMBERS, *TIMES)


def _seconds(time: object) -> float:
    if isinstance(time, pd.Period):
        return float(time.ordinal)
    return float(getattr(time, "total_seconds", lambda: pd.Timestamp(time).timestamp())())
