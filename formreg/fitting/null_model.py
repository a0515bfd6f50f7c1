"""The model with only an intercept and the offsets: a safe start, and a point of comparison."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from formreg.design.rows import DesignRows
from formreg.errors import DataError
from formreg.families.exponential import ExponentialFamily
from formreg.families.family import Family
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.basis import find_basis
from formreg.numerics.convergence import FINISHED, MOST_STEPS
from formreg.numerics.maximum import Maximum
from formreg.numerics.objective import MeanLoss
from formreg.numerics.optimisers import newton
from formreg.numerics.rows import Batch


class NullModel(NamedTuple):
    """Its total loss, with the `null` and the `unit` that `maximise` takes."""

    loss: float
    start: Floats | None = None
    unit: float = 1.0


def null_model(rows: DesignRows, family: Family) -> NullModel:
    """Fit it. Without an offset, the totals of the classes are enough to do so."""
    totals = rows.design.response.totals
    if totals is not None and not rows.design.formula.offsets:
        return NullModel(-float(special.xlogy(totals, totals / totals.sum()).sum()))
    assert isinstance(family, ExponentialFamily)
    bare = rows.intercept_only()
    outside, sums = bare.reduce(partial(_sums, family))
    family.check_support(outside)
    mean, mean_square, mean_at_offset = sums / rows.weight
    with np.errstate(all="ignore"):
        intercept = family.link.linear(mean) - family.link.linear(mean_at_offset)
        unit = float(mean_square / family.variance(mean))
    if not np.isfinite(intercept):
        raise DataError(
            f"The response {rows.design.response.name} averages {mean:g}, which no mean can be "
            f"under the {family.link.name} link."
        )
    objective = MeanLoss(bare, find_basis(bare), family, unit if 0 < unit < np.inf else 1.0)
    start = objective(objective.basis.position(np.array([[intercept]])), True)
    best = Maximum.at(objective, newton(objective, start, FINISHED, MOST_STEPS), converged=True)
    constant = rows.coding.constant
    coefficients = None if constant is None else np.outer(constant, best.coefficients)
    return NullModel(best.loss, coefficients, objective.unit)


def _sums(family: ExponentialFamily, batch: Batch) -> tuple[int, Floats]:
    at_offset = family.link.mean(batch.linear(np.zeros((1, 1)))[0])
    series = weighted(np.stack([batch.y, batch.y**2, at_offset]), batch.weights)
    return int((~family.in_support(batch.y)).sum()), series.sum(axis=1)
