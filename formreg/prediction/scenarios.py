"""The same rows with some variables set to chosen values."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from formreg.data.columns import read_column
from formreg.data.sample import Piece
from formreg.design.design import Design
from formreg.errors import DataError, FormregError, listed, suggestion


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
        raise FormregError(f'at must be a dict of values, such as {{"age": 40}}, not {at!r}.')
    if not settings or (isinstance(at, pd.DataFrame) and not settings[0]):
        raise DataError("at gives no values for the model's variables.")
    for name, value in (item for setting in settings for item in setting.items()):
        check_variable(design, name)
        if is_list_like(value) or pd.isna(value):
            raise DataError(
                f"at needs single values that are not missing, but {name} is {value!r}."
            )
    return list(settings)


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
