"""Each cluster's scores and its share of the information, for any model and from any source."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from formreg.covariance.cluster_moments import Moments
from formreg.covariance.solution import Solution
from formreg.data.groups import Grouping
from formreg.data.sample import Piece
from formreg.numerics.arrays import Floats, Ints, weighted
from formreg.numerics.losses import Loss
from formreg.numerics.newton.objective import Products, loss_sums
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
    """

    scores: Floats
    shares: Floats
    sizes: Floats
    weights: Floats

    @classmethod
    def of(cls, solution: Solution, column: str) -> ClusterInformation:
        sample, basis, outputs = solution.rows.sample, solution.basis, solution.family.outputs
        grouping = Grouping.of(sample, column)
        if sample.in_memory:  # sorted by cluster, a block meets only a few of them
            solution = solution.on(sample.where(partial(_order, grouping)))
        summarise = partial(_by_cluster, solution.loss, solution.coefficients)
        found = solution.reduce(summarise, tag=grouping.codes)
        sums = [found[code] for code in sorted(found)]
        scores = [np.r_[basis.cross(each.cross).T.ravel(), each.ancillary] for each in sums]
        shares = np.array([each.products.matrix(basis, outputs) for each in sums])
        root, totals = solution.inverse_root, np.array([each.totals for each in sums])
        return cls(scores @ root, root.T @ shares @ root, *totals.T)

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
        return Moments.of(own, loadings, -np.eye(own.shape[1]), int(self.sizes.min()))


class _Sums(NamedTuple):
    cross: Floats
    ancillary: Floats
    products: Products
    totals: Floats


def _order(grouping: Grouping, piece: Piece) -> Ints:
    return np.argsort(grouping.codes(piece), kind="stable")


def _by_cluster(loss: Loss, coefficients: Floats, batch: Batch) -> dict[int, _Sums]:
    order = np.argsort(batch.tags, kind="stable")
    codes, starts = np.unique(batch.tags[order], return_index=True)
    weights, found = weighted(np.ones(len(order)), batch.weights), {}
    for code, rows in zip(codes.tolist(), np.split(order, starts[1:]), strict=True):
        offset = None if batch.offset is None else batch.offset[rows]
        own = Batch(batch.x.take(rows), batch.y[rows], weights[rows], offset=offset)
        totals = np.array([len(rows), weights[rows].sum()])
        found[code] = _Sums(*loss_sums(loss, coefficients, True, own)[1:], totals)
    return found
