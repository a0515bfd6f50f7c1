"""Share out the copies of a row with a frequency weight among folds, as repeated rows would be."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from formreg.base.errors import DataError
from formreg.data.sample import Piece
from formreg.numerics.arrays import Floats, Ints, ratio

# Up to this many copies, each gets the very fold that it would get as a row of its own.
MOST_COPIES = 5_000_000


@dataclass(frozen=True)
class CopySplit:
    """A piece's rows, each once for every fold that has some of its copies. It is a filter."""

    rows: Ints
    counts: Floats
    folds: Ints | None = None

    @classmethod
    def of(cls, table: Ints) -> CopySplit:
        """From a (rows, folds) table of copies."""
        rows, folds = np.nonzero(table)
        return cls(rows, table[rows, folds].astype(float), folds)

    @classmethod
    def into_copies(cls, piece: Piece) -> CopySplit:
        """Every copy as a row of its own."""
        assert piece.counts is not None
        rows = np.repeat(np.arange(piece.size), piece.counts.astype(np.intp))
        return cls(rows, np.ones(len(rows)))

    def __call__(self, piece: Piece) -> Piece:
        return replace(piece.take(self.rows), counts=self.counts, folds=self.folds)


def split_as_rows(assign: Callable[[Piece], Ints], count: int, piece: Piece) -> CopySplit:
    """Assign each copy as a row, and join the copies of a row that share a fold."""
    copies = CopySplit.into_copies(piece)
    cells, counts = np.unique(copies.rows * count + assign(copies(piece)), return_counts=True)
    return CopySplit(cells // count, counts.astype(float), cells % count)


def split_at_random(count: int, seed: int, piece: Piece) -> CopySplit:
    """For copies that are too many to go through, draw how many fall in each fold."""
    assert piece.counts is not None
    if piece.counts.max() > 2**53:
        raise DataError("freq_weights this large cannot be shared out among folds. Pass groups=.")
    random = np.random.default_rng([seed, piece.chunk.number])
    return CopySplit.of(
        random.multinomial(piece.counts.astype(np.int64), np.full(count, 1 / count))
    )


def without_one_copy(row: int, piece: Piece) -> Piece:
    """The training rows when one copy of a row is left out."""
    assert piece.counts is not None
    counts = piece.counts - (np.arange(piece.size) == row)
    return replace(piece, counts=counts).take(counts > 0)


def joined(values: Floats, piece: Piece) -> Floats:
    """(k, split rows) predictions as the mean over each original row's copies that have one."""
    assert piece.counts is not None
    starts = np.flatnonzero(np.diff(piece.places, prepend=-1))
    counts = piece.counts * ~np.isnan(values[0])
    totals = np.add.reduceat(np.nan_to_num(values) * counts, starts, axis=1)
    return np.asarray(ratio(totals, np.add.reduceat(counts, starts)))
