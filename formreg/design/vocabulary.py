"""The short list of names that a formula may use. Each works row by row, or learns its state."""

from __future__ import annotations

import ast
import operator
from typing import Any

import numpy as np
import pandas as pd
import patsy

_ELEMENTWISE = {
    name: function
    for name, function in vars(np).items()
    if isinstance(function, np.ufunc) and function.signature is None and function.nout == 1
}
_ABOUT_MISSING = ("isnan", "isnat", "isna", "isnull", "notna", "notnull", "fillna", "nan_to_num")


def _cut(x: Any, bins: Any, *, right: bool = True, labels: Any = None, **options: bool) -> Any:
    if np.ndim(bins) != 1:
        raise ValueError("pd.cut needs a list of edges, as a number of bins depends on all rows")
    return pd.cut(x, bins, right=right, labels=labels, **options)


# Each function comes with the most arguments it takes by position. A ufunc's next one is `out`.
FUNCTIONS: dict[str, tuple[Any, int]] = {
    **{f"np.{n}": (f, f.nin) for n, f in _ELEMENTWISE.items() if n not in _ABOUT_MISSING},
    **{n: (_ELEMENTWISE[n], 1) for n in ("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt")},
    **{n: (_ELEMENTWISE[n], 1) for n in ("abs", "sin", "cos", "tan", "floor", "ceil")},
    "np.where": (lambda condition, yes, no: np.where(condition, yes, no), 3),
    "np.clip": (np.clip, 3),
    "np.round": (np.round, 2),
    "np.isin": (np.isin, 2),
    "np.digitize": (np.digitize, 3),
    "np.sinc": (np.sinc, 1),
    "np.array": (np.array, 1),
    "pd.cut": (_cut, 2),
    "pd.Timestamp": (pd.Timestamp, 1),
    "I": (lambda x: x, 1),
}
KEYWORDS = ("a_min", "a_max", "decimals", "bins", "right", "labels", "include_lowest")
CONTRASTS: dict[str, Any] = {
    name: getattr(patsy, name)
    for name in ("Treatment", "Sum", "Poly", "Helmert", "Diff", "ContrastMatrix")
}
CONSTANTS: dict[str, Any] = {"np.pi": np.pi, "np.e": np.e, "np.inf": np.inf, "np.nan": np.nan}
TYPES: dict[str, Any] = {"int": np.int64, "float": float, "bool": bool, "str": str}

METHODS = frozenset(
    ["isin", "between", "clip", "abs", "round", "astype", "map", "dt.total_seconds"]
    + [f"str.{name}" for name in ("lower", "upper", "strip", "title", "casefold", "len", "slice")]
    + [f"str.{name}" for name in ("startswith", "endswith", "contains", "replace")]
    + ["dt.day_name", "dt.month_name", "dt.normalize"]
)
PROPERTIES = frozenset(
    f"dt.{name}"
    for names in (
        ("year", "quarter", "month", "day", "hour", "minute", "second", "date"),
        ("dayofweek", "day_of_week", "weekday", "dayofyear", "day_of_year", "days"),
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
OPERATORS: dict[type[ast.AST], Any] = ARITHMETIC | {
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}


def advice_for(name: str) -> str:
    """What to do in place of a function or method that is not on the list."""
    if name.rpartition(".")[2] in _ABOUT_MISSING:
        return "Rows with missing values go before the formula runs, so fill or flag them first."
    return (
        "A formula works row by row, so that new rows get the same treatment. Use center(x) or "
        "standardize(x), compute a column first, or pass a function through env=."
    )
