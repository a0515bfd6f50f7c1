"""Predict over a grid of one variable, with the others held still."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, FormregError, Note, check_share, counted, listed
from formreg.design.rows import DesignRows
from formreg.inference.effects.marginal import marginal_predictions
from formreg.inference.effects.postestimation import Postestimation
from formreg.inference.estimates import Estimates
from formreg.inference.intervals import predictions
from formreg.inference.pooling import pooled
from formreg.numerics.arrays import Floats
from formreg.prediction.new_rows import NewRows, read_new
from formreg.prediction.predictor import Predictor
from formreg.prediction.scenarios import bad_at, check_variable, level_label, scenarios, value_text
from formreg.prediction.typical import Variable
from formreg.render import numbers
from formreg.render.phrases import Phrase, joined, named
from formreg.render.plots.effect import EffectPlot, axis_of
from formreg.results.remarks import group_remarks, prediction_name, scale_remarks, values_text
from formreg.results.showing.comparing import (
    Comparison,
    against_text,
    interacting,
    odds_text,
    reference_values,
    through,
)
from formreg.results.showing.observed import observed_rows, within_data
from formreg.results.view import View, is_relative

MOST_GROUPS = 7
AVERAGED_STRIDE = 4
MOST_STATED = 200  # characters
GIVEN = "given"


def effect_plot(
    view: View[Any],
    variable: str,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    alpha: float = 0.05,
    fitted: Postestimation | None = None,
    data: DesignRows | None = None,
    reference: Any = None,
) -> tuple[EffectPlot, list[Note]]:
    """The predictions along `variable`, for each of a few values of `by`.

    With `fitted`, they are averaged over its rows. Otherwise the other variables are held still.
    With `data`, its rows are drawn too. With a `reference`, they are compared with those there.
    """
    predictor = view.predictor.without_groups()
    varied = [variable] if by is None else [by, variable]
    check_share("alpha", alpha)
    _check_drawable(predictor, fitted, data, reference)
    usual, variables = view.variables, _with_choices(predictor, view.variables, varied, at or {})
    groups, remarks = ((), []) if by is None else _groups(by, variables[by])
    along = variables[variable]
    if fitted and along.continuous and along.rule != GIVEN:  # each value costs a pass over the rows
        along = replace(along, values=along.values[:-1:AVERAGED_STRIDE] + along.values[-1:])
    against = reference_values(predictor, usual, variables, varied, reference)
    comparison = Comparison.of(predictor, bool(fitted)) if against else None
    if reference is not None:
        along = through(along, against[variable])
    others = {n: variables[n] for n in predictor.design.formula.inputs if n not in varied}
    held = {name: found for name, found in others.items() if not fitted or found.rule == GIVEN}
    setting = {name: found.typical for name, found in held.items()}
    grid = ({by: groups} if by else {}) | {variable: along.values}
    if fitted:
        values, notes = _averaged(fitted, grid, setting, comparison, against, alpha)
        remarks.append("Averaged over the fitted rows.")
    else:
        values, notes = _held_still(view, grid, setting, comparison, against, alpha)
    if np.isnan(values[..., 0]).all():
        raise DataError("No prediction is estimable at these values. Choose others with at=.")
    response, classes = predictor.response, predictor.response.columns
    remarks += against_text(against, by)
    if comparison and comparison.link is None:
        classes, held = tuple(predictor.outputs or ()), interacting(predictor.design, held, varied)
        remarks += odds_text(predictor)
    stacked = response.ordered and by is None and not comparison
    if np.isfinite(values[..., 1]).any() and not stacked:
        remarks.append(f"{numbers.level(alpha)} intervals.")
    if not (comparison and comparison.link is None and predictor.family.is_linear):
        remarks += group_remarks(view.predictor, fitted)
    remarks += scale_remarks(view.design)
    axis, observed = axis_of(along.values, along.continuous), None
    values = values.reshape(len(values), -1, len(along.values), 3)
    if by and by in usual and not usual[by].continuous and along.rule != GIVEN:
        values = np.where(within_data(view, variable, axis, by, groups)[..., None], values, np.nan)
    if data:
        levels = {variable: along.values} if isinstance(axis, tuple) else {}
        levels |= {by: groups} if by and not usual[by].continuous else {}
        link = predictor.family.offset_link
        observed, remark = observed_rows(data, link, variable, by, levels, setting)
        remarks.append(remark)
    plot = EffectPlot(
        variable,
        axis,
        values,
        tuple(map(level_label, classes or ())),
        by or "",
        tuple(map(value_text, groups)),
        comparison.name if comparison else prediction_name(predictor),
        bool(response.classes) and predictor.family.probabilistic and not comparison,
        joined(" ", remarks + _held_text(held)),
        stacked,
        observed=observed,
        ratios=bool(comparison and comparison.ratio),
        differences=bool(comparison and not comparison.ratio),
    )
    return plot, notes


def _held_still(
    view: View[Any],
    grid: Mapping[str, tuple[Any, ...]],
    setting: Mapping[str, Any],
    comparison: Comparison | None,
    against: Mapping[str, Any],
    alpha: float,
) -> tuple[Floats, list[Note]]:
    """(classes, cells, 3): the values with their limits. The grid's last variable is fastest."""
    cells = pd.DataFrame(product(*grid.values()), columns=list(grid))
    frame = pd.DataFrame({**setting, **cells}, cells.index)
    if comparison:
        references = pd.DataFrame({**frame, **against}, cells.index)
        return comparison.of_rows(view, frame, references, alpha)
    predictor = view.predictor.without_groups()
    rows = read_new(predictor, frame, "plot_effect()")[0]
    return _with_limits(view, frame, rows, alpha), rows.notes()


def _averaged(
    fitted: Postestimation,
    grid: Mapping[str, tuple[Any, ...]],
    setting: Mapping[str, Any],
    comparison: Comparison | None,
    against: Mapping[str, Any],
    alpha: float,
) -> tuple[Floats, list[Note]]:
    """The same, over the fitted rows. Each curve ends with any reference, which is not drawn."""
    (variable, drawn), *by = reversed(list(grid.items()))
    along = (*drawn, *against.values())
    found, notes = marginal_predictions(fitted, {variable: along, **dict(by)}, None, setting)
    values = np.column_stack([found.means, *found.limits(alpha)])
    if comparison:
        ends = np.arange(len(along) - 1, len(values), len(along))
        values = comparison.of_averages(found, ends.repeat(len(along)), alpha)
    values = values.reshape(-1, len(along), 3)[:, : len(drawn)]
    return values.reshape(len(fitted.predictor.response.columns or [0]), -1, 3), notes


def _check_drawable(
    predictor: Predictor, fitted: Postestimation | None, data: DesignRows | None, reference: Any
) -> None:
    if data and predictor.response.timed:
        raise FormregError(
            "points=True would draw censored times or matched rows as if they were outcomes."
        )
    if data and reference is not None:
        raise FormregError(
            "points=True draws responses, and reference= draws comparisons. Give one."
        )
    if fitted and is_relative(predictor):
        raise FormregError(
            "This model gives only ratios between rows, so their average means nothing. For the "
            "average chance of survival, give times=."
        )


def _with_choices(
    predictor: Predictor, variables: Mapping[str, Variable], varied: list[str], at: Any
) -> dict[str, Variable]:
    """The variables, with the values that `at` gives in place of their own."""
    design, found = predictor.design, dict(variables)
    for name in varied:
        check_variable(design, name)
    if len(set(varied)) < len(varied):
        raise FormregError(f"by must be another variable than {varied[0]!r}.")
    if not isinstance(at, Mapping):
        raise bad_at(at)
    for name, given in at.items():
        values = tuple(setting[name] for setting in scenarios(design, {name: given}))
        if len(values) > 1 and name not in varied:
            raise FormregError(f"at needs one value of {name!r}. To compare several, use by=.")
        known = found.get(name)
        continuous = known.continuous if known else design.kinds[name] in ("number", "time")
        chosen = Variable(values[0], values, values, continuous and len(values) > 1, GIVEN)
        found[name] = replace(chosen, values=tuple(sorted(values))) if continuous else chosen
    if unknown := [name for name in design.formula.inputs if name not in found]:
        raise DataError(
            f"A saved model does not know the values of {listed(unknown)}. Give them with at=."
        )
    return found


def _groups(name: str, variable: Variable) -> tuple[tuple[Any, ...], list[str]]:
    """The values to compare at, with levels in their own order."""
    few = variable.few[:MOST_GROUPS]
    few = tuple(sorted(few) if variable.continuous else (v for v in variable.values if v in few))
    count = len(variable.few)
    remark = Phrase("{} values of {}.", f"{len(few)} of {count:,}", named(name))
    return few, [remark] if len(few) < count else []


def _with_limits(view: View[Any], frame: pd.DataFrame, rows: NewRows, alpha: float) -> Floats:
    """(classes, rows, 3). Under separation the covariance means nothing, so there are no limits."""
    predictor = view.predictor.without_groups()
    middle = predictor.family.mean(rows.linear(predictor))
    limits = np.full((2, *middle.shape), np.nan)
    if view.solved.has_covariance and not view.solved.separated:
        limits = _predictions(view, frame).limits(alpha).reshape(limits.shape)
    return np.stack([middle, *limits], axis=-1)


def _predictions(view: View[Any], frame: pd.DataFrame) -> Estimates:
    if view.imputations:
        return pooled([_predictions(own, frame) for own in view.imputations], view.df_resid)
    predictor = view.predictor.without_groups()
    rows = read_new(predictor, frame, "plot_effect()")[0]
    return predictions(predictor, view.row_errors(predictor, rows), rows)


def _held_text(held: Mapping[str, Variable]) -> list[str]:
    """Every held value if there is room. Otherwise those that were given, and the others' rules."""
    values = [(name, value_text(found.typical)) for name, found in held.items()]
    room = len(values_text(values)) <= MOST_STATED
    stated = [(name, text) for name, text in values if room or held[name].rule == GIVEN]
    texts: list[str] = [Phrase("Held at {}.", values_text(stated))] if stated else []
    if others := len(held) - len(stated):
        rules = " or ".join(sorted({found.rule for found in held.values()} - {GIVEN}))
        texts.append(f"{counted(others, 'other variable')} held at the {rules}.")
    return texts
