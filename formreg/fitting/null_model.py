"""The model with only an intercept and the offsets: a safe start, and a point of comparison."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from formreg.base.errors import DataError
from formreg.design.rows import DesignRows
from formreg.families.exponential import ExponentialFamily
from formreg.families.family import Family
from formreg.families.links import LOG, LOGIT, WITH_UNITS
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.merging import Span
from formreg.numerics.newton.boundary import is_bounded
from formreg.numerics.newton.likelihood import Search, maximise
from formreg.numerics.newton.objective import MeanLoss, loss_sums
from formreg.numerics.rows import Batch
from formreg.numerics.squares import least_squares

LEVEL_GRADIENT = 1e-12  # a mean gradient that counts as zero
WIDEST_LOG_OFFSET = 200.0  # no two exposures differ by a factor of exp(200)


class NullModel(NamedTuple):
    """Its total loss, with the `null`, the `unit` and the `stride` that `maximise` takes."""

    loss: float
    start: Floats | None = None
    unit: float = 1.0
    stride: float = 1.0
    intercept: float = 0.0  # of `rows.intercept_only()`


def null_model(rows: DesignRows, family: Family) -> NullModel:
    """Fit it."""
    return fitted_null(rows, family, first_null(rows, family))


def first_null(rows: DesignRows, family: Family) -> NullModel:
    """Check the response, and find a start. Its loss is NaN until `fitted_null` measures it.

    For log-odds without an offset, the totals of the classes give all of it.
    """
    totals = rows.design.response.totals
    if totals is not None and family.link is LOGIT and not rows.design.formula.offsets:
        return NullModel(-float(special.xlogy(totals, totals / totals.sum()).sum()))
    assert isinstance(family, ExponentialFamily)
    outside, sums, offsets = rows.intercept_only().reduce(partial(_sums, family))
    family.check_support(outside)
    mean, mean_square, mean_offset, exposure = sums / rows.weight
    intercept = first_intercept(rows, family, mean, mean_offset, exposure, offsets)
    with np.errstate(all="ignore"):
        unit = float(mean_square / family.variance(mean))
    stride = family.link.linear(mean_square**0.5) if family.link in WITH_UNITS else 1.0
    sizes = (float(size) if 0 < size < np.inf else 1.0 for size in (unit, stride))
    return null_at(rows, family, intercept, *sizes)


def first_intercept(
    rows: DesignRows,
    family: Family,
    mean: float,
    mean_offset: float,
    exposure: float,
    offsets: Span,
) -> float:
    """One that gives about this mean. `exposure` is the mean of the offsets' exponentials."""
    with np.errstate(all="ignore"):
        level = float(family.link.linear(mean))
    if not np.isfinite(level):
        raise DataError(
            f"The response {rows.design.response.name} averages {mean:g}, which no mean can be "
            f"under the {family.link.name} link."
        )
    if family.link is LOG:
        _check_log_offset(offsets)
    intercept = level - (np.log(exposure) if family.link is LOG else mean_offset)
    return _within_bounds(family, intercept, level, offsets)


def null_at(
    rows: DesignRows, family: Family, intercept: float, unit: float = 1.0, stride: float = 1.0
) -> NullModel:
    """The start at this intercept, which must give every row a valid mean."""
    constant = rows.coding.constant
    if constant is None and is_bounded(family) and not rows.design.formula.absorbs:
        constant = _nearest_constant(rows, family, intercept, unit)
    start = None if constant is None else intercept * constant[:, None]
    return NullModel(np.nan, start, unit, stride, intercept)


def fitted_null(rows: DesignRows, family: Family, first: NullModel) -> NullModel:
    """Fit it from a start."""
    if not np.isnan(first.loss):
        return first
    bare, at, sizes = (
        rows.intercept_only(),
        np.array([[first.intercept]]),
        (first.unit, first.stride),
    )
    loss, gradient, ancillary, _ = bare.reduce(partial(loss_sums, family, at, False))
    # Without an offset, the mean of the response has already given the optimum.
    steepest = np.abs(np.r_[gradient[0] * first.stride, ancillary]).max()
    if steepest <= LEVEL_GRADIENT * rows.weight * first.unit:
        return first._replace(loss=loss)
    best = maximise(bare, family, Search(), at, *sizes)
    return null_at(rows, family, float(best.coefficients[0, 0]), *sizes)._replace(loss=best.loss)


def _sums(family: ExponentialFamily, batch: Batch) -> tuple[int, Floats, Span]:
    offset = batch.linear(np.zeros((1, 1)))[0]
    series = weighted(np.stack([batch.y, batch.y**2, offset, LOG.mean(offset)]), batch.weights)
    return int((~family.in_support(batch.y)).sum()), series.sum(axis=1), Span.of(offset)


def _check_log_offset(offsets: Span) -> None:
    if max(offsets.high, 0) - min(offsets.low, 0) > WIDEST_LOG_OFFSET:
        raise DataError(
            f"The offset runs from {offsets.low:g} to {offsets.high:g}, but under a log link it "
            "must be a logarithm. Give a time or a size as exposure=, which takes its log."
        )


def _within_bounds(family: Family, intercept: float, level: float, offsets: Span) -> float:
    """Move the intercept, if need be, so that no offset takes a row outside the family's bounds."""
    low, high = family.bounds
    least, most = low - offsets.low, high - offsets.high
    if not least < most:
        raise DataError(
            f"The offset runs from {offsets.low:g} to {offsets.high:g}, which is too far apart "
            f"for every row to have a valid mean under the {family.link.name} link."
        )
    margin = min(level - low, high - level, most - least) / 2
    return intercept if np.isinf(margin) else min(max(intercept, least + margin), most - margin)


def _nearest_constant(rows: DesignRows, family: Family, intercept: float, unit: float) -> Floats:
    """The mix of the columns that comes nearest to a constant, for a design that has none."""
    found = least_squares.solve(rows, _ones, 0.0, "normal")
    objective = MeanLoss(rows, found.basis, family, unit)
    if not objective(objective.position(intercept * found.coefficients), False).loss < np.inf:
        raise DataError(
            f"No start was found that gives every row a valid mean under the {family.link.name} "
            "link. Add an intercept, or use another link."
        )
    return found.coefficients[:, 0]


def _ones(batch: Batch) -> Floats:
    return np.ones((1, len(batch.y)))
