"""The view of a regression of times to an event, which is an ordinary model at any one time."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import Note
from formreg.fitting.fit import Details
from formreg.models.survival.follow_up import timeline_of
from formreg.numerics.arrays import Floats
from formreg.numerics.risk_sets.timeline import EVENT, START, STATUS, STOP, STRATUM, Timeline
from formreg.results.view import View


class TimesView(View[Details]):
    """A fit that is an ordinary model of a probability at any one time."""

    def at_time(self, time: float, which: str, random: bool = True) -> View[Details]:
        """That model. `which` is "mean", "survival" or "risk". `random` keeps groups' effects."""
        raise NotImplementedError

    def notes_at(self, time: float) -> list[Note]:
        """The warnings for someone who asks about this time."""
        return []

    def chances(self, data: Any, times: Floats, which: str, **options: Any) -> pd.DataFrame | None:
        """`predict` for many times, if there is a quicker way than one time after another."""
        return None

    def curve_times(self, count: int) -> tuple[Floats, bool]:
        """About so many times to draw a curve at, and whether it is level between them."""
        return np.linspace(0, 1, min(count, 50)) ** 1.5 * self.timeline.times.max(), False

    @cached_property
    def timeline(self) -> Timeline:
        intervals = "low" in self.design.formula.times
        return timeline_of(self.rows("This"), 3, _at_ends if intervals else None)

    @property
    def typical_time(self) -> float:
        """About the median time of the events, within the follow-up of every stratum."""
        timeline = self.timeline
        order = np.argsort(timeline.times)
        events = timeline.weights[order, EVENT].cumsum()
        median = timeline.times[order][np.searchsorted(events, events[-1] / 2)]
        end = timeline.times[timeline.bounds[1:] - 1].min()
        return float(min(float(f"{median:.2g}"), end))

    @property
    def time_name(self) -> str:
        """What an axis of time is called."""
        stop = self.design.formula.times.get("stop")
        plain = stop is not None and stop.kind == "column" and stop.name not in ("stop", "end")
        return str(stop.name) if stop and plain else "Time"


def _at_ends(y: Floats) -> Floats:
    """Intervals as if each event came at the end of its own."""
    bounded, ends = np.isfinite(y[:, STRATUM]), np.zeros_like(y)
    ends[:, START], ends[:, STATUS] = -np.inf, bounded
    ends[:, STOP] = np.where(bounded, y[:, STRATUM], y[:, STOP])
    return ends
