"""The columns of the groups' own effects, which are too many to be written out."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np
from scipy import sparse

from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.blocks import Cells


@dataclass(frozen=True)
class GroupColumns:
    """For each grouping, a set of cells for its level and one for each of its slopes.

    A vector of effects has an entry for every column: one set of cells after another.
    """

    groupings: tuple[tuple[Cells, ...], ...]
    _sorted: dict[tuple[int, int], tuple[Ints, ...]] = field(default_factory=dict, init=False)

    @property
    def cells(self) -> list[Cells]:
        return [cells for grouping in self.groupings for cells in grouping]

    @property
    def starts(self) -> Ints:
        """Where each set of cells starts among the columns, and then where the last one ends."""
        return np.cumsum([0, *(cells.size for cells in self.cells)])

    def table(self, first: int, second: int, weights: Floats | None) -> sparse.csr_array:
        """The weighted products of two sets of cells, with an entry for each row."""
        down, across = self.cells[first], self.cells[second]
        if (first, second) not in self._sorted:
            # Turning a matrix from columns to rows sorts its entries by counting, which is quick.
            rows = len(down.codes)
            pattern = (
                np.ones(rows, bool),
                down.codes.astype(np.int32),
                np.arange(rows + 1, dtype=np.int32),
            )
            by_level = sparse.csc_array(pattern, (down.size, rows)).tocsr()
            columns = across.codes.astype(np.int32).take(by_level.indices)
            self._sorted[first, second] = by_level.indices, columns, by_level.indptr
        order, columns, ends = self._sorted[first, second]
        factors = [v for v in (weights, down.values, across.values) if v is not None]
        entries = reduce(np.multiply, factors).take(order) if factors else np.ones(len(order))
        return sparse.csr_array((entries, columns, ends), (down.size, across.size))

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """The (rows, columns) matrix."""
        rows, count, starts = len(self.cells[0].codes), len(self.cells), self.starts
        columns, entries = np.empty((rows, count), np.int32), np.ones((rows, count))
        for place, cells in enumerate(self.cells):
            np.add(cells.codes, starts[place], out=columns[:, place], casting="unsafe")
            if cells.values is not None:
                entries[:, place] = cells.values
        ends = np.arange(0, columns.size + 1, count, dtype=np.int32)
        return sparse.csr_array((entries.ravel(), columns.ravel(), ends), (rows, starts[-1]))
