"""Marginal effects and predictions: what the model says on average over the fitted rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, DataWarning, FormregError, Note, check_choice, listed
from formreg.data.groups import Grouping
from formreg.data.sample import Piece, Sample
from formreg.data.sources.source import Chunk
from formreg.design.design import Design
from formreg.design.values.factors import SeenLabels, see_labels
from formreg.design.values.matching import level_codes
from formreg.families.family import Family
from formreg.families.links import IDENTITY, LOG, Link
from formreg.inference.effects.averaging import Averager
from formreg.inference.effects.diverging import diverging
from formreg.inference.effects.estimands import Quantity, Setting, chosen_effects
from formreg.inference.effects.integration import IntegratedEstimates
from formreg.inference.effects.postestimation import Postestimation
from formreg.inference.estimates import Estimates, back_transformed, by_class
from formreg.inference.parameters import estimates_table
from formreg.numerics.arrays import Floats, ratio
from formreg.prediction.scenarios import (
    cell_text,
    chosen_variables,
    grid_of,
    scenarios,
    several,
)
from formreg.prediction.typical import factor_levels, usual_values


def marginal_effects(
    fitted: Postestimation, variables: Any, by: Any, at: Any, scale: str, alpha: float
) -> tuple[pd.DataFrame, list[Note]]:
    """The table of effects, in each subgroup and at each setting."""
    check_choice("scale", scale, ("difference", "ratio"))
    ratios = scale == "ratio"
    geometric = fitted.log_of_base if ratios else None
    effects, notes = chosen_effects(fitted, variables, ratios)
    quantities = list(dict.fromkeys(q for e in effects for q in (e.quantity, e.reference) if q))
    place, predictor = {quantity: at for at, quantity in enumerate(quantities)}, fitted.predictor
    labels = by_class(pd.DataFrame({"term": [e.term for e in effects]}), predictor.response.columns)
    if not effects:
        return estimates_table(labels, np.empty(0)).assign(contrast=[]), notes
    contrasts = [effect.contrast("/" if ratios else "-") for effect in effects]
    contrasts = [f"{name} (geometric)" for name in contrasts] if geometric else contrasts
    # The absorbed effects cancel only from a difference of linear predictions.
    cancels = predictor.family.quadratic and (geometric or not ratios)
    tables, absorbed = [], predictor.design.formula.absorbs and not cancels
    for columns, means in _averages(fitted, quantities, by, at, notes):
        if ratios:
            means = means * geometric if geometric else _logged(means)
        found = [
            means[place[e.quantity]] - (means[place[e.reference]] if e.reference else 0)
            for e in effects
        ]
        estimates = _estimates(fitted, np.array(found), absorbed)
        table = back_transformed(estimates.table(labels, alpha), LOG if ratios else IDENTITY)
        table.loc[diverging(estimates), "estimate"] = np.nan
        settings = {name: value for name, value in columns.items() if name.startswith("at_")}
        table = table.assign(**settings, contrast=np.resize(contrasts, len(table)).tolist())
        tables.append(_beside(table, {n: v for n, v in columns.items() if n not in settings}))
        notes += estimates.notes("effect", labels["term"])
    return pd.concat(tables, ignore_index=True), list(dict.fromkeys(notes))


def marginal_predictions(
    fitted: Postestimation, variables: Any, by: Any, at: Any, alpha: float
) -> tuple[pd.DataFrame, list[Note]]:
    """The table of average predictions, with the variables set to each combination of values."""
    predictor, notes, tables = fitted.predictor, list[Note](), []
    values = {
        name: usual_values(fitted.variables()[name]) if given is None else given
        for name, given in chosen_variables(predictor.design, variables).items()
    }
    if twice := [name for name in scenarios(predictor.design, at)[0] if name in values]:
        raise FormregError(
            f"{listed(twice)} is in both variables and at. Give its values in the first, as in "
            f"{{{twice[0]!r}: [...]}}."
        )
    grid = grid_of(values)
    quantities = [Setting(tuple(zip(values, row, strict=True))) for row in grid]
    for columns, means in _averages(fitted, quantities, by, at, notes):
        labels = _beside(pd.DataFrame(grid, columns=list(values)), columns)
        labels = by_class(labels, predictor.response.columns)
        estimates = _estimates(fitted, means, predictor.design.formula.absorbs)
        tables.append(estimates.table(labels, alpha))
        notes += estimates.notes("prediction", [cell_text(row) for row in grid] * len(means[0]))
    table, family = pd.concat(tables, ignore_index=True), predictor.family
    table = _on_link_scale(table, family.link) if fitted.random else _within_range(table, family)
    return table, list(dict.fromkeys(notes))


def _on_link_scale(table: pd.DataFrame, link: Link) -> pd.DataFrame:
    """A mean over random effects has a skewed distribution, which symmetric limits would miss."""
    centres = link.linear(table["estimate"].to_numpy())
    margins = ratio((table["conf_high"] - table["estimate"]).to_numpy(), link.gradient(centres))
    low, high = link.limits(centres, np.array([-margins, margins]))
    return table.assign(conf_low=low, conf_high=high)


def _within_range(table: pd.DataFrame, family: Family) -> pd.DataFrame:
    """Cut off the limits that no mean can reach, which leaves the intervals' coverage as it is."""
    low, high = np.clip(family.means, *family.interval_link.means)
    # An estimate that is itself out of range must stay inside its interval.
    limits = table.loc[table["estimate"].between(low, high), ["conf_low", "conf_high"]]
    if ((limits < low) | (limits > high)).any(axis=None):
        table.loc[limits.index, limits.columns] = limits.clip(low, high)
        table.attrs["notes"] = (
            "Some intervals are cut off at the end of the possible range. They are symmetric "
            "otherwise, and so only rough there.",
        )
    return table


def _averages(
    fitted: Postestimation, quantities: Sequence[Quantity], by: Any, at: Any, notes: list[Note]
) -> Iterator[tuple[dict[str, Any], Floats]]:
    """The means for each setting and subgroup, with the columns that say which. It adds notes."""
    design, names = fitted.predictor.design, several(by)
    settings = scenarios(design, at)
    if fitted.random and fitted.random.root is None:
        text = (
            "This saved fit lacks the uncertainty of its variances, so averages over the random "
            "effects have no errors. Fit it again."
        )
        notes.append(Note(DataWarning, text))
    chosen = [dict(q.values) for q in quantities if isinstance(q, Setting) and not q.shifted]
    notes += fitted.far_values(pair for each in settings + chosen for pair in each.items())
    for setting in settings:
        averager = Averager(fitted.predictor, quantities, fitted.ranges, setting, (), fitted.random)
        given = _always_set(quantities) | setting
        if not names and given.keys() >= {*design.formula.inputs, *fitted.slope_variables}:
            # Every row would give the same, so one made-up row serves, in a loaded model too.
            found = replace(averager, at=given)(Piece(Chunk(0, 1, {})))
        else:
            sample = fitted.rows().sample
            for name in names:
                sample = sample.carrying("by", name)[0]
            averager = replace(averager, by=[_subgroups(design, sample, name) for name in names])
            found = sample.reduce(averager)
        shown = {f"at_{name}": value for name, value in setting.items() if len(settings) > 1}
        for codes, averages in sorted(found.items()):
            notes += averages.notes()
            group = {g.column: g.labels[code] for g, code in zip(averager.by, codes, strict=True)}
            yield shown | group, averages.sums / averages.weight


def _always_set(quantities: Sequence[Quantity]) -> dict[str, Any]:
    """The variables that every quantity sets, each with one of its values."""
    each = [dict(q.values) if isinstance(q, Setting) and not q.shifted else {} for q in quantities]
    return {name: value for name, value in each[0].items() if all(name in own for own in each)}


def _subgroups(design: Design, sample: Sample, name: str) -> Grouping:
    """The values of a column, in the order of its levels in the model, or of its categories."""
    grouping = Grouping.of(sample, name, "by")
    levels = factor_levels(design).get(name) or sample.reduce(partial(_seen, name)).declared()
    order = np.argsort(level_codes(grouping.labels.tolist(), levels), kind="stable")
    return replace(grouping, labels=grouping.labels.take(order))


def _seen(name: str, piece: Piece) -> SeenLabels:
    return see_labels(piece.column(name).labels(), None, piece.size)


def _estimates(fitted: Postestimation, means: Floats, absorbed: bool) -> Estimates:
    stacked = means.swapaxes(0, 1).reshape(-1, means.shape[-1])
    if (random := fitted.random) is None:
        return Estimates(fitted.parameters, stacked[:, 0], stacked[:, 1:], absorbed)
    own, of_variances = np.split(stacked[:, 1:], [-len(random.entries)], axis=1)
    root = np.full((len(random.entries), 1), np.nan) if random.root is None else random.root
    return IntegratedEstimates(fitted.parameters, stacked[:, 0], own, spread=of_variances @ root)


def _logged(means: Floats) -> Floats:
    if not (means[..., 0] > 0).all():
        raise DataError('A ratio needs positive average predictions. Use scale="difference".')
    return np.concatenate([np.log(means[..., :1]), means[..., 1:] / means[..., :1]], axis=-1)


def _beside(table: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """The table with constant columns added. A name that is taken gets a trailing underscore."""
    return table.assign(**{name + "_" * (name in table): value for name, value in columns.items()})
