"""Sums over runs of slots that never subtract.

A running total adds each row where it stops, and takes it away where it starts. Under a small
penalty the risks of wide data span many powers of ten, and that would leave no digits. So each run
is cut into a few nodes of a binary tree, and each slot adds up the nodes above it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from formreg.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Runs:
    """The (slots, rows) matrix of who is at risk, and its transpose, as two sparse factors each."""

    forward: tuple[Any, Any]
    backward: tuple[Any, Any]

    @classmethod
    def of(cls, first: Ints, after: Ints, slots: int) -> Runs:
        """Each row is in the slots from `first` up to but without `after`."""
        low, high, nodes, rows = first + slots, after + slots, [], []
        depth = (2 * slots).bit_length()
        for _ in range(depth):
            left, right = (np.flatnonzero((low < high) & (end % 2 == 1)) for end in (low, high))
            nodes += [low[left], high[right] - 1]
            rows += [left, right]
            low, high = (low + 1) // 2, high // 2
        above = (np.arange(slots, 2 * slots)[:, None] >> np.arange(depth)).ravel()
        of_slots = _ones(np.arange(slots).repeat(depth), above, (slots, 2 * slots))
        of_rows = _ones(np.hstack(nodes), np.hstack(rows), (2 * slots, len(first)))
        return cls((of_slots, of_rows), (of_rows.T, of_slots.T))

    def by_slot(self, values: Floats) -> Floats:
        """The sums of (rows, ...) values over the rows in each slot."""
        return np.asarray(self.forward[0] @ (self.forward[1] @ values))

    def by_row(self, values: Floats) -> Floats:
        """The sums of (slots, ...) values over the slots of each row."""
        return np.asarray(self.backward[0] @ (self.backward[1] @ values))


def _ones(down: Ints, across: Ints, shape: tuple[int, int]) -> Any:
    return sparse.csr_array((np.ones(len(down)), (down, across)), shape)
