"""Maximise a partial likelihood, and keep what later questions need of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, cast

import numpy as np

from formreg.base.errors import DataError, Note, SeparationWarning, listed
from formreg.covariance.validity.valid import OwnErrors
from formreg.design.design import Design
from formreg.design.rows import DesignRows
from formreg.fitting.fit import Fit, collinearity_notes
from formreg.fitting.likelihood import MaximumLikelihood, convergence_notes, given_start
from formreg.fitting.smoothed import penalties_at
from formreg.models.survival.follow_up import check_events, timeline_of
from formreg.models.survival.hazards.baseline import Baseline
from formreg.models.survival.hazards.family import RelativeRisk
from formreg.models.survival.hazards.frailty import (
    Frailties,
    check_frailty_count,
    integrated,
    with_frailty_columns,
)
from formreg.models.survival.hazards.solution import RiskSolution
from formreg.numerics.arrays import Floats
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.newton.likelihood import Search, climb, usable_start
from formreg.numerics.newton.maximum import Maximum
from formreg.numerics.risk_sets.partial import PartialLikelihood, Placing, RiskSets, basis_of
from formreg.numerics.risk_sets.timeline import EVENT, Endings, Timeline
from formreg.numerics.smoothing.maximum import problem_of, smoothed_maximum
from formreg.numerics.subsample import subsample
from formreg.prediction.predictor import GroupEffects, Predictor

LEAST_SAMPLED = 200  # the rows in each stratum of a sample that can stand for them all
MOST_RISK = 1e100  # the information has its square, which must not overflow


@dataclass(frozen=True)
class Partial(MaximumLikelihood):
    """The details of such a fit."""

    baseline: Baseline | None = None
    frailties: Frailties | None = None


def risk_sets(family: RelativeRisk, rows: DesignRows) -> RiskSets:
    """The rows on their own timeline."""
    timeline = timeline_of(rows, 3 if family.kind == "fine_gray" else 2)
    return RiskSets.of(rows, timeline, family.ties == "efron", bool(rows.design.formula.offsets))


def relative_risks(family: RelativeRisk, search: Search, rows: DesignRows) -> Fit[Partial]:
    """The fit, with its baseline."""
    check_events(rows.design.response)
    risk = risk_sets(family, rows)
    check_frailty_count(rows.design, len(risk.timeline.times))
    sets_of = partial(_placed, risk.transform, risk.efron)
    fit = partial_likelihood(family, search, rows, risk, sets_of, _sample(family, rows, risk))
    solution: Any = fit.solution
    return replace(fit, details=replace(fit.details, baseline=_baseline(solution)))


def partial_likelihood(
    family: RelativeRisk,
    search: Search,
    rows: DesignRows,
    risk: RiskSets,
    sets_of: Callable[[DesignRows], RiskSets],
    sample: RiskSets | None = None,
    solution_type: Callable[..., RiskSolution] = RiskSolution,
) -> Fit[Partial]:
    """`risk` is `sets_of(rows)`. With a `sample` of those, most of the work is done on it."""
    design = rows.design
    effects = sum(groups.size for groups in design.groups)
    risk = replace(risk.holding(), effects=effects)
    _check_offset(design, risk, effects)
    basis = basis_of(sample) if sample else None
    if basis is None or not basis.aliasing.kept.all() or basis.nearly_aliased.any():
        basis, sample = basis_of(risk), None
    best = _maximum(PartialLikelihood(risk, basis, family), sample, search, rows)
    best, frailties = integrated(best, design) if effects else (best, None)

    notes, wider, llf = _notes(design, best), best.objective.basis, -best.loss - risk.usual_loss
    position, root = best.position[: basis.rank], best.root[: basis.rank, : basis.rank]
    raw, raw_root = wider.coefficients(best.position[:, None]), wider.coefficients(best.root)
    hazards, estimates = risk.hazards(raw)[0], basis.to_params @ position[:, None]
    own = {"sets_of": sets_of, "placing": risk.transform, "raw": raw, "raw_root": raw_root}
    own |= {"penalties": penalties_at(rows, best.logs)}
    solution = solution_type(rows, basis, family, estimates, root, hazards=hazards, **own)
    undefined = ~basis.aliasing.kept
    undefined |= best.separation.diverging[:, 0] if best.separation else False
    covariance = solution.classical(1.0, undefined)
    null_loss = risk.loss(0 * raw) if sample else risk.at_zero[0]
    details = Partial(llf, -null_loss, search.method, best.converged, np.array(best.history))
    fit = Fit(
        Predictor(design, family, estimates, basis.aliasing, _effects(design, solution, effects)),
        replace(details, frailties=frailties),
        _aliasing_notes(design, basis),
        covariance,
        solution,
    )
    if notes and best.separation is None:
        fit = fit.without_tests(notes[0])
    else:
        fit = replace(fit, notes=fit.notes + notes)
    assert fit.covariance is not None
    scores = partial(_scores, replace(solution, rows=rows.fresh()))
    return replace(fit, errors=OwnErrors.fixed((fit.covariance, []), solution.df_resid, scores))


def _maximum(
    objective: PartialLikelihood, sample: RiskSets | None, search: Search, rows: DesignRows
) -> Maximum:
    design, family = rows.design, objective.loss
    if design.groups or design.smooths:
        basis, penalties = with_frailty_columns(objective.basis, design)
        objective = replace(objective, basis=basis)
        rough = replace(objective, rows=sample or _held_sample(objective.rows, rows))
        return smoothed_maximum(
            problem_of(objective, penalties), rough, [np.zeros(basis.rank)], search
        )
    zeros, given = np.zeros(objective.size), given_start(search, rows, design.layout.names)
    start = zeros if given is None else usable_start(objective, given, zeros)
    return climb(
        objective,
        cast(RelativeRisk, family),
        search,
        zeros,
        start,
        sample if start is zeros else None,
    )


def _held_sample(risk: RiskSets, rows: DesignRows) -> RiskSets:
    """Some of the rows of a stream, so that measuring the Hessian's slopes reads nothing."""
    if rows.in_memory or rows.design.groups:
        return risk
    held: Any = subsample(rows, shifted=True)
    batch, statuses = held.batch, risk.timeline.statuses
    timeline = Timeline.of(Endings.of(batch.y, batch.counts, batch.weights, statuses))
    return RiskSets.of(held, timeline, risk.efron, batch.offset is not None).holding()


def _scores(solution: RiskSolution, rows: DesignRows) -> Any:
    return replace(solution, rows=rows).scores


def _placed(placing: Placing, efron: bool, rows: DesignRows) -> RiskSets:
    effects = sum(groups.size for groups in rows.design.groups)
    return RiskSets(rows, placing, rows.coding, efron=efron, effects=effects)


def _sample(family: RelativeRisk, rows: DesignRows, risk: RiskSets) -> RiskSets | None:
    thinned = None if rows.design.groups else rows.thinned()
    if thinned is None or thinned.size < LEAST_SAMPLED * (len(risk.timeline.bounds) - 1):
        return None
    sample = risk_sets(family, thinned)
    enough = sample.timeline.counts[:, EVENT].sum() > 20 * rows.coding.width
    return sample.holding() if enough else None


def _check_offset(design: Design, risk: RiskSets, effects: int) -> None:
    if not design.formula.offsets:
        return
    zeros = np.zeros((risk.coding.contrasts.shape[0] + effects, 1))
    totals = risk.hazards(zeros, False)[0].at_risk[:, 0]
    met = totals[risk.timeline.weights[:, EVENT] > 0]
    if not ((totals < MOST_RISK).all() and (met > 1 / MOST_RISK).all()):
        raise DataError(
            "The offset varies too much for its exponential to be held. It is the log of a "
            "relative risk, so take the log of a size or a weight."
        )


def _baseline(solution: RiskSolution) -> Baseline:
    null, typical = solution.basis.aliasing.null, _rows_at_risk(solution)
    centres = solution.in_columns(np.zeros_like(typical)) @ solution.estimates[:, 0]
    if (mean_offsets := solution.placing.mean_offsets) is not None:
        centres[: len(mean_offsets)] += mean_offsets
    baseline = Baseline.of(solution.hazards.timeline, solution.hazards.increments, centres)
    if not null.size:
        return baseline
    mix = _mixed(null)
    return replace(baseline, null=np.r_[mix, -solution.in_columns(typical) @ mix])


def _effects(design: Design, solution: RiskSolution, count: int) -> GroupEffects | None:
    """Any frailties, and what tells the new rows that break a dependency among the columns.

    A ratio is predicted with no stratum, so only what holds alike in all strata can be checked.
    """
    values, null = solution.raw[len(solution.raw) - count :, 0], solution.basis.aliasing.null
    if not null.size:
        return GroupEffects(values) if count else None
    filled = np.unique(solution.hazards.timeline.strata)
    typical = solution.in_columns(_rows_at_risk(solution))[filled]
    # The dependencies are scaled so that a row which is within 1 of them keeps them.
    _, spreads, axes = np.linalg.svd(np.linalg.qr((typical - typical[0]) @ null, "r"))
    mix = _mixed(null @ axes[np.count_nonzero(spreads > 0.01) :].T)
    constant = np.zeros(count or 1)
    constant[: design.groups[0].size if count else 1] = -typical[0] @ mix
    return GroupEffects(values, null=np.r_[mix, constant])


def _rows_at_risk(solution: RiskSolution) -> Floats:
    """(strata, raw): the mean placed row at each stratum's first event, or else its first time."""
    timeline, strata = solution.hazards.timeline, solution.rows.design.strata
    order = np.lexsort((timeline.weights[:, EVENT] == 0, timeline.strata))
    sums, first = solution.hazards.at_risk, order[timeline.bounds[:-1]]
    means = np.zeros((strata.size if strata else 1, sums.shape[1]))
    means[timeline.strata[first]] = sums[first] / sums[first, :1]
    return means


def _mixed(null: Floats) -> Floats:
    """One irregular combination of the dependencies, which a row breaks if it breaks any."""
    return np.asarray(null @ (np.cos(np.arange(null.shape[1]) ** 2.0) + 2))


def _aliasing_notes(design: Design, basis: Basis) -> tuple[Note, ...]:
    within = "among the rows at risk at each event"
    if design.formula.strata:
        within = f"within each {'set' if design.response.kind == 'sets' else 'stratum'}"
    return collinearity_notes(design, basis, f"is constant {within}, or a combination")


def _notes(design: Design, best: Maximum) -> tuple[Note, ...]:
    if best.separation is None:
        return convergence_notes(design, best)
    names = listed(compress(design.layout.names, best.separation.diverging[:, 0]))
    text = (
        f"Separation: there is no finite estimate or p-value for {names}. The likelihood keeps "
        "rising toward infinity there, as when a level has no events, or every event has the "
        "highest value of those it is compared with. The other estimates hold. Join rare levels, "
        "or use a penalty such as ridge."
    )
    return (Note(SeparationWarning, text),)
