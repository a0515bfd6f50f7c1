"""Cox's partial likelihood, as a criterion for the solver that serves every other likelihood."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.blocks import Block, Gram
from formreg.numerics.matrix.aliasing import Aliasing
from formreg.numerics.matrix.basis import Basis, with_penalised
from formreg.numerics.matrix.triangles import inverse, skipping_cholesky
from formreg.numerics.newton.objective import MeanLoss, Point
from formreg.numerics.risk_sets.exact import ExactSets
from formreg.numerics.risk_sets.hazards import Hazards
from formreg.numerics.risk_sets.slot_sums import Exposure, SlotSums, Table
from formreg.numerics.risk_sets.timeline import EVENT, STRATUM, Timeline
from formreg.numerics.rows import Batch, Coding, Rows, Transformed

ALIASED = 1e-11  # the share of a column's squares that must vary within the risk sets
NEARLY_ALIASED = 1e-8


@dataclass(frozen=True)
class Placing:
    """Turns a shifted batch into one whose `y` is its `Places`.

    Any random effects' columns join the block. The dense columns lose their stratum's `centres`,
    and the offset its stratum's mean. That changes no likelihood, but keeps a risk from
    overflowing.
    """

    timeline: Timeline
    centres: Floats | None
    mean_offsets: Floats | None = None

    def __call__(self, batch: Batch) -> Batch:
        places: Any = self.timeline.places(batch.y)
        dense, effects = batch.x.dense, tuple(batch.groups.cells) if batch.groups else ()
        if self.centres is not None:
            dense = dense - self.centres.take(places.strata, axis=1)
        x, offset = Block(dense, batch.x.cells + effects), batch.offset
        if offset is not None and self.mean_offsets is not None:
            offset = offset - self.mean_offsets.take(places.strata)
        return batch._replace(x=x, y=places, offset=offset, groups=None)


@dataclass(frozen=True)
class RiskSets(Transformed):
    """Rows on a timeline. `exact` has any matched sets that have several cases."""

    transform: Placing
    efron: bool = False
    exact: ExactSets | None = None
    effects: int = 0  # the number of frailties, whose columns end each block

    @classmethod
    def of(cls, rows: Rows, timeline: Timeline, efron: bool, with_offset: bool) -> RiskSets:
        centres, mean_offsets = None, None
        if len(timeline.bounds) > 2 or with_offset:
            count = int(timeline.strata[-1]) + 1
            sums = rows.reduce(partial(_stratum_sums, count), shifted=True).whole().T
            centres = sums / np.maximum(sums[0], 1) * (np.arange(len(sums)) > 0)[:, None]
            if with_offset:
                centres, mean_offsets = centres[:-1], centres[-1]
        return cls(rows, Placing(timeline, centres, mean_offsets), rows.coding, efron=efron)

    @property
    def timeline(self) -> Timeline:
        return self.transform.timeline

    @cached_property
    def usual_loss(self) -> float:
        """About the loss at zero, without which a sample's mean loss would not compare."""
        timeline = self.timeline
        return float(timeline.weights[:, EVENT] @ np.log(timeline.onward(timeline.weights.sum(1))))

    @np.errstate(all="ignore")  # a trial step may overflow, and is then refused
    def hazards(self, coefficients: Floats, with_columns: bool = True) -> tuple[Hazards, float]:
        """One pass, which also gives the loss of the rows that are not in `exact`."""
        sums, own = self.reduce(partial(_risk_sums, self.timeline, coefficients, with_columns))
        hazards = Hazards.of(self.timeline, sums, self.efron)
        return hazards, float(hazards.logs.sum() - own)

    def loss(self, coefficients: Floats) -> float:
        """Minus the log of the partial likelihood."""
        exact = self.exact.sums(coefficients[:, 0], False)[0] if self.exact else 0.0
        return self.hazards(coefficients, False)[1] + exact

    @np.errstate(all="ignore")
    def sums(
        self, coefficients: Floats, with_hessian: bool
    ) -> tuple[float, Floats, Floats, Floats]:
        """The loss, its gradient and Hessian, and the columns' squares, all for a raw block."""
        hazards, loss = self.hazards(coefficients, with_hessian)
        cross, gram = self.reduce(
            partial(_row_sums, hazards.exposure(), coefficients, with_hessian)
        )
        squares = gram.matrix() if gram else np.empty((0, 0))
        hessian = squares - hazards.mean_squares() if with_hessian else squares
        found = (loss, cross[:, 0], hessian, squares)
        if self.exact is None:
            return found
        loss, gradient, hessian = self.exact.sums(coefficients[:, 0], with_hessian)
        squares = (
            self.exact.x * self.exact.weights @ self.exact.x.T / 4 if with_hessian else hessian
        )
        return found[0] + loss, found[1] + gradient, found[2] + hessian, found[3] + squares

    @cached_property
    def at_zero(self) -> tuple[float, Floats, Floats, Floats]:
        """The `sums` that give the basis, the first Newton step and the null model's loss."""
        return self.sums(np.zeros((self.coding.contrasts.shape[0] + self.effects, 1)), True)

    def event_sums(self) -> Floats:
        """(slots, raw): the weighted sum of the rows that have the event in each slot."""
        return np.asarray(
            self.reduce(partial(_plain_sums, self.timeline)).totals(self.timeline)[1][:, EVENT]
        )

    def weighted_information(
        self, coefficients: Floats, hazards: Hazards, factors: Floats
    ) -> Floats:
        """The Hessian, with a factor on each slot's part of it."""
        gram = self.reduce(partial(_row_sums, hazards.exposure(factors), coefficients, True))[1]
        assert gram is not None
        return np.asarray(gram.matrix() - hazards.mean_squares(factors))


@dataclass(frozen=True)
class PartialLikelihood(MeanLoss):
    """Its mean over the rows, less `RiskSets.usual_loss`. It takes two passes a call."""

    rows: RiskSets

    def __call__(self, position: Floats, with_hessian: bool) -> Point:
        if with_hessian and not position.any():
            return self.point(position, *self.rows.at_zero[:3])
        coefficients = self.basis.coefficients(position[:, None])
        return self.point(position, *self.rows.sums(coefficients, with_hessian)[:3])

    @np.errstate(all="ignore")
    def point(self, position: Floats, loss: float, gradient: Floats, hessian: Floats) -> Point:
        """From the sums of the raw columns."""
        basis, usable = self.basis, np.isfinite(loss + gradient.sum() + hessian.sum())
        loss = (loss - self.rows.usual_loss) / self.weight if usable else np.inf
        hessian = basis.cross(basis.cross(hessian).T) if hessian.size else hessian
        return Point(position, loss, basis.cross(gradient) / self.weight, hessian / self.weight)


def basis_of(risk: RiskSets) -> Basis:
    """The coordinates in which the mean information at zero is the identity.

    A column is aliased if it is constant in every risk set, given the earlier ones. Frailties
    are no part of the basis.
    """
    whole = risk.coding
    if not whole.penalised.any():
        return _unpenalised_basis(risk, whole)
    raw = whole.contrasts.shape[0]
    squares = whole.gram(risk.at_zero[3][:raw, :raw]).diagonal() / risk.weight
    return with_penalised(_unpenalised_basis(risk, whole.only(~whole.penalised)), whole, squares)


def _unpenalised_basis(risk: RiskSets, coding: Coding) -> Basis:
    raw = coding.contrasts.shape[0]
    _, _, hessian, squares = risk.at_zero
    hessian, squares = (coding.gram(own[:raw, :raw]) / risk.weight for own in (hessian, squares))
    # Where a column is its stratum's mean, centring leaves only the rounding error of that.
    centres = risk.transform.centres
    between = 0.0 if centres is None else _in_columns(coding, np.abs(centres).max(axis=1))
    sizes = np.sqrt(squares.diagonal() + (1e-8 * (np.abs(coding.shift) + between)) ** 2) + 1e-150
    factor, kept = skipping_cholesky(hessian / sizes / sizes[:, None], ALIASED)
    root = inverse(factor[:, kept])
    to_params, null = np.zeros((len(kept), len(root))), np.eye(len(kept))[:, ~kept]
    to_params[kept], null[kept] = root, -root @ factor[:, ~kept]
    to_params, null = to_params / sizes[:, None], null / sizes[:, None]
    nearly = np.zeros(len(kept), bool)
    nearly[kept] = factor[:, kept].diagonal() ** 2 < NEARLY_ALIASED
    magnitude = np.where(squares.diagonal() > 0, sizes, np.abs(coding.shift) + (coding.shift == 0))
    aliasing = Aliasing(
        kept, null / np.linalg.norm(null * magnitude[:, None], axis=0) * 1e4, magnitude
    )
    return Basis(to_params, np.asarray(coding.contrasts @ to_params), aliasing, nearly, False)


def risks(coefficients: Floats, batch: Batch) -> Floats:
    """Each row's risk relative to its stratum's baseline."""
    return np.asarray(np.exp(batch.linear(coefficients)[0]))


def _in_columns(coding: Any, dense: Floats) -> Floats:
    return np.asarray(abs(coding.contrasts[: len(dense)]).T @ dense)


def _stratum_sums(count: int, batch: Batch) -> Table:
    strata = batch.y[:, STRATUM].astype(np.intp)
    dense = batch.x.dense if batch.offset is None else np.vstack([batch.x.dense, batch.offset])
    return Table.of(Block(dense), np.ones(len(strata)), strata, count)


def _plain_sums(timeline: Timeline, batch: Batch) -> SlotSums:
    places: Any = batch.y
    return SlotSums.of(timeline, places, weighted(np.ones(batch.x.rows), batch.weights), batch.x)


def _risk_sums(
    timeline: Timeline, coefficients: Floats, with_columns: bool, batch: Batch
) -> tuple[SlotSums, float]:
    places: Any = batch.y
    with np.errstate(all="ignore"):
        linear = batch.linear(coefficients)[0]
        values, x = weighted(np.exp(linear), batch.weights), batch.x if with_columns else None
        own = float(weighted(linear, batch.weights) @ places.events)
        return SlotSums.of(timeline, places, values, x), own


def _row_sums(
    exposure: Exposure, coefficients: Floats, with_hessian: bool, batch: Batch
) -> tuple[Floats, Gram | None]:
    places: Any = batch.y
    with np.errstate(all="ignore"):
        expected = weighted(
            risks(coefficients, batch) * exposure.of_rows(places)[:, 0], batch.weights
        )
        cross = batch.x.cross((expected - weighted(1.0 * places.events, batch.weights))[None])
        return cross, batch.x.gram(expected) if with_hessian else None
