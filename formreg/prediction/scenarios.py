"""The same rows with some variables set to chosen values."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from datetime import date
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from formreg.base.errors import DataError, FormregError, listed, suggestion
from formreg.data.columns.column import read_column
from formreg.data.sample import Piece
from formreg.design.design import Design

MOST_CELLS = 1_000_000


def scenarios(design: Design, at: Any) -> list[dict[str, Any]]:
    """Each setting that `at` asks for: a dict's lists are crossed, and a frame has one per row."""
    if at is None or (isinstance(at, str) and at == "overall"):
        return [{}]
    if isinstance(at, pd.DataFrame):
        known = [name for name in at.columns if name in design.formula.inputs]
        settings = at[known].to_dict("records")
    elif isinstance(at, Mapping | pd.Series):
        at = dict(at.items())
        lists = [list(values) if is_list_like(values) else [values] for values in at.values()]
        settings = [dict(zip(at, values, strict=True)) for values in product(*lists)]
    else:
        raise bad_at(at)
    if not settings or (isinstance(at, pd.DataFrame) and not settings[0]):
        raise DataError("at gives no values for the model's variables.")
    for name, value in (item for setting in settings for item in setting.items()):
        check_variable(design, name)
        if is_list_like(value) or pd.isna(value):
            raise DataError(
                f"at needs single values that are not missing, but {name} is {value!r}."
            )
    return list(settings)


def bad_at(at: Any) -> FormregError:
    """The error for an `at` of the wrong type."""
    return FormregError(f'at must be a dict of values, such as {{"age": 40}}, not {at!r}.')


def check_variable(design: Design, name: Any) -> None:
    """Refuse a name that is not one of the predictors' columns."""
    if name not in (inputs := design.formula.inputs):
        advice = suggestion(str(name), inputs) or f" They are {listed(inputs, 12)}."
        raise DataError(f"{name!r} is not one of the model's variables.{advice}")


def set_to(piece: Piece, values: Mapping[str, Any]) -> Piece:
    """A compact piece in which each of these variables has one value."""
    for name, value in values.items():
        column = read_column(name, pd.Series([value])).take(np.zeros(piece.size, np.intp))
        piece = piece.with_values(name, column)
    return piece


def several(names: Any) -> list[str]:
    """No name, one or several, as a list."""
    found = [] if names is None else list(names) if is_list_like(names) else [names]
    if not all(isinstance(name, str) for name in found) or isinstance(names, pd.Series):
        raise FormregError(f"Give the name of a column, or a list of names, not {names!r}.")
    return found


def chosen_variables(design: Design, variables: Any) -> dict[str, tuple[Any, ...] | None]:
    """Variables of the terms, given as names or as a dict, each with its values if it has any."""
    chosen = (
        dict(variables) if isinstance(variables, Mapping) else dict.fromkeys(several(variables))
    )
    for name, values in chosen.items():
        if name in design.formula.strata_columns and name not in design.readers:
            raise DataError(
                f"{name!r} labels strata, so it has no coefficient. A Cox or Fine-Gray model "
                "compares its values with times=, if the strata are few and every combination of "
                "their variables occurs. Otherwise use predict(times=)."
            )
        check_variable(design, name)
        if design.formula.absorbs and name in design.formula.group_columns:
            raise DataError(f"{name!r} is absorbed, so it has no effect of its own. See fixef().")
        if name not in design.readers:
            raise DataError(f"{name!r} only labels groups. See ranef() for their effects.")
        if values is not None:
            chosen[name] = tuple(setting[name] for setting in scenarios(design, {name: values}))
    return chosen


def grid_of(values: Mapping[str, Sequence[Any]]) -> list[tuple[Any, ...]]:
    """Every combination of the values. As in R, the first variable varies fastest."""
    if (count := math.prod(map(len, values.values()))) > MOST_CELLS:
        raise DataError(f"{listed(values)} have {count:,} combinations. Choose fewer with at=.")
    return [row[::-1] for row in product(*reversed(list(values.values())))]


def value_text(value: Any) -> str:
    """A value of a variable, for a label."""
    if isinstance(value, date):
        return str(value).removesuffix(" 00:00:00")
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.5g}"


def level_label(level: Any) -> str:
    """The same for a level that heads a row or a column, and so must show."""
    text = value_text(level)
    exact = not isinstance(level, float) or float(text) == level  # two levels must not read alike
    return (text if exact else str(level)) if text.strip() else "(blank)"


def cell_text(values: Sequence[Any]) -> str:
    """A combination of values, for a label."""
    return " ".join(map(value_text, values))
