"""A partial likelihood's maximum on its rows, with each row's residuals and scores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from formreg.covariance.scores import Scores
from formreg.covariance.solution import Solution
from formreg.design.rows import DesignRows, Tagger
from formreg.families.family import LinearPredictor
from formreg.families.links import IDENTITY
from formreg.numerics.arrays import Floats
from formreg.numerics.blocks import Block
from formreg.numerics.losses import Derivatives
from formreg.numerics.matrix.basis import Basis, block_gram
from formreg.numerics.risk_sets.hazards import Hazards
from formreg.numerics.risk_sets.partial import PartialLikelihood, Placing, RiskSets, risks
from formreg.numerics.risk_sets.slot_sums import Exposure
from formreg.numerics.rows import Batch, Summary, after


@dataclass(frozen=True, kw_only=True)
class RiskSolution(Solution):
    """It keeps what is known of the slots, so that a row's residual needs no other row.

    Attributes
    ----------
    sets_of : function
        Gives the risk sets of the rows.
    raw : (raw, 1) array
        The coefficients of a placed block, with any frailties.
    raw_root : (raw, any) array
        A root of their covariance. Its first columns go with those of `inverse_root`.
    """

    sets_of: Callable[[DesignRows], RiskSets]
    placing: Placing
    raw: Floats
    raw_root: Floats
    hazards: Hazards

    @cached_property
    def position(self) -> Floats:
        return self.basis.position(self.estimates)

    @cached_property
    def mean_loss(self) -> PartialLikelihood:
        return PartialLikelihood(self.sets_of(self.rows).holding(), self.basis, self.family)

    def in_columns(self, means: Floats) -> Floats:
        """(strata, raw) means of placed rows, as those of the design's columns."""
        coding = self.rows.design.layout.coding
        means = means[:, : coding.contrasts.shape[0]].copy()
        if (centres := self.placing.centres) is not None:
            means[: centres.shape[1], : len(centres)] += centres.T
        return np.asarray(means @ coding.contrasts + coding.shift)

    def per_row(self, function: Callable[[Batch], Floats], purpose: str) -> Floats:
        """A function of placed batches, whose values are joined on their last axis."""
        self.rows.encoded(purpose)
        parts = self.rows.reduce(lambda batch: [function(self.placing(batch))], shifted=True)
        return np.concatenate(parts, axis=-1)

    @cached_property
    def scores(self) -> Scores:
        """A row has no share of the information to itself, so its squared score stands for one.

        That judges and corrects for few clusters. The coordinates are those in which these shares
        sum to the identity, and the root is what then gives the right sandwich.
        """
        rows, basis = self.rows, self.basis
        run = self.score_pass()
        information = run(rows, block_gram, None).matrix()
        scales = np.ones(basis.rank)
        if self.penalties is not None:  # a penalty is one more share, and can be of any size
            added = self.penalties @ basis.to_params**2
            scales = np.sqrt(1 + added / information.diagonal().max())
            information = (information + np.diag(added)) / np.outer(scales, scales)
        values, axes = np.linalg.eigh(information)
        sizes = np.sqrt(np.maximum(values, 1e-12 * values.max(initial=1e-200)))
        bread = self.inverse_root @ self.inverse_root.T
        shares = axes * sizes**2 @ axes.T * np.outer(scales, scales)
        working = replace(basis, to_params=basis.to_params @ bread @ shares).rewriting()
        return scores_of(rows, working, axes / sizes / scales[:, None], run)

    def score_pass(self, more: Callable[[Batch], Floats] | None = None) -> Callable[..., Any]:
        """A pass whose blocks are the rows' scores in the basis, then any `more` of them."""
        columns = self.basis.coefficients(np.eye(self.basis.rank))
        scores: Any = RowScores.of(self.hazards, self.raw, columns, more) if columns.size else more
        if not self.rows.in_memory:
            return partial(_streamed, partial(after, self.placing, scores))
        return held_pass(self.rows, self.per_row(scores, ""))


@dataclass(frozen=True)
class RowScores:
    """Each row's score residual, for some combinations of the raw columns."""

    raw: Floats
    columns: Floats
    hazard: Exposure
    slopes: Exposure
    own: Floats
    more: Callable[[Batch], Floats] | None

    @classmethod
    def of(cls, hazards: Hazards, raw: Floats, columns: Floats, more: Any) -> RowScores:
        parts = (hazards.exposure(), hazards.slope_exposure(columns), hazards.own_scores(columns))
        return cls(raw, columns, *parts, more)

    def __call__(self, batch: Batch) -> Floats:
        places: Any = batch.y
        risk = risks(self.raw, batch)
        residuals = places.events - risk * self.hazard.of_rows(places)[:, 0]
        others = risk[:, None] * self.slopes.of_rows(places) + self.own.take(places.ends, axis=0)
        scores: Floats = batch.x.times(self.columns) * residuals + others.T
        return scores if self.more is None else np.vstack([scores, self.more(batch)])


def scores_of(rows: DesignRows, basis: Basis, root: Floats, run: Callable[..., Any]) -> Scores:
    """The `Scores` of a pass whose blocks are the rows' scores themselves."""
    return Scores(rows, basis, LinearPredictor(IDENTITY), root, _ones, run)


def held_pass(rows: DesignRows, x: Floats, y: Floats | None = None) -> Callable[..., Any]:
    """A pass whose block is the (columns, rows) `x`, and whose response is any `y`."""
    places = rows.encoded("").piece.places
    positions = np.zeros(places.max() + 1, np.intp)
    positions[places] = np.arange(len(places))
    return partial(_held, x, y, positions)


def martingale_residuals(hazards: Exposure, raw: Floats, batch: Batch) -> Floats:
    """(2, rows): each row's event, and that less the number that was expected of it."""
    places: Any = batch.y
    return np.array(
        [places.events, places.events - risks(raw, batch) * hazards.of_rows(places)[:, 0]]
    )


def _ones(batch: Batch, with_hessian: bool) -> Derivatives:
    ones = np.ones(batch.x.rows)
    return Derivatives(ones, ones[None], [ones] * with_hessian)


def _streamed(
    scores: Callable[[Batch], Floats],
    rows: DesignRows,
    summarise: Callable[[Batch], Summary],
    tag: Tagger | None,
) -> Summary:
    return rows.reduce(partial(_as_scores, scores, summarise), shifted=True, tag=tag)


def _as_scores(
    scores: Callable[[Batch], Floats], summarise: Callable[[Batch], Summary], batch: Batch
) -> Summary:
    return summarise(batch._replace(x=Block(scores(batch)), offset=None, groups=None))


def _held(
    values: Floats,
    response: Floats | None,
    positions: Any,
    rows: DesignRows,
    summarise: Callable[[Batch], Summary],
    tag: Tagger | None,
) -> Summary:
    """The rows may be some of the fitted ones, or come in another order."""
    encoded = rows.encoded("")
    piece, order = encoded.piece, positions[encoded.piece.places]
    same = len(order) == values.shape[1] and (np.diff(order) == 1).all()
    x = Block(values if same else values[:, order])
    y: Any = encoded.y if response is None else response[order]
    return summarise(Batch(x, y, piece.weights, piece.counts, tag(piece) if tag else None))
