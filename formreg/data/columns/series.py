"""One column in any container as a pandas Series, with no value changed or lost."""

from __future__ import annotations

import sys
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.extras import require
from formreg.data.columns.arrow import arrow_series
from formreg.data.columns.digits import LONG, has_long


def is_from(data: Any, module: str, *classes: str) -> bool:
    """Whether data is of one of these classes, without importing a module that is not in use."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(data, tuple(getattr(loaded, c) for c in classes))


def is_foreign(values: Any) -> bool:
    """Whether this is a column of Polars or Arrow, which NumPy would convert with losses."""
    return is_from(values, "polars", "Series") or is_from(
        values, "pyarrow", "Array", "ChunkedArray"
    )


def as_series(values: Any) -> pd.Series:
    """A list, or an array of NumPy, pandas, Arrow or Polars, as a Series."""
    if is_from(values, "polars", "Series"):
        return _of_polars(values)
    if is_from(values, "pyarrow", "Array", "ChunkedArray"):
        return arrow_series(values)
    if isinstance(values, np.ma.MaskedArray):
        gaps = np.ma.getmaskarray(values)
        return aligned(as_series(values.data)[~gaps], pd.RangeIndex(len(gaps)))
    if isinstance(values, np.ndarray) and not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    series = pd.Series(values, copy=False)
    # Pandas makes floats of integers that are listed with a None or a float.
    suspect = isinstance(values, list | tuple) and series.dtype.kind == "f" and has_long(series)
    if suspect and any(isinstance(v, Integral) and abs(int(v)) >= LONG for v in values):
        return pd.Series(values, dtype=object)
    return series


def plain_series(series: pd.Series) -> pd.Series:
    """The same values without the layouts that pandas can hold but not work with."""
    dtype = series.dtype
    if isinstance(dtype, pd.ArrowDtype):
        return arrow_series(series.array.__arrow_array__())
    if isinstance(dtype, pd.SparseDtype):
        return series.sparse.to_dense()
    swapped = isinstance(dtype, np.dtype) and not dtype.isnative
    return as_series(series.to_numpy()) if swapped else series


def aligned(series: pd.Series, index: pd.Index) -> pd.Series:
    """The values at these row labels. A gap would turn plain integers into floats."""
    if series.index.equals(index):
        return series
    series = plain_series(series).set_axis(series.index)
    is_long = series.dtype.kind in "iu" and has_long(series.dropna())
    return (series.convert_dtypes() if is_long else series).reindex(index)


def _of_polars(series: Any) -> pd.Series:
    require("pyarrow", "arrow")
    series, kind = series.alias("values"), str(series.dtype.base_type())  # a name may be a pattern
    if kind in ("Object", "Int128", "UInt128"):  # Arrow has no such types
        return pd.Series(np.fromiter(series.to_list(), object, len(series)), dtype=object)
    # A Categorical's order is arbitrary, unlike an Enum's, so it is read as text.
    return arrow_series((series.cast(str) if kind == "Categorical" else series).to_arrow())
