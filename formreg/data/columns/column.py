"""Every dtype that pandas offers, reduced to two plain kinds of column."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace
from numbers import Integral, Number
from typing import TypeAlias

import numpy as np
import pandas as pd
from pandas.api import types

from formreg.base.errors import DataError
from formreg.data.columns.digits import as_printed, has_long, is_narrow, number_levels
from formreg.data.columns.series import plain_series
from formreg.data.columns.times import TIMES, are_dates, midnights, time_levels
from formreg.numerics.arrays import Array, Floats, Ints, Mask

NUMERIC_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal")
NONE = np.array([None])
# Pandas 2 compares text as C does, and so only up to a NUL.
STOPS_AT_NUL = len(pd.factorize(np.array(["a", "a\0"], object))[1]) == 1
CHECKSUM_STRIDE = 1021  # a prime, so that a row that moves seldom stays in the same sum


@dataclass(frozen=True)
class Numbers:
    """A numeric column, kept in its own dtype to avoid a copy. Do arithmetic on it in float64."""

    values: Array
    missing: Mask | None = None
    infinite: bool = False  # whether any value may be infinite
    kind: str = "number"
    checksum: int | None = None  # set if the search for missing values computed it
    objects: Array | None = None  # the Python numbers, if `values` may have rounded them

    def take(self, positions: Ints) -> Numbers:
        missing, objects = (v if v is None else v[positions] for v in (self.missing, self.objects))
        return Numbers(self.values[positions], missing, self.infinite, objects=objects)

    def series(self, exact: bool = False) -> pd.Series:
        """The values in float64, or with `exact` as they were written. See `digits`."""
        if exact and self.objects is not None:
            return self.labels().series(exact)
        if exact and is_narrow(self.values.dtype):
            return pd.Series(as_printed(self.values), copy=False)
        # The copy keeps a user's function from writing to the frame.
        return pd.Series(self.values.astype(_working_type(self.values, exact)), copy=False)

    def labels(self) -> Labels:
        if (
            self.objects is None
            and self.missing is None
            and (found := _close_integers(self.values))
        ):
            return found
        values = self.values if self.objects is None else self.objects
        codes, distinct = pd.factorize(values.astype(float) if values.dtype.kind == "f" else values)
        codes = codes if self.missing is None else np.where(self.missing, -1, codes)
        if self.objects is not None:
            merged, levels = pd.factorize(number_levels(distinct))  # 0.1 and Decimal("0.1") are one
            return Labels(np.append(merged, -1)[codes], levels, "number", self.missing)
        distinct = (
            as_printed(distinct.astype(values.dtype)) if is_narrow(values.dtype) else distinct
        )
        return Labels(codes, pd.Index(distinct), "number", self.missing)


@dataclass(frozen=True)
class Labels:
    """Codes into `levels`, with -1 for a missing value.

    The kind is "text", "bool", "time", "number", or "category", whose levels are in order.
    """

    values: Ints
    levels: pd.Index
    kind: str
    missing: Mask | None = None
    ordered: bool = False  # whether that order is one of size, as in an ordered Categorical

    def take(self, positions: Ints) -> Labels:
        missing = None if self.missing is None else self.missing[positions]
        return replace(self, values=self.values[positions], missing=missing)

    def series(self, exact: bool = False) -> pd.Series:
        """The values for an expression, with dates as instants and numbers as in `Numbers`."""
        levels = self.levels
        if levels.dtype.kind in "iuf":
            levels = levels.astype(_working_type(levels, exact))
        elif self.kind != "text" and are_dates(levels):
            levels = midnights(levels)
        elif self.kind == "category" and levels.inferred_type in NUMERIC_OBJECTS:
            return replace(self, levels=number_levels(levels), kind="number").series(exact)
        elif self.kind == "number" and not exact:
            levels = levels.astype(np.float64)
        return pd.Series(levels.take(self.values))

    def labels(self) -> Labels:
        return self


Column: TypeAlias = Numbers | Labels


def _close_integers(values: Array) -> Labels | None:
    """Integers in a narrow range, as classes and identifiers often are, need no hash table."""
    if values.dtype.kind != "i" or not len(values):
        return None
    low, high = int(values.min()), int(values.max())
    if high - low > 2 * len(values):
        return None
    codes, present = np.subtract(values, low, dtype=np.intp), np.zeros(high - low + 1, bool)
    present[codes] = True
    codes = codes if present.all() else (np.cumsum(present) - 1).take(codes)
    return Labels(codes, pd.Index(np.flatnonzero(present) + low), "number")


def read_column(name: str, series: pd.Series) -> Column:
    """Convert a Series to `Numbers` or `Labels`, sharing its memory where that is possible."""
    series = plain_series(series)
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        return numbers(series.to_numpy())
    if isinstance(dtype, pd.CategoricalDtype):
        labels = _labels(series.array.codes, _plain(dtype.categories), "category")
        return replace(labels, ordered=bool(dtype.ordered))
    if str(dtype).startswith("month_day_nano_interval"):
        raise DataError(
            f"Column {name!r} holds SQL intervals, whose months have no fixed length. Make it a "
            "number in the query, with date_diff() or epoch()."
        )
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
            return _nullable_numbers(series, content)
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


def finite_numbers(rows: Floats) -> list[Numbers | None]:
    """Each column of a row-major array from one read of it, or None if it needs a closer look."""
    checksums = map(_finite_crc, _strided_sums(rows).T)
    return [
        None if found is None else Numbers(values, checksum=found)
        for values, found in zip(rows.T, checksums, strict=True)
    ]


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
    return _finite_crc(_strided_sums(values)) if values.dtype == np.float64 else None


def _finite_crc(sums: Array) -> int | None:
    return zlib.crc32(sums.tobytes()) if np.isfinite(sums).all() else None


def _strided_sums(values: Array) -> Array:
    """Shorten an array by summing the rows that are a multiple of the stride apart."""
    if not (whole := len(values) // CHECKSUM_STRIDE * CHECKSUM_STRIDE):
        return values
    with np.errstate(over="ignore", invalid="ignore"):
        sums = values[:whole].reshape(-1, CHECKSUM_STRIDE, *values.shape[1:]).sum(axis=0)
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


def _nullable_numbers(series: pd.Series, content: str | None) -> Numbers:
    """Numbers of an extension dtype, or objects with this content."""
    missing, dtype = series.isna().to_numpy(), series.dtype
    if dtype.kind in "iu":
        return Numbers(series.to_numpy(f"{dtype.kind}8", na_value=0), _mask_or_none(missing))
    if dtype.kind == "f":
        return numbers(series.to_numpy(dtype.numpy_dtype, na_value=np.nan))
    objects = series.to_numpy(object)
    values, present = np.full(len(series), np.nan), objects[~missing]
    values[~missing] = present.astype(np.float64)
    if content == "integer" and np.abs(values[~missing]).max(initial=0) < 2**63:
        return Numbers(np.where(missing, 0, objects).astype(np.int64), _mask_or_none(missing))
    kinds = set(map(type, present))
    if kinds == {np.float32}:
        return numbers(values.astype(np.float32))
    if kinds <= {float, np.float64}:
        return numbers(values)
    return replace(numbers(values), objects=np.where(missing, NONE, objects))


def _working_type(values: Array | pd.Index, exact: bool) -> np.dtype:
    keep = exact and values.dtype.kind in "iu" and has_long(values)
    return values.dtype if keep else np.dtype(np.float64)


def factorise(series: pd.Series) -> tuple[Ints, pd.Index]:
    """The codes and the distinct values, as from `pd.factorize`."""
    python_text = series.dtype == object or getattr(series.dtype, "storage", "") == "python"
    if not (python_text and STOPS_AT_NUL):
        codes, levels = pd.factorize(series)
        return codes, levels
    # One value that is not text makes pandas compare them all as Python does.
    codes, distinct = pd.factorize(np.append(np.asarray(series, object), NONE))
    return codes[:-1], pd.Index(distinct, dtype=object, tupleize_cols=False)


def _factorised(name: str, series: pd.Series) -> Column:
    try:
        codes, levels = factorise(series)
    except (TypeError, NotImplementedError) as error:
        example = series.dropna().iloc[0]
        raise DataError(
            f"Column {name!r} holds values such as {example!r}, which are neither numbers nor "
            "labels. Give each part a column of its own."
        ) from error
    if (plain := _plain(levels)) is not levels and not plain.is_unique:  # a date and its midnight
        merged, plain = pd.factorize(plain)
        codes = np.append(merged, -1)[codes]
    if (content := plain.inferred_type) in NUMERIC_OBJECTS:  # among several kinds of missing value
        return _nullable_numbers(pd.Series(np.append(plain.astype(object), NONE)[codes]), content)
    codes = codes.astype(np.min_scalar_type(-len(plain) - 1))
    return _labels(codes, plain, "time" if content in TIMES else "text")


def _plain(levels: pd.Index) -> pd.Index:
    """Levels without a nullable, narrow or Arrow dtype, so that they behave alike everywhere."""
    if is_narrow(dtype := getattr(levels.dtype, "numpy_dtype", levels.dtype)):
        return pd.Index(as_printed(levels.to_numpy(dtype)))
    if hasattr(levels.dtype, "numpy_dtype"):
        levels = pd.Index(levels.tolist(), tupleize_cols=False)
    return time_levels(levels)


def _labels(codes: Ints, levels: pd.Index, kind: str) -> Labels:
    return Labels(codes, levels, kind, _mask_or_none(codes < 0))


def _mask_or_none(mask: Mask) -> Mask | None:
    return mask if mask.any() else None
