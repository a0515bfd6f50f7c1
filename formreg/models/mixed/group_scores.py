"""The scores of a mixed model, which mean something only when summed over whole groups.

X′V⁻¹X is X̃′WX̃ + U′U, where U has the modes of the effects for each column of X, and X̃ is what
they leave of it. So a pass takes the rows less their modes, and then one more row for each effect.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
from scipy import sparse

from formreg.base.errors import DataError
from formreg.covariance.absorbed import clusters_of_levels, nested_in_clusters
from formreg.covariance.kinds.cluster_information import ClusterInformation
from formreg.covariance.scores import Cluster, Scores, pass_in
from formreg.data.groups import Grouping
from formreg.design.design import Design
from formreg.design.rows import DesignRows, Tagger
from formreg.families.family import Family
from formreg.models.mixed.latent.random_effects import Precision
from formreg.models.mixed.random_terms import groupings_of, with_shared_codes, with_shifted_groups
from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.blocks import Block
from formreg.numerics.group_columns import GroupColumns
from formreg.numerics.losses import Derivatives
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.merging import merge
from formreg.numerics.rows import Batch, Summary

MOST_SPREAD = 1e5  # a cluster's largest variance over the residual one, whose square CR2 takes
MOST_EFFECTS = 4000  # in one cluster, for which CR2 needs an eigendecomposition
NO_CR2 = 'Use cov_type="cluster" or "CR3".'


@dataclass(frozen=True)
class Augmented:
    """A mixed fit as least squares. The response of each row holds its two derivatives.

    Attributes
    ----------
    basis : Basis
        That of the fit without random effects.
    to_params : array
        Turns the covariance's coordinates into the coefficients and any ancillary parameters.
    of_batch : function
        Gives a working batch's (rank, rows) columns less their modes, and (rows, 2) derivatives.
    added : Batch
        The rows of the effects. Its `tags` say which effect each belongs to.
    """

    basis: Basis
    to_params: Floats
    of_batch: Callable[[Batch], tuple[Floats, Floats]]
    added: Batch

    def scores(self, rows: DesignRows, family: Family) -> Scores:
        """The scores, once the clusters of the rows are known to hold whole groups."""
        _check_nested(rows)
        basis = replace(self.basis, to_params=self.to_params).rewriting()
        identity = np.eye(basis.rank)
        return Scores(rows, basis, family, identity, _derivatives, self.run, whole_groups=True)

    def run(
        self, rows: DesignRows, summarise: Callable[[Batch], Summary], tag: Tagger | None
    ) -> Summary:
        """Pass over the rows, and then over the effects, each with the tag of its own rows."""
        of_batch = partial(self._summarised, rows.design, summarise)
        found, ranges = pass_in(self.basis, rows, of_batch, tag)
        tags = _by_effect(rows.design, ranges)[self.added.tags]
        return cast(Summary, merge(found, summarise(self.added._replace(tags=tags))))

    def columns_of_groups(self, design: Design, batch: Batch) -> GroupColumns:
        """Z as the solver had it."""
        if self.basis.to_raw is None:  # such passes are unshifted
            batch = with_shifted_groups(design, batch)
        return cast(GroupColumns, with_shared_codes(groupings_of(design)[1], batch).groups)

    def _summarised(
        self, design: Design, summarise: Callable[[Batch], Summary], batch: Batch
    ) -> tuple[Summary, Any]:
        groups = self.columns_of_groups(design, batch)
        columns, derivatives = self.of_batch(batch._replace(groups=groups))
        own = Batch(Block(columns), derivatives, batch.weights, batch.counts, batch.tags)
        places = range(len(groups.groupings))
        return summarise(own), clusters_of_levels(places, batch._replace(groups=groups))


def effect_rows(*parts: tuple[Floats, Any, float]) -> Batch:
    """The `added` rows. Each part has (effects, rank) columns, and their two derivatives."""
    count = len(parts[0][0])
    columns = np.vstack([part[0] for part in parts]).T
    y = np.vstack([np.column_stack([np.full(count, v) for v in part[1:]]) for part in parts])
    return Batch(Block(columns), y, np.ones(len(y)), np.zeros(len(y)), np.arange(len(y)) % count)


def linear_clusters(
    augmented: Augmented, precision: Precision, scores: Scores, condensed: bool
) -> tuple[list[Cluster], Floats]:
    """Each cluster of a linear model, turned so that its errors are independent, as CR2 needs.

    A cluster's covariance is I + ZΛΛ′Z′. That is the identity but for a few directions, so each of
    those is a row, and a few more rows stand for all the others.
    """
    rows, column = scores.rows, scores.rows.sample.groups[0]
    information = ClusterInformation.of(scores, column)
    summarise = partial(_effect_sums, augmented, rows.design)
    products, ranges = pass_in(
        augmented.basis, rows, summarise, Grouping.of(rows.sample, column).codes
    )
    tags = _by_effect(rows.design, ranges)
    order, sizes = np.argsort(tags, kind="stable"), np.bincount(tags)
    if sizes.max() > MOST_EFFECTS:
        raise DataError(f"CR2 takes clusters of up to {MOST_EFFECTS:,} random effects. {NO_CR2}")
    pairs = zip(precision.factors, precision.groupings.sizes, strict=True)
    factor = sparse.block_diag([sparse.kron(f, sparse.identity(n)) for f, n in pairs], "csc")
    products = (factor[:, order].T @ products @ factor[:, order]).tocsr()
    modes = np.c_[augmented.added.x.dense.T, augmented.added.y[:, 0]][order]
    spans = map(slice, np.cumsum(sizes) - sizes, np.cumsum(sizes))
    sums = zip(information.shares, information.scores, information.sizes, strict=True)
    clusters = [
        _cluster(products[span, span].toarray(), modes[span], *own)
        for span, own in zip(spans, sums, strict=True)
    ]
    return clusters, np.eye(scores.basis.rank)


def _cluster(products: Floats, modes: Floats, share: Floats, score: Floats, size: float) -> Cluster:
    values, axes = np.linalg.eigh(products)
    if values[-1] > MOST_SPREAD:
        raise DataError(
            f"The groups vary so much more than the rows that CR2 loses its digits. {NO_CR2}"
        )
    values, axes = values[values > 1e-9], axes[:, values > 1e-9]
    between = np.sqrt(1 + 1 / values)[:, None] * (axes.T @ modes)
    x, y = between[:, :-1], between[:, -1]
    left, directions = np.linalg.eigh(share - x.T @ x)
    roots, directions = np.sqrt(left[left > 1e-13]), directions[:, left > 1e-13]
    columns = np.vstack([x, (directions * roots).T])
    residuals = np.r_[y, (score - y @ x) @ directions / roots]
    variances = np.r_[1 + values, np.ones(len(roots))]
    if not len(variances):  # none of the columns is in this cluster
        return Cluster(np.zeros((1, len(share))), np.zeros(1), size=int(size))
    return Cluster(columns, residuals, variances, np.ones(len(variances)), int(size))


def _effect_sums(augmented: Augmented, design: Design, batch: Batch) -> tuple[Any, Any]:
    groups = augmented.columns_of_groups(design, batch)
    matrix = groups.matrix
    scaled = matrix if batch.weights is None else matrix.multiply(batch.weights[:, None])
    places = range(len(groups.groupings))
    return matrix.T @ scaled, clusters_of_levels(places, batch._replace(groups=groups))


def _by_effect(design: Design, ranges: Any) -> Ints:
    widths = groupings_of(design)[0].widths
    return np.concatenate([np.tile(own.high, n) for own, n in zip(ranges, widths, strict=True)])


def _derivatives(batch: Batch, with_hessian: bool) -> Derivatives:
    gradient, hessian = batch.y.T
    return Derivatives(gradient, gradient[None], [hessian] * with_hessian)


def _check_nested(rows: DesignRows) -> None:
    if len(rows.sample.groups) > 1:
        raise DataError("A mixed model takes one column of `groups`, which holds its own groups.")
    count = len(Grouping.of(rows.sample, rows.sample.groups[0]).labels)
    for groups, nested in zip(rows.design.groups, nested_in_clusters(rows, [count]), strict=True):
        if not nested:
            raise DataError(
                f"The groups of {groups.term.name} cross the clusters, so their random effects tie "
                "the clusters together, and clustered errors need independent ones. Give groups= "
                "that hold the groups of every random term whole, or use the usual errors."
            )
