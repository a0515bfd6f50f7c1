"""Drop the rows that absorbed factors fit exactly, and that so say nothing of the coefficients."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from formreg.base.errors import DataError
from formreg.data.sample import Dropped, Piece
from formreg.design.design import Design
from formreg.design.learning import DesignSpec
from formreg.design.rows import DesignRows, reduce_blocks
from formreg.families.links import Link
from formreg.fitting.model import relearned
from formreg.numerics.arrays import Floats, Mask, weighted
from formreg.numerics.blocks import Block
from formreg.numerics.rows import Batch, Transformed


@dataclass(frozen=True)
class RowsWithout:
    """A filter that drops the rows which a function of shifted batches flags."""

    design: Design
    flagged: Callable[[Batch], Mask]

    def __call__(self, piece: Piece) -> Mask:
        encoded = self.design.encode(piece, with_response=True)
        flags = reduce_blocks(encoded, lambda batch: [self.flagged(batch)], shifted=True)
        return ~np.concatenate(flags)


def pruned(
    spec: DesignSpec, rows: DesignRows, link: Link, singletons: bool, dropped: Dropped
) -> tuple[DesignRows, Dropped]:
    """The rows without singletons, and without levels whose response is always at one limit.

    Dropping some rows can leave others in that state, so it goes on until none is.
    """
    labels = Transformed(rows, partial(_with_limits, link), rows.coding).holding()
    gone = [np.zeros(groups.size, bool) for groups in rows.design.groups]
    left, reason = rows.tally.observations, ""
    while left:
        counts = labels.reduce(partial(_level_counts, gone))
        if reason:
            lost, left = left - counts[0][0].sum(), counts[0][0].sum()
            dropped = replace(dropped, **{reason: getattr(dropped, reason) + float(lost)})
        reason, found = "singletons", [(total == 1) & singletons for total, *_ in counts]
        if not any(flags.any() for flags in found):
            reason = "separated"
            found = [(c[0] > 0) & (c[1:] == c[0]).any(axis=0) for c in counts]
        if not any(flags.any() for flags in found):
            break
        gone = [before | now for before, now in zip(gone, found, strict=True)]
    if not left:
        raise DataError(
            "No rows are left: every row can be fitted exactly, as when each absorbed level has "
            "one row or one outcome, or a predictor separates the outcomes. Absorb fewer or "
            "coarser factors, or remove that predictor."
        )
    if left == rows.tally.observations:
        return rows, dropped
    return without(spec, rows, partial(_is_gone, gone)), dropped


def without(spec: DesignSpec, rows: DesignRows, flagged: Callable[[Batch], Mask]) -> DesignRows:
    """The other rows, with a design of their own."""
    spec = replace(spec, formula=rows.design.formula)  # a resample's groups have one more label
    try:
        return relearned(spec, rows.sample.where(RowsWithout(rows.design, flagged)))
    except DataError as error:
        raise DataError(
            "Too little is left without the rows that can be fitted exactly, as when a predictor "
            f"separates the outcomes. Remove it, or absorb fewer factors. Of what is left: {error}"
        ) from None


def _with_limits(link: Link, batch: Batch) -> Batch:
    """In place of the response, whether the link sends it to minus infinity, and to infinity."""
    with np.errstate(all="ignore"):
        limits = link.linear(np.array([0.0, 1.0]))
    ends = [batch.y == end for end, limit in enumerate(limits) if np.isinf(limit)]
    return batch._replace(x=Block(np.empty((0, len(batch.y)))), y=np.array(ends))


def _is_gone(gone: list[Mask], batch: Batch) -> Mask:
    assert batch.groups is not None
    pairs = zip(gone, batch.groups.groupings, strict=True)
    flags = [levels.take(cells[0].codes) for levels, cells in pairs if levels.any()]
    return np.asarray(np.any(flags, axis=0))


def _level_counts(gone: list[Mask], batch: Batch) -> tuple[Floats, ...]:
    """For each grouping, the rows left in each level, and how many of them are at each limit."""
    assert batch.groups is not None
    counts = batch.counts
    if any(levels.any() for levels in gone):
        counts = weighted(1.0 - _is_gone(gone, batch), counts)
    series = [counts, *(weighted(1.0 * flags, counts) for flags in batch.y)]
    return tuple(
        np.array([np.bincount(cells[0].codes, values, cells[0].size) for values in series])
        for cells in batch.groups.groupings
    )
