"""The margins of a fit as rows of their own, which is the form that the check for separation needs.

A margin is linear in the coefficients: its row is the design's row times the margin's signs.
Those rows are blocks too, so a factor with many levels stays as cheap as it is in the fit.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise

import numpy as np
from scipy import sparse

from formreg.numerics.arrays import Floats, Mask, weighted
from formreg.numerics.blocks import Block
from formreg.numerics.losses import Likelihood, Margin
from formreg.numerics.merging import merge
from formreg.numerics.rows import Batch, Coding, Derived, Rows, Summary


@dataclass(frozen=True)
class Margins(Derived):
    """The margins as rows to pass over. Saturated ones have a weight of zero, and the rest of one.

    Their columns are the kept, shifted ones: all of the first output's, then the next's, and
    last one for each ancillary parameter.
    """

    loss: Likelihood
    fitted: Floats  # (raw, outputs) coefficients of the shifted blocks
    coding: Coding

    @classmethod
    def of(cls, rows: Rows, loss: Likelihood, coefficients: Floats, kept: Mask) -> Margins:
        """The margins of a fit with these (columns, outputs) coefficients."""
        design = rows.coding
        columns = sparse.csr_array(design.contrasts)[:, np.flatnonzero(kept)]
        # The raw columns come as `_signed` lays them out: each part once for every output.
        [ends] = rows.reduce(_part_ends, shifted=True)
        each_output = sparse.identity(loss.outputs)
        parts = [sparse.kron(each_output, columns[low:high]) for low, high in pairwise((0, *ends))]
        contrasts = sparse.csr_array(sparse.vstack(parts))
        if count := len(loss.ancillary):  # their raw columns come first
            blocks = [[None, sparse.identity(count)], [contrasts, None]]
            contrasts = sparse.csr_array(sparse.bmat(blocks))
        coding = Coding(contrasts, np.zeros(contrasts.shape[1]), None)
        return cls(rows, loss, design.contrasts @ design.shifted(coefficients), coding)

    @property
    def weight(self) -> float:
        return self.rows.size

    def reduce(self, summarise: Callable[[Batch], Summary], *, shifted: bool = False) -> Summary:
        summarise = partial(_over_margins, self.loss, self.fitted, summarise)
        return self.rows.reduce(summarise, shifted=True)


def _over_margins(
    loss: Likelihood, fitted: Floats, summarise: Callable[[Batch], Summary], batch: Batch
) -> Summary:
    batches = (
        Batch(_signed(batch.x, margin), batch.y, (~margin.saturated).astype(float))
        for margin in loss.margins(batch.linear(fitted), batch.y)
    )
    return reduce(merge, map(summarise, batches))


def _signed(block: Block, margin: Margin) -> Block:
    """Each part of the block times each of the margin's (outputs, rows) signs."""
    cells = [
        replace(part, values=weighted(sign, part.values))
        for part in block.cells
        for sign in margin.signs
    ]
    dense = (margin.signs[:, None] * block.dense).reshape(-1, block.rows)
    if margin.ancillary is not None:
        dense = np.vstack([margin.ancillary, dense])
    return Block(dense, tuple(cells))


def _part_ends(batch: Batch) -> frozenset[tuple[int, ...]]:
    return frozenset([(len(batch.x.dense), *(place.stop for place, _ in batch.x.placed()))])
