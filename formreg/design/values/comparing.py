"""Compare a column with constants by what they mean, and not by how they are stored."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from datetime import date, timedelta
from functools import partial
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from formreg.data.columns.digits import LONG, as_printed, has_long
from formreg.data.columns.times import are_dates, midnights
from formreg.design.values.expressions import Node
from formreg.design.values.vocabulary import COMPARISONS, OPERATORS

COMPARING_UFUNCS = tuple(
    f"np.{name}"
    for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
)
LOOKUPS = ("isin", "np.isin", "map", "replace")
COMPARING = frozenset(
    [*COMPARISONS, *COMPARING_UFUNCS, *LOOKUPS, "between", "pd.cut", "np.digitize"]
)
_ROUNDING = ("round", "floor", "ceil", "np.round", "np.around", "np.floor", "np.ceil", "np.trunc")
_JUMPING = COMPARING | {*_ROUNDING, "np.rint", "np.sign", "pd.Categorical", ast.FloorDiv, ast.Mod}
# These can take Python's own integers, which have no limit.
TAKING_LONG = frozenset(
    [*OPERATORS, *COMPARING_UFUNCS, *LOOKUPS, "between", "apply", "astype", "I", "pd.Categorical"]
) | {"where", "mask", "np.where", "to_numpy"}
_WHOLE_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod)


def jumps(node: Node) -> bool:
    """Whether the last digit of an argument can change this operation's result by a whole step."""
    if node.kind == "method" and node.name == "astype":
        return not any(a.name in (float, np.float64, "float", "float64") for a in node.arguments)
    return node.kind in ("operator", "function", "method") and node.name in _JUMPING


def counts(node: Node) -> bool:
    """Whether this operation would turn a time into a count of its unit."""
    if node.kind == "method" and node.name == "astype":
        return not any(a.name in (str, "str", "string", "category") for a in node.arguments[1:])
    return node.kind == "function" and node.name == "pd.to_numeric"


def counted_columns(node: Node) -> list[str]:
    """The columns that reach such an operation as times, if they are times."""
    return [name for n in node.walk() if counts(n) for name in _still_times(n.arguments[0])]


def compared_labels(node: Node) -> list[tuple[str, Node]]:
    """Each column that is tested for equality as it stands, with the constant that it meets."""
    tests = (ast.Eq, ast.NotEq, "isin", "np.isin")
    pairs = (n.arguments for n in node.walk() if n.kind != "column" and n.name in tests)
    ordered = (sorted(pair, key=lambda n: not n.per_row) for pair in pairs if len(pair) == 2)
    return [(a.name, b) for a, b in ordered if a.kind == "column" and not b.per_row]


def as_instants(value: Any) -> Any:
    """Dates as their midnights, so that they can be subtracted and compared with times."""
    if type(value) is date:
        return pd.Timestamp(value)
    is_dates = isinstance(value, pd.Series) and value.dtype == object and are_dates(value.iloc[:1])
    return pd.Series(midnights(value)) if is_dates and are_dates(value) else value


def comparable(constant: Any, subject: pd.Series, narrow: Any = None) -> Any:
    """A constant, a collection of them or a dict's keys, in the terms of the subject.

    `narrow` is the float type that the subject was stored in, if that is less than float64.
    """
    if subject.dtype.kind in "Mm" or isinstance(subject.dtype, pd.PeriodDtype):
        return _each(partial(_as_time, subject.dtype), constant)
    return constant if narrow is None else _each(partial(_as_stored, narrow), constant)


def check_members(subject: pd.Series, members: Any) -> None:
    """Refuse to look for text among numbers, or the reverse, as nothing could be found."""
    if not pd.api.types.is_list_like(members) or not len(members):
        return
    if all(isinstance(member, str) for member in members):
        mixed = subject.dtype.kind in "biuf"
    else:
        numbers = all(isinstance(member, Number) for member in members)
        mixed = numbers and not pd.isna(list(members)).all() and _all_text(subject)
    if mixed:
        raise TypeError("it mixes text with numbers")


def whole_result(operator: Any, given: list[Any], rounded: Any) -> Any:
    """Redo arithmetic on whole numbers with Python's integers, if float64 may have rounded it."""
    values = [*given, rounded]
    numeric = all(np.ndim(v) < 2 and np.asarray(v).dtype.kind in "iufO" for v in values)
    if operator not in _WHOLE_OPERATORS or not numeric or np.asarray(rounded).dtype.kind == "O":
        return rounded
    if not np.isfinite(rounded).all() or not any(map(has_long, values)):
        return rounded
    integers = [_integers(value) for value in given]
    return rounded if any(v is None for v in integers) else OPERATORS[operator](*integers)


def _all_text(subject: pd.Series) -> bool:
    return isinstance(subject.dtype, pd.StringDtype) or (
        subject.dtype == object and pd.api.types.infer_dtype(subject) == "string"
    )


def _integers(value: Any) -> Any:
    """Python's integers, or None if a value has a fraction or is a float that was rounded."""
    if np.any(value % 1 != 0):
        return None
    if not np.ndim(value):
        return int(value)
    if value.dtype.kind == "f" and has_long(value):
        return None
    return pd.Series([int(number) for number in value.tolist()], dtype=object)


def _still_times(node: Node) -> list[str]:
    if node.kind == "column":
        return [node.name]
    keeping = (ast.Add, ast.Sub, "I", "dt.normalize", "clip", "to_numpy")
    return [n for a in node.arguments for n in _still_times(a)] if node.name in keeping else []


def _each(convert: Callable[[Any], Any], constant: Any) -> Any:
    if type(constant) is dict:  # another mapping may have a default, which a copy would lose
        return {convert(key): value for key, value in constant.items()}
    if isinstance(constant, Mapping | pd.Series | pd.IntervalIndex):
        return constant
    many = pd.api.types.is_list_like(constant)
    return [convert(value) for value in constant] if many else convert(constant)


def _as_time(dtype: Any, value: Any) -> Any:
    if isinstance(dtype, pd.PeriodDtype):
        return pd.Period(value, dtype.freq) if isinstance(value, str) else value
    if dtype.kind == "m":
        return pd.Timedelta(value) if isinstance(value, str | timedelta) else value
    if not isinstance(value, str | date | np.datetime64):
        return value
    moment, zone = pd.Timestamp(value), getattr(dtype, "tz", None)
    if zone is None and moment.tz is not None:
        raise TypeError(f"{value} has a time zone, and the column has none")
    return moment.tz_convert(zone) if moment.tz else moment.tz_localize(zone)


def _as_stored(narrow: Any, value: Any) -> Any:
    """Round a constant as the column was rounded, so that a stored 1/3 equals 1/3."""
    if not isinstance(value, float | np.floating) or not abs(float(value)) < LONG:
        return value
    stored = float(as_printed(np.array([value], narrow))[0])
    return stored if np.isfinite(stored) and stored else value
