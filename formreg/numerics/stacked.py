"""The block of a design in parts, each of which gives a linear predictor of its own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from formreg.numerics.arrays import Floats, Ints, weighted
from formreg.numerics.blocks import Block, Gram
from formreg.numerics.losses import output_pairs


@dataclass(frozen=True)
class Stacked(Block):
    """The raw columns are one part's after another, and `dense` and `cells` are the first part's.

    It acts as a block-diagonal matrix, with a copy of each row for each part. So where a plain
    block has k series of rows, this has k for the first part, then k for the next, and so on.
    """

    others: tuple[Block, ...] = ()

    @property
    def parts(self) -> tuple[Block, ...]:
        return Block(self.dense, self.cells), *self.others

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    def take(self, rows: Ints) -> Block:
        return stacked([part.take(rows) for part in self.parts])

    def times(self, coefficients: Floats) -> Floats:
        return np.vstack([part.times(coefficients[span]) for span, part in self._spans()])

    def steady_times(self, coefficients: Floats) -> Floats:
        return np.vstack([part.steady_times(coefficients[span]) for span, part in self._spans()])

    def by_row(self, coefficients: Floats) -> Floats:
        """The parts' products added up, as if their columns stood side by side."""
        return np.asarray(sum(part.by_row(coefficients[span]) for span, part in self._spans()))

    def by_predictor(self, matrix: Floats) -> Floats:
        return self.times(matrix).reshape(len(self.parts), matrix.shape[1], self.rows)

    def cross(self, series: Floats) -> Floats:
        pairs = zip(self.parts, np.split(series, len(self.parts)), strict=True)
        return np.vstack([part.cross(own) for part, own in pairs])

    def gram(self, weights: Floats | None) -> Gram:
        found: dict[tuple[int, int], Floats] = {}
        for span, part in self._spans():
            found |= _moved(part.gram(weights).parts, span.start, span.start)
        return Gram(found, self.width)

    def grams(self, weightings: Sequence[Floats | None]) -> tuple[Gram, ...]:
        """The one X′WX that has a set of weights for each pair of parts."""
        spans, found = list(self._spans()), dict[tuple[int, int], Floats]()
        for (k, j), weights in zip(output_pairs(len(spans)), weightings, strict=True):
            (down, first), (across, second) = spans[k], spans[j]
            own = first.gram(weights).parts if k == j else _between(first, second, weights)
            found |= _moved(own, down.start, across.start)
        return (Gram(found, self.width),)

    def grouped(self, values: Floats, groups: Ints, count: int) -> Floats:
        return self.each_grouped(np.array([values] * len(self.parts)), groups, count)

    def each_grouped(self, series: Floats, groups: Ints, count: int) -> Floats:
        pairs = zip(self.parts, series, strict=True)
        return np.hstack([part.grouped(values, groups, count) for part, values in pairs])

    def expanded(self) -> Floats:
        return np.vstack([part.expanded() for part in self.parts])

    def _spans(self) -> Iterator[tuple[slice, Block]]:
        parts = self.parts
        ends = pairwise(np.cumsum([0, *(part.width for part in parts)]).tolist())
        return ((slice(*span), part) for span, part in zip(ends, parts, strict=True))


def stacked(parts: Sequence[Block]) -> Block:
    """The block of these parts. A single one stays as it is."""
    first, *others = parts
    return Stacked(first.dense, first.cells, tuple(others)) if others else first


def _between(first: Block, second: Block, weights: Floats | None) -> dict[tuple[int, int], Floats]:
    """The weighted products of one part's columns with another's, as a `Gram` keeps them."""
    found = {(0, 0): first.cross(weighted(second.dense, weights))}
    for across, cells in second.placed():
        found[0, across.start] = (cells.transposed(weights) @ first.dense.T).T
        for down, own in first.placed():
            found[down.start, across.start] = own.cross(cells, weights)
    return found


def _moved(
    parts: dict[tuple[int, int], Floats], down: int, across: int
) -> dict[tuple[int, int], Floats]:
    return {(top + down, left + across): part for (top, left), part in parts.items()}
