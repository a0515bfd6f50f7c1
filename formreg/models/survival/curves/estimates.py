"""The observed risk by a time, for groups of rows that are already in memory."""

from __future__ import annotations

import numpy as np

from formreg.models.survival.curves.curve import Estimate, curves_of
from formreg.models.survival.curves.influence import Influence
from formreg.models.survival.curves.steps import Steps, risk_sums
from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.risk_sets.timeline import COMPETING, STATUS, STRATUM, Endings, Timeline


def risks_at(
    y: Floats,
    groups: Ints,
    time: float,
    counts: Floats | None = None,
    weights: Floats | None = None,
    alpha: float = 0.05,
) -> Estimate:
    """Each group's chance of the event by a time, in the order of the distinct `groups`.

    It is one less Kaplan and Meier's estimate, or Aalen and Johansen's if other causes compete, and
    NaN beyond a group's follow-up. `y` is a (rows, 4) response, whose strata are ignored. `counts`
    are the frequency weights, and `weights` are both kinds multiplied, as in a `Piece`.
    """
    y, weights = y.copy(), counts if weights is None else weights
    y[:, STRATUM] = np.unique(groups, return_inverse=True)[1]
    statuses = 2 + int(y[:, STATUS].max() >= COMPETING)
    timeline = Timeline.of(Endings.of(y, counts, weights, statuses))
    steps = Steps.of(timeline, risk_sums(timeline, y, counts, weights))
    if weights is counts:
        covariances = steps.greenwood()
    else:
        influence = Influence.of(steps)
        covariances = influence.covariances(influence.of_rows(y, counts, weights))
    found = [own.at(np.array([time], float), alpha) for own in curves_of(steps, covariances, None)]
    estimate, error, low, high = np.array(found)[:, :, 0, 0].T
    if steps.competing:
        return Estimate(estimate, error, low, high)
    return Estimate(1 - estimate, error, 1 - high, 1 - low)
