"""The Frisch-Newton method, which comes near the minimum of a quantile regression in few steps.

It solves the dual: maximise y′a for 0 ≤ a ≤ 1 with X′a = (1 − q) X′1. The coefficients are the
multipliers of those equations. Each step is Mehrotra's predictor and corrector.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from formreg.base import progress
from formreg.numerics.arrays import Floats
from formreg.numerics.matrix.triangles import forced_cholesky, solved

MOST_STEPS = 100
GAP = 1e-8  # the share of the starting duality gap at which the simplex method takes over
DAMPING = 0.9995  # the share of the way to the boundary that a step may go
RUN = 4096  # rows that are weighted at a time, so that they stay in the cache


class Point(NamedTuple):
    """The dual `a` with its `slack` 1 − a, and the residuals as `above` − `below`; or a step."""

    a: Floats
    slack: Floats
    below: Floats
    above: Floats

    @property
    def gap(self) -> float:
        return float(self.a @ self.below + self.slack @ self.above)

    def moved(self, step: Point) -> Point:
        """The point after as much of the step as keeps every part positive."""
        nearness = [-(change / value).min() for change, value in zip(step, self, strict=True)]
        dual, primal = (DAMPING / max(*pair, DAMPING) for pair in (nearness[:2], nearness[2:]))
        parts = zip(self, step, (dual, dual, primal, primal), strict=True)
        return Point(*(value + length * change for value, change, length in parts))


def nearly_optimal_residuals(x: Floats, y: Floats, q: float) -> Floats:
    """The residuals near the minimum, for columns shaped (rank, rows)."""
    residuals = y - solved(forced_cholesky(x @ x.T), x @ y) @ x
    if not (size := np.abs(residuals).mean()):
        return np.asarray(residuals)
    residuals, ones = residuals / size, np.ones(len(y))
    margin = min(q, 1 - q)
    point = Point(
        (1 - q) * ones, q * ones, margin - residuals.clip(max=0), margin + residuals.clip(min=0)
    )
    enough = GAP * point.gap
    for _ in range(MOST_STEPS):
        progress.begin_pass()
        point = _improved(x, point)
        progress.advance(len(y))
        if point.gap <= enough:
            break
    return np.asarray((point.above - point.below) * size)


def _improved(x: Floats, point: Point) -> Point:
    a, slack, below, above = point
    low, high = below / a, above / slack
    weights = 1 / (low + high)
    factor = forced_cholesky(_gram(x, weights))

    def newton_step(to_below: Floats, to_above: Floats) -> Point:
        """The step, given how the two parts of the residuals would change if `a` stood still."""
        target = to_below - to_above
        change = weights * (target - solved(factor, x @ (weights * target)) @ x)
        return Point(change, -change, to_below - low * change, to_above + high * change)

    trial = newton_step(-below, -above)
    barrier = (point.moved(trial).gap / point.gap) ** 3 * point.gap / (2 * len(a))
    to_below = (barrier - trial.a * trial.below) / a - below
    to_above = (barrier - trial.slack * trial.above) / slack - above
    return point.moved(newton_step(to_below, to_above))


def _gram(x: Floats, weights: Floats) -> Floats:
    roots = np.sqrt(weights)
    runs = (x[:, at : at + RUN] * roots[at : at + RUN] for at in range(0, len(roots), RUN))
    return np.asarray(sum(run @ run.T for run in runs))
