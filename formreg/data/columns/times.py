"""Dates, instants and durations in one form, whichever library made them."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime, timezone, tzinfo

import pandas as pd

TIMES = ("datetime", "datetime64", "date", "time", "timedelta", "timedelta64", "period")
MIDNIGHT = " 00:00:00"
UNITS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}  # in nanoseconds


def time_levels(levels: pd.Index) -> pd.Index:
    """Python's instants and durations as those of pandas. Dates without a time stay dates."""
    if levels.dtype != object or levels.inferred_type not in TIMES or are_dates(levels):
        return levels
    makers = {"timedelta": pd.TimedeltaIndex, "period": pd.PeriodIndex}
    if (content := levels.inferred_type.removesuffix("64")) != "time":
        with suppress(ValueError, TypeError, OverflowError):  # as for a mix of time zones
            return makers.get(content, pd.DatetimeIndex)(levels)
    return levels


def are_dates(values: pd.Index | pd.Series) -> bool:
    """Whether these are all `datetime.date`, with no time of day."""
    if values.dtype != object or pd.api.types.infer_dtype(values) != "date":
        return False
    return not any(isinstance(value, datetime) for value in values)


def midnights(dates: pd.Index | pd.Series) -> pd.DatetimeIndex:
    """Dates as instants, which have calendar fields and arithmetic."""
    return pd.DatetimeIndex(dates.to_numpy().astype("datetime64[ms]"))


def zone_name(zone: tzinfo) -> str:
    """A name by which pandas finds a zone of zoneinfo, pytz or dateutil."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    if file := getattr(zone, "_filename", None):
        return f"dateutil/{file.rpartition('zoneinfo/')[2]}"
    offset = zone.utcoffset(None)
    return str(zone if offset is None else timezone(offset))
