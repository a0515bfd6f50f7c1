"""Sums of products for each fold, in one pass. A training set's are those of the other folds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from formreg.numerics.arrays import Floats, Ints, weighted
from formreg.numerics.blocks import Block, Cells, Gram
from formreg.numerics.matrix.basis import block_gram
from formreg.numerics.merging import merge
from formreg.numerics.rows import Batch

MOST_ENTRIES = 20_000_000  # in all the folds' Gram matrices together


class Sums(NamedTuple):
    """X′WX, X′Wy, y′Wy and the sum of the weights."""

    gram: Gram
    cross: Floats
    squares: float
    weight: float


def sums_of(target: Callable[[Batch], Floats], batch: Batch) -> Sums:
    """A batch's sums, with what `target` gives as y."""
    y = target(batch)
    scaled = weighted(y, batch.weights)
    weight = len(y) if batch.weights is None else batch.weights.sum()
    return Sums(
        block_gram(batch), batch.x.cross(scaled[None])[:, 0], float(scaled @ y), float(weight)
    )


def sums_by_fold(target: Callable[[Batch], Floats], batch: Batch) -> dict[int, Sums]:
    """The sums of each fold in a batch whose tags are folds."""
    order = np.argsort(batch.tags, kind="stable")
    folds, starts = np.unique(batch.tags[order], return_index=True)
    batch = _taken(batch, order)  # one gather, since one for each fold would read it all each time
    parts = (slice(start, end) for start, end in pairwise([*starts, len(order)]))
    return {
        int(k): sums_of(target, _taken(batch, rows)) for k, rows in zip(folds, parts, strict=True)
    }


def total(sums: Sequence[Sums]) -> Sums:
    """The sums of all the folds."""
    return reduce(merge, sums)


def all_but_each(sums: Sequence[Sums]) -> list[Sums]:
    """For each fold, the sums of the others. Subtracting it from the total would leave noise."""
    before = [None, *accumulate(sums[:-1], merge)]
    after = [None, *accumulate(sums[:0:-1], merge)][::-1]
    return [merge(first, second) for first, second in zip(before, after, strict=True)]


def _taken(batch: Batch, rows: Ints | slice) -> Batch:
    codes = {id(cells.codes): cells.codes[rows] for cells in batch.x.cells}
    cells = tuple(
        Cells(codes[id(c.codes)], c.size, None if c.values is None else c.values[rows])
        for c in batch.x.cells
    )
    weights, offset = (None if v is None else v[rows] for v in (batch.weights, batch.offset))
    whole = batch.x.dense
    dense = whole[:, rows] if isinstance(rows, slice) else whole.take(rows, axis=1, mode="clip")
    return Batch(Block(dense, cells), batch.y[rows], weights, offset=offset)
