"""The distribution of a column, exact or in bounded memory, in a form that can be merged."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from formreg.numerics.arrays import Floats
from formreg.numerics.merging import Span

MOST_BINS = 2**17


@dataclass(frozen=True)
class Sketch:
    """Sorted distinct values with (kinds, values) weights.

    Unless it is exact, a sketch drops the last bits of its values until `MOST_BINS` are left.
    The bins that remain depend on the values alone, not on how the rows were split.
    """

    values: Floats
    weights: Floats
    span: Span
    exact: bool
    dropped_bits: int = 0

    @classmethod
    def of(cls, values: Floats, weights: Floats, exact: bool) -> Sketch:
        if not np.ptp(weights, axis=1).any():  # sorting is far quicker if nothing has to follow
            return cls(np.sort(values), weights, Span.of(values), exact)._binned(0)
        order = np.argsort(values)
        return cls(values[order], weights[:, order], Span.of(values), exact)._binned(0)

    def __add__(self, other: Sketch) -> Sketch:
        values, weights = np.r_[self.values, other.values], np.c_[self.weights, other.weights]
        order = np.argsort(values, kind="stable")
        both = Sketch(values[order], weights[:, order], self.span + other.span, self.exact)
        return both._binned(max(self.dropped_bits, other.dropped_bits))

    def points(self) -> Floats:
        """The middle of each bin, with the two ends at their exact values."""
        if not self.dropped_bits:
            return self.values
        middles = (self.values.view(np.int64) | (1 << self.dropped_bits - 1)).view(np.float64)
        return np.concatenate([[self.span.low], middles[1:-1], [self.span.high]])

    def _binned(self, bits: int) -> Sketch:
        patterns = (self.values + 0.0).view(np.int64)  # adding zero turns -0.0 into 0.0
        while True:
            keys = patterns >> bits << bits
            starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
            if self.exact or len(starts) <= MOST_BINS:
                tied = len(starts) < len(keys)
                weights = np.add.reduceat(self.weights, starts, axis=1) if tied else self.weights
                return Sketch(keys[starts].view(np.float64), weights, self.span, self.exact, bits)
            bits += 1


def quantiles(points: Floats, counts: Floats, shares: Floats) -> Floats:
    """Linear-interpolation quantiles of sorted points that are each repeated `counts` times."""
    ends = np.cumsum(counts)
    ranks = shares * (ends[-1] - 1)
    below = points[np.searchsorted(ends, np.floor(ranks), side="right")]
    above = points[np.searchsorted(ends, np.ceil(ranks), side="right")]
    return np.asarray(below + (ranks - np.floor(ranks)) * (above - below))
