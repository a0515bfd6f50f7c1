"""Gather what the diagnostic plots show, in one pass and in bounded memory."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from formreg.covariance.solution import Solution
from formreg.data.sample import Piece
from formreg.errors import DataError
from formreg.inference.influence import leverages_and_residuals
from formreg.numerics.arrays import Floats, Ints, scrambled
from formreg.numerics.rows import Batch
from formreg.numerics.sketch import Sketch
from formreg.reports.residual_plots import Residuals

AT_RANDOM, INFLUENTIAL = 2000, 20


@dataclass(frozen=True)
class _Smallest:
    """The `most` rows with the smallest keys. `values` has the rows last."""

    keys: Floats
    values: Floats
    most: int

    def trimmed(self) -> _Smallest:
        if len(self.keys) <= self.most:
            return self
        kept = np.sort(np.argpartition(self.keys, self.most)[: self.most])
        return _Smallest(self.keys[kept], self.values[:, kept], self.most)

    def __add__(self, other: _Smallest) -> _Smallest:
        values = np.c_[self.values, other.values]
        return _Smallest(np.r_[self.keys, other.keys], values, self.most).trimmed()


def sample_residuals(solution: Solution, scale: float) -> Residuals:
    """A seeded sample of the rows, with the most influential ones, which a sample would miss."""
    if not scale > 0:
        raise DataError("The fit is exact, so there are no residuals to plot.")
    summarise = partial(_of_batch, solution.coefficients, solution.inverse_information, scale)
    drawn, influential, distribution = solution.reduce(summarise, _random_keys)
    assert distribution is not None  # some row has a leverage under 1, or the fit would be exact
    others = influential.values[:, ~np.isin(influential.values[0], drawn.keys)]
    _, fitted, residuals, standardised, leverages, counts = np.c_[drawn.values, others]
    rows = solution.rows
    return Residuals(
        fitted,
        residuals,
        standardised,
        leverages,
        counts,
        np.arange(len(fitted)) < len(drawn.keys),
        distribution,
        rows.size,
        solution.basis.rank,
        rows.sample.choice.precisions is not None,
    )


def _random_keys(piece: Piece) -> Ints:
    """A random number for each row. The rows with the smallest make the sample."""
    return scrambled(piece.places.astype(np.int64) + (piece.chunk.number << 32), 0) >> np.uint64(11)


def _of_batch(
    coefficients: Floats, middle: Floats, scale: float, batch: Batch
) -> tuple[_Smallest, _Smallest, Sketch | None]:
    leverages, residuals, roots = leverages_and_residuals(coefficients, middle, batch)
    complement = np.where(leverages < 1 - 1e-10, 1 - leverages, np.nan)
    standardised = residuals / np.sqrt(scale * complement)
    counts = np.ones(len(roots)) if batch.counts is None else batch.counts
    fitted = batch.y - residuals / roots
    values = np.stack([batch.tags, fitted, residuals, standardised, leverages, counts])
    influence, known = (
        np.nan_to_num(standardised**2 * leverages / complement),
        np.isfinite(standardised),
    )
    return (
        _Smallest(values[0], values, AT_RANDOM).trimmed(),
        _Smallest(-influence, values, INFLUENTIAL).trimmed(),
        Sketch.of(standardised[known], counts[None, known], exact=False) if known.any() else None,
    )
