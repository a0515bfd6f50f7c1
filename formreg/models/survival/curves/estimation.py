"""The passes over the rows that give each group's curve, its errors and the tests."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from formreg.base.errors import DataWarning, Note, counted, listed
from formreg.data.groups import Grouping
from formreg.design.rows import DesignRows
from formreg.fitting.fit import Record
from formreg.models.survival.curves.arms import Arms
from formreg.models.survival.curves.comparison import compare_groups
from formreg.models.survival.curves.curve import Curve, curves_of
from formreg.models.survival.curves.fitted import FittedCurves, group_name
from formreg.models.survival.curves.influence import Changes, Influence
from formreg.models.survival.curves.steps import RiskSums, Steps, risk_sums
from formreg.models.survival.follow_up import timeline_of
from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.risk_sets.slot_sums import Table
from formreg.numerics.risk_sets.timeline import START, STOP, Timeline
from formreg.numerics.rows import Batch

MOST_COMPARED = 50  # a test holds a table of the times by the groups
FEW_CLUSTERS = 10


def fit_curves(rows: DesignRows, arms: Arms, record: Record, kind: str | None) -> FittedCurves:
    """`kind` is the `cov_type`, if one was given."""
    formula, causes = rows.design.formula, rows.design.response.causes
    stop, late = formula.times["stop"], "start" in formula.times
    timeline = timeline_of(rows, 1 + len(causes), arms.by_group)
    steps = Steps.of(timeline, rows.reduce(partial(_at_risk, arms, timeline)) if late else None)
    clusters = Grouping.of(rows.sample, rows.sample.groups[0]) if rows.sample.groups else None
    # R's errors of incidences are always robust, but only late entry makes those differ.
    usually_robust = "weights" in record.options or (steps.competing and late)
    robust = usually_robust if kind is None else kind != "nonrobust"
    covariances, units = _robust(rows, arms, steps, clusters) if robust else (steps.greenwood(), [])
    entries = timeline_of(rows, 1, partial(_at_start, arms)) if late else None
    curves = curves_of(steps, covariances, entries)
    untested = _why_untested(rows, arms, robust, units)
    errors = "robust" if robust else "Greenwood"
    errors += f", by {counted(len(clusters.labels), 'cluster')}" if clusters else ""
    texts = [*_competing_warnings(rows, record), *_group_warnings(arms, curves, units)]
    return FittedCurves(
        formula=formula.text,
        time_name=str(stop.name) if stop.kind == "column" else "Time",
        record=record,
        variables=arms.variables,
        labels=arms.labels,
        causes=causes,
        curves=curves,
        counts=np.add.reduceat(timeline.counts, timeline.bounds[:-1]),
        errors=errors,
        tests=() if untested else compare_groups(rows, arms, robust, clusters),
        untested=untested,
        notes=(*(clusters.notes if clusters else ()), *(Note(DataWarning, t) for t in texts)),
    )


def without_predictors(rows: DesignRows) -> DesignRows:
    """The factors gave the order of the groups. The passes need only the response."""
    return replace(rows, design=replace(rows.design, factors={}))


def _at_risk(arms: Arms, timeline: Timeline, batch: Batch) -> RiskSums:
    return risk_sums(timeline, arms.by_group(batch.y), batch.counts, batch.weights)


def _at_start(arms: Arms, y: Floats) -> Floats:
    y = arms.by_group(y)
    y[:, STOP] = y[:, START]
    return y


def _robust(
    rows: DesignRows, arms: Arms, steps: Steps, clusters: Grouping | None
) -> tuple[Floats, list[int]]:
    """The covariances, and each group's number of clusters if there are any."""
    influence, timeline = Influence.of(steps), steps.timeline
    tag = clusters.codes if clusters else None
    found = rows.reduce(partial(_changes, arms, influence), tag=tag)
    covariances = influence.covariances(found)
    if not isinstance(found, Changes):
        return covariances, []
    units = _clusters_by_group(timeline, found)
    covariances[units[timeline.strata] == 1] = np.nan  # a lone cluster's influence sums to zero
    return covariances, units.tolist()


def _changes(arms: Arms, influence: Influence, batch: Batch) -> Table | Changes:
    y = arms.by_group(batch.y)
    if batch.tags is None:
        return influence.of_rows(y, batch.counts, batch.weights)
    return influence.of_clusters(y, batch.weights, batch.tags)


def _clusters_by_group(timeline: Timeline, changes: Changes) -> Ints:
    keys, groups = np.concatenate([keys for keys, _ in changes.parts]), len(timeline.bounds) - 1
    clusters, slots = np.divmod(keys, len(timeline.times))
    return np.bincount(np.unique(clusters * groups + timeline.strata[slots]) % groups)


def _why_untested(rows: DesignRows, arms: Arms, robust: bool, units: list[int]) -> str:
    response = rows.design.response
    assert response.totals is not None
    if not 2 <= len(arms.labels) <= MOST_COMPARED:
        return f"A test compares 2 to {MOST_COMPARED} groups, and this fit has {len(arms.labels)}."
    if not response.totals[1:].any():
        return "There are no events, so the groups cannot be compared."
    if 1 in units:
        return "A group has only one cluster, so the groups cannot be compared."
    if len(response.causes) > 1 and "start" in rows.design.formula.times:
        return "Gray's test takes no late entry. To compare a cause's hazards, use coxph."
    if len(response.causes) > 1 and robust:
        return "Gray's test has no robust form, for sampling weights or clusters. Use finegray."
    return ""


def _competing_warnings(rows: DesignRows, record: Record) -> Iterator[str]:
    response = rows.design.response
    if len(response.censored) > 1:
        yield (
            f"{listed(response.censored)} all count as censoring. If any of them rules out "
            f"{record.options['event']!r}, one minus this curve overstates its risk. For "
            "cumulative incidences, name the value that is censoring with censored=."
        )


def _group_warnings(arms: Arms, curves: tuple[Curve, ...], units: list[int]) -> Iterator[str]:
    names = [group_name(arms.variables, labels) for labels in arms.labels]
    for name, curve in zip(names, curves, strict=True):
        if (end := curve.exhausted) < curve.times[-1]:
            yield (
                f"In {name}, all who were at risk at time {end:g} had an event, so the rows that "
                "enter later cannot move the curve. Start the clock when more are at risk."
            )
    for name, count in zip(names, units, strict=False):
        if count < FEW_CLUSTERS:
            result = "it has no errors" if count == 1 else "its errors are likely too small"
            yield f"The curve of {name} rests on {counted(count, 'cluster')}, so {result}."
