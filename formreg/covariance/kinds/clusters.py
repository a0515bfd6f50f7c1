"""The middle of a clustered sandwich: the outer products of each cluster's summed scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from formreg.base.errors import DataError
from formreg.covariance.kinds.small_clusters import small_cluster_products
from formreg.covariance.meat import Meat
from formreg.covariance.scores import (
    Differentiate,
    Scores,
    grouped_scores,
)
from formreg.data.groups import Grouping
from formreg.data.sample import Piece
from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.rows import Batch

FEW_SUMS = 3_000_000  # up to this many clusters × coefficients, each block sums every cluster
MOST_SCORES = 30_000_000  # up to this many rows × dense columns, holding scores beats sorting


@dataclass(frozen=True)
class _ClusterSums:
    """The summed scores of unfinished clusters, and the outer products of the finished ones."""

    codes: Ints
    sums: Floats
    products: Floats | float = 0.0
    closed: int = 0

    def __add__(self, other: _ClusterSums) -> _ClusterSums:
        codes = np.union1d(self.codes, other.codes)
        sums = np.zeros((len(codes), self.sums.shape[1]))
        sums[np.searchsorted(codes, self.codes)] = self.sums
        sums[np.searchsorted(codes, other.codes)] += other.sums
        return _ClusterSums(codes, sums, self.products + other.products, self.closed + other.closed)


def cluster_meat(scores: Scores) -> Meat:
    """The meat for the groups of the sample. Two ways give V₁ + V₂ − V₁₂."""
    sample = scores.rows.sample
    groupings = [Grouping.of(sample, column) for column in sample.groups]
    counts = tuple(len(grouping.labels) for grouping in groupings)
    if min(counts) < 2:
        raise DataError("`groups` has only one cluster in the rows fitted. It needs at least two.")
    meats = [_one_way(scores, [grouping]) for grouping in groupings]
    both = _one_way(scores, groupings) if len(counts) == 2 else 0
    notes = tuple(note for grouping in groupings for note in grouping.notes)
    return Meat(np.sum(meats, axis=0) - both, tuple(meats), counts, notes)


def _one_way(scores: Scores, groupings: Sequence[Grouping]) -> Floats:
    sample, codes, to_root = scores.rows.sample, partial(_codes, groupings), scores.to_root
    count = int(np.prod([len(grouping.labels) for grouping in groupings]))
    # Pairs of labels are counted as they come, since not every pair need occur.
    many = count * len(to_root) > FEW_SUMS or len(groupings) > 1
    if not many or scores.whole_groups:
        sums = scores.raw_sums(codes, count)
        products = sums.T @ sums
    elif len(groupings) == 1 and _can_hold_scores(scores):
        products = small_cluster_products(scores, codes, count)
    else:  # sorted by cluster, a block meets only a few of them
        in_order = scores.on(sample.where(partial(_order, groupings)))
        found = in_order.reduce(partial(_cluster_sums, scores.derivatives, sample.in_memory), codes)
        count, products = (
            found.closed + len(found.codes),
            found.products + found.sums.T @ found.sums,
        )
    return np.asarray(to_root.T @ products @ to_root * scores.cluster_adjustment(count))


def _can_hold_scores(scores: Scores) -> bool:
    """Whether `small_cluster_products` serves, and needs no great amount of memory."""
    rows = scores.rows
    width = scores.basis.rank if scores.basis.to_raw is None else rows.design.layout.dense_width
    return rows.in_memory and scores.has_leverages and rows.size * width <= MOST_SCORES


def _codes(groupings: Sequence[Grouping], piece: Piece) -> Ints:
    codes = groupings[0].codes(piece)
    for grouping in groupings[1:]:
        codes = codes * len(grouping.labels) + grouping.codes(piece)
    return codes


def _order(groupings: Sequence[Grouping], piece: Piece) -> Ints:
    return np.argsort(_codes(groupings, piece))


def _cluster_sums(derivatives: Differentiate, whole: bool, batch: Batch) -> _ClusterSums:
    """The summed scores of the clusters in a sorted batch. If `whole`, all rows are in order."""
    first = np.r_[True, batch.tags[1:] != batch.tags[:-1]]
    codes = batch.tags[first]
    sums = grouped_scores(derivatives, batch, np.cumsum(first) - 1, len(codes))
    if not whole or len(codes) < 3:
        return _ClusterSums(codes, sums)
    # With all rows in order, only the first and the last cluster can go on in another block.
    inner = sums[1:-1]
    return _ClusterSums(codes[[0, -1]], sums[[0, -1]], inner.T @ inner, len(inner))
