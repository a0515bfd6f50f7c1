"""Find the highest maximum of a likelihood that may have several.

Each start climbs on a subsample, and only those that end apart and near the top go on to all rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from formreg.numerics.arrays import Floats
from formreg.numerics.losses import Likelihood
from formreg.numerics.newton.likelihood import Search, climb
from formreg.numerics.newton.maximum import Maximum
from formreg.numerics.newton.objective import MeanLoss, Point
from formreg.numerics.newton.optimisers import newton
from formreg.numerics.rows import Rows

# A weak pull toward the start, as of a prior with a standard deviation of 10. Without it, a long
# step could land where the likelihood is level, and never come back.
RIDGE = 0.01
ROUGH = 0.02  # a step of this many standard errors
MOST_STEPS = 50
# Differences of the log-likelihood: between two ends that are the same, and from a hopeless one.
SAME, HOPELESS = 0.05, 10.0


def highest_maximum(
    objective: MeanLoss,
    rough: MeanLoss,
    loss: Likelihood,
    search: Search,
    starts: Sequence[Floats],
    sample: Rows | None = None,
) -> Maximum:
    """The best maximum from these starts. The first is safe, and `rough` is the subsample's.

    A larger `sample` brings each end nearer before any pass over all the rows.
    """
    ends = distinct_ends(rough, starts, search)
    found = [climb(objective, loss, search, starts[0], end, sample) for end in ends]
    # A likelihood that grows without bound has no maximum there, so a settled end comes first.
    best = min(found, key=lambda end: (not (end.converged or end.separation), end.loss))
    if best.converged or rough.rows is objective.rows or search.maxiter is not None:
        return best
    return highest_maximum(objective, objective, loss, search, starts)  # the subsample may mislead


def distinct_ends(
    objective: MeanLoss, starts: Sequence[Floats], search: Search, most_gap: float = HOPELESS
) -> list[Floats]:
    """Near each maximum that these starts lead to, from the highest down."""
    ends = sorted((rough_end(objective, at, search) for at in starts), key=lambda end: end.loss)
    gaps = np.array([end.loss - ends[0].loss for end in ends]) * objective.rows.size
    apart = np.r_[True, (np.diff(gaps) > SAME) & (gaps[1:] < most_gap)]
    return [ends[at].position for at in np.flatnonzero(apart)]


def rough_end(objective: MeanLoss, start: Floats, search: Search) -> Point:
    """Near the maximum that this start leads to, but never far out toward infinity."""
    pulled = partial(_pulled, objective, start)
    if not np.isfinite((first := pulled(start, True)).loss):
        return replace(first, loss=np.inf)
    steps = MOST_STEPS if search.maxiter is None else min(search.maxiter, MOST_STEPS)
    return newton(pulled, first, ROUGH / objective.rows.size**0.5, steps).last.point


def _pulled(objective: MeanLoss, centre: Floats, position: Floats, _: bool) -> Point:
    point, gap = objective(position, True), position - centre
    strength = RIDGE / objective.rows.size
    loss, gradient = point.loss + strength * gap @ gap / 2, point.gradient + strength * gap
    return Point(position, loss, gradient, point.hessian + strength * np.eye(len(gap)))
