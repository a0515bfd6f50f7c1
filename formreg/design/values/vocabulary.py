"""The names that a formula may use. Each works row by row, or is a stateful transform."""

from __future__ import annotations

import ast
import operator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import patsy
import patsy.builtins

from formreg.design.bases.transforms import TRANSFORMS
from formreg.design.values import elementwise

_ELEMENTWISE = {
    name: function
    for name, function in vars(np).items()
    if isinstance(function, np.ufunc) and function.signature is None and function.nout == 1
}
ABOUT_MISSING = ("isnan", "isnat", "isna", "isnull", "notna", "notnull", "fillna", "nan_to_num")

# Each function is listed with the number of positional arguments that it may be given. The limit
# matters because a ufunc's next argument is `out`, which would overwrite a column.
FUNCTIONS: dict[str, tuple[Any, int]] = {
    **{f"np.{n}": (f, f.nin) for n, f in _ELEMENTWISE.items() if n not in ABOUT_MISSING},
    **{n: (_ELEMENTWISE[n], 1) for n in ("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt")},
    **{n: (_ELEMENTWISE[n], 1) for n in ("abs", "sin", "cos", "tan", "floor", "ceil")},
    "np.where": (lambda condition, yes, no: np.where(condition, yes, no), 3),
    "np.clip": (np.clip, 3),
    **dict.fromkeys(("np.round", "np.around", "round"), (np.round, 2)),
    "pow": (np.power, 2),
    "np.interp": (np.interp, 3),
    "np.vander": (elementwise.vander, 3),
    "np.isin": (elementwise.isin, 2),
    "np.digitize": (np.digitize, 3),
    "np.sinc": (np.sinc, 1),
    **dict.fromkeys(("np.array", "np.asarray"), (np.array, 1)),
    **dict.fromkeys(("np.arange", "range"), (elementwise.arange, 3)),
    "np.linspace": (elementwise.linspace, 3),
    "np.timedelta64": (np.timedelta64, 2),
    "pd.cut": (elementwise.cut, 2),
    "pd.Categorical": (lambda x: x.astype("category"), 1),
    "pd.to_numeric": (pd.to_numeric, 1),
    "pd.to_datetime": (elementwise.to_datetime, 1),
    "pd.Timestamp": (pd.Timestamp, 1),
    "pd.Timedelta": (pd.Timedelta, 1),
    **dict.fromkeys(("I", "offset"), (lambda x: x, 1)),
}
KEYWORDS = {"a_min", "a_max", "decimals", "bins", "right", "labels", "include_lowest", "format"}
KEYWORDS |= {"N", "increasing", "num", "weeks", "days", "hours", "minutes", "seconds"}
# These make an array of constants, such as knots. It must not be combined elementwise with a
# column, because the result would depend on the position of each row.
TABLES = ("np.array", "np.asarray", "np.arange", "range", "np.linspace")
# Only the first argument of these may be a column. The others must be constants.
ONE_COLUMN = ("np.isin", "np.digitize", "np.interp", "np.vander", "pd.cut")
CONTRASTS: dict[str, Any] = {
    name: getattr(patsy, name)
    for name in ("Treatment", "Sum", "Poly", "Helmert", "Diff", "ContrastMatrix")
}
CONSTANTS: dict[str, Any] = {"np.pi": np.pi, "np.e": np.e, "np.inf": np.inf, "np.nan": np.nan}
TYPES: dict[str, Any] = {"int": np.int64, "float": float, "bool": bool, "str": str}
CONSTANTS |= {"np.float64": np.float64, "np.int64": np.int64}

_TEXT_METHODS = ("lower", "upper", "strip", "title", "casefold", "len", "slice", "get")
_TEXT_METHODS_WITH_PATTERNS = ("startswith", "endswith", "contains", "replace")
OWN_METHODS: dict[str, Any] = {
    "astype": elementwise.astype,
    "replace": elementwise.replace,
    "isin": elementwise.isin,
    "apply": lambda x, function: x.map(function),  # given a name, `apply` would run any method
    "to_numpy": lambda x: x,
    **{
        f"str.{name}": partial(elementwise.text_method, name)
        for name in _TEXT_METHODS + _TEXT_METHODS_WITH_PATTERNS
    },
}
METHODS_OF_COLUMNS = ("between", "clip", "where", "mask")  # whose arguments may be columns
METHODS = frozenset([*OWN_METHODS, *METHODS_OF_COLUMNS, "abs", "round", "map"]) | {
    f"dt.{name}" for name in ("total_seconds", "day_name", "month_name", "normalize")
}
# Pandas has deprecated these spellings.
RENAMED = dict.fromkeys(("dt.dayofweek", "dt.weekday"), "dt.day_of_week")
RENAMED["dt.dayofyear"] = "dt.day_of_year"
PROPERTIES = frozenset(
    f"dt.{name}"
    for names in (
        ("year", "quarter", "month", "day", "hour", "minute", "second", "date"),
        ("dayofweek", "day_of_week", "weekday", "dayofyear", "day_of_year", "days"),
        ("is_month_start", "is_month_end", "days_in_month"),
    )
    for name in names
)

ARITHMETIC: dict[type[ast.AST], Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
ORDERINGS: dict[type[ast.AST], Any] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
COMPARISONS = ORDERINGS | {ast.Eq: operator.eq, ast.NotEq: operator.ne}
OPERATORS: dict[type[ast.AST], Any] = {
    **ARITHMETIC,
    **COMPARISONS,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
# x.pow(2) is x ** 2, and so on.
OPERATOR_METHODS = {f.__name__: op for op, f in (ARITHMETIC | COMPARISONS).items()}
OPERATOR_METHODS["div"] = ast.Div


def is_builtin(name: str) -> bool:
    """Whether a formula can call this name with no help from `env`."""
    return name in FUNCTIONS or name in CONTRASTS or name in TRANSFORMS or name == "C"


def overrides(name: str, value: Any) -> bool:
    """Whether an entry of `env` is the user's own function, not an import of the built-in one."""
    theirs = (getattr(patsy.builtins, name, None), FUNCTIONS.get(name, (None,))[0])
    return callable(value) and all(value is not function for function in theirs)
