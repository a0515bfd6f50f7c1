"""The meat of the heteroskedasticity-consistent sandwiches, HC0 to HC3."""

from __future__ import annotations

from functools import partial

import numpy as np

from formreg.covariance.absorbed import Leverage
from formreg.covariance.meat import Meat
from formreg.covariance.scores import Differentiate, Scores, row_information
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.rows import Batch

LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}


def row_meat(scores: Scores, kind: str) -> Meat:
    """The outer products of the rows' scores."""
    if power := LEVERAGE_POWERS.get(kind):
        leverage = Leverage.of(scores, kind)
        return Meat(scores.squares(partial(_stretch, scores.derivatives, leverage, power)))
    factor = scores.rows.tally.observations / scores.df_resid if kind == "HC1" else 1
    return Meat(scores.squares() * factor)


def _stretch(derivatives: Differentiate, leverage: Leverage, power: int, batch: Batch) -> Floats:
    leverages = row_information(derivatives, batch) * leverage(batch)
    complement = 1 - weighted(leverages, batch.precisions)
    # A row of leverage 1 has no residual, so it adds nothing, as under HC0.
    return np.asarray(1 / np.where(complement < 1e-9, np.inf, complement) ** (power / 2))
