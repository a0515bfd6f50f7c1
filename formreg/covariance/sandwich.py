"""The meat of the heteroskedasticity-consistent sandwiches, HC0 to HC3."""

from __future__ import annotations

from functools import partial

import numpy as np

from formreg.covariance.solution import Solution
from formreg.errors import FormregError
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
    grams = solution.reduce(
        partial(_row_sums, solution.family, solution.coefficients, middle, power)
    )
    return paired([solution.basis.gram(gram) for gram in grams], solution.family.outputs)


def _row_sums(
    loss: Loss, coefficients: Floats, middle: Floats | None, power: int, batch: Batch
) -> tuple[Gram, ...]:
    _, gradient, hessian = loss.derivatives(batch.linear(coefficients), batch.y, middle is not None)
    scores = weighted(gradient, batch.precisions)
    if middle is not None:
        complement = 1 - weighted(hessian[0] * batch.x.quadratic(middle), batch.precisions)
        # A row of leverage 1 has no residual, so it adds nothing, as under HC0.
        scores = scores / np.where(complement < 1e-9, np.inf, complement) ** (power / 2)
    pairs = output_pairs(len(scores))
    return batch.x.grams([weighted(scores[k] * scores[j], batch.counts) for k, j in pairs])
