"""The meat of the heteroskedasticity-consistent sandwiches, HC0 to HC3."""

from __future__ import annotations

from functools import partial

import numpy as np

from formreg.covariance.absorbed import Leverage
from formreg.covariance.meat import Meat
from formreg.covariance.solution import Solution
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.losses import Loss, output_pairs
from formreg.numerics.newton.objective import Products
from formreg.numerics.rows import Batch

LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}


def row_meat(solution: Solution, kind: str) -> Meat:
    """The outer products of the rows' scores."""
    power = LEVERAGE_POWERS.get(kind, 0)
    leverage = Leverage.of(solution, kind) if power else None
    summarise = partial(row_sums, solution.loss, solution.coefficients, leverage, power)
    matrix = solution.reduce(summarise).matrix(solution.basis, solution.family.outputs)
    factor = solution.rows.tally.observations / solution.df_resid if kind == "HC1" else 1
    return Meat(solution.whitened(matrix * factor))


def row_sums(
    loss: Loss, coefficients: Floats, leverage: Leverage | None, power: int, batch: Batch
) -> Products:
    """The sums behind those of a batch, each over a power of 1 − leverage."""
    found = loss.derivatives(batch.linear(coefficients), batch.y, leverage is not None)
    scores = weighted(found.gradient, batch.precisions)
    if leverage is not None:
        complement = 1 - weighted(found.hessian[0] * leverage(batch), batch.precisions)
        # A row of leverage 1 has no residual, so it adds nothing, as under HC0.
        scores = scores / np.where(complement < 1e-9, np.inf, complement) ** (power / 2)
    pairs = output_pairs(len(scores))
    grams = batch.x.grams([weighted(scores[k] * scores[j], batch.counts) for k, j in pairs])
    if not found.ancillary:
        return Products(grams)
    ancillary = weighted(found.ancillary.gradient, batch.precisions)
    counted = weighted(ancillary, batch.counts)
    return Products(grams, batch.x.cross(counted * scores), counted @ ancillary.T)
