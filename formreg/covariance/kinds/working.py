"""A fit as a least-squares problem with orthonormal columns, cluster by cluster.

CR2, CR3 and the wild bootstrap all work on this.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from formreg.covariance.absorbed import dummies
from formreg.covariance.scores import (
    Cluster,
    Scores,
)
from formreg.data.groups import Grouping
from formreg.families.exponential import ExponentialFamily
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.matrix.triangles import Triangle, forced_cholesky, inverse
from formreg.numerics.rows import Batch


def working_rows(
    family: ExponentialFamily,
    coefficients: Floats,
    to_root: Floats,
    dummies: Floats | None,
    batch: Batch,
) -> Cluster:
    """The working columns and residuals of a batch, as in a step of reweighted least squares.

    The first columns are those of the covariance's root. Any after them count for the leverage,
    and have no reported coefficient.
    """
    linear, ones = batch.linear(coefficients), np.ones(batch.x.rows)
    scale = np.sqrt(weighted(ones, batch.weights))
    columns = batch.x.times(to_root)
    if batch.groups and dummies is not None:
        columns = np.vstack([columns, (batch.groups.matrix @ dummies).T])
    columns = columns * (scale * np.sqrt(family.information(linear)))
    residuals = family.pearson_residuals(linear, batch.y) * np.sign(family.link.gradient(linear[0]))
    variances = family.variance(family.link.mean(linear[0]))
    return Cluster(columns.T, scale * residuals, variances, weighted(ones, batch.precisions))


def working_clusters(
    coefficients: Floats, scores: Scores, condensed: bool
) -> tuple[list[Cluster], Floats]:
    """The clusters, whose columns are orthonormal together, and a (columns, rank) matrix that
    turns the scores of those columns into changes of the estimates, in the root's coordinates.

    A `condensed` cluster has few rows, with the same sums of products as its real ones.
    """
    sample, family = scores.rows.sample, cast(ExponentialFamily, scores.family)
    # CR2 can do without nested factors only if its working model is that of plain least squares.
    plain = condensed or (family.quadratic and sample.choice.precisions is None)
    others = dummies(scores, every=not plain)
    rows_of = partial(working_rows, family, coefficients, scores.to_root, others)
    codes = Grouping.of(sample, sample.groups[0]).codes
    found = scores.reduce(partial(_by_cluster, rows_of, condensed), tag=codes)
    clusters = [found[code].cluster() for code in sorted(found)]
    gram = np.asarray(sum(c.columns.T @ c.columns for c in clusters)) + scores.prior
    whitener = inverse(forced_cholesky(gram))
    clusters = [c._replace(columns=c.columns @ whitener) for c in clusters]
    return clusters, whitener[: len(scores.inverse_root)].T


def fitted_exactly(clusters: list[Cluster], to_root: Floats) -> Floats:
    """The directions of the root in which some cluster has a leverage of 1, and so no residual."""
    directions = [np.empty((0, len(to_root)))]
    for cluster in (c for c in clusters if (c.columns**2).sum() > 1 - 1e-9):
        _, sizes, right = np.linalg.svd(cluster.columns, full_matrices=False)
        directions.append(right[sizes**2 > 1 - 1e-9])
    found = np.vstack(directions) @ to_root
    return np.asarray(found[(found**2).sum(axis=1) > 1e-9].T)  # the rest are absorbed effects


@dataclass(frozen=True)
class _Rows:
    """The fields of a `Cluster` side by side. If `condensed`, only the columns and residuals."""

    table: Floats
    condensed: bool
    size: int

    def __add__(self, other: _Rows) -> _Rows:
        table = np.vstack([self.table, other.table])
        if self.condensed and len(table) > 2 * table.shape[1]:
            table = Triangle.of(table).upper
        return _Rows(table, self.condensed, self.size + other.size)

    def cluster(self) -> Cluster:
        others = 1 if self.condensed else 3
        return Cluster(self.table[:, :-others], *self.table[:, -others:].T)._replace(size=self.size)


def _by_cluster(rows_of: partial[Cluster], condensed: bool, batch: Batch) -> dict[int, _Rows]:
    order = np.argsort(batch.tags, kind="stable")
    fields: Any = rows_of(batch)
    table = np.column_stack(fields[: 2 if condensed else 4])[order]
    codes, starts = np.unique(batch.tags[order], return_index=True)
    none, parts = _Rows(table[:0], condensed, 0), np.split(table, starts[1:])
    # Adding to no rows condenses a part, and frees it from the batch's array.
    pairs = zip(codes, parts, strict=True)
    return {int(c): none + _Rows(part, condensed, len(part)) for c, part in pairs}
