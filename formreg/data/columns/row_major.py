"""Read columns together where they lie side by side in an array that is stored row by row.

A frame made from a 2-D array is stored so. Reading its columns one at a time would fetch the whole
array from memory once for each of them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from formreg.numerics.arrays import Array, Floats

LEAST_ROWS = 20_000  # fewer stay in cache, however they are read
TILE_CELLS = 30_000  # what is transposed at a time, so that it stays in cache


def side_by_side(columns: Sequence[Array | None]) -> Iterator[tuple[range, Floats]]:
    """Each run of such columns: their places in the list, and a (rows, columns) view of them."""
    start = 0
    for end in range(1, len(columns) + 1):
        if end < len(columns) and _are_neighbours(columns[end - 1], columns[end]):
            continue
        if end - start > 1 and (first := columns[start]) is not None:
            shape, strides = (len(first), end - start), (first.strides[0], first.itemsize)
            yield range(start, end), as_strided(first, shape, strides, writeable=False)
        start = end


def transpose_into(target: Floats, rows: Floats) -> None:
    """Copy (rows, columns) values into a (columns, rows) array."""
    step = 1 + TILE_CELLS // len(target)
    for start in range(0, len(rows), step):
        target[:, start : start + step] = rows[start : start + step].T


def _are_neighbours(left: Array | None, right: Array | None) -> bool:
    if left is None or right is None or left.base is None or left.base is not right.base:
        return False
    alike = left.shape == right.shape and left.strides == right.strides
    floats = left.dtype == right.dtype == np.float64
    return alike and floats and right.ctypes.data - left.ctypes.data == left.itemsize
