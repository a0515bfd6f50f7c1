"""Each row's own class against every other: the comparisons that separation is about.

A pair is the row (own class − other class) ⊗ x, and its margin is the log-odds of its own class.
Pairs are blocks too, so a factor with many levels stays as cheap as it is in the fit.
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
from formreg.numerics.losses import ClassLoss
from formreg.numerics.merging import merge
from formreg.numerics.passes import Batch, Coding, Passes, Summary

DECIDED = 7.0  # a margin beyond which a pair may be separated


@dataclass(frozen=True)
class Pairs:
    """The pairs as rows to pass over. Undecided ones have a weight of one, and the rest of zero.

    Their columns are the kept, shifted ones: all of the first output's, then the next's.
    """

    passes: Passes
    loss: ClassLoss
    fitted: Floats  # (raw, outputs) coefficients of the shifted blocks
    coding: Coding

    @classmethod
    def of(cls, passes: Passes, loss: ClassLoss, coefficients: Floats, kept: Mask) -> Pairs:
        """The pairs of a fit with these (columns, outputs) coefficients."""
        design = passes.coding
        columns = sparse.csr_array(design.contrasts)[:, np.flatnonzero(kept)]
        # The raw columns come as `_signed` lays them out: each part once for every output.
        [ends] = passes.reduce(_part_ends, shifted=True)
        each_output = sparse.identity(loss.outputs)
        parts = [sparse.kron(each_output, columns[low:high]) for low, high in pairwise((0, *ends))]
        contrasts = sparse.csr_array(sparse.vstack(parts))
        coding = Coding(contrasts, np.zeros(contrasts.shape[1]), None)
        return cls(passes, loss, design.contrasts @ design.shifted(coefficients), coding)

    @property
    def size(self) -> int:
        return self.passes.size

    @property
    def weight(self) -> float:
        return self.passes.size

    @property
    def in_memory(self) -> bool:
        return self.passes.in_memory

    def reduce(self, summarise: Callable[[Batch], Summary], *, shifted: bool = False) -> Summary:
        summarise = partial(_over_pairs, self.loss, self.fitted, summarise)
        return self.passes.reduce(summarise, shifted=True)

    def thinned(self) -> None:
        return None


def _over_pairs(
    loss: ClassLoss, fitted: Floats, summarise: Callable[[Batch], Summary], batch: Batch
) -> Summary:
    shares, scores = loss.indicators(batch.y), batch.x.times(fitted)
    own, classes = shares.argmax(axis=0), len(shares)
    mixed = (shares > 0).sum(axis=0) > 1  # a proportion holds both classes, so is never decided

    def against(offset: int) -> Summary:
        signs = (loss.contrasts[own] - loss.contrasts[(own + offset) % classes]).T
        margins = (signs * scores).sum(axis=0)
        undecided = mixed | (margins < DECIDED)
        return summarise(Batch(_signed(batch.x, signs), margins, undecided.astype(float)))

    return reduce(merge, map(against, range(1, classes)))


def _signed(block: Block, signs: Floats) -> Block:
    """Each part of the block times each of the (outputs, rows) signs."""
    cells = [
        replace(part, values=weighted(sign, part.values)) for part in block.cells for sign in signs
    ]
    return Block((signs[:, None] * block.dense).reshape(-1, block.rows), tuple(cells))


def _part_ends(batch: Batch) -> frozenset[tuple[int, ...]]:
    return frozenset([(len(batch.x.dense), *(place.stop for place, _ in batch.x.placed()))])
