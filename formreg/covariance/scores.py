"""The bread and the scores of a fit, from which every sandwich is made."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from formreg.base.errors import listed
from formreg.data.sample import Sample
from formreg.design.rows import DesignRows, Tagger
from formreg.families.family import Family
from formreg.numerics.arrays import Floats, Ints, Mask, weighted
from formreg.numerics.losses import Derivatives, output_pairs
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.newton.objective import Products, hessian_sums
from formreg.numerics.rows import Batch, Summary

# Each row's derivatives in its linear predictors, with the second ones if the flag is set.
Differentiate = Callable[[Batch, bool], Derivatives]
Pass = Callable[[DesignRows, Callable[[Batch], Any], Tagger | None], Any]

FLAT = 1e-10  # an eigenvalue of the information, relative to the largest, that counts as zero


class Cluster(NamedTuple):
    """Some rows of a least-squares problem, each times the root of its working weight.

    The variance function and the precisions are there only if the rows were not condensed.
    `size` is the number of rows before any condensing.
    """

    columns: Floats  # (rows, columns)
    residuals: Floats
    variances: Floats | None = None
    precisions: Floats | None = None
    size: int = 0


@dataclass(frozen=True)
class Scores:
    """A row's score is its columns times its `derivatives`, which the passes here sum.

    The sums are in the coordinates of the covariance's `root`, where the bread is the identity.

    Attributes
    ----------
    inverse_root : array
        Times its transpose, it is the bread: the inverse of the information, in the basis.
    derivatives : function
        Of a working batch. It may travel to a worker, so it must not hold the rows.
    run : function
        Passes over the working batches of some rows.
    working : function or None
        The fit as least squares, cluster by cluster, which CR2 needs. See `working_clusters`.
    absorbed, shrunk, auxiliary
        As in `Solution`.
    balanced : bool
        Whether the scores sum to zero in a cluster that has a coefficient of its own.
    whole_groups : bool
        Whether only sums over whole groups mean anything. A pass may then add rows that are no
        observations, and have a count of 0.
    flat : (rank, any) array or None
        The directions that have no information, and so no errors.
    method : str
        Any sentences that a summary needs on how the bread was found.
    prior : (rank, rank) array or 0
        The share of the information that is from the penalties of smooths, and so from no row.
    adjusted : bool
        Whether the plain sandwich of G clusters has the factor G / (G − 1).
    """

    rows: DesignRows
    basis: Basis
    family: Family
    inverse_root: Floats
    derivatives: Differentiate
    run: Pass
    working: Callable[[Scores, bool], tuple[list[Cluster], Floats]] | None = None
    absorbed: int = 0
    auxiliary: bool = False
    balanced: bool = False
    whole_groups: bool = False
    flat: Floats | None = None
    method: str = ""
    shrunk: float = 0.0
    prior: Floats | float = 0.0
    adjusted: bool = True

    @classmethod
    def of(
        cls, rows: DesignRows, basis: Basis, family: Family, derivatives: Differentiate
    ) -> Scores:
        """The scores of a fit that has only its rows' derivatives. One pass gives the bread."""
        run = partial(pass_in, basis)
        products = run(rows, partial(_information, derivatives), None)
        values, axes = np.linalg.eigh(products.matrix(basis, family.outputs))
        largest = values.max(initial=0) or 1.0
        known = values > FLAT * largest
        root = axes / np.sqrt(np.where(known, values, largest))
        return cls(rows, basis, family, root, derivatives, run, flat=np.eye(len(root))[:, ~known])

    @property
    def root(self) -> Floats:
        """A root of the bread, for the design's coefficients."""
        return np.asarray(each_output(self.family, self.basis.to_params) @ self.inverse_root)

    @property
    def to_root(self) -> Floats:
        """Turns the scores of a working block into the coordinates of that root."""
        to_raw = self.basis.coefficients(np.eye(self.basis.rank))
        return np.asarray(each_output(self.family, to_raw) @ self.inverse_root)

    @property
    def inverse_information(self) -> Floats:
        """For one output, the matrix whose quadratic form of a working row gives its leverage."""
        return self.basis.middle(self.inverse_root @ self.inverse_root.T)

    @property
    def size(self) -> int:
        """The number of coefficients, with any aliased ones and without the ancillary ones."""
        return len(self.basis.aliasing.kept) * self.family.outputs

    @property
    def has_leverages(self) -> bool:
        """Whether each row has one leverage, as it has with one linear predictor and no more."""
        return self.family.predictors == 1 and not len(self.family.ancillary)

    @property
    def df_resid(self) -> float:
        """The observations less the estimated parameters."""
        return self.rows.tally.observations - len(self.inverse_root) - self.absorbed + self.shrunk

    def unpenalised(self, flags: Mask) -> Mask:
        """The flags, but for the coefficients of smooths that mean nothing singly."""
        penalised = np.tile(self.rows.coding.penalised, self.family.outputs)
        return np.asarray(flags & ~np.isin(np.arange(len(flags)), np.flatnonzero(penalised)))

    def cluster_adjustment(self, count: int) -> float:
        """That factor. As in R, models of times to an event have none."""
        return count / (count - 1) if self.adjusted and not self.rows.design.response.timed else 1.0

    def named(self, flags: Mask) -> str:
        """The columns that are flagged for any output, for a message."""
        design = self.rows.design
        by_output = flags[: self.size].reshape(-1, len(design.layout.names))
        return listed(design.names_of(by_output.any(axis=0))) or "the ancillary parameters"

    def on(self, sample: Sample) -> Scores:
        """The same scores, where the rows carry more columns or come in another order."""
        return replace(self, rows=replace(self.rows, sample=sample))

    def thinned(self, *most: int) -> Scores | None:
        """Those of a small subsample, if there is one. See `DesignRows.thinned`."""
        rows = None if self.whole_groups else self.rows.thinned(*most)
        return replace(self, rows=rows) if rows else None

    def reduce(self, summarise: Callable[[Batch], Summary], tag: Tagger | None = None) -> Summary:
        """Run a pass over the working blocks."""
        return self.run(self.rows, summarise, tag)  # type: ignore[no-any-return]

    def whitened(self, products: Products) -> Floats:
        """The sums behind a meat or an information, as a matrix in the root's coordinates."""
        matrix = products.matrix(self.basis, self.family.outputs)
        return np.asarray(self.inverse_root.T @ matrix @ self.inverse_root)

    def sums(self, codes: Tagger, count: int) -> Floats:
        """The (count, rank) scores, summed over the rows that share a code."""
        return np.asarray(self.raw_sums(codes, count) @ self.to_root)

    def raw_sums(self, codes: Tagger, count: int) -> Floats:
        """The same for the columns of a working block."""
        return self.reduce(partial(_tagged_sums, self.derivatives, count), codes)

    def each(self, tag: Tagger) -> tuple[Floats, Ints]:
        """The (rows, rank) scores themselves, with the rows' tags."""
        parts, tags = self.reduce(partial(_each, self.derivatives, self.to_root), tag)
        return np.vstack(parts), np.hstack(tags)

    def squares(
        self, stretch: Callable[[Batch], Floats] | None = None, tag: Tagger | None = None
    ) -> Floats:
        """The sum of the outer products of the rows' scores, each times its `stretch`."""
        return self.whitened(self.reduce(partial(_squares, self.derivatives, stretch), tag))


def pass_in(
    basis: Basis, rows: DesignRows, summarise: Callable[[Batch], Summary], tag: Tagger | None
) -> Summary:
    """Run a pass over the working blocks of a basis."""
    working, shifted = basis.working(rows.coding, summarise)
    return rows.reduce(working, shifted=shifted, tag=tag)


def each_output(family: Family, matrix: Floats) -> Floats:
    """A map of one output's coordinates as one of a whole position."""
    outputs, ancillary = family.outputs, len(family.ancillary)
    if outputs == 1 and not ancillary:
        return matrix
    return np.asarray(block_diag(*[matrix] * outputs, np.eye(ancillary)))


def grouped_scores(derivatives: Differentiate, batch: Batch, codes: Ints, count: int) -> Floats:
    """A batch's part of `Scores.raw_sums`."""
    _, gradient, _, ancillary = derivatives(batch, False)
    parts = [batch.x.each_grouped(weighted(gradient, batch.weights), codes, count)]
    for own in weighted(ancillary.gradient, batch.weights) if ancillary else ():
        parts.append(np.bincount(codes, own, count)[:, None])
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def row_information(derivatives: Differentiate, batch: Batch) -> Floats:
    """Each row's second derivative in its one linear predictor, without its weight."""
    return derivatives(batch, True).hessian[0]


def _information(derivatives: Differentiate, batch: Batch) -> Products:
    return hessian_sums(derivatives(batch, True), batch.x, batch.weights)


def _tagged_sums(derivatives: Differentiate, count: int, batch: Batch) -> Floats:
    return grouped_scores(derivatives, batch, batch.tags, count)


def _each(
    derivatives: Differentiate, to_root: Floats, batch: Batch
) -> tuple[list[Floats], list[Ints]]:
    _, gradient, _, ancillary = derivatives(batch, False)
    size = len(to_root) - (len(ancillary.gradient) if ancillary else 0)
    scores = np.einsum("pr,pkr->kr", gradient, batch.x.by_predictor(to_root[:size]))
    if ancillary:
        scores += to_root[size:].T @ ancillary.gradient
    return [weighted(scores, batch.weights).T], [batch.tags]


def _squares(
    derivatives: Differentiate, stretch: Callable[[Batch], Floats] | None, batch: Batch
) -> Products:
    _, gradient, _, ancillary = derivatives(batch, False)
    factors = batch.precisions if stretch is None else weighted(stretch(batch), batch.precisions)
    scores = weighted(gradient, factors)
    pairs = output_pairs(len(scores))
    grams = batch.x.grams([weighted(scores[k] * scores[j], batch.counts) for k, j in pairs])
    if not ancillary:
        return Products(grams)
    others = weighted(ancillary.gradient, factors)
    counted = weighted(others, batch.counts)
    mixed = (scores[:, None] * counted).reshape(-1, batch.x.rows)
    return Products(grams, batch.x.cross(mixed), counted @ others.T)
