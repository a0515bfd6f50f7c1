"""The middle of a clustered sandwich: the outer products of each cluster's summed scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from formreg.base.errors import DataError
from formreg.covariance.kinds.small_clusters import small_cluster_products
from formreg.covariance.meat import Meat
from formreg.covariance.solution import Solution
from formreg.data.groups import Grouping
from formreg.data.sample import Piece
from formreg.design.rows import Tagger
from formreg.numerics.arrays import Floats, Ints, weighted
from formreg.numerics.losses import Loss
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
        if np.array_equal(self.codes, other.codes):
            codes, sums = self.codes, self.sums + other.sums
        else:
            codes = np.union1d(self.codes, other.codes)
            sums = np.zeros((len(codes), self.sums.shape[1]))
            sums[np.searchsorted(codes, self.codes)] = self.sums
            sums[np.searchsorted(codes, other.codes)] += other.sums
        return _ClusterSums(codes, sums, self.products + other.products, self.closed + other.closed)


def cluster_meat(solution: Solution) -> Meat:
    """The meat for the groups of the solution's sample. Two ways give V₁ + V₂ − V₁₂."""
    sample = solution.rows.sample
    groupings = [Grouping.of(sample, column) for column in sample.groups]
    counts = tuple(len(grouping.labels) for grouping in groupings)
    if min(counts) < 2:
        raise DataError("`groups` has only one cluster in the rows fitted. It needs at least two.")
    meats = [_one_way(solution, [grouping]) for grouping in groupings]
    both = _one_way(solution, groupings) if len(counts) == 2 else 0
    notes = tuple(note for grouping in groupings for note in grouping.notes)
    return Meat(np.sum(meats, axis=0) - both, tuple(meats), counts, notes)


def cluster_scores(solution: Solution, codes: Tagger, count: int) -> Floats:
    """The (count, rank) summed scores of the clusters, in the coordinates of the root."""
    summarise = partial(_cluster_sums, solution.family, solution.coefficients, count, "any")
    return np.asarray(solution.reduce(summarise, tag=codes).sums @ solution.to_root)


def _one_way(solution: Solution, groupings: Sequence[Grouping]) -> Floats:
    sample, codes, to_root = solution.rows.sample, partial(_codes, groupings), solution.to_root
    count = int(np.prod([len(grouping.labels) for grouping in groupings]))
    # Pairs of labels are counted as they come, since not every pair need occur.
    many = count * solution.coefficients.size > FEW_SUMS or len(groupings) > 1
    if many and len(groupings) == 1 and _can_hold_scores(solution):
        products = small_cluster_products(solution, codes, count)
    else:
        if many:  # sorted by cluster, a block meets only a few of them
            solution = solution.on(sample.where(partial(_order, groupings)))
        layout = "any" if not many else "whole" if sample.in_memory else "sorted"
        summarise = partial(_cluster_sums, solution.family, solution.coefficients, count, layout)
        found = solution.reduce(summarise, tag=codes)
        count, products = (
            found.closed + len(found.codes),
            found.products + found.sums.T @ found.sums,
        )
    return np.asarray(to_root.T @ products @ to_root * count / (count - 1))


def _can_hold_scores(solution: Solution) -> bool:
    """Whether `small_cluster_products` serves, and needs no great amount of memory."""
    family, rows = solution.family, solution.rows
    width = solution.basis.rank if solution.basis.to_raw is None else rows.design.layout.dense_width
    single = family.outputs == 1 and not len(family.ancillary)
    return rows.in_memory and single and rows.size * width <= MOST_SCORES


def _codes(groupings: Sequence[Grouping], piece: Piece) -> Ints:
    codes = groupings[0].codes(piece)
    for grouping in groupings[1:]:
        codes = codes * len(grouping.labels) + grouping.codes(piece)
    return codes


def _order(groupings: Sequence[Grouping], piece: Piece) -> Ints:
    return np.argsort(_codes(groupings, piece))


def _cluster_sums(
    loss: Loss, coefficients: Floats, count: int, layout: str, batch: Batch
) -> _ClusterSums:
    """The summed scores of each cluster, or of those in the batch if its rows are sorted."""
    _, gradient, _, ancillary = loss.derivatives(batch.linear(coefficients), batch.y, False)
    codes, local = np.arange(count if layout == "any" else 0), batch.tags
    if layout != "any":
        first = np.r_[True, batch.tags[1:] != batch.tags[:-1]]
        codes, local = batch.tags[first], np.cumsum(first) - 1
    parts = [batch.x.grouped(weighted(g, batch.weights), local, len(codes)) for g in gradient]
    for scores in weighted(ancillary.gradient, batch.weights) if ancillary else ():
        parts.append(np.bincount(local, scores, len(codes))[:, None])
    sums = parts[0] if len(parts) == 1 else np.hstack(parts)
    if layout != "whole" or len(codes) < 3:
        return _ClusterSums(codes, sums)
    # With all rows in order, only the first and the last cluster can go on in another block.
    inner = sums[1:-1]
    return _ClusterSums(codes[[0, -1]], sums[[0, -1]], inner.T @ inner, len(inner))
