"""The outer products of many small clusters' scores, for rows in memory.

Sorting the design by cluster would read each column at random, which costs more than the fit.
Here only the factors' codes are sorted, and a factor with many levels has sparse sums.
"""

from __future__ import annotations

from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import sparse

from formreg.covariance.scores import (
    Differentiate,
    Scores,
)
from formreg.design.rows import Tagger
from formreg.numerics.arrays import Floats, Ints, weighted
from formreg.numerics.blocks import Block, Cells, Gram
from formreg.numerics.rows import Batch
from formreg.numerics.threads import in_threads

PART = 8000  # the clusters that are multiplied at once
SPARSE_SHARE = 0.08  # of the entries, below which a sparse product beats a dense one


def small_cluster_products(scores: Scores, codes: Tagger, count: int) -> Floats:
    """For the working columns of a model with one output and no ancillary parameter."""
    summarise = partial(_scores, scores.derivatives)
    blocks, tags = scores.reduce(summarise, tag=codes)
    clusters, dense = np.concatenate(tags, dtype=np.int64), np.zeros((len(blocks[0].dense), count))
    factors = [_joined(parts) for parts in zip(*(block.cells for block in blocks), strict=True)]
    # Sorting each cluster with its row in one integer is four times as fast as argsort.
    order = np.sort(clusters << 32 | np.arange(len(clusters))) & (2**32 - 1)
    starts = np.r_[0, np.cumsum(np.bincount(clusters, minlength=count))]

    def sum_column(column: int) -> None:
        for block, own in zip(blocks, tags, strict=True):
            np.add.at(dense[column], own, block.dense[column])

    def of_part(start: int) -> Floats:
        edges = starts[start : start + PART + 1]
        rows = order[edges[0] : edges[-1]]
        sums = [_cell_sums(cells, rows, edges - edges[0]) for cells in factors]
        return _products([np.ascontiguousarray(dense[:, start : start + PART].T), *sums])

    list(in_threads(sum_column, range(len(dense))))
    return np.asarray(sum(in_threads(of_part, range(0, count, PART))))


def _scores(derivatives: Differentiate, batch: Batch) -> tuple[list[Block], list[Ints]]:
    """The block with each row times its gradient, and the rows' clusters."""
    gradient = derivatives(batch, False).gradient[0]
    values = weighted(gradient, batch.weights)
    cells = tuple(
        Cells(c.codes.astype(np.min_scalar_type(c.size)), c.size, weighted(values, c.values))
        for c in batch.x.cells
    )
    return [Block(batch.x.dense * values, cells)], [batch.tags]


def _joined(parts: tuple[Any, ...]) -> Cells:
    codes, values = ([getattr(part, name) for part in parts] for name in ("codes", "values"))
    return Cells(np.concatenate(codes), parts[0].size, np.concatenate(values))


def _cell_sums(cells: Cells, rows: Ints, edges: Ints) -> Any:
    """The (clusters, cells) sums, given the clusters' rows and where each cluster starts."""
    assert cells.values is not None
    entries = (cells.values.take(rows), cells.codes.take(rows), edges)
    sums = sparse.csr_array(entries, (len(edges) - 1, cells.size))
    return sums if sums.nnz < SPARSE_SHARE * np.prod(sums.shape) else sums.toarray()


def _products(sums: list[Any]) -> Floats:
    """S′S, where S is these dense or sparse matrices side by side."""
    starts = np.cumsum([0, *(part.shape[1] for part in sums)]).tolist()
    parts = {}
    for (top, left), (across, right) in combinations_with_replacement(
        zip(starts, sums, strict=False), 2
    ):
        product = (right.T @ left).T
        parts[top, across] = product.toarray() if sparse.issparse(product) else product
    return Gram(parts, starts[-1]).matrix()
