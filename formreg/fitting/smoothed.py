"""Fit a family whose design has smooths."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from formreg.base.errors import FormregError
from formreg.design.rows import DesignRows
from formreg.families.exponential import ExponentialFamily
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.newton.likelihood import Search
from formreg.numerics.newton.maximum import Maximum
from formreg.numerics.newton.objective import MeanLoss
from formreg.numerics.rows import Batch, Rows
from formreg.numerics.smoothing.maximum import problem_of, smoothed_maximum
from formreg.numerics.subsample import subsample

NUDGE = 1e-3  # of the log of the scale


def on_sample(objective: MeanLoss, sample: Rows | None = None) -> MeanLoss:
    """The same objective on few enough rows for a pass to cost little.

    A `sample` from `rough_rows` saves a pass over data that is read in chunks.
    """
    rows, shifted = objective.rows, objective.basis.to_raw is not None
    at_hand = sample if sample and shifted and not rows.in_memory else rows
    return replace(objective, rows=subsample(at_hand, shifted))


def with_smooths(
    objective: MeanLoss, rough: MeanLoss, starts: Sequence[Floats], search: Search, rows: DesignRows
) -> Maximum:
    """The penalised maximum. `rough` is the objective `on_sample`."""
    if search.method == "firth":
        raise FormregError('method="firth" takes no smooths. Use a spline such as ns(x, df=3).')
    family, problem, count = objective.loss, problem_of(objective), rows.tally.observations
    if isinstance(family, ExponentialFamily) and family.estimates_scale:
        recount = partial(_observations, family, rough, count)
        problem = replace(problem, observations=count, recount=recount)
    return smoothed_maximum(problem, rough, starts, search)


def penalties_at(rows: DesignRows, logs: Floats | None) -> Floats | None:
    """Those of a `Solution`. The logs of the smooths' penalties come before any others."""
    if logs is None or (shapes := rows.coding.penalties) is None:
        return None
    return np.asarray(np.exp(logs[: len(shapes)]) @ shapes)


def _observations(
    family: ExponentialFamily, rough: MeanLoss, count: float, position: Floats, scale: float
) -> float:
    """How many normal observations would say as much of the scale.

    That is fewer for a Tweedie with many zeros. A family with no likelihood counts its rows.
    """
    coefficients = rough.basis.coefficients(rough.coordinates(position))
    summarise = partial(_scale_sums, family, coefficients, max(scale, 1e-8))
    slope, rows = rough.basis.reduce(rough.rows, summarise)
    return count * slope / rows if np.isfinite(slope) and slope > 0 else count


@np.errstate(all="ignore")
def _scale_sums(
    family: ExponentialFamily, coefficients: Floats, scale: float, batch: Batch
) -> tuple[float, float]:
    """Minus twice the slope of a perfect fit's log-likelihood in the log of the scale."""
    linear, ones = batch.linear(coefficients), np.ones(batch.x.rows)
    precisions = weighted(ones, batch.precisions)
    deviances = precisions * family.deviances(linear, batch.y)
    lower, higher = (
        replace(family, dispersion=own).log_likelihood(linear, batch.y, precisions)
        + deviances / own / 2
        for own in scale * np.exp([-NUDGE, NUDGE])
    )
    slopes = weighted(lower - higher, batch.counts) / NUDGE
    return float(slopes.sum()), float(weighted(ones, batch.counts).sum())
