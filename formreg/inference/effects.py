"""Marginal effects and predictions: what the model says on average over the fitted rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from formreg.data.groups import Grouping
from formreg.data.sample import Piece, Sample
from formreg.data.source import Chunk
from formreg.design.contrasts import level_text
from formreg.design.design import Design
from formreg.design.factors import Categorical, SeenLabels, see_labels
from formreg.design.matching import level_codes
from formreg.design.rows import DesignRows
from formreg.errors import DataError, DataWarning, FormregError, Note, check_choice, listed
from formreg.families.links import IDENTITY, LOG
from formreg.inference.averaging import Averager, Level, Quantity, Setting, Slope
from formreg.inference.estimates import Estimates, back_transformed, by_class
from formreg.inference.parameters import Parameters, estimates_table
from formreg.numerics.arrays import Floats
from formreg.numerics.merging import Span
from formreg.prediction.predictor import Predictor
from formreg.prediction.scenarios import (
    cell_text,
    chosen_variables,
    grid_of,
    scenarios,
    several,
    value_text,
)
from formreg.prediction.typical import Variable, factor_levels, plain_column, usual_values

LOGARITHMS = {"np.log": 1.0, "np.log2": np.log(2), "np.log10": np.log(10)}


@dataclass(frozen=True)
class Fitted:
    """What effects and means need of a fit. The last two are asked for only if they are needed."""

    predictor: Predictor
    parameters: Parameters
    ranges: Mapping[str, Span]
    rows: Callable[[], DesignRows]
    variables: Callable[[], Mapping[str, Variable]]

    @property
    def log_of_base(self) -> float | None:
        """If the model is linear in a logarithm of the response, the natural log of its base."""
        formula = self.predictor.design.formula
        response = formula.factors[formula.response]
        logged = self.predictor.family.link is IDENTITY and response.kind == "function"
        return LOGARITHMS.get(response.name) if logged else None


class Effect(NamedTuple):
    """A slope, or a prediction against another. `sides` name those two."""

    term: str
    quantity: Quantity
    reference: Quantity | None = None
    sides: tuple[str, str] | None = None

    def contrast(self, sign: str) -> str:
        return "dY/dX" if self.sides is None else f" {sign} ".join(self.sides)


def marginal_effects(
    fitted: Fitted, variables: Any, by: Any, at: Any, scale: str, alpha: float
) -> tuple[pd.DataFrame, list[Note]]:
    """The table of effects, in each subgroup and at each setting."""
    check_choice("scale", scale, ("difference", "ratio"))
    ratios = scale == "ratio"
    geometric = fitted.log_of_base if ratios else None
    effects, notes = _effects_of(fitted, variables, ratios)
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
        settings = {name: value for name, value in columns.items() if name.startswith("at_")}
        table = table.assign(**settings, contrast=np.resize(contrasts, len(table)).tolist())
        tables.append(_beside(table, {n: v for n, v in columns.items() if n not in settings}))
        notes += estimates.notes("effect", labels["term"])
    return pd.concat(tables, ignore_index=True), list(dict.fromkeys(notes))


def marginal_predictions(
    fitted: Fitted, variables: Any, by: Any, at: Any, alpha: float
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
    return pd.concat(tables, ignore_index=True), list(dict.fromkeys(notes))


def _averages(
    fitted: Fitted, quantities: Sequence[Quantity], by: Any, at: Any, notes: list[Note]
) -> Iterator[tuple[dict[str, Any], Floats]]:
    """The means for each setting and subgroup, with the columns that say which. It adds notes."""
    design, names = fitted.predictor.design, several(by)
    settings, varied = scenarios(design, at), set[str]()
    if all(isinstance(quantity, Setting) and not quantity.shifted for quantity in quantities):
        varied = {name for name, _ in cast(Setting, quantities[0]).values}
    for setting in settings:
        averager = Averager(fitted.predictor, quantities, fitted.ranges, setting)
        if not names and setting.keys() | varied >= set(design.formula.inputs):
            first = dict(cast(Setting, quantities[0]).values) if varied else {}
            found = replace(averager, at=first | setting)(Piece(Chunk(0, 1, {})))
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


def _subgroups(design: Design, sample: Sample, name: str) -> Grouping:
    """The values of a column, in the order of its levels in the model, or of its categories."""
    grouping = Grouping.of(sample, name, "by")
    levels = factor_levels(design).get(name) or sample.reduce(partial(_seen, name)).declared()
    order = np.argsort(level_codes(grouping.labels.tolist(), levels), kind="stable")
    return replace(grouping, labels=grouping.labels.take(order))


def _seen(name: str, piece: Piece) -> SeenLabels:
    return see_labels(piece.column(name).labels(), None, piece.size)


def _estimates(fitted: Fitted, means: Floats, unknown_level: bool) -> Estimates:
    stacked = means.swapaxes(0, 1).reshape(-1, means.shape[-1])
    return Estimates(fitted.parameters, stacked[:, 0], stacked[:, 1:], unknown_level)


def _logged(means: Floats) -> Floats:
    if not (means[..., 0] > 0).all():
        raise DataError('A ratio needs positive average predictions. Use scale="difference".')
    return np.concatenate([np.log(means[..., :1]), means[..., 1:] / means[..., :1]], axis=-1)


def _beside(table: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """The table with constant columns added. A name that is taken gets a trailing underscore."""
    return table.assign(**{name + "_" * (name in table): value for name, value in columns.items()})


def _effects_of(fitted: Fitted, variables: Any, ratios: bool) -> tuple[list[Effect], list[Note]]:
    """The effects that were asked for, or else all of the formula's in its order."""
    design, effects, without = fitted.predictor.design, list[Effect](), []
    # Moving such a variable would move the groups' effects too, and those have no errors.
    absorbed = set(design.formula.group_columns) if design.formula.absorbs else set()
    every = {name: None for name in design.formula.variables if name not in absorbed}
    for name, values in (
        every if variables is None else chosen_variables(design, variables)
    ).items():
        found = (
            _effects_of_variable(fitted, name, ratios) if values is None else _change(name, values)
        )
        effects += found
        without += [] if found or name in factor_levels(design) else [name]
    text = f"There is no effect of {listed(without)}, which is neither a number nor a factor here."
    return list(dict.fromkeys(effects)), [Note(DataWarning, text)] if without else []


def _effects_of_variable(fitted: Fitted, name: str, ratios: bool) -> list[Effect]:
    design = fitted.predictor.design
    readers = design.readers[name]
    labelled = {n: f for n in readers if isinstance(f := design.factors.get(n), Categorical)}
    if direct := [factor for factor in labelled if plain_column(design, factor) == name]:
        # If no other factor reads the variable, new codes spare evaluating the formula.
        return _level_effects(direct[0], labelled[direct[0]], name if len(readers) > 1 else None)
    effects = []
    for factor in (factor for factor in readers if factor in design.factors):
        if factor in labelled:
            effects += _level_effects(factor, labelled[factor], None)
        elif design.kinds[name] == "bool":
            effects += [e._replace(term=f"{name}[T.True]") for e in _change(name, (False, True))]
        elif design.kinds[name] == "number" and not ratios:
            effects.append(Effect(name, Slope(name)))
        elif design.kinds[name] == "number" and not (found := fitted.variables()[name]).continuous:
            effects += _change(name, (found.values[0], found.values[-1]))
        elif design.kinds[name] == "number":
            effects.append(
                Effect(name, Setting(((name, 1),), True), Setting(), (f"({name} + 1)", name))
            )
    return effects


def _level_effects(name: str, factor: Categorical, variable: str | None) -> list[Effect]:
    levels, reference = factor.levels, factor.reduced.reference or 0
    at: list[Quantity] = [
        Level(name, code) if variable is None else Setting(((variable, level),))
        for code, level in enumerate(levels)
    ]
    base = value_text(levels[reference])
    return [
        Effect(f"{name}[T.{level_text(level)}]", at[code], at[reference], (value_text(level), base))
        for code, level in enumerate(levels)
        if code != reference
    ]


def _change(name: str, values: Sequence[Any]) -> list[Effect]:
    if len(values) != 2:
        raise FormregError(f"variables needs two values of {name!r}, from and to, not {values!r}.")
    low, high = (Setting(((name, value),)) for value in values)
    return [Effect(name, high, low, (value_text(values[1]), value_text(values[0])))]
