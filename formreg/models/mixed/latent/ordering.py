"""Choose the order in which groupings are eliminated, and how many of them block by block.

Eliminating some groupings links two groups of the next only if rows join them through those. So the
next is block diagonal by connected component. A block is one group if the earlier ones are nested
in it, and is all the groups if they are crossed. The choice changes the time and the memory, but no
answer.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from formreg.numerics.absorbed.cross_tables import Tables, as_sparse

MOST_CROSSED = 12_000  # effects that are factored densely. A matrix of them takes 1.2 GB.
FEW_CROSSED = 250  # up to here that takes less time than a sparse stage takes to set up
SPARSE_MEMORY = 4  # of a cell of a sparse stage, beside one of a dense matrix
# Times, in steps of a dense factorisation: for a cell, and for a term of a sparse product.
DENSE_CELL, SPARSE_CELL, SPARSE_TERM = 500, 4000, 150


class Ordering(NamedTuple):
    """The first `staged` groupings in the `order` go block by block, and the rest densely.

    `crossed` is the number of effects whose dense matrix would take the same memory.
    """

    order: tuple[int, ...]
    staged: int
    crossed: int


def dense_ordering(widths: Sequence[int], sizes: Sequence[int]) -> Ordering:
    """The one that suits crossed groups."""
    effects = np.multiply(widths, sizes)
    return Ordering(_falling(effects), 1, int(effects.sum() - effects.max()))


def best_ordering(widths: Sequence[int], sizes: Sequence[int], tables: Tables) -> Ordering:
    """The quickest that fits in memory, or else the smallest."""
    if (dense := dense_ordering(widths, sizes)).crossed <= FEW_CROSSED:
        return dense
    # The most effects first leaves the least to factor. The most groups first puts classes before
    # their schools, even if the schools have more slopes.
    orders = dict.fromkeys([dense.order, _falling(sizes)])
    found = (pair for order in orders for pair in _timed(order, widths, sizes, tables))
    return min(found, key=lambda pair: (max(pair[1].crossed, MOST_CROSSED), pair[0]))[1]


def _falling(counts: Any) -> tuple[int, ...]:
    return tuple(np.argsort(np.negative(counts), kind="stable").tolist())


def _timed(
    order: tuple[int, ...], widths: Sequence[int], sizes: Sequence[int], tables: Tables
) -> Iterator[tuple[float, Ordering]]:
    """Each number of stages in this order, with about the time that it takes."""
    counts = [sizes[at] for at in order]
    effects = np.repeat([float(widths[at]) for at in order], counts)  # of each group
    graph, time, cells = _graph(order, widths, sizes, tables), 0.0, 0.0
    for stage, (count, end) in enumerate(zip(counts, np.cumsum(counts), strict=True)):
        blocks, labels = csgraph.connected_components(graph[:end, :end], directed=False)
        members = sparse.csr_array((np.ones(end, bool), (labels, np.arange(end))))
        own = np.bincount(labels[-count:], effects[end - count : end], blocks)
        linked = (members @ graph[:end, end:]) @ effects[end:]
        time += SPARSE_TERM * own @ linked**2
        if stage:  # the first is no larger than the rows, and its blocks are held in stacks
            time += SPARSE_CELL * own @ (own + linked) + 4 * (own**3).sum()
            cells += SPARSE_MEMORY * own @ (own + linked)
        rest = effects[end:].sum()
        ordering = Ordering(order, stage + 1, round(np.sqrt(cells + rest**2)))
        yield time + rest**3 + DENSE_CELL * rest**2, ordering


def _graph(
    order: Sequence[int], widths: Sequence[int], sizes: Sequence[int], tables: Tables
) -> Any:
    """Which groups share a row, as the upper triangle of a matrix in this order."""
    cells = np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1])
    parts = [[sparse.csr_array((sizes[a], sizes[b]), dtype=bool) for b in order] for a in order]
    for (down, a), (across, b) in combinations(enumerate(order), 2):
        for i, j in product(cells[a], cells[b]):
            parts[down][across] += shared_rows(tables[i, j] if i < j else tables[j, i].T)
    return sparse.csr_array(sparse.bmat(parts, "csr"))


def shared_rows(table: Any) -> Any:
    """Where a table is not zero."""
    # Comparing sorts a matrix in place, and a table shares its indices with those made later.
    return as_sparse(table).copy() != 0
