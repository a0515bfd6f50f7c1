"""Each cluster's scores and its share of the information, for any model and from any source."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from formreg.covariance.cluster_moments import Moments
from formreg.covariance.scores import (
    Differentiate,
    Scores,
    grouped_scores,
)
from formreg.data.groups import Grouping
from formreg.data.sample import Piece
from formreg.numerics.arrays import Floats, Ints, weighted
from formreg.numerics.newton.objective import Products, hessian_sums
from formreg.numerics.rows import Batch


@dataclass(frozen=True)
class ClusterInformation:
    """All is in the coordinates of the covariance's root, where the shares sum to the identity.

    Attributes
    ----------
    scores : (clusters, rank) array
    shares : (clusters, rank, rank) array
    sizes, weights : (clusters,) array
        The number of rows in each cluster, and their total weight.
    prior
        As in `Scores`. It is one more share.
    """

    scores: Floats
    shares: Floats
    sizes: Floats
    weights: Floats
    prior: Floats | float = 0.0

    @classmethod
    def of(cls, scores: Scores, column: str) -> ClusterInformation:
        sample = scores.rows.sample
        grouping = Grouping.of(sample, column)
        if sample.in_memory:  # sorted by cluster, a block meets only a few of them
            scores = scores.on(sample.where(partial(_order, grouping)))
        found = scores.reduce(partial(_by_cluster, scores.derivatives), tag=grouping.codes)
        sums, products, totals = zip(*(found[code] for code in sorted(found)), strict=True)
        shares = np.array([scores.whitened(each) for each in products])
        sizes, weights = np.transpose(totals)
        return cls(np.array(sums) @ scores.to_root, shares, sizes, weights, scores.prior)

    def plain_moments(self, factor: float) -> Moments:
        """Those of the plain clustered covariance, which has this small-sample factor."""
        own = factor * (self.shares - self.shares @ self.shares)
        return self._moments(own, np.sqrt(factor) * self.shares)

    def jackknife(self) -> tuple[Floats, Moments]:
        """The meat of CR3, by one Newton step without each cluster, and its moments."""
        leverages, axes = np.linalg.eigh(self.shares)
        leverages = leverages.clip(0, 1)
        # A direction of leverage 1 has no residual, so it adds nothing.
        stretch = 1 / np.where(leverages > 1 - 1e-9, np.inf, 1 - leverages)

        def matrices(values: Floats) -> Floats:
            return np.asarray(axes * values[:, None] @ axes.swapaxes(1, 2))

        changes = np.einsum("gij,gj->gi", matrices(stretch), self.scores)
        loadings = matrices(stretch * leverages)
        return changes.T @ changes, self._moments(loadings, loadings).pooled()

    def _moments(self, own: Floats, loadings: Floats) -> Moments:
        return Moments.of(own, loadings, -np.eye(own.shape[1]), int(self.sizes.min()), self.prior)


def _order(grouping: Grouping, piece: Piece) -> Ints:
    return np.argsort(grouping.codes(piece), kind="stable")


def _by_cluster(
    derivatives: Differentiate, batch: Batch
) -> dict[int, tuple[Floats, Products, Floats]]:
    order = np.argsort(batch.tags, kind="stable")
    codes, starts = np.unique(batch.tags[order], return_index=True)
    sums = grouped_scores(derivatives, batch, np.searchsorted(codes, batch.tags), len(codes))
    weights, found = weighted(np.ones(len(order)), batch.weights), {}
    observed = weighted(np.ones(len(order)), batch.counts) > 0
    for code, rows, own in zip(codes.tolist(), np.split(order, starts[1:]), sums, strict=True):
        part = batch.take(rows)
        totals = np.array([observed[rows].sum(), weights[rows] @ observed[rows]])
        found[code] = own, hessian_sums(derivatives(part, True), part.x, part.weights), totals
    return found
