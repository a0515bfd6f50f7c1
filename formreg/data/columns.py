"""Every dtype that pandas offers, reduced to two plain kinds of column."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace
from numbers import Integral, Number
from typing import TypeAlias

import numpy as np
import pandas as pd
from pandas.api import types

from formreg.errors import DataError
from formreg.numerics.arrays import Array, Ints, Mask

NUMERIC_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal")
TIMES = ("datetime", "datetime64", "date", "time", "timedelta", "timedelta64", "period")
CHECKSUM_STRIDE = 1021  # a prime, so that a row that moves seldom stays in the same sum


@dataclass(frozen=True)
class Numbers:
    """A numeric column, kept in its own dtype to avoid a copy. Do arithmetic on it in float64."""

    values: Array
    missing: Mask | None = None
    infinite: bool = False  # whether any value may be infinite
    kind: str = "number"
    checksum: int | None = None  # set if the search for missing values computed it

    def take(self, positions: Ints) -> Numbers:
        missing = None if self.missing is None else self.missing[positions]
        return Numbers(self.values[positions], missing, self.infinite)

    def series(self) -> pd.Series:
        # The copy keeps a user's function from writing to the frame.
        return pd.Series(self.values.astype(np.float64), copy=False)

    def labels(self) -> Labels:
        dtype = np.float64 if self.values.dtype.kind == "f" else self.values.dtype
        codes, levels = pd.factorize(self.values.astype(dtype, copy=False))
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
    """Convert a Series to `Numbers` or `Labels`, sharing its memory where that is possible."""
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
            return _nullable_numbers(series, content == "integer" or types.is_integer_dtype(dtype))
        except OverflowError as error:
            raise DataError(f"Column {name!r} is too large for float64. Rescale it.") from error
    return _factorised(name, series)


def numbers(values: Array) -> Numbers:
    """A column of NumPy numbers, in which NaN is missing."""
    if values.dtype.kind != "f":
        return Numbers(values)
    packed = np.ascontiguousarray(values)  # a strided column is slow to read repeatedly
    if (found := _finite_checksum(packed)) is not None:
        return Numbers(values, checksum=found)
    missing, infinite = _mask_or_none(np.isnan(packed)), bool(np.isinf(packed).any())
    return Numbers(values, missing, infinite, checksum=_bit_checksum(packed))


def checksum(values: Array) -> int:
    """A checksum that costs one quick read, and changes when values change or move."""
    found = _finite_checksum(values)
    return _bit_checksum(values) if found is None else found


def _bit_checksum(values: Array) -> int:
    bits = values.view(f"u{values.itemsize}") if values.itemsize <= 8 else values.astype(float)
    return zlib.crc32(_strided_sums(bits).tobytes())


def _finite_checksum(values: Array) -> int | None:
    """The checksum of float64 values, or None for another dtype or if a sum is not finite.

    A NaN or an infinity makes its sum not finite, so the same read also shows that there is none.
    """
    if values.dtype != np.float64:
        return None
    sums = _strided_sums(values)
    return zlib.crc32(sums.tobytes()) if np.isfinite(sums).all() else None


def _strided_sums(values: Array) -> Array:
    """Shorten an array by summing the values that are a multiple of the stride apart."""
    if not (whole := len(values) // CHECKSUM_STRIDE * CHECKSUM_STRIDE):
        return values
    with np.errstate(over="ignore", invalid="ignore"):
        sums = values[:whole].reshape(-1, CHECKSUM_STRIDE).sum(axis=0)
    return np.concatenate([sums, values[whole:]])


def _mixed_content(present: pd.Series) -> str | None:
    """Infer the type of an object column that pandas calls mixed, or None if it is not numeric.

    Pandas says "mixed" for numbers of several types, and for numbers with NaT as a missing value.
    """
    found = set(map(type, present))
    if not found or not all(issubclass(kind, Number | np.bool_) for kind in found):
        return None
    if found <= {bool, np.bool_}:
        return "boolean"
    if any(issubclass(kind, complex | np.complexfloating) for kind in found):
        return "complex"
    return "integer" if all(issubclass(kind, Integral) for kind in found) else "floating"


def _nullable_numbers(series: pd.Series, whole: bool) -> Numbers:
    missing = series.isna().to_numpy()
    if whole and np.abs(series[~missing].to_numpy(np.float64)).max(initial=0) < 2**63:
        return Numbers(series.to_numpy(np.int64, na_value=0), _mask_or_none(missing))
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
    return Labels(codes, levels, kind, _mask_or_none(codes < 0))


def _mask_or_none(mask: Mask) -> Mask | None:
    return mask if mask.any() else None
