"""A logit with one absorbed factor, fitted by the likelihood given each level's number of events.

That likelihood has no effects of levels in it, so short levels give its slopes no bias.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from formreg.base.errors import FormregError
from formreg.covariance.choice import CovarianceChoice
from formreg.covariance.scores import Scores
from formreg.covariance.solution import Solution
from formreg.data.groups import Grouping
from formreg.design.learning import DesignSpec
from formreg.design.response import ResponseSpec
from formreg.design.rows import DesignRows
from formreg.fitting.fit import Fit
from formreg.fitting.model import relearned
from formreg.models.panel.incidental import Correction, bias_correction, is_too_short
from formreg.models.survival.hazards.matched import conditional_likelihood
from formreg.models.survival.hazards.model import relative_risk
from formreg.numerics.arrays import Ints, weighted
from formreg.numerics.newton.likelihood import Search

CONDITIONAL = "conditional"  # the fit's method
MOST_CHOSEN = 50  # the events in a typical row's level, in step with which the exact sums slow
KINDS = (None, "nonrobust", "cluster", "CR1", "CR3")
BY_CONDITIONING = (
    "The absorbed factor's levels are short, so the coefficients and their errors are those of the "
    "conditional likelihood, as in clogit. bias_correction=False gives those of maximum likelihood."
)
ROUGH_EFFECTS = (
    "They depend on the effects of short levels, which the conditional likelihood does not "
    "estimate. Each is fitted to its own few rows, so chances are rough and their averages biased. "
    "Use odds ratios or mixedglm, or with five rows or more in a level, bias_correction=True."
)


def least_biased(spec: DesignSpec, search: Search, solution: Solution) -> Correction | None:
    """The step to the conditional estimates, or else the analytic one. None if none is needed."""
    if not _can_condition(solution):
        return bias_correction(solution, False)
    if not is_too_short(solution) and bias_correction(solution, False) is None:
        return None
    matched, kept = _matched_fit(spec, search, solution.rows), solution.basis.aliasing.kept
    if not (matched.details.converged and np.array_equal(matched.predictor.aliasing.kept, kept)):
        return bias_correction(solution, False)
    gaps = matched.predictor.coefficients - solution.estimates
    step = np.linalg.solve(solution.basis.to_params[kept], gaps[kept, 0])
    return Correction(step, np.zeros(len(kept), bool), matched)


def _can_condition(solution: Solution) -> bool:
    """Whether the levels are matched sets of single events, and short enough to sum over."""
    rows, design = solution.rows, solution.rows.design
    logit = solution.family.name == "binomial" and solution.family.link.name == "logit"
    events = design.response.kind == "event" and rows.sample.choice.precisions is None
    if not (logit and events and rows.in_memory and list(design.group_widths) == [1]):
        return False
    encoded = rows.encoded("")
    copies = weighted(np.ones(rows.size), encoded.piece.counts)
    sizes, cases = (np.bincount(_levels(rows), own) for own in (copies, copies * encoded.y))
    chosen = np.average(np.minimum(cases, sizes - cases), weights=sizes)
    return bool(solution.basis.rank) and (chosen <= MOST_CHOSEN or is_too_short(solution))


def _matched_fit(spec: DesignSpec, search: Search, rows: DesignRows) -> Fit[Any]:
    """The fit of `clogit`, with the levels for its sets."""
    formula = replace(spec.formula, grouped=(), strata=spec.formula.grouped[0], syntax="plain")
    response = ResponseSpec("sets", spec.response.event)
    sets = relearned(replace(spec, formula=formula.with_baseline(), response=response), rows.sample)
    return conditional_likelihood(relative_risk("matched", "exact"), search, sets)


@dataclass(frozen=True)
class ConditionalFit(Fit[Any]):
    """Only whole levels have scores, so its sandwiches are those of clusters that hold them."""

    @classmethod
    def of(cls, fit: Fit[Any], matched: Fit[Any]) -> ConditionalFit:
        """The fit with the errors of the matched one."""
        assert matched.errors is not None and matched.solution is not None
        scores = partial(_of_sets, matched.errors.scores, matched.solution.rows.fresh())
        return replace(
            cls(**vars(fit)),
            details=replace(fit.details, method=CONDITIONAL),
            covariance=matched.covariance,
            errors=matched.errors._replace(scores=scores),
        )

    def with_covariance(self, choice: CovarianceChoice, rows: DesignRows, row_factor: bool) -> Self:
        if choice.kind not in KINDS or (choice.sandwich and _splits_levels(rows)):
            raise FormregError(
                f"The levels of {rows.design.groups[0].term.name} are short, so the fit is by the "
                "conditional likelihood of whole levels. Its robust errors need "
                'cov_type="cluster", with groups that are those levels or hold them whole. '
                "bias_correction=True gives a corrected fit that takes any cov_type."
            )
        return super().with_covariance(choice, rows, row_factor)


def _of_sets(scores: Any, sets: DesignRows, rows: DesignRows) -> Scores:
    return scores(replace(sets, sample=rows.sample))  # type: ignore[no-any-return]


def _levels(rows: DesignRows) -> Ints:
    return rows.encoded("").members[0][1]


def _splits_levels(rows: DesignRows) -> bool:
    sample, levels = rows.sample, _levels(rows)
    _, first, codes = np.unique(levels, return_index=True, return_inverse=True)
    clusters = (Grouping.of(sample, column).codes(sample.piece("")) for column in sample.groups)
    return any((own != own[first[codes]]).any() for own in clusters)
