"""Functions of NumPy and pandas, less the options under which a row depends on the other rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

MOST_VALUES = 10_000  # in a list of levels, knots or edges


def cut(x: Any, bins: Any, *, right: bool = True, labels: Any = None, **options: bool) -> Any:
    if np.ndim(bins) != 1:
        raise ValueError("pd.cut needs a list of edges, as a number of bins depends on all rows")
    return pd.cut(x, bins, right=right, labels=labels, **options)


def vander(x: Any, N: int, increasing: bool = False) -> Any:
    return np.vander(x, _few(N), increasing)


def to_datetime(x: Any, format: str = "ISO8601") -> Any:
    """Pandas would guess the order of day and month from whichever row came first."""
    return pd.to_datetime(x, format=format)


def replace(x: pd.Series, old: Any, *new: Any) -> pd.Series:
    """Without a new value, pandas 2 would copy the row above."""
    if not isinstance(old, Mapping):
        if len(new) != 1:
            raise ValueError("replace needs a dict, or an old and a new value")
        olds = old if isinstance(old, list) else [old]
        news = new[0] if isinstance(new[0], list) else [new[0]] * len(olds)
        old = dict(zip(olds, news, strict=True))
    return x.map(lambda value: old.get(value, value))


def astype(x: pd.Series, dtype: Any) -> pd.Series:
    """Whole numbers are written without ".0", so that the column's dtype changes no label."""
    if dtype in (str, "str", "string") and x.dtype.kind == "f":
        return x.astype(str).str.removesuffix(".0")
    return x.astype(dtype)


def arange(*bounds: float) -> Any:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    _few((stop - start) / step)
    return np.arange(start, stop, step)


def linspace(start: float, stop: float, num: int = 50) -> Any:
    return np.linspace(start, stop, _few(num))


def _few(count: Any) -> Any:
    if count > MOST_VALUES:
        raise ValueError(f"it would have more than {MOST_VALUES:,} values")
    return count
