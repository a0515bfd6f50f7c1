"""How a column was stored in the fit, where that could change what an expression gives.

The hour of an instant depends on its zone, and its count on its unit. New data is therefore put in
the fitted form before an expression sees it.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, DataWarning, Note, listed
from formreg.data.columns.column import Column, Labels, Numbers
from formreg.data.columns.digits import is_narrow
from formreg.data.columns.times import UNITS, are_dates, midnights, zone_name

NARROW = ("float32", "float16")


class Form(NamedTuple):
    """`precision` is a narrow float type or a unit of time. `zone` is empty if there is none."""

    precision: str
    zone: str = ""


def form_of(column: Column) -> Form | None:
    """The form of narrow floats, dates, instants or durations. Other columns have none."""
    if isinstance(column, Numbers):
        return Form(column.values.dtype.name) if is_narrow(column.values.dtype) else None
    if column.kind == "text" or (levels := _times(column)) is None:
        return None
    zone = getattr(levels, "tz", None)
    return Form(levels.unit, zone_name(zone) if zone else "")


def common_form(name: str, forms: Collection[Form]) -> Form:
    """One form for a column whose chunks may differ: the finest, and UTC if the zones differ."""
    zones = {form.zone for form in forms}
    if len(zones) > 1 and "" in zones:
        raise DataError(
            f"Column {name!r} has a time zone in some chunks and none in others. "
            "Give it one with .dt.tz_localize where the chunks are read."
        )
    precision = min((form.precision for form in forms), key=[*UNITS, *NARROW].index)
    return Form(precision, zones.pop() if len(zones) == 1 else "UTC")


def in_form(column: Column, form: Form, *, counted: bool = False) -> Column:
    """The column as the fit would have held it. The unit matters only if times are `counted`."""
    if isinstance(column, Numbers):
        if form.precision not in NARROW or column.values.dtype != np.float64:
            return column
        # A row that is taken from a frame has its float32 values widened.
        with np.errstate(over="ignore"):
            narrow = column.values.astype(form.precision)
        return replace(column, values=narrow) if (narrow == column.values).all() else column
    if form.zone and getattr(column.levels, "tz", None):
        column = replace(column, levels=column.levels.tz_convert(form.zone))
    if counted and form.precision in UNITS and (levels := _times(column)) is not None:
        return replace(column, levels=levels.as_unit(form.precision))
    return column


def chunk_zone_notes(name: str, forms: Collection[Form]) -> list[Note]:
    """The warning for a column whose chunks are in several zones."""
    if len(zones := sorted({form.zone for form in forms})) < 2:
        return []
    text = f"Column {name!r} is in several time zones ({listed(zones)}), so it is read in UTC."
    return [Note(DataWarning, text)]


def new_zone_notes(name: str, column: Column, fitted: Form) -> list[Note]:
    """The warning for new times that have a zone where the fitted ones had none, or the reverse."""
    found = form_of(column)
    if found is None or bool(found.zone) == bool(fitted.zone):
        return []
    text = (
        f"Column {name!r} had the time zone {fitted.zone or None} in the fit, and has "
        f"{found.zone or None} here, so its clock times are taken as they stand. "
        "To say what they mean, use .dt.tz_localize or .dt.tz_convert."
    )
    return [Note(DataWarning, text)]


def count_note(term: str, name: str, form: Form) -> Note:
    """The warning for a time that is turned into a count of whatever unit it is stored in."""
    text = (
        f"{term} counts {name!r} in the unit that it is stored in, {form.precision!r}, so its "
        "coefficient depends on the storage. To choose the unit, take .dt.total_seconds() or "
        ".dt.days of a difference of times."
    )
    return Note(DataWarning, text)


def _times(column: Labels) -> pd.DatetimeIndex | pd.TimedeltaIndex | None:
    levels = column.levels
    if isinstance(levels, pd.DatetimeIndex | pd.TimedeltaIndex):
        return levels
    return midnights(levels) if are_dates(levels) else None
