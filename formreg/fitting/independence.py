"""Which rows a fit takes to be independent, as its clusters, design and random terms say."""

from __future__ import annotations

from typing import Any

import numpy as np

from formreg.base.errors import DataError
from formreg.covariance.choice import CLUSTERED
from formreg.data.groups import Grouping, grouped_by
from formreg.data.sample import Choice, Piece, Sample
from formreg.data.units import Units, combined, is_within
from formreg.design.design import Design
from formreg.design.groups import group_labels
from formreg.fitting.fit import Fit
from formreg.fitting.model import Origin
from formreg.numerics.arrays import Ints
from formreg.prediction.risks import Sampling

SERIAL = ("HAC", "driscoll-kraay")


def relates_rows(origin: Origin) -> bool:
    """Whether the fit has clusters, random groups, a survey's design or errors related in time."""
    return bool(origin.rows.sample.groups) or _kind(origin) in (*SERIAL, "survey")


def units_of(origin: Origin, purpose: str, sample: Sample, groups: Any = None) -> Units:
    """The independent units of the fitted rows, or of new ones. `groups` overrides the fit's."""
    piece, design = sample.piece(purpose), origin.rows.design
    if groups is None and design.formula.syntax == "random" and _kind(origin) not in CLUSTERED:
        return _outermost(design, piece, purpose)
    if groups is None:
        column = _own_groups(origin, purpose)
        groups = _known(origin, sample, column, purpose)
    if groups is not None:
        sample = grouped_by(sample, groups)
        if len(sample.groups) > 1:
            raise DataError(f"{purpose} takes one column of `groups`.")
    cluster = None if groups is None else sample.groups[0]
    units = Units.of_rows(piece) if cluster is None else Units.of_groups(_codes(sample, cluster))
    if _kind(origin) == "survey":
        strata = _known(origin, sample, _option(origin, "strata"), purpose)
        units = _in_strata(units, sample, cluster, strata)
    if units.df < 1:
        raise DataError(f"{purpose} needs at least two groups, and these rows have only one.")
    return units


def fitted_units(origin: Origin, purpose: str, groups: Any, places: Ints) -> Units:
    """The units of the fitted rows that are at these places in the data."""
    sample = origin.rows.sample
    units = units_of(origin, purpose, sample, groups)
    return units.take(np.searchsorted(sample.piece("").places, places))


def group_codes(design: Design, piece: Piece) -> dict[str, Ints]:
    """Each row's group, under the name of each absorbed factor, random term or strata."""
    evaluator, formula = design.evaluator(piece), design.formula
    return {
        term.name: combined(*(group_labels(formula, n, evaluator).values for n in term.labels))
        for term in formula.labelling
    }


def _kind(origin: Origin) -> str | None:
    return origin.choice.kind if origin.choice else None


def _option(origin: Origin, name: str) -> Any:
    return origin.choice.options.get(name) if origin.choice else None


def _own_groups(origin: Origin, purpose: str) -> Any:
    """The fit's clusters or panels, if it has any."""
    columns, panel = origin.rows.sample.groups, _option(origin, "panel")
    if len(columns) > 1:
        raise DataError(
            f"{purpose} needs independent units, and the fit's two kinds of clusters cross."
        )
    if _kind(origin) in SERIAL and panel is None:
        raise DataError(
            f"{purpose} needs independent units, and the fit's errors relate the rows over time."
        )
    return columns[0] if columns else panel


def _known(origin: Origin, sample: Sample, column: Any, purpose: str) -> Any:
    """One of the fit's columns, which new rows must have by name."""
    if column is None or sample.source is origin.rows.sample.source:
        return column
    if not isinstance(column, str) or column not in sample.source.names:
        raise DataError(
            f"{purpose} must allow for the fit's clusters or strata, and the new rows have none. "
            "Give them to the fit by a column's name, and keep that column in the new rows."
        )
    return column


def _outermost(design: Design, piece: Piece, purpose: str) -> Units:
    """The groups in which those of every random term lie."""
    codes = group_codes(design, piece)
    name = min(codes, key=lambda name: codes[name].max())
    units = Units.of_groups(codes[name])
    if crossing := [other for other in codes if not units.contain(codes[other])]:
        raise DataError(
            f"{purpose} needs independent units, and the groups of {name} and {crossing[0]} cross."
        )
    return units


def _codes(sample: Sample, column: str, role: str = "groups") -> Ints:
    return Grouping.of(sample, column, role).codes(sample.piece(""))


def _in_strata(units: Units, sample: Sample, cluster: str | None, strata: Any) -> Units:
    """Strata often reuse the labels of their groups, and a unit with no row still counts."""
    sample, stratum = (sample, None) if strata is None else sample.carrying("strata", strata)
    required = tuple(name for name in (stratum, cluster) if name is not None)
    design = Sample(sample.source, Choice(required, counts=sample.choice.counts), sample.names[:1])
    whole = design.piece("")
    every = np.zeros(whole.size, int) if stratum is None else _codes(design, stratum, "strata")
    if stratum is not None:
        Grouping.of(sample, stratum, "strata")  # refuses a row that has none
    own = every[np.searchsorted(whole.places, sample.piece("").places)]
    if cluster is None:
        return units.stratified(own, np.bincount(every, whole.counts))
    if is_within(own, units.codes):  # whole strata are the groups
        return units
    firsts = np.unique(combined(every, _codes(design, cluster)), return_index=True)[1]
    sizes = np.bincount(every[firsts]).astype(float)
    if (sizes[own] < 2).any():
        raise DataError(
            "A stratum has only one group, which gives no variance. Join it to another."
        )
    return Units.of_groups(own, units.codes).stratified(own, sizes)


def sampling_of(fit: Fit[Any], origin: Origin | None, sample: Sample) -> Sampling:
    """How the rows were sampled.

    Weights count as independent trials where the fit's own standard errors treat them so, or if it
    has none, where the response is a proportion.
    """
    covariance, predictor = fit.covariance, fit.predictor
    weighted, trials = sample.choice.precisions is not None, bool(predictor.response.trials)
    related = predictor.design.formula.syntax == "random"
    related = related or (origin is not None and relates_rows(origin))
    if covariance is None:
        return Sampling(predictor.family.probabilistic, weighted and not trials, related)
    related = related or bool(covariance.clusters or covariance.lags) or covariance.kind == "survey"
    whole_rows = covariance.robust or covariance.scale != 1
    clustered = related or (whole_rows and (weighted or trials))
    return Sampling(predictor.family.probabilistic, whole_rows and weighted, clustered)
