"""Predict over a grid of one variable, with the others held still."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, FormregError, Note, check_share, counted, listed
from formreg.design.bases.contrasts import level_text
from formreg.design.design import Design
from formreg.design.rows import DesignRows
from formreg.design.values.factors import Categorical
from formreg.families.links import LOG
from formreg.inference.effects.marginal import marginal_predictions
from formreg.inference.effects.postestimation import Postestimation
from formreg.inference.estimates import Estimates
from formreg.inference.intervals import predictions
from formreg.numerics.arrays import Floats
from formreg.prediction.new_rows import NewRows, read_new
from formreg.prediction.predictor import Predictor
from formreg.prediction.scenarios import bad_at, check_variable, scenarios, value_text
from formreg.prediction.typical import Variable
from formreg.render import numbers
from formreg.render.plots.effect import EffectPlot, axis_of
from formreg.results.remarks import group_remarks, prediction_name, scale_remarks
from formreg.results.showing.observed import observed_rows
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
) -> tuple[EffectPlot, list[Note]]:
    """The predictions along `variable`, for each of a few values of `by`.

    With `fitted`, they are averaged over its rows. Otherwise the other variables are held still.
    With `data`, its rows are drawn too.
    """
    whole, whose = view.design, group_remarks(view.predictor, fitted)
    predictor, varied = (
        view.predictor.without_groups(),
        [variable] if by is None else [by, variable],
    )
    check_share("alpha", alpha)
    _check_drawable(predictor, fitted, data)
    usual, variables = view.variables, _with_choices(predictor, view.variables, varied, at or {})
    groups, remarks = ((), []) if by is None else _groups(by, variables[by])
    along = variables[variable]
    others = {n: variables[n] for n in predictor.design.formula.inputs if n not in varied}
    held = {name: found for name, found in others.items() if not fitted or found.rule == GIVEN}
    setting = {name: found.typical for name, found in held.items()}
    if fitted:
        if along.continuous and along.rule != GIVEN:  # each value costs a pass over the rows
            along = replace(along, values=along.values[:-1:AVERAGED_STRIDE] + along.values[-1:])
        grid = {variable: along.values} | ({by: groups} if by else {})
        found, notes = marginal_predictions(fitted, grid, None, setting)
        values = np.column_stack([found.means, *found.limits(alpha)])
        values = values.reshape(len(predictor.response.columns or [0]), -1, 3)
        remarks.append("Averaged over the fitted rows.")
    else:
        cells = pd.DataFrame(product(*([groups] if groups else []), along.values), columns=varied)
        frame = pd.DataFrame({**setting, **cells}, cells.index)
        rows = read_new(predictor, frame, "plot_effect()")[0]
        values, notes = _with_limits(view, predictor, rows, alpha), rows.notes()
        if is_relative(predictor):
            against = _references(predictor, usual, variables, varied)
            values = _against(view, frame, frame.assign(**against), alpha)
            texts = (f"{name} = {value_text(value)}" for name, value in against.items())
            remarks.append(f"Against {' and '.join(texts)}.")
    if np.isnan(values[..., 0]).all():
        raise DataError("No prediction is estimable at these values. Choose others with at=.")
    response = predictor.response
    stacked = response.ordered and by is None
    if np.isfinite(values[..., 1]).any() and not stacked:
        remarks.append(f"{numbers.level(alpha)} intervals.")
    remarks += whose + scale_remarks(whole)
    axis, observed = axis_of(along.values, along.continuous), None
    if data:
        levels = {variable: along.values} if isinstance(axis, tuple) else {}
        levels |= {by: groups} if by and not usual[by].continuous else {}
        link = predictor.family.offset_link
        observed, remark = observed_rows(data, link, variable, by, levels, setting)
        remarks.append(remark)
    plot = EffectPlot(
        variable,
        axis,
        values.reshape(len(values), -1, len(along.values), 3),
        tuple(map(level_text, response.columns or ())),
        by or "",
        tuple(map(value_text, groups)),
        prediction_name(predictor),
        bool(response.classes) and predictor.family.probabilistic,
        " ".join(remarks + _held_text(held)),
        stacked,
        observed=observed,
        ratios=is_relative(predictor),
    )
    return plot, notes


def _check_drawable(
    predictor: Predictor, fitted: Postestimation | None, data: DesignRows | None
) -> None:
    if data and predictor.response.timed:
        raise FormregError(
            "points=True would draw censored times or matched rows as if they were outcomes."
        )
    if fitted and is_relative(predictor):
        raise FormregError(
            "This model gives only ratios between rows, so their average means nothing. For the "
            "average chance of survival, give times=."
        )


def _references(
    predictor: Predictor,
    usual: Mapping[str, Variable],
    chosen: Mapping[str, Variable],
    varied: list[str],
) -> dict[str, Any]:
    """The values that ratios are against: a typical number, or a factor's reference level."""
    design = predictor.design
    strata = design.formula.strata_columns
    if varied[-1] in strata:
        raise DataError(f"{varied[-1]!r} has a baseline for each level, and so no ratio.")
    known = {name: usual.get(name, chosen[name]) for name in varied if name not in strata}
    return {
        name: v.typical if v.continuous else _reference(design, name, v)
        for name, v in known.items()
    }


def _reference(design: Design, name: str, variable: Variable) -> Any:
    for factor in (design.factors.get(reader) for reader in design.readers.get(name, ())):
        if isinstance(factor, Categorical):
            level = factor.levels[factor.reduced.reference or 0]
            if level in variable.values:
                return level
    return variable.values[0]


def _against(view: View[Any], frame: pd.DataFrame, others: pd.DataFrame, alpha: float) -> Floats:
    """(1, rows, 3): the ratio of each row's risk to another's, with its limits."""
    predictor = view.predictor.without_groups()
    one, other = (read_new(predictor, own, "plot_effect()")[0] for own in (frame, others))
    assert one.encoded is not None and other.encoded is not None
    gaps = (
        one.spread(one.encoded.matrix().T, None).T - other.spread(other.encoded.matrix().T, None).T
    )
    logs, limits = (
        (one.linear(predictor) - other.linear(predictor))[0],
        np.full((2, len(gaps)), np.nan),
    )
    if view.solved.has_covariance and not view.solved.separated:
        limits = Estimates(frame, logs, view.solved.joint(gaps), LOG).limits(alpha)
    return np.stack([np.exp(logs), *limits], axis=-1)[None]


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
    return few, [f"{len(few)} of {count:,} values of {name}."] if len(few) < count else []


def _with_limits(view: View[Any], predictor: Predictor, rows: NewRows, alpha: float) -> Floats:
    """(classes, rows, 3). Under separation the covariance means nothing, so there are no limits."""
    middle = predictor.family.mean(rows.linear(predictor))
    limits = np.full((2, *middle.shape), np.nan)
    if view.solved.has_covariance and not view.solved.separated:
        found = predictions(predictor, view.row_errors(predictor, rows), rows)
        limits = found.limits(alpha).reshape(limits.shape)
    return np.stack([middle, *limits], axis=-1)


def _held_text(held: Mapping[str, Variable]) -> list[str]:
    """Every held value if there is room. Otherwise those that were given, and the others' rules."""
    values = {name: f"{name} = {value_text(found.typical)}" for name, found in held.items()}
    room = len(", ".join(values.values())) <= MOST_STATED
    stated = [text for name, text in values.items() if room or held[name].rule == GIVEN]
    texts = [f"Held at {', '.join(stated)}."] if stated else []
    if others := len(held) - len(stated):
        rules = " or ".join(sorted({found.rule for found in held.values()} - {GIVEN}))
        texts.append(f"{counted(others, 'other variable')} held at the {rules}.")
    return texts
