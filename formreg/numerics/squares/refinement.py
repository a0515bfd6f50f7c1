"""Iterative refinement of least squares in double-double arithmetic.

It recovers the last digits where the columns are ill-conditioned or the fit is almost exact.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from formreg.numerics.arrays import EPSILON, Floats, weighted
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.matrix.double_double import DoubleDouble, precise_product
from formreg.numerics.rows import Batch, Coding, Rows

MOST_REFINEMENTS = 6

Targets = Callable[[Batch], Floats]  # the series to fit, shaped (targets, rows)


def refine_precisely(
    rows: Rows, basis: Basis, coefficients: Floats, targets: Targets
) -> tuple[Floats, Floats]:
    """Refine with extra-precise residuals of the unshifted columns, until nothing changes."""
    previous = np.inf
    for _ in range(MOST_REFINEMENTS):
        summarise = partial(_precise_residual_sums, rows.coding, targets, coefficients)
        squares, cross = rows.reduce(summarise)
        step = basis.to_params.T @ cross.rounded() / rows.weight
        change, gain = basis.to_params @ step, rows.weight * (step**2).sum(axis=0)
        coefficients = coefficients + change
        exact = (np.abs(change) <= 1e-10 * np.abs(coefficients)).all()
        if (exact and (gain <= EPSILON * squares).all()) or gain.sum() > previous / 4:
            break
        previous = gain.sum()
    return coefficients, np.maximum(squares - gain, 0)


def _precise_residual_sums(
    coding: Coding, targets: Targets, coefficients: Floats, batch: Batch
) -> tuple[Floats, DoubleDouble]:
    columns = coding.columns(batch.x)
    rough = precise_product(-coefficients.T, columns) + DoubleDouble(targets(batch), np.zeros(1))
    residuals = DoubleDouble.sum(rough.high, rough.low)
    scaled = weighted(residuals.high, batch.weights)
    cross = precise_product(columns, scaled.T)
    low = cross.low + columns @ weighted(residuals.low, batch.weights).T
    return (scaled * residuals.high).sum(axis=1), DoubleDouble(cross.high, low)
