"""Every dtype that pandas offers, reduced to two plain kinds of column."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace
from numbers import Integral, Number
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api import types

from formreg.errors import DataError
from formreg.numerics.arrays import Array, Ints, Mask

NUMERIC_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal")
TIMES = ("datetime", "datetime64", "date", "time", "timedelta", "timedelta64", "period")
LANES = 1021  # a prime, so that reordered rows seldom stay in their lanes


@dataclass(frozen=True)
class Numbers:
    """Numbers in their own dtype, which spares a copy. Arithmetic on them must be float64."""

    values: Array
    missing: Mask | None = None
    infinite: bool = False  # whether any value may be
    kind: str = "number"
    checksum: int | None = None  # of the values as read, if looking for gaps gave it

    def take(self, positions: Ints) -> Numbers:
        missing = None if self.missing is None else self.missing[positions]
        return Numbers(self.values[positions], missing, self.infinite)

    def series(self) -> pd.Series:
        # The copy keeps a user's function from writing to the frame.
        return pd.Series(self.values.astype(np.float64), copy=False)

    def labels(self) -> Labels:
        codes, levels = pd.factorize(self.values.astype(_widest(self.values.dtype), copy=False))
        codes = codes if self.missing is None else np.where(self.missing, -1, codes)
        return Labels(codes, pd.Index(levels), "number", self.missing)


@dataclass(frozen=True)
class Labels:
    """Codes into `levels`, with -1 for a missing value.

    The kind is "text", "bool", "time", "number", or "category", whose levels are in order.
    """

    values: Ints
    levels: pd.Index
    kind: str
    missing: Mask | None = None

    def take(self, positions: Ints) -> Labels:
        missing = None if self.missing is None else self.missing[positions]
        return replace(self, values=self.values[positions], missing=missing)

    def series(self) -> pd.Series:
        levels = self.levels
        if levels.dtype.kind in "iuf":
            levels = levels.astype(np.float64)
        return pd.Series(levels.take(self.values))

    def labels(self) -> Labels:
        return self


Column: TypeAlias = Numbers | Labels


def read_column(name: str, series: pd.Series) -> Column:
    """The plain form of a column, sharing its memory where that is possible."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        return numbers(series.to_numpy())
    if isinstance(dtype, pd.CategoricalDtype):
        return _labels(series.array.codes, _plain(dtype.categories), "category")
    if isinstance(dtype, pd.SparseDtype):
        return read_column(name, series.sparse.to_dense())
    if isinstance(dtype, pd.ArrowDtype) and dtype.type is pd.CategoricalDtype.type:
        return read_column(name, series.array.__arrow_array__().to_pandas())
    content = types.infer_dtype(series, skipna=True) if types.is_object_dtype(dtype) else None
    if content in ("mixed", "mixed-integer"):
        content = _mixed_content(series.dropna()) or content
    if types.is_complex_dtype(dtype) or content == "complex":
        raise DataError(f"Column {name!r} holds complex numbers. Use its real and imaginary parts.")
    if content == "boolean" or (content is None and types.is_bool_dtype(dtype)):
        codes = np.where(series.isna(), -1, series.to_numpy(bool, na_value=False)).astype(np.int8)
        return _labels(codes, pd.Index([False, True]), "bool")
    if content in NUMERIC_OBJECTS or (content is None and types.is_numeric_dtype(dtype)):
        try:
            return _boxed_numbers(series, content == "integer" or types.is_integer_dtype(dtype))
        except OverflowError as error:
            raise DataError(f"Column {name!r} is too large for float64. Rescale it.") from error
    return _factorised(name, series)


def numbers(values: Array) -> Numbers:
    """A column of NumPy numbers, in which NaN is missing."""
    if values.dtype.kind != "f":
        return Numbers(values)
    packed = np.ascontiguousarray(values)  # a column of a row-major frame is slow at each read
    if (found := _finite_checksum(packed)) is not None:
        return Numbers(values, checksum=found)
    gaps, infinite = _any(np.isnan(packed)), bool(np.isinf(packed).any())
    return Numbers(values, gaps, infinite, checksum=_bit_checksum(packed))


def checksum(values: Array) -> int:
    """A checksum that costs one quick read, and changes when values change or move."""
    found = _finite_checksum(values)
    return _bit_checksum(values) if found is None else found


def _bit_checksum(values: Array) -> int:
    bits = values.view(f"u{values.itemsize}") if values.itemsize <= 8 else values.astype(float)
    return zlib.crc32(_lanes(bits).tobytes())


def _finite_checksum(values: Array) -> int | None:
    """The checksum of finite float64 values. The same read shows whether they are finite."""
    if values.dtype != np.float64:
        return None
    lanes = _lanes(values)
    return zlib.crc32(lanes.tobytes()) if np.isfinite(lanes).all() else None


def _lanes(values: Array) -> Array:
    if not (whole := len(values) // LANES * LANES):
        return values
    with np.errstate(over="ignore", invalid="ignore"):
        return np.concatenate([values[:whole].reshape(-1, LANES).sum(axis=0), values[whole:]])


def _mixed_content(present: pd.Series) -> str | None:
    """Pandas calls objects mixed if they are numbers of several types, or have NaT for a gap."""
    found = set(map(type, present))
    if not found or not all(issubclass(kind, Number | np.bool_) for kind in found):
        return None
    if found <= {bool, np.bool_}:
        return "boolean"
    if any(issubclass(kind, complex | np.complexfloating) for kind in found):
        return "complex"
    return "integer" if all(issubclass(kind, Integral) for kind in found) else "floating"


def _boxed_numbers(series: pd.Series, whole: bool) -> Numbers:
    missing = series.isna().to_numpy()
    if whole and np.abs(series[~missing].to_numpy(np.float64)).max(initial=0) < 2**63:
        return Numbers(series.to_numpy(np.int64, na_value=0), _any(missing))
    values = np.full(len(series), np.nan)
    values[~missing] = series[~missing].to_numpy(np.float64)
    return numbers(values)


def _factorised(name: str, series: pd.Series) -> Column:
    try:
        codes, levels = pd.factorize(series)
    except (TypeError, NotImplementedError) as error:
        example = series.dropna().iloc[0]
        raise DataError(
            f"Column {name!r} holds values such as {example!r}, which are neither numbers nor "
            "labels. Give each part a column of its own."
        ) from error
    levels = _plain(levels)
    content = levels.inferred_type
    if content in NUMERIC_OBJECTS:  # numbers among several kinds of missing value
        return numbers(np.r_[levels.to_numpy(np.float64), np.nan][codes])
    codes = codes.astype(np.min_scalar_type(-len(levels) - 1))
    return _labels(codes, levels, "time" if content in TIMES else "text")


def _plain(levels: pd.Index) -> pd.Index:
    """Levels without a nullable or Arrow dtype, so that they behave alike in expressions."""
    if isinstance(levels.dtype, pd.ArrowDtype) or hasattr(levels.dtype, "numpy_dtype"):
        return pd.Index(levels.tolist(), tupleize_cols=False)
    return levels


def _labels(codes: Ints, levels: pd.Index, kind: str) -> Labels:
    return Labels(codes, levels, kind, _any(codes < 0))


def _any(mask: Mask) -> Mask | None:
    return mask if mask.any() else None


def _widest(dtype: Any) -> Any:
    return np.float64 if dtype.kind == "f" else dtype
