"""An evenly spread sample of any rows, which is held in memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from formreg.numerics.arrays import scrambled
from formreg.numerics.blocks import Block
from formreg.numerics.rows import Batch, Coding, Rows, Summary
from formreg.numerics.stacked import stacked

LEAST_ROWS, ROWS_PER_COLUMN = 10_000, 40
MOST_CELLS = 4_000_000


@dataclass(frozen=True)
class Held:
    """Rows as one batch, which was shifted or not once and for all."""

    batch: Batch
    coding: Coding

    in_memory = True

    @property
    def size(self) -> int:
        return self.batch.x.rows

    @property
    def weight(self) -> float:
        return float(self.size if self.batch.weights is None else self.batch.weights.sum())

    def reduce(self, summarise: Callable[[Batch], Summary], *, shifted: bool = False) -> Summary:
        return summarise(self.batch)

    def thinned(self) -> Rows | None:
        return None


def rough_rows(rows: Rows) -> Rows | None:
    """A subsample that gives a basis and a close start, unless the rows are too few to need one.

    For data that is read in chunks it takes a pass, and holds its rows shifted.
    """
    if rows.in_memory:
        return rows.thinned()
    return subsample(rows, True, min(rows.size // 16, MOST_CELLS // max(rows.coding.width, 16)))


def subsample(rows: Rows, shifted: bool, wanted: int = 0) -> Rows:
    """Enough of the rows to come near the estimates. A few in memory serve as they are."""
    stride = rows.size // max(LEAST_ROWS, ROWS_PER_COLUMN * rows.coding.width, wanted)
    if rows.in_memory and stride < 2:
        return rows
    batches = rows.reduce(partial(_some, max(stride, 1)), shifted=shifted)
    per_row = (
        _joined([getattr(b, name) for b in batches]) for name in ("weights", "counts", "offset")
    )
    weights, counts, offset = per_row
    x = stacked(list(map(_joined_blocks, zip(*(batch.x.parts for batch in batches), strict=True))))
    y = np.concatenate([batch.y for batch in batches])
    return Held(Batch(x, y, weights, counts, offset=offset), rows.coding)


def _some(stride: int, batch: Batch) -> list[Batch]:
    """One row from each run of consecutive rows, because the data may be sorted."""
    runs = np.arange(0, batch.x.rows, stride)
    lengths = np.minimum(stride, batch.x.rows - runs).astype(np.uint64)
    return [batch.take(runs + (scrambled(runs, 0) % lengths).astype(np.intp))]


def _joined(values: Sequence[Any]) -> Any:
    return None if values[0] is None else np.concatenate(values, axis=-1)


def _joined_blocks(blocks: Sequence[Block]) -> Block:
    cells = tuple(
        replace(
            own[0], codes=_joined([c.codes for c in own]), values=_joined([c.values for c in own])
        )
        for own in zip(*(block.cells for block in blocks), strict=True)
    )
    return Block(_joined([block.dense for block in blocks]), cells)
