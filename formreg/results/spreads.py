"""The standard deviation of each design column, which puts coefficients on one scale."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from formreg.base.errors import DataError
from formreg.design.rows import DesignRows, reduce_blocks
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.blocks import Block
from formreg.numerics.merging import Span
from formreg.numerics.rows import Batch, Coding
from formreg.prediction.new_rows import read_new
from formreg.prediction.predictor import Predictor
from formreg.prediction.typical import remembered_variables

LEAST_MADE_UP = 1000  # rows


def fitted_spreads(rows: DesignRows) -> Floats:
    """Each column's weighted standard deviation over the fitted rows."""
    return _deviations(rows.coding, rows.reduce(_power_sums, shifted=True))


def guessed_spreads(predictor: Predictor, ranges: Mapping[str, Span]) -> Floats | None:
    """The same over made-up rows that cover each variable evenly, if those can be had."""
    design = predictor.design
    known = remembered_variables(design, ranges)
    if not known or not known.keys() >= set(design.formula.inputs):
        return None
    count = max(LEAST_MADE_UP, *(len(variable.values) for variable in known.values()))
    shuffled = np.random.default_rng(0).permutation
    columns = {
        name: [variable.values[at] for at in shuffled(count) % len(variable.values)]
        for name, variable in known.items()
    }
    try:
        encoded = read_new(predictor, pd.DataFrame(columns), "")[0].encoded
    except DataError:  # as in np.log(a - b), where not every pair of values can occur
        return None
    assert encoded is not None
    return _deviations(design.layout.coding, reduce_blocks(encoded, _power_sums, shifted=True))


def _power_sums(batch: Batch) -> Floats:
    """(2, raw columns): the weighted sums, and sums of squares."""
    return np.hstack([_of_part(block, batch.weights) for block in batch.x.parts])


def _of_part(block: Block, weights: Floats | None) -> Floats:
    dense, cells = block.dense, block.cells
    sums = [weighted(dense, weights).sum(axis=1), *(part.sums(weights) for part in cells)]
    squares = [weighted(dense**2, weights).sum(axis=1), *(c.cross(c, weights) for c in cells)]
    return np.array([np.concatenate(sums), np.concatenate(squares)])


def _deviations(coding: Coding, power_sums: Floats) -> Floats:
    """A column combines only cells that share no row, so its square has no cross products."""
    means, squares = power_sums / power_sums[0, 0]  # the first raw column is all ones
    variances = (coding.contrasts**2).T @ squares - (coding.contrasts.T @ means) ** 2
    return np.asarray(np.sqrt(np.maximum(variances, 0)))
