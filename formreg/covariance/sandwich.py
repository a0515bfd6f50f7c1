"""The meat of the heteroskedasticity-consistent sandwiches, HC0 to HC3."""

from __future__ import annotations

from functools import partial

import numpy as np

from formreg.covariance.solution import Solution
from formreg.errors import DataError, FormregError, counted
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.blocks import Gram
from formreg.numerics.losses import Loss, output_pairs
from formreg.numerics.objective import paired
from formreg.numerics.rows import Batch

LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}


def row_meat(solution: Solution, kind: str) -> Floats:
    """The outer products of the rows' scores, in the basis."""
    power = LEVERAGE_POWERS.get(kind, 0)
    if power and solution.family.output_classes is not None:
        raise FormregError(
            f"A model of several classes has no {kind}, which needs one leverage for each row. "
            "Use HC0, HC1 or cluster."
        )
    middle = solution.inverse_information if power else None
    grams, exact = solution.reduce(
        partial(_row_sums, solution.family, solution.coefficients, middle, power)
    )
    if exact:
        raise DataError(
            f"{kind} divides by 1 − leverage, and the leverage is 1 in {counted(exact, 'row')}, "
            "as for the only row of a level. Join rare levels, or use HC1."
        )
    return paired([solution.basis.gram(gram) for gram in grams], solution.family.outputs)


def _row_sums(
    loss: Loss, coefficients: Floats, middle: Floats | None, power: int, batch: Batch
) -> tuple[tuple[Gram, ...], int]:
    _, scores, hessian = loss.derivatives(batch.linear(coefficients), batch.y, middle is not None)
    scores, exact = weighted(scores, batch.precisions), 0
    if middle is not None:
        complement = 1 - weighted(hessian[0] * batch.x.quadratic(middle), batch.precisions)
        exact = int((complement < 1e-9).sum())
        scores = scores / np.maximum(complement, 1e-9) ** (power / 2)
    products = [weighted(scores[k] * scores[j], batch.counts) for k, j in output_pairs(len(scores))]
    return batch.x.grams(products), exact
