"""Draw a few rows for a plot, in one pass and in bounded memory."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from formreg.data.sample import Piece
from formreg.numerics.arrays import Array, Floats, Ints, scrambled

AT_RANDOM = 2000


@dataclass(frozen=True)
class Smallest:
    """The `most` rows with the smallest keys. `values` has the rows last."""

    keys: Floats | Ints
    values: Array
    most: int

    def trimmed(self) -> Smallest:
        if len(self.keys) <= self.most:
            return self
        kept = np.sort(np.argpartition(self.keys, self.most)[: self.most])
        return Smallest(self.keys[kept], self.values[:, kept], self.most)

    def __add__(self, other: Smallest) -> Smallest:
        values = np.c_[self.values, other.values]
        return Smallest(np.r_[self.keys, other.keys], values, self.most).trimmed()


def random_keys(piece: Piece) -> Ints:
    """A random number for each row. The rows with the smallest make the sample."""
    return scrambled(piece.places.astype(np.int64) + (piece.chunk.number << 32), 0) >> np.uint64(11)
