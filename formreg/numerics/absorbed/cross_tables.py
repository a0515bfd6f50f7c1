"""D′WD for absorbed factors, as tables of pairs of levels that can be merged."""

from __future__ import annotations

from itertools import combinations_with_replacement
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from formreg.numerics.arrays import Floats
from formreg.numerics.group_columns import GroupColumns

Table: TypeAlias = Any  # a dense array, or a sparse one, or just the diagonal
Tables: TypeAlias = dict[tuple[int, int], Table]  # for each pair of sets of cells, in order


def cross_tables(groups: GroupColumns, weights: Floats | None, rows: int) -> Tables:
    """One batch's tables. `rows` counts all batches, so that they agree on which are dense."""
    tables = {}
    for (i, first), (j, second) in combinations_with_replacement(enumerate(groups.cells), 2):
        dense = first.codes is second.codes or first.size * second.size <= 2 * rows
        table = first.cross(second, weights) if dense else groups.table(i, j, weights)
        tables[i, j] = table.astype(float, copy=False) if dense else table
    return tables


def as_sparse(table: Table) -> sparse.csr_array:
    """Any table as a sparse one."""
    if table.ndim > 1:
        return sparse.csr_array(table)
    ends = np.arange(len(table) + 1, dtype=np.int32)
    return sparse.csr_array((table, ends[:-1], ends), (len(table),) * 2, copy=True)


def count_components(table: Table) -> int:
    """The number of sets of levels of two factors that no row links to each other."""
    links = as_sparse(table)
    down, across = links.shape
    ends = np.r_[links.indptr, np.full(across, links.indptr[-1])]
    graph = sparse.csr_matrix((links.data, links.indices + down, ends), (down + across,) * 2)
    return int(csgraph.connected_components(graph, directed=False, return_labels=False))


def block_inverse(tables: Tables, places: range) -> tuple[sparse.csr_array, int]:
    """The pseudo-inverse of one grouping's own table, which has a small block for each group.

    Its rank comes with it: a group with too few distinct rows has no slope.
    """
    if len(places) == 1:
        totals = tables[places[0], places[0]]
        return as_sparse(1 / totals), len(totals)
    blocks = np.array([[tables[min(i, j), max(i, j)] for j in places] for i in places]).T
    sizes = np.sqrt(np.einsum("gii->gi", blocks))
    scales = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)
    values, vectors = np.linalg.eigh(blocks * scales[:, :, None] * scales[:, None])
    kept = values > 1e-12
    roots = scales[:, :, None] * vectors / np.sqrt(np.where(kept, values, np.inf))[:, None]
    inverses = np.einsum("gik,gjk->ijg", roots, roots)
    parts = [[as_sparse(diagonal) for diagonal in row] for row in inverses]
    return sparse.csr_array(sparse.bmat(parts)), int(kept.sum())
