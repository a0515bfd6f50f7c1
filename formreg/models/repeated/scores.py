"""A fit of repeated measures as least squares on whitened rows, which gives it every sandwich."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from formreg.base.errors import DataError
from formreg.covariance.scores import Cluster, Scores
from formreg.data.groups import Grouping
from formreg.design.rows import DesignRows, Tagger
from formreg.families.family import Family
from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.blocks import Block
from formreg.numerics.losses import Derivatives
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.rows import Batch, Summary


@dataclass(frozen=True)
class Whitened:
    """Rows that are mixed within each subject, so only the sums over subjects mean anything.

    Attributes
    ----------
    basis : Basis
        The one in which the (rank, rows) `columns` are orthonormal.
    places, subjects : int array
        Each row's place in the data, and its subject.
    """

    basis: Basis
    columns: Floats
    residuals: Floats
    places: Ints
    subjects: Ints

    @classmethod
    def of(
        cls, basis: Basis, root: Floats, values: Floats, places: Ints, subjects: Ints
    ) -> Whitened:
        """`values` are the whitened columns in a basis, and then the residuals."""
        basis = replace(basis, to_params=basis.to_params @ root).rewriting()
        return cls(basis, root.T @ values[:-1], values[-1], places, subjects)

    def scores(self, family: Family, rows: DesignRows, adjusted: bool = True) -> Scores:
        """The scores, once the clusters of the rows are known to hold whole subjects."""
        if (
            len(rows.sample.groups) > 1
            or np.diff(self._clusters(rows))[np.diff(self.subjects) == 0].any()
        ):
            raise DataError("The clusters must be one column, and must hold each subject whole.")
        parts = (family, np.eye(self.basis.rank), _derivatives, self._run)
        options = {"balanced": True, "whole_groups": True, "adjusted": adjusted}
        return Scores(rows, self.basis, *parts, self._working, **options)  # type: ignore[arg-type]

    def _run(
        self, rows: DesignRows, summarise: Callable[[Batch], Summary], tag: Tagger | None
    ) -> Summary:
        tags = None if tag is None else self._tags(rows, tag)
        return summarise(Batch(Block(self.columns), self.residuals, tags=tags))

    def _tags(self, rows: DesignRows, tag: Tagger) -> Ints:
        piece = rows.sample.piece("")
        tags = np.zeros(piece.chunk.size, np.intp)
        tags[piece.places] = tag(piece)
        return tags[self.places]

    def _clusters(self, rows: DesignRows) -> Ints:
        return self._tags(rows, Grouping.of(rows.sample, rows.sample.groups[0]).codes)

    def _working(self, scores: Scores, _: bool) -> tuple[list[Cluster], Floats]:
        codes = self._clusters(scores.rows)
        members = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
        clusters = [
            Cluster(self.columns[:, own].T, self.residuals[own], size=len(own)) for own in members
        ]
        return clusters, np.eye(self.basis.rank)


def _derivatives(batch: Batch, with_hessian: bool) -> Derivatives:
    return Derivatives(batch.y, -batch.y[None], [np.ones(len(batch.y))] * with_hessian)
