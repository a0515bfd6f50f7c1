"""Marginal effects and predictions: what the model says on average over the fitted rows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, FormregError, Note, check_choice, listed
from formreg.data.groups import Grouping
from formreg.data.sample import Piece, Sample
from formreg.data.sources.source import Chunk
from formreg.design.design import Design
from formreg.design.values.factors import SeenLabels, see_labels
from formreg.design.values.matching import level_codes
from formreg.families.family import Family
from formreg.families.links import IDENTITY, LOG, Link
from formreg.inference.effects.averaging import Averager
from formreg.inference.effects.estimands import Quantity, Setting, chosen_effects
from formreg.inference.effects.postestimation import OfImputations, Postestimation
from formreg.inference.estimates import Estimates, Joint, by_class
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
    fitted: Postestimation, variables: Any, by: Any, at: Any, scale: str
) -> tuple[Estimates, list[Note]]:
    """The effects, in each subgroup and at each setting."""
    if isinstance(fitted, OfImputations):
        return fitted.pooled(lambda own: marginal_effects(own, variables, by, at, scale))
    check_choice("scale", scale, ("difference", "ratio"))
    ratios = scale == "ratio"
    geometric = fitted.log_of_base if ratios else None
    effects, notes = chosen_effects(fitted, variables, ratios)
    quantities = list(dict.fromkeys(q for e in effects for q in (e.quantity, e.reference) if q))
    place, predictor = {quantity: at for at, quantity in enumerate(quantities)}, fitted.predictor
    labels = by_class(pd.DataFrame({"term": [e.term for e in effects]}), predictor.response.columns)
    if not effects:
        none = Joint(np.empty((0, 0)), None)
        return Estimates(labels.assign(contrast=[]), np.empty(0), none, trailing=1), notes
    contrasts = [effect.contrast("/" if ratios else "-") for effect in effects]
    contrasts = [f"{name} (geometric)" for name in contrasts] if geometric else contrasts
    if predictor.family.quadratic and (geometric or not ratios):
        fitted = fitted.for_differences()
    parts = []
    for columns, means in _averages(fitted, quantities, by, at, notes):
        if ratios:
            means = means * geometric if geometric else _logged(means)
        found = [
            _less(means[place[e.quantity]], means[place[e.reference]] if e.reference else 0)
            for e in effects
        ]
        settings = {name: value for name, value in columns.items() if name.startswith("at_")}
        own = labels.assign(**settings, contrast=np.resize(contrasts, len(labels)).tolist())
        own = _beside(own, {name: v for name, v in columns.items() if name not in settings})
        parts.append((own, np.array(found)))
    estimates = _estimates(fitted, parts)
    return replace(
        estimates,
        values=np.where(estimates.diverging, np.nan, estimates.values),
        link=LOG if ratios else IDENTITY,
        trailing=estimates.labels.shape[1] - labels.shape[1],
    ), list(dict.fromkeys(notes + estimates.notes("effect", estimates.labels["term"])))


def marginal_predictions(
    fitted: Postestimation, variables: Any, by: Any, at: Any
) -> tuple[Estimates, list[Note]]:
    """The average predictions, with the variables set to each combination of values."""
    if isinstance(fitted, OfImputations):
        return fitted.pooled(lambda own: marginal_predictions(own, variables, by, at))
    predictor, notes, parts = fitted.predictor, list[Note](), []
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
        parts.append((by_class(labels, predictor.response.columns), means))
    found, family = _estimates(fitted, parts), predictor.family
    notes += found.notes(
        "prediction", list(map(cell_text, grid)) * (len(found.values) // len(grid))
    )
    ends = partial(_by_link, family.link) if fitted.over_random else partial(_in_range, family)
    return replace(found, ends=ends), list(dict.fromkeys(notes))


def _by_link(link: Link, means: Floats, margins: Floats) -> Floats:
    """A mean over random effects has a skewed distribution, which symmetric limits would miss."""
    centres = link.linear(means)
    return link.limits(centres, ratio(margins, link.gradient(centres)))


def _in_range(family: Family, means: Floats, margins: Floats) -> Floats:
    """Cut off the limits that no mean can reach, which leaves the intervals' coverage as it is."""
    low, high = np.clip(family.means, *family.interval_link.means)
    # An estimate that is itself out of range must stay inside its interval.
    inside = (low <= means) & (means <= high)
    return np.where(inside, (means + margins).clip(low, high), means + margins)


def _averages(
    fitted: Postestimation, quantities: Sequence[Quantity], by: Any, at: Any, notes: list[Note]
) -> Iterator[tuple[dict[str, Any], Floats]]:
    """The means for each setting and subgroup, with the columns that say which. It adds notes."""
    design, names = fitted.predictor.design, several(by)
    settings = scenarios(design, at)
    chosen = [dict(q.values) for q in quantities if isinstance(q, Setting) and not q.shifted]
    notes += fitted.far_values(pair for each in settings + chosen for pair in each.items())
    for setting in settings:
        averager = Averager(
            fitted.predictor, quantities, fitted.ranges, setting, (), fitted.rows_type(1)
        )
        given = _always_set(quantities) | setting
        if not names and given.keys() >= {*design.formula.inputs, *fitted.slope_variables}:
            # Every row would give the same, so one made-up row serves, in a loaded model too.
            found = replace(averager, at=given)(Piece(Chunk(0, 1, {})))
        else:
            sample = fitted.rows().sample
            for name in names:
                sample = sample.carrying("by", name)[0]
            groups = [_subgroups(design, sample, name) for name in names]
            count = len(settings) * len(quantities) * math.prod(len(g.labels) for g in groups)
            averager = replace(averager, by=groups, rows_type=fitted.rows_type(count))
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


def _estimates(fitted: Postestimation, parts: Sequence[tuple[pd.DataFrame, Floats]]) -> Estimates:
    """From labels, each with (quantities, classes, 1 + parameters) values and gradients."""
    labels = pd.concat([own for own, _ in parts], ignore_index=True)
    stacked = np.vstack([means.swapaxes(0, 1).reshape(-1, means.shape[-1]) for _, means in parts])
    return fitted.estimates(labels, stacked[:, 0], fitted.joint(stacked[:, 1:]))


def _less(one: Floats, other: Any) -> Floats:
    """A difference of averages. What cancels from its gradient must leave no rounding error."""
    gap = one - other
    gap[:, 1:] *= (np.abs(gap) > 1e-12 * np.abs(one))[:, 1:]
    return np.asarray(gap)


def _logged(means: Floats) -> Floats:
    if not (means[..., 0] > 0).all():
        raise DataError('A ratio needs positive average predictions. Use scale="difference".')
    return np.concatenate([np.log(means[..., :1]), means[..., 1:] / means[..., :1]], axis=-1)


def _beside(table: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """The table with constant columns added. A name that is taken gets a trailing underscore."""
    return table.assign(**{name + "_" * (name in table): value for name, value in columns.items()})
