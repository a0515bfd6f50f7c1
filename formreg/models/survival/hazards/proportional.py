"""Grambsch and Therneau's test of proportional hazards, as in R's `cox.zph`.

It is the score test of adding each column times a function of time. That function is one less the
Kaplan-Meier curve of all rows, so that a few late events do not dominate it.
"""

from __future__ import annotations

from functools import partial

import numpy as np
import scipy

from formreg.design.layout import term_name
from formreg.design.rows import DesignRows
from formreg.design.smooths import fitted_bends
from formreg.inference.diagnostics.linear import LEVEL, Finding
from formreg.models.survival.follow_up import timeline_of
from formreg.models.survival.hazards.solution import RiskSolution
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.risk_sets.slot_sums import SlotSums
from formreg.numerics.risk_sets.timeline import EVENT, STRATUM, Timeline
from formreg.numerics.rows import Batch

READINGS = (
    "No sign that the hazard ratio of {} changes over time.",
    "The hazard ratio of {} changes over time, so the estimate is an average. Use strata() for a "
    "factor, or split the follow-up into periods.",
)
OVERALL = (
    "No sign that any hazard ratio changes over time.",
    "Some hazard ratio changes over time.",
)


def proportional_hazards(solution: RiskSolution) -> dict[str, Finding]:
    """A finding for each term, and one for all of them."""
    layout, hazards, raw = solution.rows.design.layout, solution.hazards, solution.raw
    events = hazards.timeline.weights[:, EVENT]
    clock = event_shares(solution.rows, hazards.timeline.times)
    clock = clock - clock @ events / events.sum()
    risk = solution.sets_of(solution.rows).holding()
    once, twice = (risk.weighted_information(raw, hazards, factor) for factor in (clock, clock**2))
    scores = clock @ (risk.event_sums() - events[:, None] * hazards.mean_rows)
    left = twice - (once @ solution.raw_root) @ (once @ solution.raw_root).T
    size, kept = layout.coding.contrasts.shape[0], solution.basis.aliasing.kept
    scores, left = scores[:size] @ layout.coding.contrasts, layout.coding.gram(left[:size, :size])
    if smooths := solution.rows.design.smooths:
        bends = fitted_bends(smooths, solution.estimates[:, 0])
        scores, left, kept = scores @ bends, bends.T @ left @ bends, kept & bends.any(axis=0)

    def finding(name: str, span: range, readings: tuple[str, str]) -> Finding:
        own = [at for at in span if kept[at]]
        sizes = np.sqrt(np.abs(left[own, own])) + 1e-300
        inverse = np.linalg.pinv(left[np.ix_(own, own)] / sizes / sizes[:, None], 1e-12, True)
        chi2 = float(scores[own] / sizes @ inverse @ (scores[own] / sizes)) if own else np.nan
        p_value = float(scipy.stats.chi2.sf(chi2, len(own)))
        reading = readings[p_value < LEVEL] if own else "{} is aliased."
        return chi2, len(own), p_value, reading.format(name)

    spans = {term_name(term): span for term, span in layout.terms.items()}
    found = {name: finding(name, span, READINGS) for name, span in spans.items()}
    return found | {"Global": finding("Every term", range(len(kept)), OVERALL)}


def event_shares(rows: DesignRows, times: Floats) -> Floats:
    """One less the Kaplan-Meier curve just before these times, with no strata or `weights`."""
    timeline = timeline_of(rows, 2, _pooled)
    at_risk = rows.intercept_only().reduce(partial(_copies, timeline)).totals(timeline)[0][:, 0]
    survival = np.r_[1, timeline.product(timeline.counts[:, EVENT] / at_risk)]
    return np.asarray(1 - survival[np.searchsorted(timeline.times, times - timeline.tolerance)])


def _pooled(y: Floats) -> Floats:
    return np.where(np.arange(4) == STRATUM, 0, y)


def _copies(timeline: Timeline, batch: Batch) -> SlotSums:
    copies = weighted(np.ones(batch.x.rows), batch.counts)
    return SlotSums.of(timeline, timeline.places(_pooled(batch.y)), copies, None)
