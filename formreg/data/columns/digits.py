"""Numbers as they were written, for when they name something or are compared.

Arithmetic is done in float64. That rounds a long identifier, and turns a float32 0.1 into
0.10000000149, so labels and comparisons need the digits that the user meant.
"""

from __future__ import annotations

from collections.abc import Iterable
from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from formreg.numerics.arrays import Array, Floats

LONG = 2**53  # from here on, float64 cannot tell a whole number from the next


def has_long(values: Any) -> bool:
    """Whether any of these numbers is so large that float64 may have to round it."""
    values = np.asarray(values)
    return bool(((values >= LONG) | (values <= -LONG)).any())


def is_narrow(dtype: Any) -> bool:
    """Whether this is float32 or float16."""
    return isinstance(dtype, np.dtype) and dtype.kind == "f" and dtype.itemsize < 8


def as_printed(narrow: Array) -> Floats:
    """Narrow floats as the shortest decimals that round to them, ten times faster than by text."""
    printed = narrow.astype(np.float64)
    rows = np.flatnonzero(np.isfinite(printed) & (printed != np.round(printed)))
    values = printed[rows]
    exponents = np.floor(np.log10(np.abs(values))).astype(int)
    least = np.finfo(narrow.dtype).precision
    powers = np.array([float(10**power) for power in range(60)])
    for digits in range(least, least + 4):
        scales = powers[np.maximum(digits - 1 - exponents, 0)]
        rounded = np.round(values * scales) / scales
        same = rounded.astype(narrow.dtype) == values
        printed[rows[same]] = rounded[same]
        rows, values, exponents = rows[~same], values[~same], exponents[~same]
    return printed


def number_levels(numbers: Iterable[Any]) -> pd.Index:
    """Python numbers as levels: plain integers or floats, unless those would lose digits."""
    levels = [_level(number) for number in numbers]
    exact = any(type(v) is Decimal or (type(v) is int and abs(v) >= LONG) for v in levels)
    return pd.Index(levels, dtype=object if exact else None)


def _level(number: Any) -> Any:
    if isinstance(number, Integral):
        return int(number)
    if is_narrow(getattr(number, "dtype", None)):
        return float(as_printed(np.array([number]))[0])
    rounded = float(number)
    if not isinstance(number, Decimal) or not number.is_finite():
        return rounded
    if abs(rounded) >= LONG and number == int(number):
        return int(number)
    return rounded if number in (Decimal(repr(rounded)), Decimal.from_float(rounded)) else number
