"""Least squares with penalised columns. One X′WX serves the whole search for the penalties."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from formreg.numerics.arrays import Floats
from formreg.numerics.matrix.basis import block_gram, find_basis
from formreg.numerics.matrix.triangles import inverse
from formreg.numerics.rows import Rows
from formreg.numerics.smoothing.maximum import penalties_in
from formreg.numerics.smoothing.reml import Quadratic, best_logs
from formreg.numerics.squares.least_squares import LeastSquares, residual_sums, target_sums
from formreg.numerics.squares.refinement import Targets

MOST_PASSES = 4
KEPT_DIGITS = 1e-4  # a loss that falls to this share of what it was is measured again


def smoothed_squares(
    rows: Rows, targets: Targets, centre: float, observations: float
) -> tuple[LeastSquares, Floats, Floats]:
    """The fit of one target, a root of its bread in the basis, and the logs of the penalties."""
    coding = rows.coding
    shift = 0.0 if coding.constant is None else centre
    gram, cross, moments = rows.reduce(partial(target_sums, targets, centre, shift), shifted=True)
    basis = find_basis(rows, gram)
    if basis.to_raw is None:  # the columns are too ill-conditioned for those sums
        gram = basis.reduce(rows, block_gram)
    hessian, penalties = basis.gram(gram), penalties_in(basis, coding)
    position, logs = np.zeros(basis.rank), None
    squares = moments.squares + rows.weight * (moments.mean + (centre - shift)) ** 2
    for done in range(MOST_PASSES):
        if done or basis.to_raw is None:
            coefficients = basis.coefficients(position[:, None])
            squares, cross = basis.reduce(
                rows, partial(residual_sums, targets, shift, coefficients)
            )
        loss = Quadratic(position, squares[0] / 2, -basis.cross(cross)[:, 0], hessian, observations)
        logs = best_logs(penalties, loss, logs)
        position, factor = loss.minimum(penalties.sizes(logs))
        left = np.maximum(squares + 2 * loss.penalised(position, np.zeros(basis.rank)), 0)
        if left[0] > KEPT_DIGITS * squares[0]:
            break
    constant = None if coding.constant is None else coding.constant * basis.aliasing.kept
    coefficients = basis.to_params @ position + (0 if constant is None else shift * constant)
    moments = replace(moments, mean=moments.mean + centre)
    assert logs is not None
    return (
        LeastSquares(coefficients[:, None], basis, left, moments, constant),
        inverse(factor),
        logs,
    )
