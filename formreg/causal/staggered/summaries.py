"""Every summary of a panel's cells, with its errors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from formreg.causal.found import Values
from formreg.causal.staggered.averages import Cells
from formreg.causal.staggered.cells import Comparison

Columns = dict[str, list[Any]]


def summaries(
    cells: Cells, missed: Sequence[Comparison], kind: str | None
) -> tuple[dict[str, Values], dict[str, Columns]]:
    """The estimates by their names, and the rows that their tables have beside those."""
    names, clock = cells.panel.periods, cells.panel.clock
    after, lags = cells.periods >= cells.starts, _lags(clock, cells.periods, cells.starts)
    labels = {"cohort": names[cells.starts], "time": names[cells.periods]}
    values = {
        "effect": Values.of({"term": ["ATT"]}, *cells.averages(after[None]), kind),
        "cells": Values.of(labels, cells.effects, cells.influence, kind),
    }
    for name, keys in (("cohort", cells.starts), ("time", cells.periods)):
        own = np.unique(keys[after])
        members = (keys == own[:, None]) & after
        values[f"by_{name}"] = Values.of({name: names[own]}, *cells.averages(members), kind)
    times = np.unique(lags)
    effects, influence = cells.averages(lags == times[:, None])
    values["event_study"] = Values.of({"event_time": times}, effects, influence, kind)
    leads = (times < 0) & ~influence.single
    values["leads"] = Values.of(
        {"event_time": times[leads]}, effects[leads], influence.take(leads), kind, jointly=True
    )

    starts = np.unique(cells.starts)
    bases = np.setdiff1d(_lags(clock, starts - 1, starts), times).tolist()
    others = [(start, start - 1, 0.0) for start in starts]
    others += [(own.start, period, np.nan) for own in missed for period in own.periods]
    cohorts, periods, estimates = map(list, zip(*others, strict=True))
    return values, {
        "periods": {"time": names.tolist()},
        "event_study": {"event_time": bases, "estimate": [0.0] * len(bases)},
        "cells": {
            "cohort": names[cohorts].tolist(),
            "time": names[periods].tolist(),
            "estimate": estimates,
        },
    }


def _lags(clock: Any, periods: Any, starts: Any) -> Any:
    """Times such as 2001.25 must not give two event times that differ only by rounding."""
    return np.round(clock[periods] - clock[starts], 9)
