"""Decide how each column is described: as numbers, as yes or no, as labels, or not at all."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from formreg.base.errors import DataError
from formreg.data.columns.column import Column, Labels, Numbers
from formreg.design.values.factors import in_order
from formreg.numerics.arrays import Array, Mask

MOST_LEVELS = 20  # a column with more gets its rows only if it is asked for
FEWEST_SERIAL = 10  # fewer values can be all different, or consecutive, by chance
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|u?subjid))$|[a-z]I[dD]$")

Kind = Literal["mean", "median", "flag", "labels"]


@dataclass(frozen=True)
class Variable:
    """A column as the table reads it. `values` are numbers, or else codes into `levels`."""

    name: str
    kind: Kind
    values: Array
    known: Mask
    levels: tuple[object, ...] = ()
    unit: str = ""

    @classmethod
    def of(cls, name: str, column: Column, median: bool) -> Variable:
        known, unit = _known(column), ""
        if _is_duration(column):
            assert isinstance(column, Labels)
            days = np.asarray(pd.to_timedelta(column.levels) / pd.Timedelta(days=1))
            column, unit = Numbers(days[column.values]), "days"
        if isinstance(column, Labels):
            if median:
                raise DataError(f"{name!r} has labels and not numbers, so it has no median.")
            if column.kind != "bool":
                return labelled(name, column)
        values = np.where(known, column.values, 0).astype(float)
        if np.isinf(values).any():
            raise DataError(f"{name!r} has infinite values. Set them to NaN, or to a limit.")
        if not (median or unit) and known.any() and np.isin(values, (0, 1)).all():
            return cls(name, "flag", values.astype(np.intp), known, (False, True))
        return cls(name, "median" if median else "mean", values, known, unit=unit)


def labelled(name: str, column: Labels, with_unused: bool = True) -> Variable:
    """Its levels are in a model's order. Those with no rows are kept only as steps of a scale."""
    known, every = _known(column), column.levels.tolist()
    used = range(len(every)) if column.ordered and with_unused else np.unique(column.values[known])
    places = {every[code]: code for code in used}
    levels = list(places) if column.kind == "category" else in_order(places)
    codes = np.zeros(len(every) + 1, np.intp)  # the last is for a missing value
    codes[[places[level] for level in levels]] = range(len(levels))
    return Variable(name, "labels", codes[column.values], known, tuple(levels))


def why_unsuited(name: str, column: Column, named: bool) -> str:
    """Why a column has no place in the table, if so. One that was `named` has more leeway."""
    values = column.values[_known(column)]
    count = len(distinct := np.unique(values))
    all_differ = count == len(values) >= FEWEST_SERIAL
    if isinstance(column, Numbers):
        serial = all_differ and (np.diff(distinct) == 1).all()
        return "an identifier" if not named and (serial or ID_NAME.search(name)) else ""
    if _is_duration(column) or (named and column.kind == "category"):
        return ""
    if all_differ or count > max(MOST_LEVELS, len(values) / 2 * named):
        what = "dates or times" if column.kind == "time" else "different labels"
        return f"{count:,} {what}"
    return "an identifier" if not named and ID_NAME.search(name) else ""


def _known(column: Column) -> Mask:
    return np.ones(len(column.values), bool) if column.missing is None else ~column.missing


def _is_duration(column: Column) -> bool:
    if not isinstance(column, Labels) or column.kind != "time":
        return False
    return str(column.levels.inferred_type).startswith("timedelta")
