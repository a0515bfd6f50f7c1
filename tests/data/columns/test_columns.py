from datetime import date
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import formreg as fr
from formreg.data.columns.column import Numbers, checksum, read_column


def values_of(column):
    """The column's values as a list, with None where one is missing."""
    values = column.values if isinstance(column, Numbers) else column.levels.take(column.values)
    missing = np.zeros(len(values), bool) if column.missing is None else column.missing
    return [None if gap else value for value, gap in zip(values.tolist(), missing, strict=True)]


NUMBERS = [
    *(pd.Series([2, None, 1], dtype=d) for d in ("float16", "Int8", "UInt64", "Float32", object)),
    pd.Series([2, np.nan, 1], dtype="Sparse[float]"),
    pd.Series([2.0, pd.NA, 1], dtype=object),
    pd.Series([2.0, pd.NaT, 1], dtype=object),
    pd.Series([Decimal(2), Decimal("NaN"), Decimal(1)]),
    pd.Series([Decimal(2), None, 1.0]),
    pd.Series([Fraction(2), None, 1]),
    pd.Series([2.0, np.nan, True], dtype=object),
    pd.Series(pd.arrays.FloatingArray(np.array([2, np.nan, 1]), np.zeros(3, bool))),
]
LABELS = [
    *((pd.Series(["b", None, "a"], dtype=d), "text") for d in (object, "string")),
    (pd.Series(["b", None, "a"], dtype="category"), "category"),
    *((pd.Series([True, None, False], dtype=d), "bool") for d in (object, "boolean")),
    (pd.Series([True, np.nan, False], dtype=object), "bool"),
    (pd.Series([True, pd.NaT, False], dtype=object), "bool"),
    (pd.Series(pd.to_datetime(["2020-01-02", None, "2020-01-01"], utc=True)), "time"),
    (pd.Series(pd.to_timedelta([2, None, 1], "D")), "time"),
]


@pytest.mark.parametrize("series", NUMBERS)
def test_numbers_in_any_container_are_numbers(series):
    column = read_column("x", series)
    assert (column.kind, values_of(column)) == ("number", [2, None, 1])


@pytest.mark.parametrize(("series", "kind"), LABELS)
def test_labels_keep_their_values_and_gaps(series, kind):
    column = read_column("x", series)
    assert (column.kind, values_of(column)) == (kind, [series[0], None, series[2]])


def test_arrow_columns_are_read_as_their_plain_kinds():
    pa = pytest.importorskip("pyarrow")
    cases = [
        (pa.array([2, None, 1], pa.int16()), "number", [2, None, 1]),
        (pa.array([2, np.nan, 1]), "number", [2, None, 1]),
        (pa.array([Decimal(2), None]), "number", [2, None]),
        (pa.array(["b", None], pa.large_string()), "text", ["b", None]),
        (pa.array(["b", None, "a"]).dictionary_encode(), "category", ["b", None, "a"]),
        (pa.array([True, None, False]), "bool", [True, None, False]),
        (pa.array([date(2020, 1, 2), None]), "time", [date(2020, 1, 2), None]),
    ]
    for array, kind, values in cases:
        column = read_column("x", pd.Series(pd.arrays.ArrowExtensionArray(array)))
        assert (column.kind, values_of(column)) == (kind, values)


def test_plain_numbers_are_not_copied():
    series = pd.Series(np.arange(5, dtype=np.float32))
    assert np.shares_memory(read_column("x", series).values, series.to_numpy())


def test_large_nullable_integers_stay_distinct():
    series = pd.Series([2**60, None, 2**60 + 1], dtype="Int64")
    assert values_of(read_column("id", series).labels()) == [2**60, None, 2**60 + 1]


@pytest.mark.parametrize("values", [[1j, 2], [[1], [2]], [{"a": 1}, None], [10**400, 1]])
def test_other_values_are_refused_by_the_columns_name(values):
    with pytest.raises(fr.DataError, match="'odd'"):
        read_column("odd", pd.Series(values, dtype=object))


@pytest.mark.parametrize("rows", [5, 3000])
def test_a_checksum_sees_an_edit_and_a_swap(rows):
    values = np.arange(rows, dtype=float)
    edited, swapped = values.copy(), values.copy()
    edited[3] += 1e-9
    swapped[[0, 1]] = swapped[[1, 0]]
    assert checksum(values.copy()) == checksum(values)
    assert checksum(values) not in (checksum(edited), checksum(swapped))
