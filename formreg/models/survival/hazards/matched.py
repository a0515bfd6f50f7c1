"""The conditional likelihood of matched sets, given the number of cases in each.

A set with one case is a risk set with one event. The others need the exact sum over their subsets.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from formreg.base.errors import DataError, counted
from formreg.data.groups import Grouping
from formreg.data.units import is_within
from formreg.design.rows import DesignRows
from formreg.fitting.fit import Fit
from formreg.models.survival.follow_up import timeline_of
from formreg.models.survival.hazards.estimation import Partial, partial_likelihood
from formreg.models.survival.hazards.family import RelativeRisk
from formreg.models.survival.hazards.solution import RiskSolution
from formreg.numerics.arrays import Floats, Ints, Mask, weighted
from formreg.numerics.newton.likelihood import Search
from formreg.numerics.risk_sets.exact import ExactSets
from formreg.numerics.risk_sets.partial import RiskSets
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
class MatchedSolution(RiskSolution):
    """Only the scores of whole sets mean anything."""

    def score_pass(self, more: Callable[[Batch], Floats] | None = None) -> Callable[..., Any]:
        check_whole_sets(self.rows)
        return super().score_pass(more)

    def _with_exact(self, scores: Floats, columns: Floats) -> Floats:
        sets = _Sets.of(self.rows)
        if exact := _exact(self.rows, sets):
            rows, own = sets.several, columns.T @ exact.scores(self.raw[:, 0])
            scores[:, np.unique(rows)] = 0
            np.add.at(scores.T, rows, (own / sets.copies[rows]).T)
        return scores


def conditional_likelihood(family: RelativeRisk, search: Search, rows: DesignRows) -> Fit[Partial]:
    """The fit, with the number of sets that say nothing."""
    sets = _Sets.of(rows)
    _check_sets(rows, sets)
    fit = partial_likelihood(
        family, search, rows, matched_sets(rows), matched_sets, solution_type=MatchedSolution
    )
    # A set's weight is in its total risk too, where it adds a constant to the loss.
    single = sets.is_case & (sets.cases[sets.codes] == 1)
    constant, details = sets.weights[single] @ np.log(sets.weights[single]), fit.details
    idle = int(((sets.sizes > 0) & (sets.cases % sets.sizes.clip(1) == 0)).sum())
    details = replace(
        details, llf=details.llf + constant, llnull=details.llnull + constant, idle=idle
    )
    # Predictions are within any sets, so the fit need not keep the labels of its own.
    predictor = replace(fit.predictor, design=replace(rows.design, strata=None))
    return replace(fit, details=details, predictor=predictor)


def matched_sets(rows: DesignRows) -> RiskSets:
    """The rows as risk sets, in which those of the exact sets have no event."""
    sets = _Sets.of(rows)
    edit = partial(_without_events, sets.cases > 1)
    edited = Transformed(rows, partial(_edited, edit), rows.coding)
    return replace(RiskSets.of(edited, timeline_of(rows, 2, edit), False), exact=_exact(rows, sets))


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
