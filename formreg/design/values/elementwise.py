"""NumPy and pandas functions, without the options that make one row depend on the others."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from formreg.data.columns.column import factorise
from formreg.data.columns.digits import has_long

MOST_VALUES = 10_000  # in a list of levels, knots or edges


def cut(x: Any, bins: Any, *, right: bool = True, labels: Any = None, **options: bool) -> Any:
    if np.ndim(bins) != 1:
        raise ValueError("pd.cut needs a list of edges, as a number of bins depends on all rows")
    return pd.cut(x, bins, right=right, labels=labels, **options)


def vander(x: Any, N: int, increasing: bool = False) -> Any:
    return np.vander(x, _limited(N), increasing)


def to_datetime(x: Any, format: str = "ISO8601") -> Any:
    """Parse with a fixed format, since pandas would guess the format from the first row."""
    return pd.to_datetime(x, format=format)


def replace(x: pd.Series, old: Any, *new: Any) -> pd.Series:
    """Replace values by lookup. Given no new value, pandas 2 would copy the previous row."""
    if not isinstance(old, Mapping):
        if len(new) != 1:
            raise ValueError("replace needs a dict, or an old and a new value")
        olds = old if isinstance(old, list) else [old]
        news = new[0] if isinstance(new[0], list) else [new[0]] * len(olds)
        old = dict(zip(olds, news, strict=True))
    return x.map(lambda value: old.get(value, value))


def astype(x: pd.Series, dtype: Any) -> pd.Series:
    """Convert the dtype. As text, 1.0 becomes "1", so float and integer columns give one label."""
    if dtype in (str, "str", "string") and x.dtype.kind == "f":
        return x.astype(str).str.removesuffix(".0")
    return x.astype(dtype)


def text_method(name: str, x: pd.Series, /, *given: Any, **options: Any) -> pd.Series:
    """A `.str` method by Python's rules. Arrow has others for case and for regular expressions."""
    codes, distinct = factorise(x)
    texts = pd.Series([*distinct.tolist(), *[np.nan] * bool((codes < 0).any())], dtype=object)
    return getattr(texts.str, name)(*given, **options).take(codes)


def isin(x: Any, values: Any) -> Any:
    """Look long integers up as they are. NumPy would compare some of them as floats."""
    if np.ndim(x) != 1:
        return np.isin(x, values)
    x, values = pd.Series(x), list(values) if pd.api.types.is_list_like(values) else [values]
    return (x.astype(object) if x.dtype.kind in "iu" and has_long(x) else x).isin(values)


def arange(*bounds: float) -> Any:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    _limited((stop - start) / step)
    return np.arange(start, stop, step)


def linspace(start: float, stop: float, num: int = 50) -> Any:
    return np.linspace(start, stop, _limited(num))


def _limited(count: Any) -> Any:
    if count > MOST_VALUES:
        raise ValueError(f"it would have more than {MOST_VALUES:,} values")
    return count
