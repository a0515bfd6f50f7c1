"""The cumulative baseline hazard, which is a step function over each stratum's event times."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.risk_sets.timeline import Timeline
from formreg.storage.codec import ARRAY, record

NONE_YET = -1e100  # the log of the hazard before the first event, which no xβ can make up for


@dataclass(frozen=True)
class Baseline:
    """That of a row whose columns are all zero. It is kept as its log, which cannot overflow.

    `ends` has the last time at which each stratum had a row at risk. If any columns are aliased,
    `null` is as in `GroupEffects`, with the strata for its groups. Otherwise it is empty.
    """

    strata: Ints
    times: Floats
    logs: Floats
    ends: Floats
    null: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, timeline: Timeline, increments: Floats, centres: Floats) -> Baseline:
        """`centres` has the linear predictor that the increments belong to, in each stratum."""
        steps = increments > 0
        strata, last = timeline.strata[steps], timeline.bounds[1:] - 1
        ends = np.zeros(len(centres))
        ends[timeline.strata[last]] = timeline.times[last] + timeline.tolerance
        logs = np.log(timeline.through(increments)[steps]) - centres[strata]
        return cls(strata, timeline.times[steps] - timeline.tolerance, logs, ends)

    def at(self, time: float) -> Floats:
        """The log in each stratum, which is NaN after the end of its follow-up."""
        logs, reached = np.full(len(self.ends), NONE_YET), self.times <= time
        np.maximum.at(logs, self.strata[reached], self.logs[reached])
        return np.where(time <= self.ends, logs, np.nan)


BASELINE = record(Baseline, **dict.fromkeys(("strata", "times", "logs", "ends", "null"), ARRAY))
