"""Times as whole numbers of steps, so that a lag can follow them."""

from __future__ import annotations

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, DataWarning, Note
from formreg.data.columns.times import are_dates, midnights
from formreg.numerics.arrays import Ints


def time_steps(times: pd.Index, lags: int) -> tuple[Ints, tuple[Note, ...]]:
    """The step of each distinct time, with a warning if no two are neighbours.

    Numbers and periods count in their own unit. Dates and durations count in the longest step
    that all of them keep to, such as a week or a quarter.
    """
    times = midnights(times) if are_dates(times) else times
    if isinstance(times, pd.PeriodIndex):
        steps = (times.asi8 - times.asi8.min()) // times.freq.n
    elif isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex):
        ticks = _ticks(times) if isinstance(times, pd.DatetimeIndex) else times.asi8
        steps = (ticks - ticks.min()) // max(np.gcd.reduce(ticks - ticks.min()), 1)
    else:
        steps = _whole_numbers(times)
    if len(steps) < 2 or (gap := np.diff(np.sort(steps)).min()) == 1:
        return steps, ()
    text = (
        f"The nearest times are {gap:,} steps apart, so shorter lags pair no rows. If they are "
        "neighbours, number them 1, 2, 3, or convert dates with .dt.to_period()."
    )
    if 0 < lags < gap:  # no rows at all are paired, so the errors would not allow for time
        raise DataError(f"{text} Otherwise give maxlags={gap:d} or more.")
    return steps, (Note(DataWarning, text),)


def _ticks(times: pd.DatetimeIndex) -> Ints:
    """Months and days differ in length, so they are counted on the calendar."""
    local = times.tz_localize(None)
    if (local - local.normalize()).nunique() > 1:
        return np.asarray(times.asi8)
    if local.day.nunique() == 1 or local.is_month_end.all():
        return np.asarray(local.year * 12 + local.month, np.int64)
    return np.asarray(local.asi8)


def _whole_numbers(times: pd.Index) -> Ints:
    values = times.to_numpy()
    wrong = np.ones(len(values), bool)
    if values.dtype.kind in "iuf":
        wrong = (values != np.round(values)) | np.isinf(values)
    if wrong.any():
        raise DataError(
            f"`time` must hold whole numbers, dates or periods, not {times[wrong].tolist()[0]!r}. "
            "Number the times, or convert text with pd.to_datetime."
        )
    return np.asarray(values.astype(np.int64))
