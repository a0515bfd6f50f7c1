"""The conditional likelihood of matched sets, given the number of cases in each.

A set with one case is a risk set with one event. The others need the exact sum over their subsets.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from formreg.base.errors import DataError, counted
from formreg.covariance.scores import Scores
from formreg.data.groups import Grouping
from formreg.data.units import is_within
from formreg.design.rows import DesignRows
from formreg.families.family import LinearPredictor
from formreg.families.links import IDENTITY
from formreg.fitting.fit import Fit
from formreg.models.survival.follow_up import timeline_of
from formreg.models.survival.hazards.estimation import Partial, partial_likelihood
from formreg.models.survival.hazards.family import RelativeRisk
from formreg.models.survival.hazards.solution import RiskSolution, held_pass
from formreg.numerics.arrays import Floats, Ints, Mask, weighted
from formreg.numerics.losses import Derivatives
from formreg.numerics.newton.likelihood import Search
from formreg.numerics.risk_sets.exact import ExactSets
from formreg.numerics.risk_sets.hazards import Hazards
from formreg.numerics.risk_sets.partial import RiskSets, risks
from formreg.numerics.risk_sets.timeline import STATUS, STRATUM
from formreg.numerics.rows import Batch, Transformed


@dataclass(frozen=True)
class _Sets:
    """Each row's set, whether it is a case, its copies and its weight, and each set's totals."""

    codes: Ints
    is_case: Mask
    copies: Floats
    weights: Floats
    cases: Floats
    sizes: Floats

    @classmethod
    def of(cls, rows: DesignRows) -> _Sets:
        encoded: Any = rows.encoded("A conditional likelihood")
        codes, cases = encoded.y[:, STRATUM].astype(np.intp), encoded.y[:, STATUS] > 0
        copies, weights = (
            weighted(np.ones(rows.size), own)
            for own in (encoded.piece.counts, encoded.piece.precisions)
        )
        totals = (np.bincount(codes, own) for own in (copies * cases, copies))
        return cls(codes, cases, copies, weights, *totals)

    @property
    def several(self) -> Ints:
        """The rows of the sets with several cases, each as often as it has copies."""
        rows = np.flatnonzero(self.cases[self.codes] > 1)
        return rows.repeat(self.copies[rows].astype(np.intp))


@dataclass(frozen=True, kw_only=True)
class Matched(Partial):
    """The details of such a fit. Of its `sets`, the `idle` ones say nothing."""

    sets: int
    idle: int


@dataclass(frozen=True, kw_only=True)
class MatchedSolution(RiskSolution):
    """Only the scores of whole sets mean anything."""

    @cached_property
    def scores(self) -> Scores:
        """A set has its own exact share of the information, which corrects for few clusters."""
        check_whole_sets(self.rows)
        columns = self.basis.coefficients(np.eye(self.basis.rank))
        found = self.per_row(partial(_within_set, self.hazards, self.raw, columns), "")
        x, y = found[2:], found[:2].T
        self._put_exact(x, y, columns)
        run, family = held_pass(self.rows, x, y), LinearPredictor(IDENTITY)
        basis = self.basis.rewriting()
        return Scores(self.rows, basis, family, self.inverse_root, _derivatives, run)

    def _put_exact(self, x: Floats, y: Floats, columns: Floats) -> None:
        """A set with several cases lends its rows to the factors of its information.

        They are enough, since the rank of that is less than their number.
        """
        sets = _Sets.of(self.rows)
        if (exact := _exact(self.rows, sets)) is None:
            return
        several, lengths = sets.several, np.bincount(sets.codes)
        order, starts = np.argsort(sets.codes, kind="stable"), np.cumsum(lengths) - lengths
        exact = replace(exact, x=columns.T @ exact.x)
        y[several] = 0
        for members, factors, residuals in exact.factored(self.position):
            codes = sets.codes[several[members]]
            at, place = np.nonzero(np.arange(len(x)) < lengths[codes, None])
            rows = order[starts[codes[at]] + place]
            x[:, rows] = factors[at, place].T
            y[rows] = np.c_[residuals[at, place], np.ones(len(rows))] / sets.copies[rows, None]


def _within_set(hazards: Hazards, raw: Floats, columns: Floats, batch: Batch) -> Floats:
    """Each row's residual and chance of being the one case, then its gaps to the set's mean."""
    places: Any = batch.y
    slots = places.ends // hazards.timeline.statuses
    chances = risks(raw, batch) * hazards.increments[slots]
    gaps = batch.x.times(columns) - (hazards.mean_rows @ columns)[slots].T
    return np.vstack([places.events - chances, chances, gaps])


def _derivatives(batch: Batch, with_hessian: bool) -> Derivatives:
    residuals, information = batch.y.T
    return Derivatives(residuals, residuals[None], [information] * with_hessian)


def conditional_likelihood(family: RelativeRisk, search: Search, rows: DesignRows) -> Fit[Matched]:
    """The fit, with the number of sets that say nothing."""
    sets = _Sets.of(rows)
    _check_sets(rows, sets)
    fit: Fit[Any] = partial_likelihood(
        family, search, rows, matched_sets(rows), matched_sets, solution_type=MatchedSolution
    )
    # A set's weight is in its total risk too, where it adds a constant to the loss.
    single = sets.is_case & (sets.cases[sets.codes] == 1)
    constant, details = sets.weights[single] @ np.log(sets.weights[single]), fit.details
    idle = int(((sets.sizes > 0) & (sets.cases % sets.sizes.clip(1) == 0)).sum())
    details = replace(details, llf=details.llf + constant, llnull=details.llnull + constant)
    matched = Matched(**vars(details), sets=int(np.count_nonzero(sets.sizes)), idle=idle)
    # Predictions are within any sets, so the fit need not keep the labels of its own.
    predictor = replace(fit.predictor, design=replace(rows.design, strata=None))
    return replace(fit, details=matched, predictor=predictor)


def matched_sets(rows: DesignRows) -> RiskSets:
    """The rows as risk sets, in which those of the exact sets have no event."""
    sets = _Sets.of(rows)
    edit = partial(_without_events, sets.cases > 1)
    edited = Transformed(rows, partial(_edited, edit), rows.coding)
    risk = RiskSets.of(edited, timeline_of(rows, 2, edit), False, bool(rows.design.formula.offsets))
    return replace(risk, exact=_exact(rows, sets))


def check_whole_sets(rows: DesignRows) -> None:
    """Refuse groups that part the members of a set."""
    sample = rows.sample
    for column in sample.groups:
        if not is_within(_Sets.of(rows).codes, Grouping.of(sample, column).codes(sample.piece(""))):
            raise DataError(
                "The groups split a matched set, whose members are only compared with each other. "
                "Each set must lie within one group."
            )


def _exact(rows: DesignRows, sets: _Sets) -> ExactSets | None:
    if not len(chosen := sets.several):
        return None
    encoded = rows.encoded("")
    offset = np.zeros(len(chosen)) if encoded.offset is None else encoded.offset[chosen]
    parts = (offset, sets.weights[chosen], sets.codes[chosen], sets.is_case[chosen])
    x, member = encoded.block(chosen, shifted=True).expanded(), np.zeros(len(sets.sizes), np.intp)
    member[sets.codes[chosen]] = np.arange(len(chosen))
    # Only differences within a set count, and those between sets would drown them.
    return ExactSets.of(x - x[:, member[sets.codes[chosen]]], *parts)


def _without_events(flags: Mask, y: Floats) -> Floats:
    if flags.any():
        y = y.copy()
        y[flags[y[:, STRATUM].astype(np.intp)], STATUS] = 0
    return y


def _edited(edit: Any, batch: Batch) -> Batch:
    return batch._replace(y=edit(batch.y))


def _check_sets(rows: DesignRows, sets: _Sets) -> None:
    if not ((sets.cases > 0) & (sets.cases < sets.sizes)).any():
        raise DataError(
            f"No set has both a case and a control of {rows.design.response.name}, so there is "
            "nothing to compare."
        )
    one = np.zeros(len(sets.sizes))
    one[sets.codes] = sets.weights
    if count := len(np.unique(sets.codes[np.abs(sets.weights / one[sets.codes] - 1) > 1e-9])):
        raise DataError(
            f"The weights vary within {counted(count, 'set')}. The likelihood is of whole sets, so "
            "give every row its set's weight. For repeated members, use freq_weights."
        )
